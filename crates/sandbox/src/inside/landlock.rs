//! The second fence around files. The mounts decide what is visible; this holds for paths that dodge
//! them, such as `/proc/self/fd`, and for sockets and signals, which mounts do not govern.

use std::error::Error;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::FileType;

use crate::launch::Sandbox;
use crate::stdio;
use crate::view::{Access, Entry};

pub fn restrict(sandbox: &Sandbox) -> io::Result<()> {
    if !sandbox.kernel.landlock_allows_renames() && !sandbox.require_landlock {
        return Ok(());
    }
    try_restrict(sandbox).map_err(|error| io::Error::other(error.to_string()))
}

fn try_restrict(sandbox: &Sandbox) -> Result<(), Box<dyn Error>> {
    let abi = ABI::from(sandbox.kernel.landlock);
    let all = AccessFs::from_all(abi);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
    if sandbox.kernel.landlock_scopes_signals() {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let mut ruleset = ruleset.create()?;

    // Sockets made inside need no right, so only a socket that was granted by name gets it.
    let write = all & !AccessFs::ResolveUnix;
    let write_file = write & AccessFs::from_file(abi);
    allow(&mut ruleset, Path::new("/"), AccessFs::from_read(abi))?;
    for (at, entry) in sandbox.view.entries.iter() {
        let rights = match entry {
            Entry::Bind(bind) => match bind.access {
                Access::Read if bind.device => all & AccessFs::IoctlDev,
                Access::Read => continue,
                Access::Write if bind.directory => write,
                Access::Write => write_file,
                Access::Socket => all & AccessFs::ResolveUnix,
            },
            Entry::Scratch | Entry::Terminals | Entry::Proc => write,
            Entry::Sealed | Entry::Link(_) | Entry::Hidden | Entry::File(_) => continue,
        };
        allow(&mut ruleset, at, rights)?;
    }
    // /dev/stdout and its kin open the host's file afresh, with no more rights than it was given with.
    for fd in stdio::all() {
        let (readable, writable) = stdio::mode(fd)?;
        let mut rights =
            if writable { write_file & !(AccessFs::ReadFile | AccessFs::Execute) } else { BitFlags::EMPTY };
        rights.set(AccessFs::ReadFile, readable);
        if matches!(stdio::kind(fd)?, FileType::RegularFile | FileType::CharacterDevice | FileType::Fifo) {
            // Pipes and other files without a path take no rule and need none.
            let _ = (&mut ruleset).add_rule(PathBeneath::new(fd, rights));
        }
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err("the kernel did not enforce the rules".into()),
    }
}

fn allow(
    ruleset: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
) -> Result<(), Box<dyn Error>> {
    if !rights.is_empty() {
        ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, rights))?;
    }
    Ok(())
}
