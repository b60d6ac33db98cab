//! The connections to the server that belong to one client's connection. Each came through the gate, and
//! knows the address that a request on it must be judged for.

use std::io;
use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use outgate_trust::Alpn;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::Error as TlsError;
use tokio_rustls::rustls::pki_types::ServerName;

use super::request_body::RequestBody;
use super::streams::Lenient;
use super::{
    CONNECTION_WINDOW, Connection, HANDSHAKE_TIMEOUT, MAX_FRAME_BYTES, MAX_HEAD_BYTES, STREAM_WINDOW,
};
use crate::lock;
use crate::tunnel::Judged;

pub struct Pool {
    state: Mutex<State>,
    /// Held until the server's version is known, so that a burst of requests shares one HTTP/2 connection.
    negotiation: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    /// Dialled, and not yet spoken on.
    fresh: Option<(TcpStream, Arc<Judged>)>,
    http1: Vec<(http1::SendRequest<RequestBody>, Arc<Judged>)>,
    http2: Option<(http2::SendRequest<RequestBody>, Arc<Judged>)>,
    /// What the server last turned out to speak.
    is_http2: Option<bool>,
}

/// A way to the server for one request.
pub struct Link {
    pub judged: Arc<Judged>,
    kind: Kind,
}

enum Kind {
    Fresh(TcpStream, Option<OwnedMutexGuard<()>>),
    Open(Sender),
}

pub enum Sender {
    Http1(http1::SendRequest<RequestBody>),
    Http2(http2::SendRequest<RequestBody>),
}

/// What a request needs of its link.
#[derive(Clone, Copy)]
pub struct Needs {
    /// The client's requests come side by side.
    pub is_http2: bool,
    /// Only HTTP/1.1 can carry it.
    pub is_upgrade: bool,
}

impl Pool {
    pub fn new(server: TcpStream, judged: Arc<Judged>) -> Pool {
        let state = State { fresh: Some((server, judged)), http1: Vec::new(), http2: None, is_http2: None };
        Pool { state: Mutex::new(state), negotiation: Arc::default() }
    }

    fn open(&self, needs: Needs) -> Option<Link> {
        let mut state = lock(&self.state);
        if let Some((sender, judged)) =
            state.http2.as_ref().filter(|(sender, _)| !sender.is_closed() && !needs.is_upgrade)
        {
            return Some(Link { judged: judged.clone(), kind: Kind::Open(Sender::Http2(sender.clone())) });
        }
        state.http1.retain(|(sender, _)| !sender.is_closed());
        // An HTTP/1.1 client has had its whole response, so its link is about to be ready.
        let place = state.http1.iter().rposition(|(sender, _)| !needs.is_http2 || sender.is_ready())?;
        let (sender, judged) = state.http1.swap_remove(place);
        Some(Link { judged, kind: Kind::Open(Sender::Http1(sender)) })
    }

    /// Returns a link that was not used.
    pub fn put_back(&self, link: Link) {
        match link.kind {
            Kind::Fresh(stream, _) => lock(&self.state).fresh = Some((stream, link.judged)),
            Kind::Open(sender) => self.keep(sender, link.judged),
        }
    }

    /// Keeps an HTTP/1.1 connection for when its response has been read.
    pub fn keep(&self, sender: Sender, judged: Arc<Judged>) {
        if let Sender::Http1(sender) = sender {
            lock(&self.state).http1.push((sender, judged));
        }
    }

    /// Without TLS nothing says which version a server speaks. After it fails at one, the other is tried.
    pub fn try_other_version(&self, failed: &Sender) {
        let mut state = lock(&self.state);
        (state.is_http2, state.http2) = (Some(matches!(failed, Sender::Http1(_))), None);
    }

    /// Stops using an HTTP/2 connection that takes no new streams. Those that it has go on.
    pub fn retire(&self, failed: &Arc<Judged>) {
        lock(&self.state).http2.take_if(|(_, judged)| Arc::ptr_eq(judged, failed));
    }
}

impl Link {
    pub fn is_fresh(&self) -> bool {
        matches!(self.kind, Kind::Fresh(..))
    }
}

impl Connection {
    /// A new connection is judged, resolved and recorded like any other.
    pub(super) async fn link(&self, needs: Needs) -> io::Result<Link> {
        if let Some(link) = self.pool.open(needs) {
            return Ok(link);
        }
        let turn = self.pool.negotiation.clone().lock_owned().await;
        if let Some(link) = self.pool.open(needs) {
            return Ok(link);
        }
        let (fresh, is_http2) = {
            let mut state = lock(&self.pool.state);
            (state.fresh.take(), state.is_http2)
        };
        let turn = (is_http2 != Some(false)).then_some(turn);
        // A server closes a connection that stays silent for long.
        let (stream, judged) = match fresh.filter(|(stream, _)| !has_ended(stream)) {
            Some(fresh) => fresh,
            None => self
                .gate
                .open_judged(self.judged.actor.clone(), self.judged.to.clone())
                .await
                .map(|(stream, judged)| (stream, Arc::new(judged)))?,
        };
        Ok(Link { judged, kind: Kind::Fresh(stream, turn) })
    }

    /// Shakes hands if the link is fresh. The server's certificate is always verified.
    pub(super) async fn establish(&self, link: Link, needs: Needs) -> io::Result<Sender> {
        let (stream, _turn) = match link.kind {
            Kind::Open(sender) => return Ok(sender),
            Kind::Fresh(stream, turn) => (stream, turn),
        };
        crate::relay::keep_alive(&stream);
        let sender = if self.is_tls {
            let stream = timeout(HANDSHAKE_TIMEOUT, self.connect_tls(stream, needs)).await;
            let stream = stream
                .map_err(|_| io::Error::other("the server did not finish the TLS handshake in time"))??;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            handshake(Lenient { stream }, is_http2).await
        } else {
            let known = lock(&self.pool.state).is_http2;
            handshake(stream, known.unwrap_or(needs.is_http2) && !needs.is_upgrade).await
        };
        let (sender, mut state) = (sender.map_err(io::Error::other)?, lock(&self.pool.state));
        if let Sender::Http2(sender) = &sender {
            state.http2 = Some((sender.clone(), link.judged));
        }
        if !needs.is_upgrade {
            state.is_http2 = Some(matches!(sender, Sender::Http2(_)));
        }
        Ok(sender)
    }

    async fn connect_tls(
        &self,
        stream: TcpStream,
        needs: Needs,
    ) -> io::Result<tokio_rustls::client::TlsStream<TcpStream>> {
        let config = self.gate.inspector.verifier.client_config(if needs.is_upgrade {
            Alpn::Http1
        } else {
            Alpn::Any
        });
        let name = ServerName::try_from(self.judged.to.host.to_string()).map_err(io::Error::other)?;
        TlsConnector::from(config.map_err(io::Error::other)?).connect(name, stream).await.map_err(|error| {
            io::Error::other(match error.get_ref().and_then(|error| error.downcast_ref()) {
                Some(TlsError::InvalidCertificate(fault)) => {
                    format!("the server's certificate is not trusted: {fault}. If a private CA issued it, name that CA with --ca")
                }
                _ => format!("the TLS handshake with the server failed: {error}"),
            })
        })
    }
}

fn has_ended(stream: &TcpStream) -> bool {
    use rustix::net::{RecvFlags, recv};
    !matches!(recv(stream, &mut [0], RecvFlags::PEEK), Ok((1, _)) | Err(rustix::io::Errno::AGAIN))
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
) -> hyper::Result<Sender> {
    if is_http2 {
        let mut client = http2::Builder::new(TokioExecutor::new());
        client.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        client.max_frame_size(MAX_FRAME_BYTES).max_header_list_size(MAX_HEAD_BYTES as u32);
        let (sender, driver) = client.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        return Ok(Sender::Http2(sender));
    }
    let mut client = http1::Builder::new();
    let (sender, driver) =
        client.preserve_header_case(true).title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver.with_upgrades());
    Ok(Sender::Http1(sender))
}

impl Sender {
    /// Whether the connection can still take a request.
    pub async fn is_ready(&mut self) -> bool {
        match self {
            Sender::Http1(sender) => sender.ready().await.is_ok(),
            Sender::Http2(sender) => sender.ready().await.is_ok(),
        }
    }

    pub async fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, TrySendError<Request<RequestBody>>> {
        match self {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => sender.try_send_request(request).await,
        }
    }
}
