//! A `connect` that stays inside the sandbox, or goes to a Unix socket.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::{AddressFamily, getpeername, sockopt};
use tokio::io::Interest;

use super::call::{Address, Call, errno};
use super::unix::UnixSockets;
use crate::{Kernel, sys};

pub struct Local {
    unix: Arc<UnixSockets>,
    recent: Recent,
    /// The kernel keeps the caller from the host's Unix sockets. Otherwise no call may proceed, since
    /// another thread could swap the socket or the address after the supervisor has looked.
    pub may_proceed: bool,
}

impl Local {
    pub fn new(unix: UnixSockets, kernel: Kernel) -> Local {
        Local {
            unix: Arc::new(unix),
            recent: Recent::default(),
            may_proceed: kernel.landlock_guards_sockets(),
        }
    }

    pub fn connect<T>(&self, call: Call, address: Address) -> Option<T> {
        let is_ours = address.unix_path().is_some_and(|path| self.unix.needs_root(&call, path));
        if self.may_proceed && !is_ours {
            call.proceed();
            return None;
        }
        let socket = match call.socket() {
            Ok((_, socket)) => socket,
            Err(error) => return call.fail(error),
        };
        // An interrupted caller may have reused the memory and the descriptor, and a dead one's id is free.
        if !call.is_waiting() {
            return None;
        }
        let key = self.recent.key(&socket, &address);
        match sockopt::socket_domain(&socket) {
            Ok(AddressFamily::UNIX) => {
                // Noted beforehand, because the call may come again while a thread still works on it.
                if getpeername(&socket).is_err() {
                    self.recent.note(key);
                }
                self.unix.connect(call, socket, address, self.recent.has(key));
                return None;
            }
            // That takes CAP_NET_ADMIN, which the supervisor has as the owner of the user namespace.
            Ok(AddressFamily::NETLINK) if address.names_netlink_peer() => return call.fail(Errno::PERM),
            Ok(_) => {}
            Err(error) => return call.fail(error),
        }
        let start = || sys::connect_raw(socket.as_fd(), address.bytes()).map_err(|error| errno(&error));
        match without_blocking(&socket, start) {
            (Err(Errno::INPROGRESS | Errno::ALREADY), true) => answer_when_connected(call, socket),
            (Ok(()), _) => {
                self.recent.note(key);
                call.answer(Ok(()));
            }
            (Err(Errno::ISCONN), _) if self.recent.has(key) => call.answer(Ok(())),
            (result, _) => call.answer(result),
        }
        None
    }
}

/// Runs `start` with the caller's socket in non-blocking mode. Also returns whether it was blocking.
fn without_blocking(
    socket: &OwnedFd,
    start: impl FnOnce() -> Result<(), Errno>,
) -> (Result<(), Errno>, bool) {
    match fcntl_getfl(socket) {
        Ok(flags) if !flags.contains(OFlags::NONBLOCK) => {
            let result = fcntl_setfl(socket, flags | OFlags::NONBLOCK).and_then(|()| start());
            (fcntl_setfl(socket, flags).and(result), true)
        }
        flags => (flags.and_then(|_| start()), false),
    }
}

/// The latest connections made for callers.
///
/// A signal can restart a call after its work is done, even as the kernel accepts the answer. The caller
/// has asked only once, so it must hear of success, and not `EISCONN`.
#[derive(Default)]
struct Recent {
    hasher: RandomState,
    keys: Mutex<VecDeque<Key>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Key {
    socket: Option<u64>,
    address: u64,
}

impl Recent {
    const LENGTH: usize = 1024;

    fn key(&self, socket: &OwnedFd, address: &Address) -> Key {
        Key { socket: sockopt::socket_cookie(socket).ok(), address: self.hasher.hash_one(address.bytes()) }
    }

    fn note(&self, key: Key) {
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        keys.truncate(Self::LENGTH - 1);
        keys.push_front(key);
    }

    /// Only the last address counts, since the socket may have failed to reach earlier ones.
    fn has(&self, key: Key) -> bool {
        let keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        keys.iter().find(|noted| noted.socket == key.socket) == Some(&key)
    }
}

pub fn answer_when_connected(call: Call, socket: OwnedFd) {
    tokio::spawn(async move { call.answer(connected(&socket).await.map_err(|error| errno(&error))) });
}

/// Waits for the outcome of a `connect` that is in progress.
pub async fn connected(socket: &OwnedFd) -> io::Result<()> {
    drop(sys::watch(socket.try_clone()?, Interest::WRITABLE)?.writable().await?);
    sockopt::socket_error(socket)??;
    // Another waiter may have taken the error.
    getpeername(socket).map(drop).map_err(|_| Errno::CONNRESET.into())
}
