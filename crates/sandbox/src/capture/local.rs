//! A `connect` that stays inside the sandbox, or goes to a Unix socket.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::io::Interest;

use super::call::{Address, Call, errno, without_blocking};
use super::unix::UnixSockets;
use crate::{Kernel, sys};

pub struct Local {
    unix: Arc<UnixSockets>,
    /// The kernel keeps the caller from the host's Unix sockets. Otherwise no call may proceed, since
    /// another thread could swap the socket or the address after the supervisor has looked.
    pub may_proceed: bool,
}

impl Local {
    pub fn new(unix: UnixSockets, kernel: Kernel) -> Local {
        Local { unix: Arc::new(unix), may_proceed: kernel.landlock_guards_sockets() }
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
        if sockopt::socket_domain(&socket) == Ok(rustix::net::AddressFamily::UNIX) {
            self.unix.connect(call, socket, address);
            return None;
        }
        let start = || sys::connect_raw(socket.as_fd(), address.bytes()).map_err(|error| errno(&error));
        match without_blocking(&socket, start) {
            (Err(Errno::INPROGRESS | Errno::ALREADY), true) => drop(tokio::spawn(async move {
                call.answer(connected(&socket).await.map_err(|error| errno(&error)));
            })),
            (result, _) => call.answer(result),
        }
        None
    }
}

/// Waits for the outcome of a `connect` that is in progress.
pub async fn connected(socket: &OwnedFd) -> io::Result<()> {
    drop(sys::watch(socket.try_clone()?, Interest::WRITABLE)?.writable().await?);
    sockopt::socket_error(socket)??;
    // Another waiter may have taken the error.
    rustix::net::getpeername(socket).map(drop).map_err(|_| Errno::CONNRESET.into())
}
