//! Connects to Unix sockets on a caller's behalf, but only to granted ones and those made inside.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, Stat, fstat, makedev, open, openat2};
use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{RecvFlags, SendFlags, SocketAddrUnix, connect, recv, send};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::call::{Address, Call, errno};
use crate::account::Ids;
use crate::inside::network::netlink_request;
use crate::sys;

/// How many calls may wait on busy listeners at once, each in a thread.
const MAX_WAITING: usize = 256;
/// The kernel gives up a lookup through `..` if anything on the machine is renamed or mounted meanwhile.
const MAX_LOOKUPS: usize = 10_000;

pub struct UnixSockets {
    /// The device and inode of each socket that the user granted.
    granted: Vec<(u64, u64)>,
    /// A `sock_diag` socket in the sandbox's network namespace.
    list: Mutex<OwnedFd>,
    other_user: Option<Ids>,
}

impl UnixSockets {
    pub fn new(granted: Vec<(u64, u64)>, list: OwnedFd, other_user: Option<Ids>) -> UnixSockets {
        UnixSockets { granted, list: Mutex::new(list), other_user }
    }

    /// A socket that root granted would turn away the command's own user.
    pub fn needs_root(&self, call: &Call, path: &Path) -> bool {
        self.other_user.is_some()
            && !self.granted.is_empty()
            && find(call, path).is_ok_and(|(_, it)| self.is_granted(&it))
    }

    fn is_granted(&self, socket: &Stat) -> bool {
        self.granted.contains(&(socket.st_dev, socket.st_ino))
    }

    /// With `is_own_work`, a socket that is connected already was connected for this very call.
    pub fn connect(self: &Arc<Self>, call: Call, socket: OwnedFd, address: Address, is_own_work: bool) {
        if Arc::strong_count(self) > MAX_WAITING {
            return call.answer(Err(Errno::AGAIN));
        }
        let this = self.clone();
        // The thread ends with the call, because it may take on the command's ids.
        let _ = std::thread::Builder::new().spawn(move || {
            match this.connect_now(&call, &socket, &address).map_err(|error| errno(&error)) {
                Err(Errno::ISCONN) if is_own_work => call.answer(Ok(())),
                result => call.answer(result),
            }
        });
    }

    fn connect_now(&self, call: &Call, socket: &OwnedFd, address: &Address) -> io::Result<()> {
        let Some(path) = address.unix_path() else {
            self.become_command()?;
            return sys::connect_raw(socket.as_fd(), address.bytes());
        };
        let (file, found) = find(call, path)?;
        if !self.is_granted(&found) {
            if FileType::from_raw_mode(found.st_mode) != FileType::Socket || !self.listens_inside(&found)? {
                // Servers take this answer to mean that a socket left by an earlier run is stale.
                return Err(Errno::CONNREFUSED.into());
            }
            self.become_command()?;
        }
        // The descriptor names the very socket that was checked, whatever happens to its path.
        Ok(connect(socket, &SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?)?)
    }

    /// Servers inside check who connects.
    fn become_command(&self) -> io::Result<()> {
        if let Some(user) = self.other_user {
            set_thread_res_gid(None, Gid::from_raw(user.gid), None)?;
            set_thread_res_uid(None, Uid::from_raw(user.uid), None)?;
        }
        Ok(())
    }

    fn listens_inside(&self, socket: &Stat) -> io::Result<bool> {
        const BY_FAMILY: u16 = 20;
        const LISTENING: u32 = 1 << 10;
        const SHOW_FILE: u32 = 2;
        const FILE_ATTRIBUTE: u32 = if cfg!(target_endian = "little") { 1 << 16 | 12 } else { 12 << 16 | 1 };

        let list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        // Connected to the kernel, the socket takes no message from anyone else.
        connect(&*list, &SocketAddrNetlink::new(0, 0))?;
        let query = [libc::AF_UNIX as u32, LISTENING, 0, SHOW_FILE, 0, 0].map(u32::to_ne_bytes);
        send(
            &*list,
            &netlink_request(BY_FAMILY, libc::NLM_F_DUMP, &[query.as_flattened()]),
            SendFlags::empty(),
        )?;
        let (mut buffer, mut found) = (vec![0; 32 << 10], false);
        loop {
            let length = recv(&*list, &mut buffer[..], RecvFlags::empty())?.0;
            let words: Vec<u32> =
                buffer[..length].as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
            let mut rest = &words[..];
            while let Some((message, after)) =
                rest.first().and_then(|&size| rest.split_at_checked(size.max(4) as usize / 4))
            {
                match *message {
                    [_, kind, ..] if kind as u16 != BY_FAMILY => return Ok(found),
                    // After `nlmsghdr` and `unix_diag_msg` come the inode and the device, in the kernel's form.
                    [_, _, _, _, _, _, _, _, FILE_ATTRIBUTE, inode, device, ..] => {
                        found |= inode == socket.st_ino as u32
                            && makedev(device >> 20, device & 0xf_ffff) == socket.st_dev;
                    }
                    _ => {}
                }
                rest = after;
            }
        }
    }
}

/// Opens a path as the caller would.
fn find(call: &Call, path: &Path) -> io::Result<(OwnedFd, Stat)> {
    let (process, flags) =
        (PathBuf::from(format!("/proc/{}", call.thread())), OFlags::PATH | OFlags::CLOEXEC);
    // Programs reach sockets with long paths through a descriptor of their directory.
    let mut through = path.strip_prefix("/proc/self/fd").ok().map(Path::iter);
    let path = match through.as_mut().and_then(|rest| Some((rest.next()?, rest.as_path()))) {
        Some((fd, rest)) => fs::read_link(process.join("fd").join(fd))?.join(rest).components().collect(),
        None if path.is_relative() => fs::read_link(process.join("cwd"))?.join(path),
        None => path.to_owned(),
    };
    let root = open(process.join("root"), flags, Mode::empty())?;
    let look =
        || openat2(&root, &path, flags, Mode::empty(), ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
    let mut tries = std::iter::repeat_with(look).take(MAX_LOOKUPS);
    let file = tries.find(|result| !matches!(result, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))?;
    let found = fstat(&file)?;
    Ok((file, found))
}
