//! One request and its response: normalise, judge, fill in secrets, send, scrub.

use std::error::Error as _;
use std::io;
use std::sync::{Arc, Mutex};

use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use outgate_policy::{Allowed, Policy};
use outgate_secrets::{Keys, Payload, Signing};

use super::judge::{Question, Stop};
use super::pool::{Needs, Sender};
use super::refuse::{Fault, respond};
use super::request_body::RequestBody;
use super::response_body::{Relayed, ResponseBody, Revocation, Scrub};
use super::tool_list::ToolList;
use super::websocket::Upgrade;
use super::{Connection, headers};
use crate::lock;
use crate::tunnel::Judged;

/// The largest body in which placeholders are filled, and the largest that is signed.
const MAX_FILLED_BYTES: usize = 256 << 10;
const MAX_SIGNED_BYTES: usize = 10 << 20;
const MAX_ATTEMPTS: usize = 3;
const IDENTITY: HeaderValue = HeaderValue::from_static("identity");

pub(super) async fn exchange(
    connection: Arc<Connection>,
    request: Request<Incoming>,
) -> io::Result<Response<ResponseBody>> {
    let (mut head, body) = request.into_parts();
    let (mut body, client) = (RequestBody::new(body), head.extensions.remove::<OnUpgrade>());
    let question =
        match headers::normalise(&mut head, &connection.judged.to, || connection.tap.had_content_length()) {
            Ok(framing) => Arc::new(Question { head, framing, has_body: !body.is_end_stream() }),
            Err(fault) => return connection.stop(&head, fault.into()),
        };
    let stop = match connection.forward(&question, &mut body, client).await {
        Ok(response) => return Ok(response),
        Err(stop) => stop,
    };
    let response = connection.stop(&question.head, stop)?;
    if !question.framing.expects_continue && !headers::is_grpc(&question.head.headers) {
        body.drain().await;
    }
    Ok(response)
}

/// A request that has been allowed, and is on its way.
pub(super) struct Passage {
    pub connection: Arc<Connection>,
    pub question: Arc<Question>,
    pub judged: Arc<Judged>,
    pub allowed: Allowed,
    pub policy: Arc<Policy>,
    pub keys: Option<Keys>,
}

impl Connection {
    fn stop(&self, head: &Parts, stop: Stop) -> io::Result<Response<ResponseBody>> {
        match stop {
            Stop::Abort => Err(io::ErrorKind::ConnectionAborted.into()),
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

    /// Each attempt may go to another address, so each is judged.
    async fn forward(
        self: &Arc<Self>,
        question: &Arc<Question>,
        body: &mut RequestBody,
        client: Option<OnUpgrade>,
    ) -> Result<Response<ResponseBody>, Stop> {
        let needs = Needs {
            is_http2: question.head.version == Version::HTTP_2,
            is_upgrade: question.framing.upgrade.is_some(),
        };
        let mut is_recorded = false;
        for attempt in 1..=MAX_ATTEMPTS {
            let link = self.link(needs).await.map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => Stop::Abort,
                _ => Fault::upstream(format_args!("could not connect to the server: {error}")).into(),
            })?;
            let (passage, mut head, filled) = match self.prepare(question, &link.judged, body).await {
                Ok(prepared) => prepared,
                Err(stop) => {
                    self.pool.put_back(link);
                    return Err(stop);
                }
            };
            let is_fresh = link.is_fresh();
            let mut sender = self.establish(link, needs).await.map_err(Fault::upstream)?;
            if !sender.is_ready().await && !is_fresh {
                continue;
            }
            headers::address(&mut head, &question.framing, self.is_tls, matches!(sender, Sender::Http2(_)))?;
            if !std::mem::replace(&mut is_recorded, true) {
                self.gate.audit.record(self.allowed_event(question, &passage.judged, &passage.allowed));
            }
            let mut revocation = passage.revocation(body.whole());
            let outgoing = filled.map_or_else(|| std::mem::take(body), RequestBody::Whole);
            let (can_repeat, request) =
                (outgoing.whole().is_some(), passage.request(head, outgoing, &sender));
            let sent = tokio::select! {
                biased;
                () = &mut revocation => return Err(Stop::Abort),
                sent = sender.send(request) => sent,
            };
            let mut failure = match sent {
                Ok(response) => {
                    // A body that the server declined may never be sent, and would block the connection.
                    if !question.framing.expects_continue
                        && response.status() != StatusCode::SWITCHING_PROTOCOLS
                    {
                        self.pool.keep(sender, passage.judged.clone());
                    }
                    return passage.respond(response, revocation, client).map_err(Stop::Fault);
                }
                Err(failure) => failure,
            };
            if let Some(unsent) = failure.take_message() {
                if !can_repeat {
                    *body = unsent.into_body();
                }
                continue;
            }
            let error = failure.into_error();
            let http2 = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            let was_declined = http2.is_some_and(|error| {
                error.is_remote()
                    && (error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
                        || error.reason() == Some(h2::Reason::REFUSED_STREAM))
            });
            let is_other_version = is_fresh
                && !self.is_tls
                && (error.is_parse()
                    || matches!(sender, Sender::Http2(_)) && !http2.is_some_and(h2::Error::is_remote));
            if is_other_version {
                self.pool.try_other_version(&sender);
            } else if http2.is_some_and(h2::Error::is_go_away) {
                self.pool.retire(&passage.judged);
            }
            let is_harmless = question.head.method.is_idempotent() && (!is_fresh || is_other_version);
            if can_repeat && attempt < MAX_ATTEMPTS && (was_declined || is_harmless) {
                continue;
            }
            // Clients repeat a request when a connection that had been idle closes under it.
            if !is_fresh && !needs.is_http2 {
                return Err(Stop::Abort);
            }
            return Err(Fault::upstream(format_args!("the server did not answer: {error}")).into());
        }
        Err(Fault::upstream("the server keeps closing the connection").into())
    }

    /// Judges the request, and builds the head to send. Also returns the body, if it has been read.
    async fn prepare(
        self: &Arc<Self>,
        question: &Arc<Question>,
        judged: &Arc<Judged>,
        body: &mut RequestBody,
    ) -> Result<(Passage, Parts, Option<bytes::Bytes>), Stop> {
        let (mut allowed, policy) = self.judge(question, judged, body).await?;
        let keys =
            self.gate.inspector.secrets.open(&judged.to, self.is_tls).await.map_err(Fault::credential)?;
        let mut head = question.head.clone();
        head.uri =
            allowed.target().parse().map_err(|_| Fault::invalid("the request's target is malformed"))?;
        let mut bytes = allowed.take_body().map(bytes::Bytes::from).or_else(|| body.whole());
        if keys.is_some() || allowed.tool_filter().is_some() {
            head.headers.insert(header::ACCEPT_ENCODING, IDENTITY);
            head.headers
                .get_mut("grpc-accept-encoding")
                .into_iter()
                .for_each(|accepted| *accepted = IDENTITY);
        }
        if keys.is_some() || allowed.inspects_messages() {
            head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
            if question.framing.upgrade.is_some() && !question.framing.is_websocket() {
                return Err(Fault::denied(
                    "only a WebSocket upgrade can be inspected here",
                    "Use an endpoint with no secret and no message rules.",
                )
                .into());
            }
        }
        match &keys {
            Some(keys) => fill(keys, &allowed, &mut head, question, &mut bytes, body).await?,
            None if allowed.credentials().signing.is_some() => {
                return Err(
                    Fault::credential("the endpoint signs for AWS, but no --secret is bound to it").into()
                );
            }
            None => {}
        }
        if let Some(bytes) = bytes.as_ref().filter(|_| question.has_body) {
            head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
        }
        Ok((
            Passage {
                connection: self.clone(),
                question: question.clone(),
                judged: judged.clone(),
                allowed,
                policy,
                keys,
            },
            head,
            bytes,
        ))
    }
}

/// Swaps the placeholders, then signs what results.
async fn fill(
    keys: &Keys,
    allowed: &Allowed,
    head: &mut Parts,
    question: &Question,
    bytes: &mut Option<bytes::Bytes>,
    body: &mut RequestBody,
) -> Result<(), Fault> {
    if [Method::TRACE.as_str(), "TRACK"].iter().any(|echo| head.method.as_str().eq_ignore_ascii_case(echo)) {
        return Err(Fault::denied("TRACE would echo a secret", "Use another method."));
    }
    let asked = allowed.credentials();
    let signing = asked.signing.as_ref().map(|signing| Signing {
        service: signing.service.clone(),
        region: signing.region.clone(),
        payload: match signing.payload {
            outgate_policy::Payload::Auto => Payload::Auto,
            outgate_policy::Payload::Body => Payload::Body,
            outgate_policy::Payload::Unsigned => Payload::Unsigned,
        },
    });
    let signs_body = signing
        .as_ref()
        .map_or(Ok(false), |signing| keys.signs_body(signing, &head.headers))
        .map_err(Fault::credential)?;
    let is_text = ["application/json", "application/x-www-form-urlencoded", "text/"]
        .iter()
        .any(|kind| headers::has_type(&head.headers, kind));
    let fills_body = is_text && keys.wants_body(asked.in_body);
    if bytes.is_none() && (signs_body || fills_body) {
        let too_large = || {
            Fault::denied(
                "the body is too large to sign or to fill a secret into",
                "Send up to 256 KiB with a secret, or 10 MiB with a signature.",
            )
        };
        *bytes = Some(
            body.read(if signs_body { MAX_SIGNED_BYTES } else { MAX_FILLED_BYTES })
                .await?
                .ok_or_else(too_large)?,
        );
    }
    if let Some(filled) = bytes.as_ref().and_then(|bytes| keys.fill_body(asked.in_body, &head.headers, bytes))
    {
        head.headers.insert(header::CONTENT_LENGTH, filled.len().into());
        *bytes = Some(filled.into());
    }
    keys.fill_head(head).map_err(Fault::credential)?;
    let sign = |signing| {
        keys.sign(signing, head, question.framing.authority.as_str(), bytes.as_deref().filter(|_| signs_body))
    };
    signing.as_ref().map_or(Ok(()), sign).map_err(Fault::credential)
}

impl Passage {
    fn request(&self, head: Parts, body: RequestBody, sender: &Sender) -> Request<RequestBody> {
        let mut request = Request::from_parts(head, body);
        if !matches!(sender, Sender::Http1(_)) {
            return request;
        }
        // hyper would take a GET with a body of unknown length for one with none.
        if request.body().size_hint().exact().is_none()
            && !request.headers().contains_key(header::CONTENT_LENGTH)
        {
            request.headers_mut().insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        if let Some(release) =
            self.question.framing.expects_continue.then(|| request.body_mut().hold()).flatten()
        {
            request.headers_mut().insert(header::EXPECT, HeaderValue::from_static("100-continue"));
            let release = Mutex::new(Some(release));
            hyper::ext::on_informational(&mut request, move |_| {
                _ = lock(&release).take().map(|release| release.send(()))
            });
        }
        request
    }

    /// A stream stays open only while the policy allows its request.
    fn revocation(&self, body: Option<bytes::Bytes>) -> Revocation {
        let (connection, question, judged, mut judged_by) =
            (self.connection.clone(), self.question.clone(), self.judged.clone(), self.policy.clone());
        Box::pin(async move {
            loop {
                judged_by = connection.gate.successor(&Arc::downgrade(&judged_by)).await;
                if connection.judge_again(&judged_by, &question, &judged, body.as_ref()).is_none() {
                    return;
                }
            }
        })
    }

    fn respond(
        self,
        mut response: Response<Incoming>,
        revocation: Revocation,
        client: Option<OnUpgrade>,
    ) -> Result<Response<ResponseBody>, Fault> {
        let server =
            (response.status() == StatusCode::SWITCHING_PROTOCOLS).then(|| hyper::upgrade::on(&mut response));
        let (mut head, body) = response.into_parts();
        let protocol = head.headers.get(header::UPGRADE).cloned();
        let is_encoded = headers::tokens(&head.headers, &header::CONTENT_ENCODING)
            .any(|coding| !coding.eq_ignore_ascii_case("identity"))
            || headers::tokens(&head.headers, &header::TRANSFER_ENCODING)
                .any(|coding| !coding.eq_ignore_ascii_case("chunked"));
        if head.headers.contains_key(header::TRANSFER_ENCODING) {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        headers::remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        if let Some(keys) = &self.keys {
            keys.scrub_headers(&mut head.headers);
            head.extensions.remove::<hyper::ext::ReasonPhrase>();
        }
        if let Some(server) = server {
            let asked = self.question.framing.upgrade.clone();
            let is_asked = |asked: &HeaderValue| {
                protocol.as_ref().is_some_and(|given| given.as_bytes().eq_ignore_ascii_case(asked.as_bytes()))
            };
            let (Some(protocol), Some(client)) = (asked.filter(is_asked), client) else {
                return Err(Fault::upstream("the server switched to a protocol that was not asked for"));
            };
            headers::set_upgrade(&mut head.headers, protocol);
            tokio::spawn(Upgrade::new(self).relay(client, server, revocation));
            return Ok(Response::from_parts(head, Either::Left(Full::default())));
        }
        let tools = self.allowed.tool_filter().filter(|_| head.status.is_success());
        if is_encoded && !body.is_end_stream() && (self.keys.is_some() || tools.is_some()) {
            return Err(Fault::upstream(
                "the server compressed its reply unasked, so it cannot be checked for secrets or denied tools",
            ));
        }
        let tools = tools.map(|filter| {
            head.headers.remove(header::CONTENT_LENGTH);
            ToolList::new(filter, headers::has_type(&head.headers, "text/event-stream"))
        });
        let is_grpc = headers::is_grpc(&head.headers);
        // Over HTTP/1.1, only the trailers that the head announces are sent.
        if is_grpc
            && self.question.head.version != Version::HTTP_2
            && !head.headers.contains_key(header::TRAILER)
        {
            head.headers.insert(
                header::TRAILER,
                HeaderValue::from_static("grpc-status, grpc-message, grpc-status-details-bin"),
            );
        }
        let scrub = self.keys.map(|keys| Scrub::new(keys, is_grpc));
        Ok(Response::from_parts(head, Either::Right(Box::new(Relayed::new(body, revocation, scrub, tools)))))
    }
}
