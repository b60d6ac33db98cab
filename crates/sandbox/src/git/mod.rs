//! Where git keeps what it runs. The host runs git unthinkingly, so a sandbox must not plant code there.

mod watch;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use watch::{GitChanges, GitWatch};

/// The files of a git directory that can name a program, or another git directory.
const SETTINGS: [&str; 3] = ["config", "config.worktree", "commondir"];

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

    /// Further files that the configuration makes git read or run: `core.hooksPath` and includes.
    /// They are often tracked files, which a checkout must be able to replace.
    fn referenced(&self) -> Vec<PathBuf> {
        let base = self.worktree.as_ref().unwrap_or(&self.directory);
        let hooks = values(&self.common.join("config"), "hookspath").into_iter().map(|path| base.join(path));
        // Husky's hooks, in `.husky/_`, run the scripts one level up.
        let hooks = hooks.flat_map(|path| [path.ends_with("_").then(|| path.with_file_name("")), Some(path)]);
        let includes =
            values(&self.common.join("config"), "path").into_iter().map(|path| self.common.join(path));
        hooks
            .flatten()
            .chain(includes)
            .filter_map(|path| fs::canonicalize(&path).ok().or(Some(path)))
            .collect()
    }

    fn submodules(&self) -> Vec<PathBuf> {
        let Some(tree) = &self.worktree else { return Vec::new() };
        let paths = values(&tree.join(".gitmodules"), "path");
        paths.into_iter().filter_map(|path| fs::canonicalize(tree.join(path)).ok()).collect()
    }
}

/// Every value of a key in a git configuration file, whatever its section.
fn values(config: &Path, key: &str) -> Vec<String> {
    let config = read_small(config).unwrap_or_default();
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    let wanted = pairs.filter(|(name, _)| name.trim().eq_ignore_ascii_case(key));
    wanted.map(|(_, value)| value.trim().trim_matches('"').to_owned()).collect()
}

/// Reads a file that a sandbox may have replaced with a pipe or a giant.
fn read_small(path: &Path) -> Option<String> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let mut bytes = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
