//! Builds the planned view and moves into it.
//!
//! Every step works on descriptors and follows no symbolic link, because the private home and the
//! writable trees hold whatever an earlier sandbox, or one running now, has put there.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, SeekFrom, StatxAttributes, StatxFlags, fstat,
    mkdirat, mknodat, openat, openat2, readlinkat, renameat, seek, statx, symlinkat, unlinkat,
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

/// Holds the files that replace the host's, and the mounts that pin directories.
const OWN: &str = "/.outgate";

/// The host's trees, where the supervisor had to open them: init, once it has left root, can
/// neither reach root's directories nor make an idmapped mount.
#[derive(Default)]
pub struct Trees(BTreeMap<PathBuf, OwnedFd>);

impl Trees {
    pub fn open(view: &View, account: &Account) -> Result<Trees, Error> {
        let (mut trees, mut idmaps) = (BTreeMap::new(), BTreeMap::new());
        for (at, entry) in view.entries.iter().filter(|_| account.is_root) {
            let Entry::Bind(bind) = entry else { continue };
            let tree = if bind.access == Access::Write && !bind.device && bind.owner != account.host {
                let idmap = match idmaps.entry(bind.owner) {
                    Slot::Occupied(slot) => slot.into_mut(),
                    Slot::Vacant(slot) => {
                        slot.insert(account.idmap_from(bind.owner).during(Step::Namespaces)?)
                    }
                };
                host_tree(bind, Some(OwnedFd::as_fd(idmap))).during_for(Step::IdmappedMount, at)?
            } else {
                host_tree(bind, None).during_for(Step::Mount, at)?
            };
            trees.insert(at.clone(), tree);
        }
        Ok(Trees(trees))
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.0.values().map(AsRawFd::as_raw_fd)
    }
}

/// The sandbox's root directory.
pub struct Root<'a> {
    view: &'a View,
    directory: OwnedFd,
    /// Signals `POLLPRI` when a mount comes or goes.
    pub changes: File,
}

impl<'a> Root<'a> {
    pub fn enter(sandbox: &Sandbox<'a>, trees: &Trees) -> Result<Root<'a>, Error> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .during(Step::Privileges)?;
        let root = Root::create(sandbox.view).during(Step::Mount)?;
        if !sandbox.kernel.landlock_stops_truncation() {
            reopen_input_read_only().during(Step::Mount)?;
        }
        for (number, (at, entry)) in sandbox.view.entries.iter().enumerate() {
            let step = if matches!(entry, Entry::Proc) { Step::Proc } else { Step::Mount };
            root.add(number, at, entry, trees).during_for(step, at)?;
        }
        for (number, directory) in sandbox.view.pins.iter().enumerate() {
            root.pin(number, directory).during_for(Step::Mount, directory)?;
        }
        root.pivot().during(Step::Mount)?;
        Ok(root)
    }

    fn create(view: &'a View) -> io::Result<Root<'a>> {
        let changes = File::open("/proc/self/mountinfo")?;
        // On top of the old root it hides nothing, since lookups still start below it.
        let directory = tmpfs("755")?;
        move_mount(&directory, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        mkdirat(&directory, relative(Path::new(OWN)), Mode::RWXU)?;
        Ok(Root { view, directory, changes })
    }

    fn add(&self, number: usize, at: &Path, entry: &Entry, trees: &Trees) -> io::Result<()> {
        match entry {
            Entry::Bind(bind) => match trees.0.get(at) {
                Some(tree) => self.attach(tree, at, bind.directory),
                None => self.attach(&host_tree(bind, None)?, at, bind.directory),
            },
            Entry::Sealed => self.cover(at, at),
            Entry::Link(text) => self.link(at, text),
            Entry::Scratch => self.attach(&tmpfs("1777")?, at, true),
            Entry::Hidden => {
                self.attach(&filesystem("tmpfs", &[], MountAttrFlags::MOUNT_ATTR_RDONLY)?, at, true)
            }
            Entry::File(contents) => {
                let (copy, flags) = (own_file(number), OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC);
                File::from(openat(&self.directory, relative(&copy), flags, Mode::from(0o444))?)
                    .write_all(contents)?;
                self.cover(&copy, at)
            }
            Entry::Proc => {
                let attributes = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
                self.attach(&filesystem("proc", &[], attributes)?, at, true)?;
                self.cover(&at.join("sys"), &at.join("sys"))
            }
            Entry::Terminals => {
                let options = [("ptmxmode", "666"), ("mode", "620")];
                self.attach(&filesystem("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?, at, true)
            }
        }
    }

    /// Mounts a read-only copy of one path of the view on another, or on itself.
    fn cover(&self, source: &Path, target: &Path) -> io::Result<()> {
        let copy = clone_tree(self.open(source)?.as_fd())?;
        sys::set_mount_attributes(copy.as_fd(), MOUNT_ATTR_RDONLY, true, None)?;
        if source == target {
            mount_on(&copy, &self.open(target)?)
        } else {
            self.attach(&copy, target, false)
        }
    }

    /// When the host replaces a file, the kernel drops the mounts on it. This puts them back.
    pub fn restore(&self) {
        for (number, (at, entry)) in self.view.entries.iter().enumerate() {
            let source = match entry {
                Entry::Sealed => at.clone(),
                Entry::File(_) => own_file(number),
                _ => continue,
            };
            let found = statx(&self.directory, relative(at), AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
            if found.is_ok_and(|found| !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
                let _ = self.cover(&source, at);
            }
        }
    }

    /// A directory that is a mount point anywhere in the namespace cannot be renamed. Making it one
    /// in a second, covered copy leaves renames into and out of it working.
    fn pin(&self, number: usize, directory: &Path) -> io::Result<()> {
        let (copy, at) =
            (clone_tree(self.open(directory)?.as_fd())?, Path::new(OWN).join(format!("pin{number}")));
        self.attach(&copy, &at, true)?;
        mount_on(&filesystem("tmpfs", &[], MountAttrFlags::MOUNT_ATTR_RDONLY)?, &copy)
    }

    fn pivot(&self) -> io::Result<()> {
        sys::set_mount_attributes(self.directory.as_fd(), MOUNT_ATTR_RDONLY, false, None)?;
        rustix::process::fchdir(&self.directory)?;
        rustix::process::pivot_root(".", ".")?;
        Ok(unmount(".", UnmountFlags::DETACH)?)
    }

    fn open(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        open_exactly(self.directory.as_fd(), relative(path))
    }

    fn attach(&self, tree: &OwnedFd, at: &Path, directory: bool) -> io::Result<()> {
        mount_on(tree, &self.ensure(at, directory)?)
    }

    /// Opens a directory or file to mount on, making it and its parents if they are the sandbox's own.
    fn ensure(&self, path: &Path, directory: bool) -> io::Result<OwnedFd> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return self.directory.try_clone();
        };
        let wanted = |found: &OwnedFd| {
            fstat(found).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir() == directory)
        };
        let obstacle = match self.open(path) {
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

fn own_file(number: usize) -> PathBuf {
    Path::new(OWN).join(number.to_string())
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

fn tmpfs(mode: &str) -> io::Result<OwnedFd> {
    filesystem("tmpfs", &[("mode", mode)], MountAttrFlags::MOUNT_ATTR_NODEV)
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
