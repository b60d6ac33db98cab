//! The front of a standalone proxy: it reads what a client asks for, and takes that to a gate.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use outgate_audit::Actor;
use outgate_policy::{Destination, Engine};
use rustix::net::{SendFlags, send};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Gate;
use crate::gate::Denied;
use crate::head::{consume, peek_head};
use crate::inspect::Forwarder;

/// How long a client has to say what it wants.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// Who may use the proxy.
pub trait Door: Send + Sync + 'static {
    /// The client's name and gate, given its `Proxy-Authorization`. `None` turns it away.
    fn admit(&self, authorization: Option<&[u8]>) -> Option<(&str, &Arc<Gate>)>;

    /// Signals when `admit` may answer otherwise.
    fn changes(&self) -> watch::Receiver<()>;

    /// Whether these credentials lead to this gate.
    fn leads_to(&self, authorization: Option<&[u8]>, gate: &Arc<Gate>) -> bool {
        self.admit(authorization).is_some_and(|(_, own)| Arc::ptr_eq(own, gate))
    }
}

/// Why a connection got no further than the front.
#[derive(Clone, Copy, PartialEq)]
pub enum TurnedAway {
    Unauthenticated,
    Malformed,
    Slow,
    Busy,
}

/// A JSON error, as OpenShell's proxy gives it.
pub(crate) struct Failure {
    pub status: u16,
    pub body: String,
}

impl Failure {
    pub fn new(status: u16, code: &str, detail: &str) -> Failure {
        Failure { status, body: json!({"error": code, "detail": detail}).to_string() }
    }

    pub fn of_gate(what: &str, error: &io::Error) -> Failure {
        let Some(Denied { engine, reason, hint }) = error.get_ref().and_then(|error| error.downcast_ref())
        else {
            return Failure::new(
                if error.kind() == ErrorKind::TimedOut { 504 } else { 502 },
                "upstream_unreachable",
                &error.to_string(),
            );
        };
        let code = if *engine == Engine::Ssrf { "ssrf_denied" } else { "policy_denied" };
        let body = json!({
            "error": code,
            "detail": format!("{what} not permitted by policy"),
            "reason": reason,
            "hint": hint,
            "next_steps": next_steps(hint),
        });
        Failure { status: 403, body: body.to_string() }
    }
}

/// For a refusal that no proposal could mend, or where there is no advisor.
pub(crate) fn next_steps(hint: &str) -> Value {
    let step = match hint {
        "" => {
            json!({"action": "inspect_recent_denials", "method": "GET", "url": "http://policy.local/v1/denials?last=10"})
        }
        hint => json!({"action": "follow_hint", "hint": hint}),
    };
    json!([step])
}

impl TurnedAway {
    pub(crate) fn failure(self) -> Failure {
        match self {
            TurnedAway::Unauthenticated => {
                Failure::new(407, "unauthenticated", "give your client name and token in the proxy's URL")
            }
            TurnedAway::Malformed => Failure::new(
                400,
                "invalid_request_target",
                "this is a plain HTTP proxy: send CONNECT HOST:PORT, or a request with a whole URL",
            ),
            TurnedAway::Slow => Failure::new(408, "request_timeout", "no request came within 10 seconds"),
            TurnedAway::Busy => {
                Failure::new(503, "too_many_connections", "the proxy is at its limit of connections")
            }
        }
    }

    pub async fn tell(self, client: TcpStream) {
        reply(client, self.failure()).await;
    }
}

pub(crate) const CHALLENGE: &str = "Basic realm=\"outgate\"";

/// Serves one connection to its end, or until the credentials that opened it are withdrawn.
pub async fn serve_client(
    door: Arc<impl Door>,
    client: TcpStream,
    peer: SocketAddr,
) -> Result<(), TurnedAway> {
    let head = match timeout(HEAD_TIMEOUT, peek_head(&client)).await {
        Ok(Ok(head)) => head,
        Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
            return turn_away(client, TurnedAway::Malformed).await;
        }
        // Health checks connect and leave.
        Ok(Err(_)) => return Ok(()),
        Err(_) => return turn_away(client, TurnedAway::Slow).await,
    };
    let mut changes = door.changes();
    let asked = read(&head).and_then(|(tunnel, authorization)| {
        let admitted = door.admit(authorization).ok_or(TurnedAway::Unauthenticated)?;
        Ok((tunnel.map(|to| (to, head.len())), authorization.map(<[u8]>::to_vec), admitted))
    });
    drop(head);
    let (tunnel, authorization, (name, gate)) = match asked {
        Ok(asked) => asked,
        Err(why) => return turn_away(client, why).await,
    };
    let actor = Arc::new(Actor { client: Some((name.into(), peer)), ..Actor::default() });
    let serving = async {
        match tunnel {
            Some((to, head_length)) if consume(&client, head_length).is_ok() => {
                connect(gate, actor, client, to).await
            }
            Some(_) => {}
            None => Box::pin(Forwarder::serve(door.clone(), gate.clone(), actor, client)).await,
        }
    };
    let withdrawn =
        async { while changes.changed().await.is_ok() && door.leads_to(authorization.as_deref(), gate) {} };
    tokio::select! {
        biased;
        () = withdrawn => {}
        () = serving => {}
    }
    Ok(())
}

async fn connect(gate: &Arc<Gate>, actor: Arc<Actor>, client: TcpStream, to: Destination) {
    match Box::pin(gate.open(actor, to.clone())).await {
        Ok(upstream)
            if send(&client, b"HTTP/1.1 200 Connection established\r\n\r\n", SendFlags::NOSIGNAL).is_ok() =>
        {
            gate.carry(client, upstream).await;
        }
        Ok(_) => {}
        Err(error) => Box::pin(reply(client, Failure::of_gate(&format!("CONNECT {to}"), &error))).await,
    }
}

/// The destination if the request is for a tunnel, and the client's credentials.
fn read(head: &[u8]) -> Result<(Option<Destination>, Option<&[u8]>), TurnedAway> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok().filter(httparse::Status::is_complete).ok_or(TurnedAway::Malformed)?;
    let authorization =
        request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("proxy-authorization"));
    let target =
        request.path.filter(|target| !target.starts_with(['/', '*'])).ok_or(TurnedAway::Malformed)?;
    let tunnel = (request.method == Some("CONNECT")).then(|| Destination::parse(target, None));
    Ok((tunnel.transpose().map_err(|_| TurnedAway::Malformed)?, authorization.map(|header| header.value)))
}

async fn turn_away(client: TcpStream, why: TurnedAway) -> Result<(), TurnedAway> {
    Box::pin(why.tell(client)).await;
    Err(why)
}

async fn reply(mut client: TcpStream, Failure { status, body }: Failure) {
    let reason = hyper::StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason())
        .unwrap_or_default();
    let challenge =
        if status == 407 { format!("Proxy-Authenticate: {CHALLENGE}\r\n") } else { String::new() };
    let head = format!(
        "HTTP/1.1 {status} {reason}\r\n{challenge}Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    // Closing with the request unread would reset the connection before the client has read this.
    let _ = timeout(Duration::from_secs(1), async {
        client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
        client.shutdown().await?;
        tokio::io::copy(&mut client, &mut tokio::io::sink()).await
    })
    .await;
}
