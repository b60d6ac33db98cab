//! What the keeper process does: make the namespaces, carry out orders, and clear up.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::CWD;
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::thread::UnshareFlags;

use super::{Order, Ready, channel};
use crate::sys::{self, User};
use crate::{Step, files};

/// Whom commands run as when root makes the lab. Distributions give this id to no account.
const ROOT_STAND_IN: User = User { uid: 60_600, gid: 60_600 };

const USER_NAMESPACE_HINT: &str = "\nWithout root, the lab needs unprivileged user namespaces. Run it as root, or allow \
    them (on Ubuntu 24.04 and later: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0).";

struct Namespaces {
    /// Indexed by `Side`.
    networks: [File; 2],
    mount: File,
    ipc: File,
    user: Option<File>,
    /// Directories that have a layer merged into them.
    merged: Vec<PathBuf>,
}

pub fn keep(channel: BorrowedFd) -> io::Result<()> {
    let report = |error: &io::Error| drop(channel::send(channel, &Err::<(), _>(error.to_string()), &[]));
    // Not under `/tmp`, which outgate treats unlike the places where projects usually are.
    let scratch = tempfile::Builder::new()
        .prefix("outgate-lab-")
        .tempdir_in("/var/tmp")
        .step("make a scratch directory")
        .inspect_err(report)?;
    let (mut namespaces, User { uid, gid }) = set_up(scratch.path()).inspect_err(report)?;

    let all = namespaces.networks.iter().chain([&namespaces.mount, &namespaces.ipc]).chain(&namespaces.user);
    let ready = Ok::<_, String>(Ready { scratch: scratch.path().into(), uid, gid });
    let mut sent = channel::send(channel, &ready, &all.map(File::as_fd).collect::<Vec<_>>());
    while let (Ok(()), Ok((order, _))) = (&sent, channel::receive(channel)) {
        sent = match namespaces.carry_out(order) {
            Ok(socket) => {
                channel::send(channel, &Ok::<_, String>(()), socket.as_ref().map(AsFd::as_fd).as_slice())
            }
            Err(error) => channel::send(channel, &Err::<(), _>(error.to_string()), &[]),
        };
    }

    namespaces.end_processes();
    rustix::mount::unmount(scratch.path().join(files::TOOLS), UnmountFlags::DETACH)?;
    scratch.close()
}

fn set_up(scratch: &Path) -> io::Result<(Namespaces, User)> {
    fs::set_permissions(scratch, Permissions::from_mode(0o755))?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let outside = User { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() };
    // Root in a user namespace with no other uid can't give a file away, and is treated like any user.
    let has_root = outside.uid == 0 && can_give_away(scratch);
    let user = if outside.uid == 0 { ROOT_STAND_IN } else { outside };
    let namespaces = if has_root {
        Namespaces::make(scratch, None)?
    } else {
        enter_user_namespace(outside, user)
            .and_then(|namespace| Namespaces::make(scratch, Some(namespace)))
            .map_err(|error| io::Error::other(format!("{error}{USER_NAMESPACE_HINT}")))?
    };
    Ok((namespaces, user))
}

fn can_give_away(directory: &Path) -> bool {
    tempfile::tempfile_in(directory)
        .and_then(|file| std::os::unix::fs::fchown(file, Some(ROOT_STAND_IN.uid), Some(ROOT_STAND_IN.gid)))
        .is_ok()
}

fn enter_user_namespace(outside: User, inside: User) -> io::Result<File> {
    sys::unshare(UnshareFlags::NEWUSER).step("make a user namespace")?;
    fs::write("/proc/self/setgroups", "deny").step("give up setgroups")?;
    fs::write("/proc/self/uid_map", format!("{} {} 1", inside.uid, outside.uid)).step("map the uid")?;
    fs::write("/proc/self/gid_map", format!("{} {} 1", inside.gid, outside.gid)).step("map the gid")?;
    File::open("/proc/self/ns/user")
}

fn new_network(settings: &[(&str, &str)]) -> io::Result<File> {
    sys::unshare(UnshareFlags::NEWNET).step("make a network namespace")?;
    // Duplicate address detection would keep IPv6 down for the first second.
    for (name, value) in [("ipv6/conf/default/accept_dad", "0")].iter().chain(settings) {
        fs::write(format!("/proc/sys/net/{name}"), value).step(format_args!("set {name}"))?;
    }
    File::open("/proc/self/ns/net")
}

impl Namespaces {
    fn make(scratch: &Path, user: Option<File>) -> io::Result<Self> {
        let networks = [new_network(&[])?, new_network(&[("ipv4/ip_unprivileged_port_start", "0")])?];
        sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC).step("make mount and IPC namespaces")?;
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .step("make mounts private")?;
        let tools = scratch.join(files::TOOLS);
        fs::create_dir(&tools)?;
        // An empty `/run` hides the machine's daemons, among them those that resolve names.
        // What killed programs leave in `/dev/shm` goes with the lab.
        for (directory, mode) in
            [(Path::new("/run"), c"mode=755"), (&tools, c"mode=755"), (Path::new("/dev/shm"), c"mode=1777")]
        {
            rustix::mount::mount("tmpfs", directory, "tmpfs", MountFlags::empty(), mode)
                .step(format_args!("mount a tmpfs on {}", directory.display()))?;
        }
        let (mount, ipc) = (File::open("/proc/self/ns/mnt")?, File::open("/proc/self/ns/ipc")?);
        Ok(Self { networks, mount, ipc, user, merged: Vec::new() })
    }

    fn carry_out(&mut self, order: Order) -> io::Result<Option<OwnedFd>> {
        match order {
            Order::Socket { side, family, kind } => {
                rustix::thread::move_into_link_name_space(self.networks[side as usize].as_fd(), None)?;
                let (family, kind) = (AddressFamily::from_raw(family), SocketType::from_raw(kind));
                Ok(Some(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?))
            }
            Order::Bind { source, target } => bind(&source, &target).map(|()| None),
            Order::Merge { layer, target } => self.merge(&layer, target).map(|()| None),
        }
    }

    fn merge(&mut self, layer: &Path, target: PathBuf) -> io::Result<()> {
        // Overlays stack only two deep, so an earlier one of the same layer is replaced.
        if self.merged.contains(&target) {
            rustix::mount::unmount(&target, UnmountFlags::DETACH)?;
        }
        let options = CString::new(format!("lowerdir={}:{}", layer.display(), target.display()))?;
        rustix::mount::mount("overlay", &target, "overlay", MountFlags::RDONLY, options.as_c_str())?;
        self.merged.push(target);
        Ok(())
    }

    /// Kills every other process in the two networks that `make` made, in passes, since some may be forking.
    fn end_processes(&self) {
        let ours: Vec<u64> = self.networks.iter().flat_map(File::metadata).map(|file| file.ino()).collect();
        let is_ours =
            |pid: Pid| fs::metadata(format!("/proc/{pid}/ns/net")).is_ok_and(|it| ours.contains(&it.ino()));
        for _ in 0..200 {
            let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
            let pids = pids.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
            let left: Vec<Pid> =
                pids.filter(|&pid| pid != rustix::process::getpid() && is_ours(pid)).collect();
            if left.is_empty() {
                return;
            }
            for pid in left {
                // Checking again with the process pinned rules out a reused pid.
                if let Ok(process) = rustix::process::pidfd_open(pid, PidfdFlags::empty())
                    && is_ours(pid)
                {
                    let _ = rustix::process::pidfd_send_signal(process, Signal::KILL);
                }
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn bind(source: &Path, target: &Path) -> io::Result<()> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(CWD, source, flags)?;
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if let (Err(_), Some(parent)) = (target.symlink_metadata(), target.parent()) {
        fs::create_dir_all(parent)?;
        File::create(target)?;
    }
    // Unlike `mount`, this covers a symlink itself, and `/etc/resolv.conf` often is one that leads into `/run`.
    Ok(rustix::mount::move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
