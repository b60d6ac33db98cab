//! Which programs an entry of `binaries` stands for.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::glob::Glob;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// Whether a running executable is still the file that the user meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Integrity {
    /// The sandbox can't alter it.
    Fixed,
    /// The sandbox could alter it, and its change time predates the run.
    Unchanged(FileId),
    Changed,
}

/// The executable of a process, by the path that the kernel reports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Executable {
    pub path: PathBuf,
    pub integrity: Integrity,
}

/// What is at a path, once symlinks are followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProgramFile {
    Missing,
    Native { real: PathBuf, id: FileId },
    Script { interpreter: PathBuf },
}

/// What loading needs to know about the machine. A loader asks about each path once.
pub trait Machine {
    fn home(&self) -> Option<&Path>;
    fn program(&self, path: &Path) -> ProgramFile;
    /// The directory with its symlinks resolved, if it exists.
    fn real_directory(&self, path: &Path) -> Option<PathBuf>;
}

/// A machine on which every path stands for itself.
pub struct AsWritten;

impl Machine for AsWritten {
    fn home(&self) -> Option<&Path> {
        None
    }

    fn program(&self, _: &Path) -> ProgramFile {
        ProgramFile::Missing
    }

    fn real_directory(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}

/// An entry of `binaries` that can match. Paths are held as written and, if that differs, as resolved.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Every,
    /// `id` is that of the file at load time, if there was one.
    Exact {
        paths: Vec<PathBuf>,
        id: Option<FileId>,
    },
    /// `rest` matches what follows the literal directory.
    Glob {
        directories: Vec<PathBuf>,
        rest: Glob,
    },
}

impl Binary {
    pub fn admits(&self, lineage: &[Executable]) -> bool {
        matches!(self, Self::Every)
            || lineage.iter().any(|program| self.names(&program.path) && self.trusts(program))
    }

    /// Whether the path fits, whatever has become of the file.
    pub fn names(&self, path: &Path) -> bool {
        match self {
            Self::Every => true,
            Self::Exact { paths, .. } => paths.iter().any(|listed| listed.as_os_str() == path.as_os_str()),
            Self::Glob { directories, rest } => directories.iter().any(|directory| {
                let directory = directory.as_os_str().as_bytes();
                let directory = directory.strip_suffix(b"/").unwrap_or(directory);
                path.as_os_str().as_bytes().strip_prefix(directory).is_some_and(|below| rest.matches(below))
            }),
        }
    }

    fn trusts(&self, program: &Executable) -> bool {
        match (program.integrity, self) {
            (Integrity::Changed, _) => false,
            // Renaming a directory puts another old file at the path and leaves its change time alone.
            (Integrity::Unchanged(running), Self::Exact { id: Some(listed), .. }) => running == *listed,
            _ => true,
        }
    }
}
