//! `--publish`: a port of the sandbox, offered on the host's loopback only.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use outgate_proxy::Gate;
use outgate_sandbox::InnerSockets;
use tokio::net::TcpStream;

#[derive(Clone, Copy, PartialEq)]
pub struct Mapping {
    pub host: u16,
    inside: u16,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Mapping, Self::Err> {
        let port = |text: &str| {
            text.parse().map(NonZeroU16::get).map_err(|_| "expected PORT or HOST_PORT:PORT, from 1 to 65535")
        };
        let (host, inside) = text.split_once(':').unwrap_or((text, text));
        Ok(Mapping { host: port(host)?, inside: port(inside)? })
    }
}

/// Listeners on the host, each with the port inside that it leads to.
pub struct Published(Vec<(TcpListener, u16)>);

impl Published {
    pub fn bind(mappings: &[Mapping]) -> Result<Published> {
        let mut listeners = Vec::new();
        for (position, mapping @ Mapping { host, inside }) in mappings.iter().enumerate() {
            if mappings[..position].contains(mapping) {
                continue;
            }
            let refused = |error| {
                anyhow!(
                    "could not publish port {host}: {error}. Choose another with --publish HOST_PORT:{inside}"
                )
            };
            listeners.push((TcpListener::bind((Ipv4Addr::LOCALHOST, *host)).map_err(refused)?, *inside));
            match TcpListener::bind((Ipv6Addr::LOCALHOST, *host)) {
                Ok(listener) => listeners.push((listener, *inside)),
                // `localhost` would lead to someone else's server.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(refused(error)),
                // This machine has no IPv6.
                Err(_) => {}
            }
        }
        Ok(Published(listeners))
    }

    pub fn serve(self, gate: &Arc<Gate>, sockets: &Arc<InnerSockets>) -> io::Result<()> {
        for (listener, port) in self.0 {
            listener.set_nonblocking(true)?;
            let (listener, gate, sockets) =
                (tokio::net::TcpListener::from_std(listener)?, gate.clone(), sockets.clone());
            tokio::spawn(async move {
                loop {
                    tokio::spawn(forward(
                        outgate_proxy::accept(&listener).await.0,
                        port,
                        gate.clone(),
                        sockets.clone(),
                    ));
                }
            });
        }
        Ok(())
    }
}

async fn forward(
    client: TcpStream,
    port: u16,
    gate: Arc<Gate>,
    sockets: Arc<InnerSockets>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    match sockets.connect(port).await {
        Ok(server) => gate.relay.join(TcpStream::from_std(server)?, client).await,
        Err(_) => client.set_zero_linger()?,
    }
    Ok(())
}
