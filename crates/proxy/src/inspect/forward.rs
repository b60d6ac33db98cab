//! Requests that a client of the standalone proxy sends with whole URLs. Each may be for another host.

use std::sync::{Arc, Mutex};

use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use outgate_audit::Actor;
use outgate_policy::Destination;
use tokio::net::TcpStream;

use super::Connection;
use super::exchange::{Answer, exchange};
use super::server::serve_http1;
use crate::front::{CHALLENGE, Door, Failure, TurnedAway};
use crate::{Gate, lock};

pub(crate) struct Forwarder<D> {
    door: Arc<D>,
    gate: Arc<Gate>,
    actor: Arc<Actor>,
    /// The connection that carried the latest request.
    current: Mutex<Option<Arc<Connection>>>,
}

impl<D: Door> Forwarder<D> {
    pub async fn serve(door: Arc<D>, gate: Arc<Gate>, actor: Arc<Actor>, client: TcpStream) {
        let forwarder = Arc::new(Forwarder { door, gate: gate.clone(), actor, current: Mutex::default() });
        let shared = forwarder.clone();
        let answer = move |request, has_two_lengths| shared.clone().forward(request, has_two_lengths);
        serve_http1(&gate, client, answer, |_| ()).await;
        let last = lock(&forwarder.current).take();
        if let Some(connection) = last {
            connection.finish().await;
        }
    }

    async fn forward(self: Arc<Self>, request: Request<Incoming>, has_two_lengths: bool) -> Answer {
        let (head, body) = request.into_parts();
        let failure = match self.connection_for(&head).await {
            Ok(connection) => {
                return exchange(connection, Request::from_parts(head, body), has_two_lengths).await;
            }
            Err(failure) => failure,
        };
        let mut response = Response::new(Either::Left(Full::from(failure.body)));
        *response.status_mut() = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::FORBIDDEN);
        let challenge = (failure.status == 407).then_some((PROXY_AUTHENTICATE, CHALLENGE));
        let headers =
            [(CONTENT_TYPE, "application/json"), (CONNECTION, "close")].into_iter().chain(challenge);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok(response)
    }

    async fn connection_for(&self, head: &hyper::http::request::Parts) -> Result<Arc<Connection>, Failure> {
        // A connection is one client's, whatever a load balancer in front sends on it.
        if !self.door.leads_to(head.headers.get(PROXY_AUTHORIZATION).map(HeaderValue::as_bytes), &self.gate) {
            return Err(TurnedAway::Unauthenticated.failure());
        }
        let (is_tls, default_port) = match head.uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            Some(_) => {
                return Err(Failure::new(
                    400,
                    "unsupported_proxy_scheme",
                    "only http and https URLs are forwarded",
                ));
            }
            None => return Err(TurnedAway::Malformed.failure()),
        };
        let to = head
            .uri
            .authority()
            .and_then(|authority| Destination::parse(authority.as_str(), Some(default_port)).ok());
        let to = to.ok_or_else(|| TurnedAway::Malformed.failure())?;
        let policy = self.gate.policy();
        let is_reusable = |open: &Arc<Connection>| {
            (&open.judged.to, open.is_tls) == (&to, is_tls)
                && open.judged.policy.as_ptr() == Arc::as_ptr(&policy)
        };
        if let Some(open) = lock(&self.current).clone().filter(is_reusable) {
            return Ok(open);
        }
        let opened = self.gate.open_judged(self.actor.clone(), to.clone()).await;
        let (server, judged) =
            opened.map_err(|error| Failure::of_gate(&format!("{} {to}", head.method), &error))?;
        let connection = Arc::new(Connection::new(self.gate.clone(), server, Arc::new(judged), is_tls));
        Ok(lock(&self.current).insert(connection).clone())
    }
}
