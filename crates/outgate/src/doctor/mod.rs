//! `outgate doctor`: tries a sandbox for real, and says what this machine lacks.

mod fixes;
mod surroundings;

use anyhow::Result;
use outgate_audit::inert;
use outgate_sandbox::Kernel;

pub use self::fixes::fix;
use self::surroundings::Surroundings;
use crate::output::out;

#[derive(clap::Args)]
pub struct Flags {
    /// Print only the AppArmor profile that lets this binary use user namespaces
    #[arg(long)]
    apparmor_profile: bool,
}

pub fn doctor(flags: &Flags) -> Result<u8> {
    if flags.apparmor_profile {
        out(fixes::apparmor_profile());
        return Ok(0);
    }
    let (here, kernel) = (Surroundings::detect(), Kernel::detect());
    let line = |mark: &str, text: &str| out(format_args!("{mark:<6}{}\n", inert(text)));
    line(
        if here.kernel_is_supported() { "ok" } else { "FAIL" },
        &format!("Linux {} (5.15 or later is needed)", here.release),
    );
    match kernel.landlock {
        ..=0 => line("FAIL", "Landlock is not available"),
        version => line("ok", &format!("Landlock version {version}")),
    }
    if kernel.landlock > 0 && !kernel.landlock_allows_renames() {
        line("note", "this Landlock breaks renames between directories, so mounts alone confine files");
    }
    if kernel.landlock > 0 && !kernel.landlock_guards_sockets() {
        line(
            "note",
            "this Landlock cannot guard Unix sockets, so outgate does, and Unix datagram sockets are refused",
        );
    }
    here.remarks().for_each(|remark| line("note", remark));

    let Err(error) = crate::run::trial() else {
        line("ok", "namespaces, mounts, seccomp and capture: a sandbox started here");
        return Ok(0);
    };
    line("FAIL", &format!("{error:#}"));
    let mut fixes: Vec<_> = error.downcast_ref().and_then(fix).into_iter().collect();
    // The trial stops at the first obstacle, and these would be the next.
    fixes.extend(
        fixes::certain(&here)
            .filter(|certain| !fixes.iter().any(|fix| fix.contains(certain)))
            .collect::<Vec<_>>(),
    );
    fixes.iter().for_each(|fix| out(format_args!("\n{fix}\n")));
    Ok(1)
}
