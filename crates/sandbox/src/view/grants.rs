//! What every sandbox has, and what the user adds.

use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::home::Home;
use super::resolve::{Resolved, resolve};
use super::{Access, Bind, Entry, Grant, Note, View, ViewRequest};
use crate::error::{During, Error, Step};
use crate::stdio;

/// The directories that every sandbox may read.
pub const SYSTEM: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/sys/devices/system/cpu",
];
/// The directories that start empty in every sandbox.
pub const SCRATCH: &[&str] = &["/tmp", "/var/tmp", "/run", "/dev/shm"];
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "/run"),
];

/// Whether the sandbox has its own version of `path`, which a grant cannot replace with the host's.
pub fn is_private(path: &Path) -> bool {
    let exactly = SCRATCH.iter().chain(DEVICES).chain(LINKS.iter().map(|(at, _)| at)).chain(&["/dev"]);
    exactly.into_iter().any(|private| path == Path::new(private))
        || ["/proc", "/dev/pts", "/dev/fd"].iter().any(|tree| path.starts_with(tree))
}

impl View {
    pub(super) fn add_baseline(&mut self, home: Home) {
        for found in SYSTEM.iter().filter_map(|path| resolve(Path::new(path)).ok()) {
            self.bind(found, Access::Read);
        }
        SCRATCH.iter().for_each(|at| self.entries.insert(at, Entry::Scratch));
        LINKS.iter().for_each(|(at, text)| self.entries.insert(at, Entry::Link(text.into())));
        self.entries.insert("/proc", Entry::Proc);
        self.entries.insert("/dev/pts", Entry::Terminals);
        // `ttyname` must find the inherited terminal somewhere in /dev, or tmux refuses to start.
        let console = stdio::terminal().map(|source| (PathBuf::from("/dev/console"), source));
        for (at, source) in DEVICES.iter().map(|at| (at.into(), at.into())).chain(console) {
            if let Ok(metadata) = fs::metadata(&source) {
                self.entries.insert(at, Entry::Bind(Bind::new(source, &metadata, Access::Write)));
            }
        }
        self.add_links(&home.links);
        self.entries.insert(home.inside, Entry::Bind(Bind::new(home.stored, &home.metadata, Access::Write)));
    }

    /// Returns the real paths that were granted for writing by name.
    pub(super) fn add_grants(&mut self, request: &ViewRequest) -> Result<Vec<PathBuf>, Error> {
        let workdir = Grant { path: request.workdir.to_owned(), access: Access::Write, named: false };
        let workdir = (request.include_workdir && self.may_share_workdir(request)).then_some(&workdir);
        // The working directory outranks a policy's read-only list, and a flag outranks both.
        let (flags, policy): (Vec<_>, Vec<_>) = request.grants.iter().partition(|grant| grant.named);
        let mut followed = Vec::new();
        let mut named_writable = Vec::new();
        for grant in policy.into_iter().chain(workdir).chain(flags) {
            let Some(found) = self.locate(grant, request)? else { continue };
            if grant.named && grant.access == Access::Write {
                named_writable.push(found.real.clone());
            }
            followed.extend(found.links.iter().map(|(link, _)| (grant, link.clone(), found.real.clone())));
            match found.real.parent() {
                Some(_) => self.bind(found, grant.access),
                None => self.bind_root(grant.access)?,
            }
        }
        // An earlier run could have planted a link, to have this one grant what lies beyond it.
        for (grant, link, real) in followed {
            if self.granted(Access::Write).any(|(tree, _)| link.starts_with(tree) && !real.starts_with(tree))
            {
                return Err(Error::WritableLink { path: grant.path.clone(), link, real });
            }
        }
        Ok(named_writable)
    }

    fn may_share_workdir(&mut self, request: &ViewRequest) -> bool {
        let workdir = request.workdir;
        let too_broad =
            self.is_home_or_above(workdir) || self.entries.contains(workdir) || is_private(workdir);
        if too_broad {
            self.notes.push(Note::WorkdirWithheld(workdir.to_owned()));
        }
        !too_broad
    }

    pub(super) fn is_home_or_above(&self, path: &Path) -> bool {
        self.home.starts_with(path) || self.account_home.as_ref().is_some_and(|home| home.starts_with(path))
    }

    /// Finds what a grant names, or `None` if it adds nothing.
    fn locate(&mut self, grant: &Grant, request: &ViewRequest) -> Result<Option<Resolved>, Error> {
        let mut skip = |note: fn(PathBuf) -> Note| {
            self.notes.extend(grant.named.then(|| note(grant.path.clone())));
            Ok(None)
        };
        if is_private(&grant.path) {
            return skip(Note::Private);
        }
        let found = match resolve(&grant.path) {
            Err(error) if grant.access != Access::Socket && is_absent(&error) => return skip(Note::Missing),
            result => result.during_for(Step::Resolve, &grant.path)?,
        };
        if is_private(&found.real) {
            return skip(Note::Private);
        }
        if grant.access == Access::Socket && !found.metadata.file_type().is_socket() {
            return Err(Error::NotASocket(grant.path.clone()));
        }
        let for_root_only = request.account.is_root && found.metadata.mode() & 0o004 == 0;
        if grant.named && grant.access == Access::Read && for_root_only && !self.is_writable(&found.real) {
            self.notes.push(Note::Unreadable(grant.path.clone()));
        }
        Ok(Some(found))
    }

    pub(super) fn bind(&mut self, found: Resolved, access: Access) {
        self.add_links(&found.links);
        self.entries.insert(found.real.clone(), Entry::Bind(Bind::new(found.real, &found.metadata, access)));
    }

    /// Grants `/` as each thing in it, so that the root itself stays the sandbox's own.
    fn bind_root(&mut self, access: Access) -> Result<(), Error> {
        if access != Access::Read {
            return Err(Error::WritableRoot);
        }
        for child in fs::read_dir("/").during_for(Step::Resolve, Path::new("/"))?.flatten() {
            let Ok(found) = resolve(&child.path()) else { continue };
            self.add_links(&found.links);
            if found.links.is_empty() && !is_private(&found.real) && !self.entries.contains(&found.real) {
                self.bind(found, access);
            }
        }
        Ok(())
    }
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}
