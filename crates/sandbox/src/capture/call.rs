//! One system call that waits for the supervisor's answer.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdGetfdFlags, pidfd_getfd};
use tokio::io::unix::AsyncFd;

use super::caller::Process;
use crate::sys::{self, notify};

/// A call that is dropped unanswered fails, so no path leaves a caller waiting.
pub struct Call {
    listener: Option<Arc<AsyncFd<OwnedFd>>>,
    id: u64,
    thread: Pid,
    data: libc::seccomp_data,
}

impl Call {
    pub fn receive(listener: &Arc<AsyncFd<OwnedFd>>) -> Option<Call> {
        let notification = notify::receive(listener.as_fd()).ok()?;
        let thread = Pid::from_raw(notification.pid as i32)?;
        Some(Call { listener: Some(listener.clone()), id: notification.id, thread, data: notification.data })
    }

    pub fn number(&self) -> libc::c_long {
        self.data.nr.into()
    }

    pub fn argument(&self, position: usize) -> u64 {
        self.data.args[position]
    }

    pub fn thread(&self) -> Pid {
        self.thread
    }

    pub fn is_waiting(&self) -> bool {
        self.listener.as_ref().is_some_and(|listener| notify::is_waiting(listener.as_fd(), self.id))
    }

    /// A copy of the address that `connect` was given. The caller can still change its own.
    pub fn address(&self) -> Result<Address, Errno> {
        let mut address = Address { bytes: [0; 128], length: self.argument(2) as u32 as usize };
        let bytes = address.bytes.get_mut(..address.length).ok_or(Errno::INVAL)?;
        sys::process::read_memory(self.thread, self.argument(1), bytes).map_err(|error| errno(&error))?;
        Ok(address)
    }

    /// The calling process, and the socket that `connect` was given.
    pub fn socket(&self) -> Result<(Process, OwnedFd), Errno> {
        let process = Process::of_thread(self.thread).map_err(|error| errno(&error))?;
        let socket = pidfd_getfd(&process.handle, self.argument(0) as i32, PidfdGetfdFlags::empty())?;
        Ok((process, socket))
    }

    pub fn answer(mut self, result: Result<(), Errno>) {
        self.respond(result, 0);
    }

    pub fn fail<T>(self, error: Errno) -> Option<T> {
        self.answer(Err(error));
        None
    }

    /// Lets the kernel run the call, with whatever arguments it has by then.
    pub fn proceed(mut self) {
        self.respond(Ok(()), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn respond(&mut self, result: Result<(), Errno>, flags: u32) {
        if let Some(listener) = self.listener.take() {
            let error = result.err().map_or(0, |error| -error.raw_os_error());
            // It fails only if the caller no longer waits.
            let _ = notify::respond(
                listener.as_fd(),
                libc::seccomp_notif_resp { id: self.id, val: 0, error, flags },
            );
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.respond(Err(Errno::ACCESS), 0);
    }
}

/// A socket address of any family.
pub struct Address {
    bytes: [u8; 128],
    length: usize,
}

impl Address {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn family(&self) -> libc::c_int {
        u16::from_ne_bytes([self.bytes[0], self.bytes[1]]).into()
    }

    pub fn is_v6(&self) -> bool {
        self.family() == libc::AF_INET6
    }

    pub fn ip(&self) -> Option<SocketAddr> {
        let ip = match self.family() {
            libc::AF_INET if self.length >= 16 => IpAddr::from(*self.bytes[4..].first_chunk::<4>()?),
            libc::AF_INET6 if self.length >= 24 => {
                Ipv6Addr::from(*self.bytes[8..].first_chunk::<16>()?).to_canonical()
            }
            _ => return None,
        };
        Some(SocketAddr::new(ip, u16::from_be_bytes([self.bytes[2], self.bytes[3]])))
    }

    /// As a netlink address, whether it names anything but the kernel: another socket, or a group.
    pub fn names_netlink_peer(&self) -> bool {
        self.bytes[4..12] != [0; 8]
    }

    /// The path of a Unix socket, unless it is abstract and so confined to the network namespace.
    pub fn unix_path(&self) -> Option<&Path> {
        let path = self
            .bytes()
            .get(2..)
            .filter(|_| self.family() == libc::AF_UNIX)?
            .split(|&byte| byte == 0)
            .next()?;
        (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
    }
}

pub fn errno(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(match error.kind() {
        io::ErrorKind::ConnectionRefused => Errno::CONNREFUSED,
        io::ErrorKind::NetworkUnreachable => Errno::NETUNREACH,
        io::ErrorKind::TimedOut => Errno::TIMEDOUT,
        io::ErrorKind::PermissionDenied => Errno::ACCESS,
        _ => Errno::HOSTUNREACH,
    })
}

pub fn is_blocking(socket: &OwnedFd) -> bool {
    fcntl_getfl(socket).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK))
}
