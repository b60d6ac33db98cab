//! Finds, after a run, the changes that would make git on the host run code.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Repository, SETTINGS};
use crate::stamp::Stamp;
use crate::view::{Access, View};

/// How long to search when nothing seems to have changed. A tenth of the run's time is added.
const GLANCE: Duration = Duration::from_micros(500);
/// How many directories a glance covers at least, so that small projects are always searched whole.
const GLANCE_DIRECTORIES: usize = 100;
/// How long to search at most.
const LIMIT: Duration = Duration::from_secs(5);

pub struct GitWatch {
    trees: Vec<PathBuf>,
    repositories: Vec<Repository>,
    referenced: Vec<PathBuf>,
    since: Stamp,
    began: Instant,
}

#[derive(Default)]
pub struct GitChanges {
    /// Hooks, configuration files and pointers to git directories that changed during the run.
    pub paths: BTreeSet<PathBuf>,
    /// Files changed, and the trees were too large to search whole.
    pub cut_short: bool,
}

impl GitWatch {
    pub(crate) fn new(view: &View, since: Stamp) -> GitWatch {
        let trees = view.granted(Access::Write).filter(|(_, bind)| bind.directory);
        let referenced = view.repositories.iter().flat_map(Repository::referenced);
        GitWatch {
            trees: trees.map(|(tree, _)| tree.to_owned()).collect(),
            repositories: view.repositories.clone(),
            referenced: referenced.filter(|path| view.is_writable(path)).collect(),
            since,
            began: Instant::now(),
        }
    }

    /// Call once everything inside has ended.
    pub fn changes(&self) -> GitChanges {
        let mut search = Search { since: self.since, changes: GitChanges::default(), queue: VecDeque::new() };
        // What git enters unasked comes first. The index names the nested repositories among those.
        let mut thorough =
            self.repositories.iter().any(|known| search.changed(&known.directory.join("index")));
        for path in &self.referenced {
            search.check_files(path);
        }
        let known =
            self.repositories.iter().flat_map(|known| [known.directory.clone(), known.common.clone()]);
        let known = known.chain(self.repositories.iter().flat_map(Repository::submodules));
        let known = known.filter(|path| self.trees.iter().any(|tree| path.starts_with(tree)));
        let first: BTreeSet<PathBuf> = known.chain(self.trees.iter().cloned()).collect();
        search.queue.extend(first.iter().cloned());

        let (glance, began) = ((GLANCE + self.began.elapsed() / 10).min(LIMIT), Instant::now());
        let mut visited = 0;
        while let Some(directory) = search.queue.pop_front() {
            visited += 1;
            if visited > first.len() && first.contains(&directory) {
                continue;
            }
            if visited > first.len() + GLANCE_DIRECTORIES
                && began.elapsed() > if thorough { LIMIT } else { glance }
            {
                search.changes.cut_short = thorough;
                break;
            }
            thorough = thorough || search.changed(&directory);
            search.visit(&directory);
        }
        search.changes
    }
}

struct Search {
    since: Stamp,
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
        for (name, kind) in entries {
            let is_directory = kind.is_ok_and(|kind| kind.is_dir());
            if name == ".git" && !is_directory {
                self.check(directory.join(name));
            } else if is_directory
                && !(is_git && ["objects", "refs", "logs", "hooks"].iter().any(|own| name == *own))
            {
                self.queue.push_back(directory.join(name));
            }
        }
    }
}
