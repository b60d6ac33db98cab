//! Connects to the first of several addresses that answers, in the manner of RFC 8305.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, getpeername, socket_with, sockopt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long the last address has.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the position of the address that answered, or of the one whose failure says most.
pub async fn dial(addresses: &[SocketAddr]) -> (usize, io::Result<TcpStream>) {
    let mut order = alternating(addresses).into_iter().peekable();
    let mut pending = Vec::new();
    let mut failure: Option<(usize, io::Error)> = None;
    loop {
        let outcome = match order.next().map(|position| (position, start(addresses[position]))) {
            Some((position, Ok(Started::Connected(stream)))) => (position, Ok(stream)),
            Some((position, Err(error))) => (position, Err(error)),
            started => {
                if let Some((position, Ok(Started::Pending(stream)))) = started {
                    pending.push((position, stream));
                }
                let Some(&(oldest, _)) = pending.first() else { break };
                let limit = if order.peek().is_some() { HEAD_START } else { TIMEOUT };
                match timeout_at(Instant::now() + limit, first_to_finish(&mut pending)).await {
                    Ok(outcome) => outcome,
                    Err(_) if order.peek().is_some() => continue,
                    Err(_) => return (oldest, Err(Errno::TIMEDOUT.into())),
                }
            }
        };
        match outcome {
            (position, Ok(stream)) => return (position, Ok(stream)),
            // A server's refusal says more than a missing route to its other address.
            (position, Err(error))
                if failure.is_none() || error.kind() == io::ErrorKind::ConnectionRefused =>
            {
                failure = Some((position, error));
            }
            _ => {}
        }
    }
    failure.map_or((0, Err(Errno::HOSTUNREACH.into())), |(position, error)| (position, Err(error)))
}

/// A failure to connect, in words. It keeps its kind, from which a captured caller gets its error.
pub fn unreachable(address: SocketAddr, error: &io::Error) -> io::Error {
    // A firewall's refusal must not read as outgate's.
    let kind = Some(error.kind()).filter(|kind| *kind != io::ErrorKind::PermissionDenied);
    io::Error::new(
        kind.unwrap_or(io::ErrorKind::HostUnreachable),
        format!("could not connect to {address}: {error}"),
    )
}

/// The resolver's order, but with the two families taking turns, so that a dead one costs one head start.
fn alternating(addresses: &[SocketAddr]) -> Vec<usize> {
    let mut seen = [0, 0];
    let mut turns: Vec<_> = (0..addresses.len())
        .map(|position| {
            let seen = &mut seen[usize::from(addresses[position].is_ipv6())];
            *seen += 1;
            (*seen, position)
        })
        .collect();
    turns.sort_unstable();
    turns.into_iter().map(|(_, position)| position).collect()
}

enum Started {
    Connected(TcpStream),
    Pending(TcpStream),
}

fn start(address: SocketAddr) -> io::Result<Started> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    match connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    // A server on this machine has answered already, and the caller can get its exact answer.
    if getpeername(&socket).is_ok() {
        return TcpStream::from_std(socket.into()).map(Started::Connected);
    }
    sockopt::socket_error(&socket)??;
    TcpStream::from_std(socket.into()).map(Started::Pending)
}

async fn first_to_finish(pending: &mut Vec<(usize, TcpStream)>) -> (usize, io::Result<TcpStream>) {
    let finished = poll_fn(|context| {
        let finished = pending.iter().position(|(_, stream)| stream.poll_write_ready(context).is_ready());
        finished.map_or(Poll::Pending, Poll::Ready)
    });
    let (position, stream) = {
        let finished = finished.await;
        pending.remove(finished)
    };
    (position, stream.take_error().and_then(|error| error.map_or(Ok(stream), Err)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn families_take_turns() {
        let addresses =
            ["[2001:db8::1]:1", "[2001:db8::2]:1", "[2001:db8::3]:1", "192.0.2.1:1", "192.0.2.2:1"];
        assert_eq!(super::alternating(&addresses.map(|address| address.parse().unwrap())), [0, 3, 1, 4, 2]);
    }
}
