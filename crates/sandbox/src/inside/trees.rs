//! Mounts that are not attached anywhere yet: copies of the host's trees, and new file systems.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, SeekFrom, openat2, seek};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};

use crate::error::{During, Error, Step};
use crate::view::{Access, Bind, Entry, View};
use crate::{Account, stdio, sys};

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

    /// The tree for the view's next bind.
    pub fn take(&mut self, bind: &Bind) -> io::Result<OwnedFd> {
        self.0.pop_front().map_or_else(|| host_tree(bind, None), Ok)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(AsFd::as_fd)
    }
}

/// Fails on a link among the directories, and opens a link at the end as itself.
pub fn open_exactly(base: BorrowedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(
        base,
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

pub fn clone_tree(source: BorrowedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?)
}

pub fn read_only(tree: OwnedFd) -> io::Result<OwnedFd> {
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

pub fn mount_on(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", target, "", flags)?)
}

pub fn filesystem(kind: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        fsconfig_set_string(&context, *key, *value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

/// Where Landlock cannot stop it, `/dev/stdin` would let the command write a file that it was given to read.
pub fn reopen_input_read_only() -> io::Result<()> {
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
