//! The empty files that are made in the private home to mount on. A later run must not find them
//! there, since a program would take an empty settings file for a broken one.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, openat2, statat, unlinkat};

use super::{Entry, View};

/// Removes them when dropped, unless another run of the project is still using the home.
pub(crate) struct Placeholders {
    /// The project's directory, on which each run holds a shared lock.
    project: File,
    /// Relative to it.
    files: Vec<PathBuf>,
}

impl Placeholders {
    pub fn of(view: &View) -> io::Result<Placeholders> {
        let project = File::open(view.stored_home.parent().unwrap_or(&view.stored_home))?;
        project.lock_shared()?;
        let is_file = |entry: &Entry| {
            matches!(entry, Entry::File(_)) || matches!(entry, Entry::Bind(bind) if !bind.directory)
        };
        let mounted = view.entries.iter().filter(|(at, entry)| is_file(entry) && !view.is_on_host(at));
        let files =
            mounted.filter_map(|(at, _)| Some(Path::new("home").join(at.strip_prefix(&view.home).ok()?)));
        Ok(Placeholders { project, files: files.collect() })
    }

    fn remove(&self, file: &Path) -> Option<()> {
        let (flags, name) = (OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, file.file_name()?);
        let parent =
            openat2(&self.project, file.parent()?, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
        statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW).ok().filter(|found| found.st_size == 0)?;
        unlinkat(&parent, name, AtFlags::empty()).ok()
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        if !self.files.is_empty() && self.project.try_lock().is_ok() {
            self.files.iter().for_each(|file| _ = self.remove(file));
        }
    }
}
