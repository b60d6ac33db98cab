//! One request's way to the server: normalise, judge, send, and send again where that is safe.

use std::io;
use std::sync::Arc;

use h2::Reason;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};

use super::judge::{Question, Stop};
use super::passage::Passage;
use super::pool::{Needs, Sender};
use super::refuse::{Fault, respond};
use super::request_body::{Expectation, RequestBody, is_malformed};
use super::response_body::ResponseBody;
use super::{Connection, cause, headers};

const MAX_ATTEMPTS: usize = 4;

/// An error resets the client's HTTP/2 stream with that reason, or closes its HTTP/1.1 connection.
pub(super) type Answer = Result<Response<ResponseBody>, h2::Error>;

/// `has_two_lengths`: the head had a `Content-Length` beside `Transfer-Encoding`, which hyper does not show.
pub(super) async fn exchange(
    connection: Arc<Connection>,
    request: Request<Incoming>,
    has_two_lengths: bool,
) -> Answer {
    let (mut head, body) = request.into_parts();
    let (has_body, client) = (!body.is_end_stream(), head.extensions.remove::<OnUpgrade>());
    let body = RequestBody::new(body, head.version == Version::HTTP_2);
    let question = match headers::normalise(&mut head, &connection.judged.to, has_body, has_two_lengths) {
        Ok(framing) => Arc::new(Question { head, framing, has_body, is_revoked: false.into() }),
        Err(fault) => return connection.stop(&head, fault.into()),
    };
    let forwarded = connection.forward(&question, body, client).await;
    forwarded.or_else(|stop| connection.stop(&question.head, stop))
}

impl Connection {
    fn stop(&self, head: &Parts, stop: Stop) -> Answer {
        match stop {
            Stop::Abort => Err(Reason::INTERNAL_ERROR.into()),
            Stop::Declined => Err(Reason::REFUSED_STREAM.into()),
            Stop::NoWayOut => {
                let fault =
                    Fault::denied("a new connection to the server is denied; `outgate log` says why", "");
                Ok(respond(head, fault.reply(), &fault.reason, None))
            }
            Stop::Fault(fault) => {
                self.gate.audit.record(self.event(head, &self.judged, fault.verdict()));
                Ok(respond(head, fault.reply(), &fault.reason, None))
            }
            Stop::Refused(refusal) => {
                let program = self.judged.actor.lineage.first().and_then(|program| program.path.to_str());
                let (reply, rule) = (refusal.reply(&self.judged.to, program), Some(refusal.grant().rule()));
                Ok(respond(head, reply, &refusal.reason(), rule))
            }
        }
    }

    /// The request is judged before a link is taken, so that waiting for a body or a person holds up no other
    /// request, and again if the link turns out to lead to another address.
    async fn forward(
        self: &Arc<Self>,
        question: &Arc<Question>,
        mut body: RequestBody,
        client: Option<OnUpgrade>,
    ) -> Result<Response<ResponseBody>, Stop> {
        let Question { head, framing, .. } = &**question;
        let needs =
            Needs { is_http2: head.version == Version::HTTP_2, is_upgrade: framing.upgrade.is_some() };
        if question.has_body && !framing.expects_continue {
            body.read_ahead().await?;
        }
        let mut passage = Passage::open(self, question, &self.pool.latest(), &mut body).await?;
        let mut is_recorded = false;
        for _ in 0..MAX_ATTEMPTS {
            let (mut head, whole) = passage.outgoing(&mut body).await?;
            let Some(mut link) = self.link(needs).await.map_err(unreachable)? else { continue };
            if !passage.holds_for(&link.judged) {
                passage = Box::pin(Passage::open(self, question, &link.judged, &mut body)).await?;
                self.pool.keep(link);
                is_recorded = false;
                continue;
            }
            headers::address(&mut head, framing, self.is_tls, link.sender.is_http2())?;
            if let Some(forwarding) = &link.judged.forwarding {
                headers::address_to_proxy(&mut head, forwarding)?;
                self.gate.warn_if_renamed(&link.judged.to, forwarding);
            }
            if !std::mem::replace(&mut is_recorded, true) {
                self.gate.audit.record(self.allowed_event(question, &passage.judged, &passage.allowed));
            }
            let (mut revocation, can_repeat) = (passage.revocation(body.whole()), whole.is_some());
            // An upload can outlast its response, or go on while nobody reads that.
            let outgoing = whole.map_or_else(|| body.take_until(passage.revocation(None)), RequestBody::from);
            let mut request = Request::from_parts(head, outgoing);
            let expectation = frame(&mut request, &link.sender, framing.expects_continue);
            let sent = tokio::select! {
                biased;
                () = &mut revocation => return Err(Stop::Abort),
                sent = link.sender.send(request) => sent,
            };
            let mut failure = match sent {
                // The proxy's own error pages can quote the request, with its password.
                Ok(response) if link.judged.forwarding.is_some() && headers::is_proxys_own(&response) => {
                    return Err(Fault::upstream(format_args!(
                        "the upstream proxy answered {}",
                        response.status()
                    ))
                    .into());
                }
                Ok(response) => {
                    // A body that the server declined may never be sent, and would block both connections.
                    let is_declined = expectation.is_some_and(|expectation| !expectation.is_met());
                    let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
                    if !is_declined && !is_upgraded {
                        self.pool.keep(link);
                    }
                    let mut response = passage.respond(response, revocation, client)?;
                    if is_declined && !is_upgraded && !needs.is_http2 {
                        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                    }
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            if let Some(unsent) = failure.take_message() {
                if !can_repeat {
                    body = unsent.into_body();
                }
                continue;
            }
            let error = failure.into_error();
            let is_other_version = self.pool.speaks_other_version(&link);
            let is_declined = was_declined(&error, &link.sender) || is_other_version && error.is_parse();
            if is_declined {
                self.pool.retire(&link);
            }
            let is_harmless = question.head.method.is_idempotent() && (!link.is_fresh || is_other_version);
            return Err(match () {
                () if can_repeat && (is_declined || is_harmless) => continue,
                () if is_declined && needs.is_http2 => Stop::Declined,
                () if is_declined && is_other_version => Fault::upstream(
                    "the server speaks only HTTP/2, and the body is too large or slow to send again; use HTTP/2",
                )
                .into(),
                () if error.is_user() && is_malformed(&error) => Fault::malformed_body().into(),
                () if is_clients_doing(&error) => Stop::Abort,
                // Clients repeat a request when a connection that had been idle closes under it.
                () if !link.is_fresh && !needs.is_http2 && !error.is_parse() => Stop::Abort,
                () => Fault::upstream(format_args!("the server did not answer: {error}")).into(),
            });
        }
        Err(Fault::upstream("the server keeps closing the connection").into())
    }
}

fn unreachable(error: io::Error) -> Stop {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Stop::NoWayOut,
        _ => Fault::upstream(error).into(),
    }
}

/// Adds what HTTP/1.1 needs to carry a body that streams.
fn frame(request: &mut Request<RequestBody>, sender: &Sender, expects_continue: bool) -> Option<Expectation> {
    if sender.is_http2() || request.body().is_whole() {
        return None;
    }
    // hyper would take a GET with a body of unknown length for one with none.
    if !request.headers().contains_key(header::CONTENT_LENGTH) {
        request.headers_mut().insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    expects_continue.then(|| Expectation::put_to_server(request))
}

/// Whether an HTTP/2 server said that it has not acted on the request.
fn was_declined(error: &hyper::Error, sender: &Sender) -> bool {
    let is_refusal = |error: &h2::Error| match error.reason() {
        Some(Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(Reason::REFUSED_STREAM),
    };
    sender.is_http2() && error.is_canceled()
        || cause(error).is_some_and(|error: &h2::Error| error.is_remote() && is_refusal(error))
}

/// Whether the client broke its own upload off.
fn is_clients_doing(error: &hyper::Error) -> bool {
    error.is_user()
        || cause(error)
            .is_some_and(|error: &h2::Error| error.is_reset() && !error.is_remote() && !error.is_library())
}
