//! Plans the file system that the command sees. `inside::mounts` builds it.

mod entries;
mod etc;
pub(crate) mod grants;
mod home;
mod placeholders;
mod protect;
pub(crate) mod resolve;
mod toolchains;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::entries::Entries;
pub(crate) use self::entries::{Bind, Entry};
pub(crate) use self::placeholders::Placeholders;
use crate::account::Account;
use crate::error::{During, Error, Step};
use crate::git::Repository;
use crate::orders::path;

/// What a granted path may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// Connecting to the Unix socket at this path.
    Socket,
}

pub struct Grant {
    /// An absolute path on the host.
    pub path: PathBuf,
    pub access: Access,
    /// The user named it on the command line, so it is worth saying if it has no effect.
    pub named: bool,
}

pub struct ViewRequest<'a> {
    pub account: &'a Account,
    pub workdir: &'a Path,
    pub include_workdir: bool,
    /// Where two grants name one path, the later one holds.
    pub grants: &'a [Grant],
    /// Files that govern this run or the next, which the sandbox must not change.
    pub governing: &'a [PathBuf],
    /// Directories that would govern the next run, whether or not they exist.
    pub reserved: &'a [PathBuf],
    /// outgate's state directory. It holds the private homes and is never visible.
    pub state: &'a Path,
    pub program: &'a OsStr,
}

/// Something about the plan that the user may not expect.
pub enum Note {
    /// The working directory is too broad to share unasked.
    WorkdirWithheld(PathBuf),
    /// No grant covers the working directory, so the command starts in its home.
    WorkdirNotGranted(PathBuf),
    Missing(PathBuf),
    /// The sandbox has a private directory of its own there.
    Private(PathBuf),
    /// Root granted a path that only root can read.
    Unreadable(PathBuf),
    /// The working directory is a linked worktree, and this, its repository, is not writable.
    RepositoryNotWritable(PathBuf),
    /// The working directory lies in this checkout, whose top is not granted.
    RepositoryAbove(PathBuf),
}

/// Every mount of a sandbox. Init gets only what it builds from.
#[derive(Serialize, Deserialize)]
pub struct View {
    pub(crate) entries: Entries,
    #[serde(with = "path")]
    pub(crate) workdir: PathBuf,
    /// Where the private home appears, and where it is on the host.
    #[serde(skip)]
    pub home: PathBuf,
    #[serde(skip)]
    stored_home: PathBuf,
    /// The home in the user database, which `$HOME` may differ from.
    #[serde(skip)]
    account_home: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) toolchain_roots: Vec<(&'static str, PathBuf)>,
    #[serde(skip)]
    pub(crate) repositories: Vec<Repository>,
    #[serde(skip)]
    pub notes: Vec<Note>,
}

impl View {
    pub fn plan(request: &ViewRequest) -> Result<View, Error> {
        let home = home::prepare(request).during_for(Step::Home, request.state)?;
        let mut view = View {
            entries: Entries::default(),
            home: home.inside.clone(),
            stored_home: home.stored.clone(),
            account_home: request.account.listed_home.as_ref().and_then(|home| fs::canonicalize(home).ok()),
            workdir: request.workdir.to_owned(),
            toolchain_roots: Vec::new(),
            repositories: Vec::new(),
            notes: Vec::new(),
        };
        view.add_baseline(home);
        let named_writable = view.add_grants(request)?;
        view.add_toolchains(request);
        view.protect(request, &named_writable)?;
        view.replace_etc(request.account);
        view.drop_redundant(request.account);
        if !view.shows_real(request.workdir) && request.workdir != Path::new("/") {
            let is_explained = view.notes.iter().any(|note| matches!(note, Note::WorkdirWithheld(_)));
            if !is_explained {
                view.notes.push(Note::WorkdirNotGranted(request.workdir.to_owned()));
            }
            if !view.entries.paths().any(|path| path.starts_with(request.workdir)) {
                view.workdir = view.home.clone();
            }
        }
        Ok(view)
    }

    /// Whether the host's file at `path` can be seen inside under the same name.
    pub fn shows(&self, path: &Path) -> bool {
        path.is_absolute()
            && resolve::resolve(path).is_ok_and(|found| {
                let link_works = |link: &Path| self.entries.contains(link) || self.shows_real(link);
                self.shows_real(&found.real) && found.links.iter().all(|(link, _)| link_works(link))
            })
    }

    /// The trees of the host in which the sandbox can write.
    pub fn writable_trees(&self) -> Vec<PathBuf> {
        self.granted(Access::Write)
            .map(|(tree, _)| tree.to_owned())
            .chain([self.stored_home.clone()])
            .collect()
    }

    fn shows_real(&self, path: &Path) -> bool {
        self.access(path).is_some()
    }

    /// The access that the sandbox has to the host's file at a real path.
    pub(crate) fn access(&self, path: &Path) -> Option<Access> {
        match self.entries.holder(path)? {
            (at, Entry::Bind(bind)) if bind.source == at => Some(bind.access),
            (_, Entry::Sealed) => Some(Access::Read),
            _ => None,
        }
    }

    pub fn grants_socket(&self, path: &Path) -> bool {
        fs::canonicalize(path).is_ok_and(|real| self.access(&real) == Some(Access::Socket))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Some(Access::Write)
    }

    /// Whether `path` lies in a directory of the host, where nothing may be created to mount on.
    pub(crate) fn is_on_host(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.shows_real(parent))
    }

    /// The host's paths that are granted with this access.
    pub(crate) fn granted(&self, access: Access) -> impl Iterator<Item = (&Path, &Bind)> {
        self.entries.iter().filter_map(move |(at, entry)| match entry {
            Entry::Bind(bind) if bind.access == access && !bind.device && bind.source == at => {
                Some((at, bind))
            }
            _ => None,
        })
    }

    /// Repeats the host's links, so that a granted path works as the user wrote it.
    fn add_links(&mut self, links: &[(PathBuf, PathBuf)]) {
        for (at, text) in links {
            if !self.entries.contains(at) {
                self.entries.insert(at, Entry::Link(text.clone()));
            }
        }
    }

    /// A needless mount is not only slow: a rename across it fails with `EXDEV`.
    fn drop_redundant(&mut self, account: &Account) {
        for (at, mut entry) in self.entries.take() {
            let around = self.access(&at);
            match &entry {
                Entry::Link(_) if around.is_some() => continue,
                Entry::Bind(bind) if bind.source == at && !bind.device => match (around, bind.access) {
                    (Some(Access::Read), Access::Read) => continue,
                    (Some(Access::Write), Access::Read) => entry = Entry::Sealed,
                    (Some(Access::Write), Access::Write) => {
                        let holder = self.entries.holder(&at).map(|(_, entry)| entry);
                        let same_owner =
                            matches!(holder, Some(Entry::Bind(outer)) if outer.owner == bind.owner);
                        if same_owner || !account.is_root {
                            continue;
                        }
                    }
                    _ => {}
                },
                _ => {}
            }
            self.entries.insert(at, entry);
        }
    }
}
