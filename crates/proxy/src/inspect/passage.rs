//! A request that has been allowed: what is sent for it, and how long it stays allowed.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use outgate_policy::{Allowed, Policy};
use outgate_secrets::{Keys, Payload, Signing};

use super::Connection;
use super::judge::{Question, Stop};
use super::refuse::Fault;
use super::request_body::RequestBody;
use crate::tunnel::Judged;

/// The largest body in which placeholders are filled, and the largest that is signed.
const MAX_FILLED_BYTES: usize = 256 << 10;
const MAX_SIGNED_BYTES: usize = 10 << 20;
const IDENTITY: HeaderValue = HeaderValue::from_static("identity");

/// Ends when a new policy denies the request.
pub type Revocation = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(super) struct Passage {
    pub connection: Arc<Connection>,
    pub question: Arc<Question>,
    pub judged: Arc<Judged>,
    pub allowed: Allowed,
    pub policy: Arc<Policy>,
    pub keys: Option<Keys>,
    /// The body to send, if redaction changed it.
    redacted: Option<Bytes>,
}

impl Passage {
    /// Judges the request for the address of `judged`.
    pub async fn open(
        connection: &Arc<Connection>,
        question: &Arc<Question>,
        judged: &Arc<Judged>,
        body: &mut RequestBody,
    ) -> Result<Passage, Stop> {
        let (mut allowed, policy) = connection.judge(question, judged, body).await?;
        let secrets = &connection.gate.inspector.secrets;
        let keys = secrets.open(&judged.to, connection.is_tls).await.map_err(Fault::credential)?;
        let is_opaque = question.framing.upgrade.is_some() && !question.framing.is_websocket();
        if is_opaque && (keys.is_some() || allowed.operation().is_some()) {
            let hint = "Use a `rest` endpoint that has no secret.";
            return Err(Fault::denied("only a WebSocket upgrade can be inspected here", hint).into());
        }
        Ok(Passage {
            connection: connection.clone(),
            question: question.clone(),
            judged: judged.clone(),
            redacted: allowed.take_body().map(Bytes::from),
            allowed,
            policy,
            keys,
        })
    }

    /// Whether the verdict is the one that a connection to the address of `judged` would get now.
    pub fn holds_for(&self, judged: &Judged) -> bool {
        judged.target.address() == self.judged.target.address()
            && Arc::ptr_eq(&self.policy, &self.connection.gate.policy())
    }

    /// The head to send, and the body if all of it has been read.
    pub async fn outgoing(&self, body: &mut RequestBody) -> Result<(Parts, Option<Bytes>), Fault> {
        let Passage { question, allowed, keys, .. } = self;
        let mut head = question.head.clone();
        if head.uri.authority().is_some()
            || head.uri.path_and_query().is_none_or(|sent| sent != allowed.target())
        {
            head.uri =
                allowed.target().parse().map_err(|_| Fault::invalid("the request's target is malformed"))?;
        }
        let mut bytes = self.redacted.clone().or_else(|| body.whole());
        if keys.is_some() || allowed.tool_filter().is_some() {
            head.headers.insert(header::ACCEPT_ENCODING, IDENTITY);
            if let Some(accepted) = head.headers.get_mut("grpc-accept-encoding") {
                *accepted = IDENTITY;
            }
        }
        if keys.is_some() || allowed.inspects_messages() {
            head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }
        match keys {
            Some(keys) => Box::pin(fill(keys, allowed, &mut head, question, &mut bytes, body)).await?,
            None if allowed.credentials().signing.is_some() => {
                return Err(Fault::credential("the endpoint signs for AWS, but no --secret is bound to it"));
            }
            None => {}
        }
        // HTTP/2 needs no length for an empty body, but an HTTP/1.1 server may insist on one.
        let needs_length =
            question.has_body || matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        if let Some(bytes) = bytes.as_ref().filter(|_| needs_length) {
            head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
        }
        Ok((head, bytes))
    }

    /// A stream stays open only while the policy allows its request. `body` is as the client sent it.
    pub fn revocation(&self, body: Option<Bytes>) -> Revocation {
        let (connection, question, judged) =
            (self.connection.clone(), self.question.clone(), self.judged.clone());
        let mut judged_by = Arc::downgrade(&self.policy);
        Box::pin(async move {
            loop {
                let policy = connection.gate.successor(&judged_by).await;
                if connection.judge_again(&policy, &question, &judged, body.as_ref()).is_none() {
                    return;
                }
                judged_by = Arc::downgrade(&policy);
            }
        })
    }
}

/// Swaps the placeholders, then signs what results.
async fn fill(
    keys: &Keys,
    allowed: &Allowed,
    head: &mut Parts,
    question: &Question,
    bytes: &mut Option<Bytes>,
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
    let fills_body = keys.wants_body(asked.in_body, &head.headers);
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
    let readable = bytes.as_ref().filter(|_| fills_body);
    if let Some(filled) = readable.and_then(|bytes| keys.fill_body(asked.in_body, &head.headers, bytes)) {
        head.headers.insert(header::CONTENT_LENGTH, filled.len().into());
        *bytes = Some(filled.into());
    }
    keys.fill_head(head).map_err(Fault::credential)?;
    let sign = |signing| {
        keys.sign(signing, head, question.framing.authority.as_str(), bytes.as_deref().filter(|_| signs_body))
    };
    signing.as_ref().map_or(Ok(()), sign).map_err(Fault::credential)
}
