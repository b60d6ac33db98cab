//! The mounts of a view, by the path at which each appears.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Access;
use crate::account::Ids;
use crate::orders::path;

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    /// A path of the host.
    Bind(Bind),
    /// What is already there, made read-only.
    Sealed,
    Link(#[serde(with = "path")] PathBuf),
    /// An empty, writable file system in memory.
    Scratch,
    /// An empty directory, over one that must not be seen.
    Hidden,
    /// A read-only file with these contents, in place of the host's.
    File(Vec<u8>),
    Proc,
    Terminals,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bind {
    #[serde(with = "path")]
    pub source: PathBuf,
    pub access: Access,
    pub directory: bool,
    pub device: bool,
    pub owner: Ids,
}

impl Bind {
    pub(super) fn new(source: PathBuf, metadata: &Metadata, access: Access) -> Bind {
        let device = source.starts_with("/dev") && !source.starts_with("/dev/shm");
        Bind { source, access, directory: metadata.is_dir(), device, owner: Ids::owner(metadata) }
    }
}

/// Parents sort before their children, which is the order to mount in. The keys are the bytes of plain
/// paths, which compare many times faster than paths do.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entries(BTreeMap<OsString, Entry>);

impl Entries {
    pub fn insert(&mut self, at: impl AsRef<Path>, entry: Entry) {
        self.0.insert(plain(at.as_ref()).into(), entry);
    }

    pub fn contains(&self, at: &Path) -> bool {
        self.0.contains_key(plain(at).as_os_str())
    }

    pub fn get_mut(&mut self, at: &Path) -> Option<&mut Entry> {
        self.0.get_mut(plain(at).as_os_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.0.iter().map(|(at, entry)| (Path::new(at), entry))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }

    pub fn take(&mut self) -> impl Iterator<Item = (PathBuf, Entry)> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|(at, entry)| (at.into(), entry))
    }

    /// The innermost mount at or above `path`.
    pub fn holder(&self, path: &Path) -> Option<(&Path, &Entry)> {
        plain(path)
            .ancestors()
            .filter_map(|at| self.0.get_key_value(at.as_os_str()))
            .find(|(_, entry)| !matches!(entry, Entry::Link(_)))
            .map(|(at, entry)| (Path::new(at), entry))
    }
}

/// The one spelling of a path: no `.`, and no doubled or trailing slash.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::with_capacity(path.as_os_str().len());
    plain.extend(path.components());
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_finds_the_same_mount() {
        let mut entries = Entries::default();
        for at in ["/a/b/", "/a", "/a-b", "/a/b-c"] {
            entries.insert(at, Entry::Sealed);
        }
        for path in ["/a/b", "/a//b/", "/a/./b/c", "//a/b/."] {
            assert_eq!(entries.holder(Path::new(path)).unwrap().0.as_os_str(), "/a/b", "{path}");
        }
        assert_eq!(entries.holder(Path::new("/a/b-")).unwrap().0, "/a");
    }
}
