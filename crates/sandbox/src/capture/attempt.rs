//! A captured `connect`, kept truthful: it succeeds only once the real server has accepted.
//!
//! The caller's socket is pointed at a listener that drops every packet, so it waits in SYN-SENT as it
//! would for a distant server. To let it through, a second socket on the listener's address connects
//! back to it, which completes a TCP simultaneous open.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{SendFlags, Shutdown, bind, connect, getpeername, getsockname, sendto, shutdown, sockopt};

use super::InnerSockets;
use super::call::{Call, errno, is_blocking};
use crate::inside::network::{STAND_IN_PREFIX, STAND_INS, WAITING_PORT};
use crate::sys::{self, TcpState};

/// The handshake is on loopback, so it only takes this long if the caller has sabotaged its socket.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a blocking call is kept for its exact error, where that makes its signal handlers wait.
const HOLD: Duration = Duration::from_millis(100);

/// A TCP connection that a program inside wants to make. Dropping it refuses it with `EACCES`.
pub struct Attempt {
    /// The address that the program gave.
    pub target: SocketAddr,
    /// It is on the sandbox's loopback, at one of the ports that lead to the host's.
    pub is_host_port: bool,
    /// `None` once the call has returned.
    call: Option<Call>,
    socket: OwnedFd,
    is_v6: bool,
    may_proceed: bool,
    is_waiting: bool,
    sockets: Arc<InnerSockets>,
}

impl Attempt {
    pub(super) fn new(
        call: Call,
        socket: OwnedFd,
        is_v6: bool,
        may_proceed: bool,
        target: SocketAddr,
        sockets: Arc<InnerSockets>,
    ) -> Attempt {
        Attempt {
            target,
            is_host_port: super::is_own(target.ip()),
            call: Some(call),
            socket,
            is_v6,
            may_proceed,
            is_waiting: false,
            sockets,
        }
    }

    /// Runs `work` while the caller waits as for any slow server: a non-blocking call returns
    /// `EINPROGRESS`, and a blocking one stays open to signals and to its own time limit.
    ///
    /// If `work` is done at once, the call is left unanswered, so that it can get the exact error.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = std::future::ready(()) => {}
        }
        match self.start_waiting() {
            Ok(()) if is_blocking(&self.socket) => {}
            Ok(()) => return self.returning(Errno::INPROGRESS, work).await,
            Err(error) => return self.returning(error, work).await,
        }
        // A short time limit of the caller's is kept here, since its own call would end with EALREADY.
        let own_limit = sockopt::socket_timeout(&self.socket, sockopt::Timeout::Send).ok().flatten();
        let own_limit = own_limit.filter(|limit| !self.may_proceed || *limit <= 10 * HOLD);
        let Some(limit) = own_limit.or(self.may_proceed.then_some(HOLD)) else { return work.await };
        match tokio::time::timeout(limit, &mut work).await {
            Ok(result) => result,
            Err(_) if own_limit.is_some() => self.returning(Errno::INPROGRESS, work).await,
            // The caller's own `connect` now waits on its socket.
            Err(_) => {
                self.call.take().into_iter().for_each(Call::proceed);
                work.await
            }
        }
    }

    fn returning<F>(&mut self, error: Errno, then: F) -> F {
        if let Some(call) = self.call.take() {
            call.answer(Err(error));
        }
        then
    }

    /// The address that the caller sees as its peer: the one it asked for, where that is a stand-in.
    fn peer(&self) -> SocketAddrV4 {
        let is_stand_in =
            |ip: Ipv4Addr| (ip.to_bits() ^ STAND_INS.to_bits()).leading_zeros() >= STAND_IN_PREFIX.into();
        let ip = match self.target.ip() {
            IpAddr::V4(ip) if is_stand_in(ip) => ip,
            ip if ip.is_loopback() => Ipv4Addr::LOCALHOST,
            _ => STAND_INS,
        };
        SocketAddrV4::new(ip, WAITING_PORT)
    }

    /// Puts the caller's socket in SYN-SENT.
    fn start_waiting(&mut self) -> Result<(), Errno> {
        if !self.may_proceed && !matches!(sys::tcp_state(self.socket.as_fd()), Some(TcpState::Closed)) {
            self.follow_earlier_attempt()?;
            return Err(Errno::ALREADY);
        }
        let mut peer = SocketAddr::V4(self.peer());
        if self.is_v6 {
            let _ = sockopt::set_ipv6_v6only(&self.socket, false);
            peer.set_ip(self.peer().ip().to_ipv6_mapped().into());
        }
        // An empty Fast Open is a `connect` that never blocks, whatever mode the caller gives the socket.
        let fast_open = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32);
        match sendto(&self.socket, &[], fast_open | SendFlags::DONTWAIT | SendFlags::NOSIGNAL, &peer) {
            Err(Errno::INPROGRESS) => {
                self.is_waiting = true;
                Ok(())
            }
            result => Err(result.err().unwrap_or(Errno::ISCONN)),
        }
    }

    /// A signal has restarted the call before its first attempt touched the socket. That one answers for both.
    fn follow_earlier_attempt(&mut self) -> Result<(), Errno> {
        let socket = self.socket.try_clone().map_err(|error| errno(&error))?;
        match self.call.take() {
            Some(call) if is_blocking(&socket) => super::local::answer_when_connected(call, socket),
            Some(call) => call.answer(Err(Errno::INPROGRESS)),
            None => {}
        }
        Ok(())
    }

    /// Completes the caller's `connect`, and returns the other end of its connection, non-blocking.
    pub async fn accept(&mut self) -> io::Result<std::net::TcpStream> {
        let result = self.join().await;
        match &result {
            Ok(_) => {
                self.is_waiting = false;
                self.call.take().into_iter().for_each(|call| call.answer(Ok(())));
            }
            Err(error) => self.fail(error),
        }
        result
    }

    async fn join(&mut self) -> io::Result<std::net::TcpStream> {
        let ours = self.sockets.take().await?;
        if !self.is_waiting {
            // A call that has returned an error no longer wants its connection. An interrupted one does.
            if self.call.is_none() {
                return Err(Errno::CONNABORTED.into());
            }
            self.start_waiting()?;
        }
        let theirs = SocketAddr::try_from(getsockname(&self.socket)?)?;
        bind(&ours, &self.peer())?;
        match connect(&ours, &SocketAddr::new(theirs.ip().to_canonical(), theirs.port())) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        // The kernel has nearly always finished the handshake by now.
        if getpeername(&ours).is_err() {
            tokio::time::timeout(JOIN_TIMEOUT, super::local::connected(&ours)).await??;
        }
        Ok(ours.into())
    }

    /// Fails the caller's `connect` with this error. If the call has returned already, the error is
    /// `ECONNRESET`, the only one that can be put on another process's socket.
    pub fn fail(&mut self, error: &io::Error) {
        let call = self.call.take();
        if std::mem::take(&mut self.is_waiting) {
            let _ = shutdown(&self.socket, Shutdown::Both);
            if call.as_ref().is_some_and(Call::is_waiting) {
                let _ = sockopt::socket_error(&self.socket);
            }
        }
        call.into_iter().for_each(|call| call.answer(Err(errno(error))));
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.fail(&Errno::ACCESS.into());
    }
}
