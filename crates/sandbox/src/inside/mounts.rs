//! Builds the planned view and moves into it.
//!
//! Every step works on descriptors and follows no symbolic link, because the private home and the
//! writable trees hold whatever an earlier sandbox, or one running now, has put there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, StatxAttributes, StatxFlags, fstat, mkdirat, mknodat, openat,
    readlinkat, renameat, statx, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    MountAttrFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags, mount_change, move_mount, unmount,
};

use super::trees::{
    Trees, clone_tree, filesystem, mount_on, open_exactly, read_only, reopen_input_read_only,
};
use crate::error::{During, Error, Step};
use crate::launch::Sandbox;
use crate::sys;
use crate::view::{Entry, View};

/// Holds the files that replace the host's, and the mounts that pin directories.
const OWN: &str = "/.outgate";

/// The sandbox's root directory.
pub struct Root {
    directory: OwnedFd,
    /// The read-only mounts that the host can undo, each with its source.
    covers: BTreeMap<PathBuf, PathBuf>,
    /// Signals `POLLPRI` when a mount comes or goes.
    pub changes: File,
}

/// A root that is still writable.
pub struct Builder<'a> {
    root: Root,
    view: &'a View,
    /// A second mount of [`OWN`], so that a file which is open for writing does not keep the root writable.
    own: OwnedFd,
    /// How many names in it are taken.
    named: usize,
}

impl Root {
    fn create() -> io::Result<Root> {
        let changes = File::open("/proc/self/mountinfo")?;
        // On top of the old root it hides nothing, since lookups still start below it.
        let directory = tmpfs("755")?;
        move_mount(&directory, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        mkdirat(&directory, relative(Path::new(OWN)), Mode::RWXU)?;
        Ok(Root { directory, covers: BTreeMap::new(), changes })
    }

    /// When the host replaces a file, the kernel drops the mounts on it. This puts them back, and fails
    /// rather than leave a file of the host's writable.
    ///
    /// Returns whether one is missing for now. Nothing will signal its return.
    pub fn restore(&self) -> io::Result<bool> {
        let mut is_one_missing = false;
        for (at, source) in &self.covers {
            let found = statx(&self.directory, relative(at), AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
            match found.map(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
                Ok(true) => {}
                Ok(false) => match self.cover(source, at) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound && source == at => {
                        return Err(io::Error::other(format!(
                            "could not keep {} read-only: {error}",
                            at.display()
                        )));
                    }
                    result => is_one_missing |= result.is_err(),
                },
                Err(_) => is_one_missing = true,
            }
        }
        Ok(is_one_missing)
    }

    /// Mounts a read-only copy of one path of the view on another, or on itself.
    fn cover(&self, source: &Path, target: &Path) -> io::Result<()> {
        mount_on(&read_only(self.copy(source)?)?, &self.open(target)?)
    }

    fn copy(&self, path: &Path) -> io::Result<OwnedFd> {
        clone_tree(self.open(path)?.as_fd())
    }

    fn open(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        open_exactly(self.directory.as_fd(), relative(path))
    }
}

impl<'a> Builder<'a> {
    pub fn enter(sandbox: &'a Sandbox, mut trees: Trees) -> Result<Builder<'a>, Error> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .during(Step::Privileges)?;
        let (root, view) = (Root::create().during(Step::Mount)?, &sandbox.view);
        let mut builder =
            Builder { own: root.copy(Path::new(OWN)).during(Step::Mount)?, root, view, named: 0 };
        if !sandbox.kernel.landlock_stops_truncation() {
            reopen_input_read_only().during(Step::Mount)?;
        }
        for (at, entry) in view.entries.iter() {
            let step = if matches!(entry, Entry::Proc) { Step::Proc } else { Step::Mount };
            builder.add(at, entry, &mut trees).during_for(step, at)?;
        }
        for directory in view.pins() {
            builder.pin(directory).during_for(Step::Mount, directory)?;
        }
        builder.pivot().during(Step::Mount)?;
        Ok(builder)
    }

    fn pivot(&self) -> io::Result<()> {
        // Each unmount waits for the kernel's readers, so this mount leaves with the old root.
        mount_on(&self.own, &open_exactly(CWD, Path::new("/proc"))?)?;
        rustix::process::fchdir(&self.root.directory)?;
        rustix::process::pivot_root(".", ".")?;
        Ok(unmount(".", UnmountFlags::DETACH)?)
    }

    /// An empty file, and its path.
    pub fn new_file(&mut self) -> io::Result<(PathBuf, File)> {
        let (name, flags) = (self.new_name(), OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC);
        Ok((Path::new(OWN).join(&name), openat(&self.own, name, flags, Mode::from(0o444))?.into()))
    }

    /// Shows such a file read-only, in place of the host's or at a new path.
    pub fn show(&mut self, file: PathBuf, at: &Path) -> io::Result<()> {
        mount_on(&read_only(self.root.copy(&file)?)?, &self.ensure(at, false)?)?;
        self.root.covers.insert(at.into(), file);
        Ok(())
    }

    pub fn finish(self) -> io::Result<Root> {
        sys::set_mount_attributes(self.root.directory.as_fd(), libc::MOUNT_ATTR_RDONLY, false, None)?;
        Ok(self.root)
    }

    fn add(&mut self, at: &Path, entry: &Entry, trees: &mut Trees) -> io::Result<()> {
        let (tree, directory) = match entry {
            Entry::Link(text) => return self.link(at, text),
            Entry::File(contents) => {
                let (path, mut file) = self.new_file()?;
                return file.write_all(contents).and_then(|()| self.show(path, at));
            }
            Entry::Sealed => {
                self.root.covers.insert(at.into(), at.into());
                return self.root.cover(at, at);
            }
            Entry::Proc => {
                let attributes = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
                mount_on(&filesystem("proc", &[], attributes)?, &self.ensure(at, true)?)?;
                return self.root.cover(&at.join("sys"), &at.join("sys"));
            }
            Entry::Terminals => {
                let options = [("ptmxmode", "666"), ("mode", "620")];
                (filesystem("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?, true)
            }
            Entry::Bind(bind) => (trees.take(bind)?, bind.directory),
            Entry::Scratch => (tmpfs("1777")?, true),
            Entry::Hidden => (self.empty()?, true),
        };
        mount_on(&tree, &self.ensure(at, directory)?)
    }

    /// A directory that is a mount point anywhere in the namespace cannot be renamed. Making it one
    /// in a second, covered copy leaves renames into and out of it working.
    fn pin(&mut self, directory: &Path) -> io::Result<()> {
        let (copy, at) = (self.root.copy(directory)?, Path::new(OWN).join(self.new_name()));
        mount_on(&copy, &self.ensure(&at, true)?)?;
        mount_on(&self.empty()?, &copy)
    }

    /// A read-only mount of a new directory in the root's file system, which costs less than one of its own.
    fn empty(&mut self) -> io::Result<OwnedFd> {
        let name = self.new_name();
        mkdirat(&self.own, &name, Mode::from(0o755))?;
        read_only(self.root.copy(&Path::new(OWN).join(name))?)
    }

    fn new_name(&mut self) -> String {
        self.named += 1;
        self.named.to_string()
    }

    /// Opens a directory or file to mount on, making it and its parents if they are the sandbox's own.
    fn ensure(&self, path: &Path, directory: bool) -> io::Result<OwnedFd> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return self.root.directory.try_clone();
        };
        let wanted = |found: &OwnedFd| {
            fstat(found).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir() == directory)
        };
        let obstacle = match self.root.open(path) {
            Ok(found) if wanted(&found) => return Ok(found),
            found if self.view.is_on_host(path) => return Err(found.err().unwrap_or(Errno::NOTDIR).into()),
            found => found.is_ok(),
        };
        let parent = self.ensure(parent, true)?;
        if obstacle {
            set_aside(&parent, name)?;
        }
        let made = match directory {
            true => mkdirat(&parent, name, Mode::from(0o755)),
            false => mknodat(&parent, name, FileType::RegularFile, Mode::from(0o644), 0),
        };
        unless_exists(made)?;
        Ok(open_exactly(parent.as_fd(), Path::new(name))?)
    }

    fn link(&self, at: &Path, text: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (at.parent(), at.file_name()) else { return Ok(()) };
        let parent = self.ensure(parent, true)?;
        if symlinkat(text, &parent, name).is_ok() {
            return Ok(());
        }
        match readlinkat(&parent, name, Vec::new()) {
            Ok(old) if old.as_bytes() == text.as_os_str().as_encoded_bytes() => return Ok(()),
            Ok(_) => unlinkat(&parent, name, AtFlags::empty())?,
            Err(_) => set_aside(&parent, name)?,
        }
        unless_exists(symlinkat(text, &parent, name))
    }
}

/// Another run of the project may be making the same thing in the home that both share.
fn unless_exists(made: rustix::io::Result<()>) -> io::Result<()> {
    if made == Err(Errno::EXIST) { Ok(()) } else { Ok(made?) }
}

/// Keeps what an earlier run left in the private home where something else must go.
fn set_aside(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let mut aside = name.to_owned();
    aside.push(format!(".displaced-{}", std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()));
    Ok(renameat(parent, name, parent, &aside)?)
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn tmpfs(mode: &str) -> io::Result<OwnedFd> {
    filesystem("tmpfs", &[("mode", mode)], MountAttrFlags::MOUNT_ATTR_NODEV)
}
