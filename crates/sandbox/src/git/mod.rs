//! Where git keeps what it runs. The host runs git unthinkingly, so a sandbox must not plant code there.

mod watch;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use watch::{GitChanges, GitWatch};

/// The files of a git directory that can name a program, or another git directory.
const SETTINGS: [&str; 3] = ["config", "config.worktree", "commondir"];

/// How many configuration files are followed, since includes may form a loop.
const MAX_CONFIG_FILES: usize = 32;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Repository {
    /// The checkout, unless the repository was found by its git directory.
    pub worktree: Option<PathBuf>,
    /// This checkout's own git directory.
    pub directory: PathBuf,
    /// The git directory that all linked worktrees share.
    pub common: PathBuf,
}

impl Repository {
    /// The repository whose checkout or git directory is at this real path.
    pub fn at(path: &Path) -> Option<Repository> {
        let dot_git = path.join(".git");
        let (worktree, directory) = match fs::metadata(&dot_git) {
            Ok(found) if found.is_dir() => (Some(path), dot_git),
            Ok(_) => (Some(path), path.join(read_small(&dot_git)?.strip_prefix("gitdir:")?.trim())),
            Err(_) => (None, path.to_owned()),
        };
        fs::symlink_metadata(directory.join("HEAD")).ok()?;
        let directory = fs::canonicalize(directory).ok()?;
        let linked = read_small(&directory.join("commondir"));
        let linked = linked.and_then(|common| fs::canonicalize(directory.join(common.trim())).ok());
        let common =
            linked.filter(|common| common.join("objects").is_dir()).unwrap_or_else(|| directory.clone());
        let is_repository = worktree.is_some() || common.join("objects").is_dir();
        is_repository.then(|| Repository { worktree: worktree.map(Path::to_owned), directory, common })
    }

    /// The paths to make read-only, where they exist.
    pub fn sealed(&self) -> Vec<PathBuf> {
        let mut directories = vec![&self.directory, &self.common];
        directories.dedup();
        let names = || SETTINGS.into_iter().chain(["hooks"]);
        let pointer = self.worktree.iter().map(|tree| tree.join(".git")).filter(|path| path.is_file());
        directories.into_iter().flat_map(|at| names().map(|name| at.join(name))).chain(pointer).collect()
    }

    /// Further files that git reads or runs: includes, `core.hooksPath`, and what hooks link to.
    /// They are often tracked files, which a checkout must be able to replace.
    fn referenced(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let expand = |base: &Path, path: &str| match (path.strip_prefix("~/"), home) {
            (Some(below), Some(home)) => home.join(below),
            _ => base.join(path),
        };
        let global =
            home.into_iter().flat_map(|home| [home.join(".gitconfig"), home.join(".config/git/config")]);
        let mut files: Vec<PathBuf> =
            global.chain(["/etc/gitconfig".into(), self.common.join("config")]).collect();
        let (own, mut hooks) = (files.len(), vec![self.common.join("hooks")]);
        for number in 0..MAX_CONFIG_FILES {
            let Some(file) = files.get(number).cloned() else { break };
            let config = read_small(&file).unwrap_or_default();
            files.extend(values(&config, "path").map(|path| expand(file.parent().unwrap_or(&file), path)));
            for path in values(&config, "hookspath")
                .map(|path| expand(self.worktree.as_ref().unwrap_or(&self.directory), path))
            {
                // Husky's hooks, in `.husky/_`, run the scripts one level up.
                hooks.extend(
                    [path.ends_with("_").then(|| path.with_file_name("")), Some(path)].into_iter().flatten(),
                );
            }
        }
        let entries =
            hooks.iter().flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten());
        let links = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|entry| entry.path());
        let linked: Vec<_> =
            links.filter_map(|link| Some(link.with_file_name(fs::read_link(&link).ok()?))).collect();
        // What does not exist yet may be there afterwards.
        let real = |path: &PathBuf| {
            fs::canonicalize(path)
                .ok()
                .or_else(|| Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?)))
        };
        files[own..]
            .iter()
            .chain(&hooks[1..])
            .chain(&linked)
            .map(|path| real(path).unwrap_or_else(|| path.clone()))
            .collect()
    }
}

/// Every value of a key in a git configuration file, whatever its section.
fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

/// Reads a file that a sandbox may have replaced with a pipe or a giant.
fn read_small(path: &Path) -> Option<String> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let mut bytes = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
