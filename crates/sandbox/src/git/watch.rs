//! Finds, after a run, the changes that would make git on the host run code.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Repository, SETTINGS};
use crate::Account;
use crate::stamp::Stamp;
use crate::view::{Access, View};

/// How long to search at most.
const LIMIT: Duration = Duration::from_secs(5);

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
        search.queue.extend(self.trees.iter().cloned());
        let began = Instant::now();
        while let Some(directory) = search.queue.pop_front() {
            if began.elapsed() > LIMIT {
                search.changes.cut_short = true;
                break;
            }
            search.visit(&directory);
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
    queue: VecDeque<PathBuf>,
}

impl Search {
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
        let entries: Vec<_> = match fs::read_dir(directory) {
            Ok(entries) => entries.flatten().map(|entry| (entry.file_name(), entry.file_type())).collect(),
            // git can enter a directory that nobody can list.
            Err(_) => return self.check(directory.to_owned()),
        };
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
        for (name, kind) in entries {
            let is_directory = kind.is_ok_and(|kind| kind.is_dir());
            if name == ".git" && !is_directory {
                self.check(directory.join(name));
            } else if is_directory && !(is_store && STORES.iter().any(|store| name == *store)) {
                self.queue.push_back(directory.join(name));
            }
        }
    }
}
