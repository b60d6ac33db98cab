//! Builds the planned view and moves into it.
//!
//! Every step works on descriptors and follows no symbolic link, because the private home and the
//! writable trees hold whatever an earlier sandbox, or one running now, has put there.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, SeekFrom, StatxAttributes, StatxFlags, chmodat,
    fstat, mkdirat, mknodat, openat, openat2, readlinkat, renameat, seek, statx, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount, open_tree,
    unmount,
};

use crate::error::{During, Error, Step};
use crate::launch::Sandbox;
use crate::view::{Access, Bind, Entry, View};
use crate::{Account, stdio, sys};

/// Holds the scratch directories, the files that replace the host's, and the mounts that pin directories.
const OWN: &str = "/.outgate";

/// The host's trees in the order of the view, if the supervisor had to open them: init, once it has left
/// root, can neither reach root's directories nor make an idmapped mount.
#[derive(Default)]
pub struct Trees(VecDeque<OwnedFd>);

impl Trees {
    pub fn open(view: &View, account: &Account) -> Result<Trees, Error> {
        let (mut trees, mut idmaps) = (Trees::default(), BTreeMap::new());
        for (at, entry) in view.entries.iter().filter(|_| account.is_root) {
            let Entry::Bind(bind) = entry else { continue };
            trees.push(if bind.access == Access::Write && !bind.device && bind.owner != account.host {
                let idmap = match idmaps.entry(bind.owner) {
                    Slot::Occupied(slot) => slot.into_mut(),
                    Slot::Vacant(slot) => {
                        slot.insert(account.idmap_from(bind.owner).during(Step::Namespaces)?)
                    }
                };
                host_tree(bind, Some(OwnedFd::as_fd(idmap))).during_for(Step::IdmappedMount, at)?
            } else {
                host_tree(bind, None).during_for(Step::Mount, at)?
            });
        }
        Ok(trees)
    }

    pub fn push(&mut self, tree: OwnedFd) {
        self.0.push_back(tree);
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(AsFd::as_fd)
    }
}

/// The sandbox's root directory.
pub struct Root {
    directory: OwnedFd,
    /// The read-only mounts that the host can undo, each with its source.
    covers: BTreeMap<PathBuf, PathBuf>,
    /// How many names in [`OWN`] are taken.
    named: usize,
    /// Signals `POLLPRI` when a mount comes or goes.
    pub changes: File,
}

impl Root {
    pub fn enter(sandbox: &Sandbox, mut trees: Trees) -> Result<Root, Error> {
        let view = &sandbox.view;
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .during(Step::Privileges)?;
        let mut root = Root::create().during(Step::Mount)?;
        if !sandbox.kernel.landlock_stops_truncation() {
            reopen_input_read_only().during(Step::Mount)?;
        }
        for (at, entry) in view.entries.iter() {
            let step = if matches!(entry, Entry::Proc) { Step::Proc } else { Step::Mount };
            root.add(view, at, entry, &mut trees).during_for(step, at)?;
        }
        for directory in view.pins() {
            root.pin(view, directory).during_for(Step::Mount, directory)?;
        }
        root.pivot().during(Step::Mount)?;
        Ok(root)
    }

    fn create() -> io::Result<Root> {
        let changes = File::open("/proc/self/mountinfo")?;
        // On top of the old root it hides nothing, since lookups still start below it.
        let directory = filesystem("tmpfs", &[("mode", "755")], MountAttrFlags::MOUNT_ATTR_NODEV)?;
        move_mount(&directory, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        mkdirat(&directory, relative(Path::new(OWN)), Mode::RWXU)?;
        Ok(Root { directory, covers: BTreeMap::new(), named: 0, changes })
    }

    fn add(&mut self, view: &View, at: &Path, entry: &Entry, trees: &mut Trees) -> io::Result<()> {
        let (tree, directory) = match entry {
            Entry::Link(text) => return self.link(view, at, text),
            Entry::File(contents) => return self.provide(view, at, &contents[..]),
            Entry::Sealed => {
                self.covers.insert(at.into(), at.into());
                return self.cover(at, at);
            }
            Entry::Bind(bind) => {
                (trees.0.pop_front().map_or_else(|| host_tree(bind, None), Ok)?, bind.directory)
            }
            Entry::Scratch => (self.new_directory(0o1777)?, true),
            Entry::Hidden => (self.empty()?, true),
            Entry::Proc => {
                let attributes = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
                mount_on(&filesystem("proc", &[], attributes)?, &self.ensure(view, at, true)?)?;
                return self.cover(&at.join("sys"), &at.join("sys"));
            }
            Entry::Terminals => {
                let options = [("ptmxmode", "666"), ("mode", "620")];
                (filesystem("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?, true)
            }
        };
        mount_on(&tree, &self.ensure(view, at, directory)?)
    }

    /// Shows a read-only file in place of the host's, or at a new path.
    pub fn provide(&mut self, view: &View, at: &Path, mut contents: impl Read) -> io::Result<()> {
        let (copy, flags) = (self.new_name(), OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC);
        let file = openat(&self.directory, relative(&copy), flags, Mode::from(0o444))?;
        io::copy(&mut contents, &mut File::from(file))?;
        mount_on(&read_only_copy(&self.open(&copy)?)?, &self.ensure(view, at, false)?)?;
        self.covers.insert(at.into(), copy);
        Ok(())
    }

    /// A mount of a new directory in the root's file system, which costs less than one of its own.
    fn new_directory(&mut self, mode: u32) -> io::Result<OwnedFd> {
        let path = self.new_name();
        mkdirat(&self.directory, relative(&path), Mode::empty())?;
        chmodat(&self.directory, relative(&path), Mode::from(mode), AtFlags::empty())?;
        clone_tree(self.open(&path)?.as_fd())
    }

    fn empty(&mut self) -> io::Result<OwnedFd> {
        read_only(self.new_directory(0o755)?)
    }

    fn new_name(&mut self) -> PathBuf {
        self.named += 1;
        Path::new(OWN).join(self.named.to_string())
    }

    /// Mounts a read-only copy of one path of the view on another, or on itself.
    fn cover(&self, source: &Path, target: &Path) -> io::Result<()> {
        mount_on(&read_only_copy(&self.open(source)?)?, &self.open(target)?)
    }

    /// When the host replaces a file, the kernel drops the mounts on it. This puts them back.
    pub fn restore(&self) {
        for (at, source) in &self.covers {
            let found = statx(&self.directory, relative(at), AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
            if found.is_ok_and(|found| !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
                let _ = self.cover(source, at);
            }
        }
    }

    /// A directory that is a mount point anywhere in the namespace cannot be renamed. Making it one
    /// in a second, covered copy leaves renames into and out of it working.
    fn pin(&mut self, view: &View, directory: &Path) -> io::Result<()> {
        let (copy, at) = (clone_tree(self.open(directory)?.as_fd())?, self.new_name());
        mount_on(&copy, &self.ensure(view, &at, true)?)?;
        mount_on(&self.empty()?, &copy)
    }

    fn pivot(&self) -> io::Result<()> {
        rustix::process::fchdir(&self.directory)?;
        rustix::process::pivot_root(".", ".")?;
        Ok(unmount(".", UnmountFlags::DETACH)?)
    }

    /// Makes the root's own files read-only.
    pub fn seal(&self) -> io::Result<()> {
        sys::set_mount_attributes(self.directory.as_fd(), MOUNT_ATTR_RDONLY, false, None)
    }

    fn open(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        open_exactly(self.directory.as_fd(), relative(path))
    }

    /// Opens a directory or file to mount on, making it and its parents if they are the sandbox's own.
    fn ensure(&self, view: &View, path: &Path, directory: bool) -> io::Result<OwnedFd> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return self.directory.try_clone();
        };
        let wanted = |found: &OwnedFd| {
            fstat(found).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir() == directory)
        };
        let obstacle = match self.open(path) {
            Ok(found) if wanted(&found) => return Ok(found),
            found if view.is_on_host(path) => return Err(found.err().unwrap_or(Errno::NOTDIR).into()),
            found => found.is_ok(),
        };
        let parent = self.ensure(view, parent, true)?;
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

    fn link(&self, view: &View, at: &Path, text: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (at.parent(), at.file_name()) else { return Ok(()) };
        let parent = self.ensure(view, parent, true)?;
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

/// Fails on a link among the directories, and opens a link at the end as itself.
fn open_exactly(base: BorrowedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(
        base,
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn clone_tree(source: BorrowedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?)
}

fn read_only_copy(source: &OwnedFd) -> io::Result<OwnedFd> {
    read_only(clone_tree(source.as_fd())?)
}

fn read_only(tree: OwnedFd) -> io::Result<OwnedFd> {
    sys::set_mount_attributes(tree.as_fd(), MOUNT_ATTR_RDONLY, true, None)?;
    Ok(tree)
}

fn host_tree(bind: &Bind, idmap: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let tree = clone_tree(open_exactly(CWD, &bind.source)?.as_fd())?;
    // A device stays writable on a read-only mount, and its mode and owner cannot be changed.
    let read_only = if bind.access == Access::Write && !bind.device { 0 } else { MOUNT_ATTR_RDONLY };
    let no_devices = if bind.device { 0 } else { MOUNT_ATTR_NODEV };
    sys::set_mount_attributes(tree.as_fd(), MOUNT_ATTR_NOSUID | read_only | no_devices, true, idmap)?;
    Ok(tree)
}

fn mount_on(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", target, "", flags)?)
}

fn filesystem(kind: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        fsconfig_set_string(&context, *key, *value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

/// Where Landlock cannot stop it, `/dev/stdin` would let the command write a file that it was given to read.
fn reopen_input_read_only() -> io::Result<()> {
    let input = rustix::stdio::stdin();
    if stdio::kind(input)? != FileType::RegularFile || stdio::mode(input)?.1 {
        return Ok(());
    }
    let Some(path) = stdio::path(input) else { return Ok(()) };
    let tree = clone_tree(open_exactly(CWD, &path)?.as_fd())?;
    sys::set_mount_attributes(tree.as_fd(), MOUNT_ATTR_RDONLY, false, None)?;
    // What the command's user cannot read by name, it cannot write by name either.
    let Ok(file) = File::open(format!("/proc/self/fd/{}", tree.as_raw_fd())) else { return Ok(()) };
    seek(&file, SeekFrom::Start(rustix::fs::tell(input)?))?;
    Ok(rustix::stdio::dup2_stdin(&file)?)
}
