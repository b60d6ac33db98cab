//! Stops each `connect` inside, and yields those that would leave the sandbox.

mod attempt;
mod call;
mod caller;
mod local;
mod sockets;
mod trace;
mod unix;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::sockopt;
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::attempt::Attempt;
use self::call::{Address, Call};
use self::caller::Identifier;
pub(crate) use self::caller::is_descendant;
pub use self::caller::{Caller, Program};
use self::local::Local;
pub use self::sockets::InnerSockets;
pub(crate) use self::trace::TRACED;
pub use self::trace::{Trace, Traced};
use self::unix::UnixSockets;
use crate::account::Ids;
use crate::inside::network::{STAND_INS, WAITING_PORT};
use crate::launch::Sandbox;
use crate::stamp::Stamp;
use crate::sys::{self, TcpState};
use crate::view::Access;

/// What capture needs to know about the sandbox that it serves.
pub(crate) struct Surroundings {
    identifier: Identifier,
    host_ports: Vec<u16>,
    granted_sockets: Vec<(u64, u64)>,
    /// Who the command is on the host, if that is not who outgate is.
    other_user: Option<Ids>,
    kernel: crate::Kernel,
}

impl Surroundings {
    pub fn new(sandbox: &Sandbox, init: Pid, since: Stamp) -> Surroundings {
        let sockets =
            sandbox.view.granted(Access::Socket).filter_map(|(path, _)| rustix::fs::stat(path).ok());
        Surroundings {
            identifier: Identifier { init: init.as_raw_pid() as u32, user: sandbox.account.host.uid, since },
            host_ports: sandbox.host_ports.to_vec(),
            granted_sockets: sockets.map(|socket| (socket.st_dev, socket.st_ino)).collect(),
            other_user: sandbox.account.is_root.then_some(sandbox.account.host),
            kernel: sandbox.kernel,
        }
    }
}

pub enum Captured {
    Attempt(Attempt, Caller),
    /// A connection that has failed already, because outgate had no descriptor to take it with.
    Lost {
        target: SocketAddr,
        pid: u32,
        error: io::Error,
    },
}

pub struct Capture {
    notifications: Arc<AsyncFd<OwnedFd>>,
    identifier: Identifier,
    host_ports: Vec<u16>,
    local: Local,
    sockets: Arc<InnerSockets>,
    pub trace: Arc<Trace>,
}

impl Capture {
    pub(crate) fn new(
        notifications: OwnedFd,
        socket_list: OwnedFd,
        around: Surroundings,
        sockets: Arc<InnerSockets>,
    ) -> io::Result<Capture> {
        let _ = sys::notify::wake_synchronously(notifications.as_fd());
        let unix = UnixSockets::new(around.granted_sockets, socket_list, around.other_user);
        Ok(Capture {
            notifications: Arc::new(sys::watch(notifications, Interest::READABLE)?),
            identifier: around.identifier,
            host_ports: around.host_ports,
            local: Local::new(unix, around.kernel),
            sockets,
            trace: Arc::default(),
        })
    }

    /// The next TCP connection that would leave, or `None` once nothing runs inside.
    ///
    /// Receiving blocks unless a call has been seen waiting since the last one was taken. So the runtime
    /// must have one thread, on which no report of readiness can be older than that.
    pub async fn next(&self) -> io::Result<Option<Captured>> {
        loop {
            let mut ready = self.notifications.readable().await?;
            if ready.ready().is_read_closed() {
                return Ok(None);
            }
            // The caller may have been interrupted since.
            let captured = Call::receive(&self.notifications).and_then(|call| self.sort(call));
            if !sys::notify::is_pending(self.notifications.as_fd())? {
                ready.clear_ready();
            }
            if captured.is_some() {
                return Ok(captured);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Answers every call but an attempt to leave.
    fn sort(&self, call: Call) -> Option<Captured> {
        if call.number() != libc::SYS_connect {
            self.trace.note_file(&call);
            call.proceed();
            return None;
        }
        let address = match call.address() {
            Ok(address) => address,
            Err(error) => return call.fail(error),
        };
        match address.ip() {
            Some(target) if !is_own(target.ip()) || self.is_host_port(target) => {
                self.capture(call, address, target)
            }
            Some(target) if target.port() == WAITING_PORT => call.fail(Errno::CONNREFUSED),
            _ => {
                self.trace.note_connect(&address);
                self.local.connect(call, address)
            }
        }
    }

    fn is_host_port(&self, target: SocketAddr) -> bool {
        target.ip() != STAND_INS && self.host_ports.contains(&target.port())
    }

    fn capture(&self, call: Call, address: Address, target: SocketAddr) -> Option<Captured> {
        let (process, socket) = match call.socket() {
            Ok(found) => found,
            Err(error) => return lose(call, target, error),
        };
        match sys::tcp_state(socket.as_fd()) {
            Some(TcpState::Closed) => {}
            // A signal can restart a call that was answered already, and then EALREADY would be news.
            Some(TcpState::Connecting) if !call::is_blocking(&socket) => return call.fail(Errno::INPROGRESS),
            // UDP has nowhere to go, and a TCP socket in use ignores the address.
            _ => return self.local.connect(call, address),
        }
        // Calling `connect` again is one way to ask how the last attempt went.
        if let Ok(Err(error)) = sockopt::socket_error(&socket) {
            return call.fail(error);
        }
        let caller = match self.identifier.identify(&process) {
            Ok(caller) => caller,
            Err(error) => return lose(call, target, error),
        };
        self.trace.note_caller(&caller);
        // Only now is it certain that what was read under the caller's id was the caller's.
        if !call.is_waiting() {
            return None;
        }
        let (may_proceed, sockets) = (self.local.may_proceed, self.sockets.clone());
        Some(Captured::Attempt(
            Attempt::new(call, socket, address.is_v6(), may_proceed, target, sockets),
            caller,
        ))
    }
}

fn lose(call: Call, target: SocketAddr, error: Errno) -> Option<Captured> {
    let pid = call.thread().as_raw_pid() as u32;
    call.answer(Err(error));
    matches!(error, Errno::MFILE | Errno::NFILE).then(|| Captured::Lost { target, pid, error: error.into() })
}

/// Whether an address is the sandbox itself.
fn is_own(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || ip == STAND_INS
}
