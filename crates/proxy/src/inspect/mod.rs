//! A connection whose requests are read. Each is judged, and what was judged is what is sent.
//!
//! HTTP/1.1 and HTTP/2, over TLS or not, all take the one path in `exchange`.

mod cork;
mod exchange;
mod forward;
mod frames;
mod headers;
mod judge;
mod passage;
mod pool;
mod refuse;
mod request_body;
mod response;
mod response_body;
mod server;
mod streams;
mod tool_list;
mod websocket;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use outgate_audit::Verdict;
use outgate_policy::Host;
use outgate_secrets::Secrets;
use outgate_trust::{Authority, Verifier};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::server::Acceptor;
use tokio_rustls::rustls::{AlertDescription, Error as TlsError};

pub(crate) use self::forward::Forwarder;
pub use self::headers::{remove_hop_by_hop, upgrade};
use self::pool::Pool;
use self::server::serve;
pub(crate) use self::streams::Served;
use crate::Gate;
use crate::tunnel::Judged;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_STREAMS: u32 = 256;
/// HTTP/2 flow control. It bounds what is held for a slow reader, and leaves room beside a stalled stream.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_FRAME_BYTES: u32 = 64 << 10;

/// What inspection needs besides the policy.
pub struct Inspector {
    pub authority: Arc<Authority>,
    pub verifier: Arc<Verifier>,
    pub secrets: Secrets,
}

/// One client's connection, and the connections to the server that carry its requests.
struct Connection {
    gate: Arc<Gate>,
    judged: Arc<Judged>,
    is_tls: bool,
    pool: Pool,
    /// What relays the connection once it has switched protocols.
    upgraded: std::sync::Mutex<JoinSet<()>>,
}

impl Connection {
    fn new(gate: Arc<Gate>, server: TcpStream, judged: Arc<Judged>, is_tls: bool) -> Connection {
        Connection {
            gate,
            pool: Pool::new(server, judged.clone()),
            judged,
            is_tls,
            upgraded: Default::default(),
        }
    }

    /// An upgraded connection outlasts its HTTP. This waits for it, and ends it if dropped.
    async fn finish(&self) {
        let mut upgraded = std::mem::take(&mut *crate::lock(&self.upgraded));
        upgraded.join_next().await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Opening {
    Tls,
    Http1,
    Http2,
    Other,
}

impl Gate {
    /// Whether a rule, a secret or the upstream proxy needs to see inside this connection.
    pub(crate) fn must_look_inside(&self, judged: &Judged) -> bool {
        let needs_secret = self.inspector.secrets.bound(&judged.to) && !judged.permit.skips_tls();
        judged.permit.is_inspected() || needs_secret || judged.forwarding.is_some()
    }

    pub(crate) async fn inspect(self: &Arc<Self>, client: TcpStream, server: TcpStream, judged: Arc<Judged>) {
        // Where only a secret asks for it, other protocols pass, including those in which the server speaks first.
        let is_required = judged.permit.is_inspected();
        let still_allowed = |policy: &_| self.judge_again(policy, &judged).map(drop);
        let mut greeting = [0];
        let opening = tokio::select! {
            biased;
            () = self.revoked(&judged, still_allowed) => return,
            opening = opening(&client) => opening,
            () = sleep(self.patience.unwrap_or_default()), if self.patience.is_some() => return,
            // The client may be waiting for a greeting, which the proxy will never send.
            () = sleep(HANDSHAKE_TIMEOUT), if judged.forwarding.is_some() => Ok(Opening::Other),
            _ = server.peek(&mut greeting), if !is_required => Ok(Opening::Other),
        };
        match opening {
            Ok(Opening::Tls | Opening::Other) if judged.forwarding.is_some() => {
                let reason = format!(
                    "the upstream proxy refuses a tunnel to port {}, and only plain HTTP can do without one. If it takes only names, see --proxy-resolves",
                    judged.to.port
                );
                self.audit.record(judged.event(Verdict::Failed { reason }));
                let _ = client.set_zero_linger();
            }
            Ok(Opening::Other) if is_required => {
                let reason = "this endpoint is inspected, and the connection does not speak HTTP";
                self.refuse(
                    &judged,
                    reason,
                    "For another protocol, give the endpoint only a host and a port.",
                );
            }
            Ok(Opening::Other) => self.tunnel(client, server, &judged).await,
            Ok(opening) => self.terminate(client, server, judged.clone(), opening).await,
            Err(_) => {}
        }
    }

    async fn terminate(
        self: &Arc<Self>,
        client: TcpStream,
        server: TcpStream,
        judged: Arc<Judged>,
        opening: Opening,
    ) {
        let is_tls = opening == Opening::Tls;
        let connection = Arc::new(Connection::new(self.clone(), server, judged.clone(), is_tls));
        let serving = async {
            if !is_tls {
                return serve(connection.clone(), client, opening == Opening::Http2).await;
            }
            match timeout(HANDSHAKE_TIMEOUT, self.accept_tls(client, &judged)).await {
                Ok(Some(client)) => {
                    let is_http2 = client.get_ref().1.alpn_protocol() == Some(b"h2");
                    serve(connection.clone(), client, is_http2).await;
                }
                Ok(None) => {}
                Err(_) => drop(self.refuse(
                    &judged,
                    "the TLS handshake was not finished in 10 seconds",
                    "Connect again.",
                )),
            }
        };
        tokio::select! {
            biased;
            () = self.revoked(&judged, |policy| self.judge_again(policy, &judged).map(drop)) => {}
            () = serving => {}
        }
        connection.finish().await;
    }

    async fn accept_tls(
        &self,
        client: TcpStream,
        judged: &Judged,
    ) -> Option<tokio_rustls::server::TlsStream<TcpStream>> {
        let malformed = |error: io::Error| {
            self.refuse(
                judged,
                &format!("malformed TLS hello: {error}"),
                "Use a client that speaks TLS 1.2 or 1.3.",
            )
        };
        let start = LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(malformed).ok()?;
        if let Some(name) = start
            .client_hello()
            .server_name()
            .filter(|name| name.parse::<Host>().ok().as_ref() != Some(&judged.to.host))
        {
            let reason = format!("the TLS hello names {name:.100}, not the destination (domain fronting)");
            self.refuse(
                judged,
                &reason,
                "Have the program connect to the name that it sends in its TLS hello.",
            );
            return None;
        }
        // A program that rejects the certificate may end the run before its alert is read.
        let failed = |error| Verdict::Failed { reason: handshake_failure(&error) };
        let mut record = self.pending(judged.event(failed(io::ErrorKind::UnexpectedEof.into())));
        let accepted = match self.inspector.authority.server_config(&judged.to.host) {
            Ok(config) => start.into_stream(config).await,
            Err(error) => Err(io::Error::other(error)),
        };
        let client = accepted.map_err(|error| record.update(|event| event.verdict = failed(error))).ok()?;
        record.withdraw();
        Some(client)
    }
}

fn handshake_failure(error: &io::Error) -> String {
    use AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
    let remedy = "have it trust the file in $SSL_CERT_FILE, or give the endpoint only a host and a port. \
        If inspection began during this run, Java and Chromium need a new one";
    match error.get_ref().and_then(|error| error.downcast_ref()) {
        Some(
            TlsError::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown) | TlsError::DecryptError,
        ) => {
            format!("the program rejected outgate's CA; {remedy}")
        }
        Some(error) => format!("the TLS handshake with the program failed: {error}"),
        None => format!("the program left during the TLS handshake. If it rejected outgate's CA, {remedy}"),
    }
}

/// Looks at the client's first bytes, and leaves them to be read.
async fn opening(client: &TcpStream) -> io::Result<Opening> {
    let mut start = [0; 256];
    let length = client.peek(&mut start).await?;
    let method = start[..length].split(|&byte| byte == b' ').next().unwrap_or_default();
    let line = memchr::memchr(b'\n', &start[..length]).map(|end| &start[..end]);
    Ok(match &start[..length] {
        [] => return Err(io::ErrorKind::UnexpectedEof.into()),
        [22, ..] => Opening::Tls,
        start if start.starts_with(b"PRI ") => Opening::Http2,
        // Other text protocols also begin with a word and a space.
        _ if line.is_some_and(|line| memchr::memmem::find(line, b" HTTP/").is_none()) => Opening::Other,
        _ if !method.is_empty() && method.iter().all(u8::is_ascii_alphabetic) => Opening::Http1,
        _ => Opening::Other,
    })
}

/// The first error of this type among those that led to `error`.
fn cause<T: Error + 'static>(error: &hyper::Error) -> Option<&T> {
    std::iter::successors(error.source(), |&error| error.source()).find_map(|error| error.downcast_ref())
}
