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
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{AlertDescription, CertificateError, Error as TlsError};

use super::request_body::RequestBody;
use super::streams::{Served, Spoken};
use super::{
    CONNECTION_WINDOW, Connection, HANDSHAKE_TIMEOUT, MAX_FRAME_BYTES, MAX_HEAD_BYTES, STREAM_WINDOW,
};
use crate::lock;
use crate::tunnel::Judged;

pub struct Pool {
    state: Mutex<State>,
    spoken: Spoken,
    /// Held while a connection that may speak HTTP/2 is made, so that a burst of requests shares it.
    negotiation: tokio::sync::Mutex<()>,
}

struct State {
    /// The first connection, until it is spoken on.
    unused: Option<TcpStream>,
    /// What the newest connection was allowed for.
    latest: Arc<Judged>,
    http1: Vec<(http1::SendRequest<RequestBody>, Arc<Judged>)>,
    http2: Option<(http2::SendRequest<RequestBody>, Arc<Judged>)>,
}

/// A way to the server for one request.
pub struct Link {
    pub judged: Arc<Judged>,
    pub sender: Sender,
    /// It has carried no request yet.
    pub is_fresh: bool,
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
        let state = State { unused: Some(server), latest: judged, http1: Vec::new(), http2: None };
        Pool { state: Mutex::new(state), spoken: Spoken::new(None), negotiation: Default::default() }
    }

    /// Where the next request is likely to go.
    pub fn latest(&self) -> Arc<Judged> {
        lock(&self.state).latest.clone()
    }

    fn open(&self, needs: Needs) -> Option<Link> {
        let mut state = lock(&self.state);
        if let Some((sender, judged)) =
            state.http2.as_ref().filter(|(sender, _)| !sender.is_closed() && !needs.is_upgrade)
        {
            return Some(Link {
                judged: judged.clone(),
                sender: Sender::Http2(sender.clone()),
                is_fresh: false,
            });
        }
        state.http1.retain(|(sender, _)| !sender.is_closed());
        // An HTTP/1.1 client has had its whole response, so its link is about to be ready.
        let place = state.http1.iter().rposition(|(sender, _)| !needs.is_http2 || sender.is_ready())?;
        let (sender, judged) = state.http1.swap_remove(place);
        Some(Link { judged, sender: Sender::Http1(sender), is_fresh: false })
    }

    /// Keeps an HTTP/1.1 connection for when its response has been read.
    pub fn keep(&self, link: Link) {
        if let Sender::Http1(sender) = link.sender {
            lock(&self.state).http1.push((sender, link.judged));
        }
    }

    /// Whether the link was made on a guess at the server's version that has proved wrong.
    pub fn speaks_other_version(&self, link: &Link) -> bool {
        link.is_fresh && *self.spoken.borrow() == Some(!link.sender.is_http2())
    }

    /// Stops using an HTTP/2 connection that takes no new streams. Those that it has go on.
    pub fn retire(&self, link: &Link) {
        lock(&self.state).http2.take_if(|(_, judged)| Arc::ptr_eq(judged, &link.judged));
    }
}

impl Connection {
    /// A link that is ready for a request, or `None` if trying again may give one.
    pub(super) async fn link(&self, needs: Needs) -> io::Result<Option<Link>> {
        while let Some(mut link) = self.pool.open(needs) {
            if link.sender.is_ready().await {
                return Ok(Some(link));
            }
            self.pool.retire(&link);
        }
        // Boxed, so that a request on an open link does not pay for the size of this.
        Box::pin(self.new_link(needs)).await
    }

    /// A new connection is judged, resolved and recorded like any other. It speaks the client's version unless the
    /// server has shown that it does not.
    async fn new_link(&self, needs: Needs) -> io::Result<Option<Link>> {
        let turn = self.pool.negotiation.lock().await;
        if let Some(link) = self.pool.open(needs) {
            return Ok(Some(link));
        }
        let tries_http2 = self.pool.spoken.borrow().unwrap_or(needs.is_http2) && !needs.is_upgrade;
        let _turn = tries_http2.then_some(turn);
        // A server closes a connection that stays silent for long.
        let unused = lock(&self.pool.state).unused.take().filter(|stream| !has_ended(stream));
        let (stream, judged) = match unused {
            Some(stream) => (stream, self.judged.clone()),
            None => self.dial().await?,
        };
        crate::relay::keep_alive(&stream);
        let greeted = timeout(HANDSHAKE_TIMEOUT, self.greet(stream, tries_http2)).await;
        let greeted =
            greeted.map_err(|_| io::Error::other("the server did not finish the handshake in time"))?;
        let Some(sender) = greeted? else { return Ok(None) };
        if let Sender::Http2(sender) = &sender {
            lock(&self.pool.state).http2 = Some((sender.clone(), judged.clone()));
        }
        Ok(Some(Link { judged, sender, is_fresh: true }))
    }

    async fn dial(&self) -> io::Result<(TcpStream, Arc<Judged>)> {
        let opened = self.gate.open_judged(self.judged.actor.clone(), self.judged.to.clone()).await;
        let (stream, judged) = opened.map_err(|error| {
            io::Error::new(error.kind(), format!("could not connect to the server: {error}"))
        })?;
        let judged = Arc::new(judged);
        lock(&self.pool.state).latest = judged.clone();
        Ok((stream, judged))
    }

    /// Shakes hands. `None` means that the server wants the other version.
    async fn greet(&self, stream: TcpStream, tries_http2: bool) -> io::Result<Option<Sender>> {
        let spoken = &self.pool.spoken;
        if !self.is_tls {
            let mut shown = spoken.subscribe();
            let sender =
                handshake(Served { stream, guess: Some((spoken.clone(), tries_http2)) }, tries_http2).await?;
            // An HTTP/1.1 server could take the bytes of a frame for a request, so none is sent on a guess.
            let is_wrong = tries_http2 && (shown.changed().await.is_err() || *shown.borrow() != Some(true));
            return Ok((!is_wrong).then_some(sender));
        }
        let Some(stream) = self.connect_tls(stream, tries_http2).await? else {
            spoken.send_replace(Some(true));
            return Ok(None);
        };
        let agreed = stream.get_ref().1.alpn_protocol().map(|name| name == b"h2");
        let guess = (agreed.is_none() && !tries_http2).then(|| (spoken.clone(), false));
        spoken.send_replace(Some(agreed == Some(true)));
        handshake(Served { stream, guess }, agreed == Some(true)).await.map(Some)
    }

    /// The server's certificate is always verified. `None` means that it declined an offer of HTTP/1.1 alone.
    async fn connect_tls(
        &self,
        stream: TcpStream,
        offers_http2: bool,
    ) -> io::Result<Option<tokio_rustls::client::TlsStream<TcpStream>>> {
        let config =
            self.gate.inspector.verifier.client_config(if offers_http2 { Alpn::Any } else { Alpn::Http1 });
        let name = ServerName::try_from(self.judged.to.host.to_string()).map_err(io::Error::other)?;
        let error = match TlsConnector::from(config.map_err(io::Error::other)?).connect(name, stream).await {
            Ok(stream) => return Ok(Some(stream)),
            Err(error) => error,
        };
        Err(io::Error::other(match error.get_ref().and_then(|error| error.downcast_ref()) {
            Some(TlsError::AlertReceived(AlertDescription::NoApplicationProtocol)) if !offers_http2 => return Ok(None),
            Some(TlsError::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
                "the server's certificate is not trusted: its issuer is unknown. If that is a private CA, name it with --ca".into()
            }
            Some(TlsError::InvalidCertificate(fault)) => format!("the server's certificate is not trusted: {fault}"),
            _ => format!("the TLS handshake with the server failed: {error}"),
        }))
    }
}

fn has_ended(stream: &TcpStream) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(stream, PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(0)
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
) -> io::Result<Sender> {
    if is_http2 {
        let mut client = http2::Builder::new(TokioExecutor::new());
        client.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        client.max_frame_size(MAX_FRAME_BYTES).max_header_list_size(MAX_HEAD_BYTES as u32);
        let (sender, driver) = client.handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(driver);
        return Ok(Sender::Http2(sender));
    }
    let mut client = http1::Builder::new();
    let (sender, driver) = client
        .preserve_header_case(true)
        .title_case_headers(true)
        .max_header_size(MAX_HEAD_BYTES)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    Ok(Sender::Http1(sender))
}

impl Sender {
    pub fn is_http2(&self) -> bool {
        matches!(self, Sender::Http2(_))
    }

    /// Whether the connection can still take a request.
    async fn is_ready(&mut self) -> bool {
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
