//! Finds, after a run, the changes that would make git on the host run code.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::fs::{FileType, Mode, OFlags, RawDir, open};

use super::{Repository, SETTINGS};
use crate::Account;
use crate::stamp::Stamp;
use crate::view::{Access, View};

/// How long to search at most.
const LIMIT: Duration = Duration::from_secs(5);
const DIRECTORIES_PER_THREAD: usize = 32;

/// The parts of a git directory that hold no further git directory.
const STORES: [&str; 4] = ["objects", "refs", "logs", "hooks"];

pub struct GitWatch {
    trees: Vec<PathBuf>,
    repositories: Vec<Repository>,
    referenced: Vec<PathBuf>,
    since: Stamp,
}

#[derive(Default)]
pub struct GitChanges {
    /// Hooks, configuration files and pointers to git directories that changed during the run.
    pub paths: BTreeSet<PathBuf>,
    /// The trees were too large to search whole.
    pub cut_short: bool,
}

impl GitWatch {
    pub(crate) fn new(view: &View, account: &Account, since: Stamp) -> GitWatch {
        let trees = view.granted(Access::Write).filter(|(_, bind)| bind.directory);
        let referenced =
            view.repositories.iter().flat_map(|repository| repository.referenced(account.home.as_deref()));
        GitWatch {
            trees: trees.map(|(tree, _)| tree.to_owned()).collect(),
            repositories: view.repositories.clone(),
            referenced: referenced.filter(|path| view.is_writable(path)).collect(),
            since,
        }
    }

    /// Call once everything inside has ended.
    pub fn changes(&self) -> GitChanges {
        // A changed index may name a nested repository anywhere, and git enters those unasked.
        let mut search = Search { since: self.since, ..Search::default() };
        search.enters_caches =
            self.repositories.iter().any(|known| search.changed(&known.directory.join("index")));
        self.referenced.iter().for_each(|path| search.check_files(path));
        search.queue.clone_from(&self.trees);
        let deadline = Instant::now() + LIMIT;
        while !search.queue.is_empty() && !search.changes.cut_short {
            search.descend(deadline);
        }
        search.changes
    }
}

#[derive(Default)]
struct Search {
    since: Stamp,
    /// Whether to search the directories of dependencies and build output, where people do not run git.
    enters_caches: bool,
    changes: GitChanges,
    queue: Vec<PathBuf>,
}

impl Search {
    /// Visits the queued directories, on several threads if they are many, and queues those in them.
    fn descend(&mut self, deadline: Instant) {
        let (level, next) = (std::mem::take(&mut self.queue), AtomicUsize::new(0));
        let (since, enters_caches) = (self.since, self.enters_caches);
        let work = || {
            let mut part = Search { since, enters_caches, ..Search::default() };
            while let Some(directory) = level.get(next.fetch_add(1, Relaxed)) {
                if Instant::now() > deadline {
                    part.changes.cut_short = true;
                    break;
                }
                part.visit(directory);
            }
            part
        };
        let threads = match level.len() / DIRECTORIES_PER_THREAD {
            wanted @ 2.. => wanted.min(thread::available_parallelism().map_or(1, usize::from)),
            _ => 1,
        };
        thread::scope(|scope| {
            let others: Vec<_> =
                (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            let others =
                others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            for part in [work()].into_iter().chain(others) {
                self.queue.extend(part.queue);
                self.changes.paths.extend(part.changes.paths);
                self.changes.cut_short |= part.changes.cut_short;
            }
        });
    }

    fn changed(&self, path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|file| Stamp::of(&file) >= self.since)
    }

    fn check(&mut self, path: PathBuf) {
        if self.changed(&path) {
            self.changes.paths.insert(path);
        }
    }

    /// Checks a file, or the hooks in a directory.
    fn check_files(&mut self, path: &Path) {
        if !fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
            self.check(path.to_owned());
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.path().extension().is_none() && !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.check(entry.path());
            }
        }
    }

    fn visit(&mut self, directory: &Path) {
        // git can enter a directory that nobody can list.
        let Ok(entries) = list(directory) else { return self.check(directory.to_owned()) };
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let is_git = directory.ends_with(".git") || has("HEAD") && (has("objects") || has("commondir"));
        if is_git {
            SETTINGS.iter().filter(|name| has(name)).for_each(|name| self.check(directory.join(name)));
            self.check_files(&directory.join("hooks"));
            // An interrupted rebase runs the `exec` lines of its list when it is continued.
            self.check(directory.join("rebase-merge/git-rebase-todo"));
        }
        let is_old = |marker: &&str| has(marker) && !self.changed(&directory.join(marker));
        let is_cache =
            directory.ends_with("node_modules") || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(is_old);
        if is_cache && !self.enters_caches && !has(".git") && !self.changed(directory) {
            return;
        }
        // Elsewhere these names could be a decoy, but git tracks no nested repository below `.git`.
        let is_store = is_git && directory.iter().any(|name| name == ".git");
        for (name, is_directory) in entries {
            if name == ".git" && !is_directory {
                self.check(directory.join(name));
            } else if is_directory && !(is_store && STORES.iter().any(|store| name == *store)) {
                self.queue.push(directory.join(name));
            }
        }
    }
}

/// The names in a directory, and whether each is a directory too. It makes fewer calls than `read_dir`.
fn list(directory: &Path) -> rustix::io::Result<Vec<(OsString, bool)>> {
    let opened = open(directory, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let (mut listing, mut entries) = (RawDir::new(opened, &mut buffer), Vec::new());
    while let Some(entry) = listing.next().transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let is_directory = match entry.file_type() {
            FileType::Unknown => fs::symlink_metadata(directory.join(name)).is_ok_and(|found| found.is_dir()),
            kind => kind.is_dir(),
        };
        if name != "." && name != ".." {
            entries.push((name.to_owned(), is_directory));
        }
    }
    Ok(entries)
}
