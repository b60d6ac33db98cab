//! Follows a host path to its real place, remembering each symbolic link on the way.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

pub struct Resolved {
    pub real: PathBuf,
    pub metadata: Metadata,
    /// The real location and the text of each link that was followed.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// `path` must be absolute.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    resolve_from(PathBuf::from("/"), path)
}

/// Resolves `path` relative to `real`, a directory whose own path holds no link.
pub fn resolve_from(mut real: PathBuf, path: &Path) -> io::Result<Resolved> {
    let mut links = Vec::new();
    let metadata = match walk(&mut real, path, &mut links)? {
        Some(metadata) => metadata,
        None => fs::symlink_metadata(&real)?,
    };
    Ok(Resolved { real, metadata, links })
}

/// Returns the metadata of where it ends, if it had to look.
fn walk(
    real: &mut PathBuf,
    path: &Path,
    links: &mut Vec<(PathBuf, PathBuf)>,
) -> io::Result<Option<Metadata>> {
    let mut last = None;
    for component in path.components() {
        last = None;
        match component {
            Component::CurDir | Component::Prefix(_) => {}
            Component::RootDir => *real = PathBuf::from("/"),
            Component::ParentDir => drop(real.pop()),
            Component::Normal(name) => {
                real.push(name);
                let metadata = fs::symlink_metadata(&real)?;
                if !metadata.is_symlink() {
                    last = Some(metadata);
                    continue;
                }
                if links.len() == MAX_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                let text = fs::read_link(&real)?;
                links.push((real.clone(), text.clone()));
                real.pop();
                last = walk(real, &text, links)?;
            }
        }
    }
    Ok(last)
}

/// The real places that decide where a path leads: each link on the way, and its end. Empty if it is missing.
pub fn steps_to(path: &Path) -> Vec<PathBuf> {
    let found = std::path::absolute(path).and_then(|path| resolve(&path));
    found.map_or(Vec::new(), |found| {
        found.links.into_iter().map(|(link, _)| link).chain([found.real]).collect()
    })
}
