//! Presents a TLS connection to a proxy as a plain socket, so that the rest of the path has one kind of stream.

use std::io;
use std::net::Ipv4Addr;

use outgate_policy::Host;
use outgate_trust::Alpn;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Interest, copy_buf, split};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::Error as TlsError;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::Gate;
use crate::inspect::Served;
use crate::relay::keep_alive;

const BUFFER_BYTES: usize = 32 << 10;

impl Gate {
    pub(super) async fn bridge(&self, stream: TcpStream, host: &Host) -> io::Result<TcpStream> {
        let config = self.inspector.verifier.client_config(Alpn::Http1).map_err(io::Error::other)?;
        let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
        let proxy = TlsConnector::from(config).connect(name, stream).await.map_err(|error| {
            match error.get_ref().and_then(|error| error.downcast_ref()) {
                Some(TlsError::InvalidCertificate(fault)) => io::Error::other(format!(
                    "its certificate is not trusted: {fault}. If it is from a private CA, name that with --ca"
                )),
                _ => error,
            }
        })?;
        let (near, far) = socket_pair().await?;
        tokio::spawn(carry(far, Served { stream: proxy, guess: None }, self.relay.sending()));
        Ok(near)
    }
}

/// `sending` is held until all that was sent has reached the proxy.
async fn carry(mut far: TcpStream, proxy: impl AsyncRead + AsyncWrite, sending: impl Sized) {
    keep_alive(&far);
    let ((mut from_near, mut to_near), (from_proxy, mut to_proxy)) = (far.split(), split(proxy));
    let (is_down, mut has_come_down) = watch::channel(false);
    let up = async {
        pass(&mut from_near, &mut to_proxy).await?;
        drop(sending);
        // Keep-alive tells an end that has gone from one that has only finished sending.
        tokio::select! {
            _ = has_come_down.wait_for(|is_down| *is_down) => Ok(()),
            _ = from_near.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        }
    };
    let down = async { pass(from_proxy, &mut to_near).await.map(|()| is_down.send_replace(true)) };
    if tokio::try_join!(up, down).is_err() {
        let _ = far.set_zero_linger();
    }
}

async fn pass(from: impl AsyncRead + Unpin, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from), to).await?;
    to.shutdown().await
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
