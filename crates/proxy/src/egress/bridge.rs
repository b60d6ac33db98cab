//! Presents a TLS connection to a proxy as a plain socket, so that the rest of the path has one kind of stream.

use std::io;
use std::net::Ipv4Addr;

use outgate_policy::Host;
use outgate_trust::Alpn;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::Gate;
use crate::inspect::Served;

const BUFFER_BYTES: usize = 32 << 10;

impl Gate {
    pub(super) async fn bridge(&self, stream: TcpStream, host: &Host) -> io::Result<TcpStream> {
        let config = self.inspector.verifier.client_config(Alpn::Http1).map_err(io::Error::other)?;
        let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
        let mut proxy =
            Served { stream: TlsConnector::from(config).connect(name, stream).await?, guess: None };
        let (near, mut far) = socket_pair().await?;
        let sending = self.relay.sending();
        tokio::spawn(async move {
            if copy_bidirectional_with_sizes(&mut far, &mut proxy, BUFFER_BYTES, BUFFER_BYTES).await.is_err()
            {
                let _ = far.set_zero_linger();
            }
            drop(sending);
        });
        Ok(near)
    }
}

/// Two ends of a TCP connection, which unlike a Unix socket can pass on a reset.
async fn socket_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let near = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        // Another user of this machine could connect too.
        let (far, peer) = listener.accept().await?;
        if peer == near.local_addr()? {
            return near.set_nodelay(true).and(far.set_nodelay(true)).map(|()| (near, far));
        }
    }
}
