//! TCP sockets in the sandbox's network namespace. Init makes them in batches, ahead of need.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use tokio::sync::Mutex;

use crate::channel::{AsyncChannel, Kind};

/// With fewer spare sockets than this, the next batch is ordered.
const LOW: usize = 8;

pub struct InnerSockets(Mutex<Stock>);

struct Stock {
    channel: AsyncChannel,
    spare: Vec<OwnedFd>,
    /// A batch has been ordered and not collected.
    ordered: bool,
}

impl InnerSockets {
    pub(crate) fn new(channel: AsyncChannel) -> InnerSockets {
        InnerSockets(Mutex::new(Stock { channel, spare: Vec::new(), ordered: false }))
    }

    pub(crate) async fn take(&self) -> io::Result<OwnedFd> {
        let mut stock = self.0.lock().await;
        if stock.spare.len() < LOW && !stock.ordered {
            stock.channel.send(Kind::Sockets, libc::AF_INET)?;
            stock.ordered = true;
        }
        if stock.spare.is_empty() {
            stock.collect().await?;
        }
        stock.spare.pop().ok_or(Errno::MFILE.into())
    }

    async fn take_v6(&self) -> io::Result<OwnedFd> {
        let mut stock = self.0.lock().await;
        stock.collect().await?;
        stock.channel.send(Kind::Sockets, libc::AF_INET6)?;
        stock.channel.receive().await?.descriptors.pop().ok_or(Errno::AFNOSUPPORT.into())
    }

    /// Connects to a server on the sandbox's loopback, over IPv4 or else IPv6. The result is non-blocking.
    pub async fn connect(&self, port: u16) -> io::Result<std::net::TcpStream> {
        match connect(self.take().await?, (Ipv4Addr::LOCALHOST, port).into()).await {
            Err(first) if first.kind() == io::ErrorKind::ConnectionRefused => match self.take_v6().await {
                Ok(socket) => connect(socket, (Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| first),
                Err(_) => Err(first),
            },
            result => result,
        }
    }
}

impl Stock {
    async fn collect(&mut self) -> io::Result<()> {
        if self.ordered {
            self.spare.extend(self.channel.receive().await?.descriptors);
            self.ordered = false;
        }
        Ok(())
    }
}

async fn connect(socket: OwnedFd, to: SocketAddr) -> io::Result<std::net::TcpStream> {
    match rustix::net::connect(&socket, &to) {
        Err(Errno::INPROGRESS) => super::local::connected(&socket).await?,
        result => result?,
    }
    Ok(socket.into())
}
