//! Judges a request that nobody sent.

use std::fmt;
use std::net::IpAddr;
use std::sync::LazyLock;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use super::cause::Cause;
use super::{Allowed, Head, MAX_MESSAGE_BYTES, Refusal};
use crate::permit::Permit;

static OVERSIZE: LazyLock<String> = LazyLock::new(|| " ".repeat(MAX_MESSAGE_BYTES + 1));

/// A whole request, written down.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// It is JSON, unless a header says otherwise.
    pub body: Option<String>,
    /// The size to which the body is taken to be padded.
    pub padded_to: Option<usize>,
    pub websocket: bool,
    /// What the client sends once the WebSocket is open.
    pub message: Option<Sent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    Text(String),
    /// A text message of over [`MAX_MESSAGE_BYTES`].
    Oversize,
    Binary,
}

/// A sample that may go upstream.
#[derive(Debug)]
pub struct Passing {
    pub allowed: Allowed,
    /// The violation that `enforcement: audit` lets pass, in the request or in its message.
    pub audited: Option<Refusal>,
}

/// What kind of thing stands in a request's way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    DenyRule,
    NoRule,
    /// An option, or the protocol itself. The text names the requests that it stops.
    Form(&'static str),
}

impl Sample {
    pub fn new(method: &str, target: &str) -> Self {
        Self { method: method.into(), target: target.into(), ..Self::default() }
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((HeaderName::from_static(name), HeaderValue::from_static(value)));
        self
    }
}

/// One line. It holds the sample's text as it is.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.target)?;
        for (name, value) in &self.headers {
            write!(f, " [{name}: {}]", String::from_utf8_lossy(value.as_bytes()))?;
        }
        self.body.iter().try_for_each(|body| write!(f, " {body}"))?;
        self.padded_to.iter().try_for_each(|size| write!(f, " padded to {size} bytes"))?;
        f.write_str(if self.websocket { " as a WebSocket upgrade" } else { "" })?;
        match &self.message {
            Some(Sent::Text(text)) => write!(f, ", then the text message {text}"),
            Some(Sent::Oversize) => write!(f, ", then a text message of over {MAX_MESSAGE_BYTES} bytes"),
            Some(Sent::Binary) => f.write_str(", then a binary message"),
            None => Ok(()),
        }
    }
}

impl Permit {
    /// Takes a sample through the steps of a real request on a connection to `dialled`.
    pub fn try_sample(&self, dialled: IpAddr, own: &[IpNet], sample: &Sample) -> Result<Passing, Refusal> {
        let mut headers: HeaderMap = sample.headers.iter().cloned().collect();
        if sample.body.is_some() {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let body = sample.body.as_deref().unwrap_or_default().as_bytes();
        let Sample { method, target, websocket, .. } = sample;
        let head =
            Head { method, target, headers: &headers, has_body: !body.is_empty(), websocket: *websocket };
        let request = self.request(dialled, own, &head)?;
        if sample.padded_to.zip(request.body_limit()).is_some_and(|(size, limit)| size > limit) {
            return Err(request.too_large());
        }
        let allowed = request.judge(body)?;
        let in_message = match sample.message.as_ref().filter(|_| allowed.inspects_messages()) {
            Some(Sent::Text(text)) => allowed.judge_message(text)?.audited,
            Some(Sent::Oversize) => allowed.judge_message(&OVERSIZE)?.audited,
            Some(Sent::Binary) => allowed.judge_binary().map(|()| None)?,
            None => None,
        };
        Ok(Passing { audited: allowed.audited().cloned().or(in_message), allowed })
    }
}

impl Refusal {
    pub(crate) fn obstacle(&self) -> Obstacle {
        Obstacle::Form(match self.cause() {
            Cause::DenyRule(_) => return Obstacle::DenyRule,
            Cause::NoRule(_) | Cause::NoEndpoint | Cause::Address(_) => return Obstacle::NoRule,
            Cause::Target(_) | Cause::EncodedSlash => "paths with an encoded slash",
            Cause::Override(_) => "requests that override their method",
            Cause::NoWebsocket(_) => "WebSocket upgrades",
            Cause::NotAnUpgrade => "requests other than WebSocket upgrades",
            Cause::Malformed(..) | Cause::NotACall(_) => {
                "requests or messages that the other protocol refuses"
            }
            Cause::TooLarge(..) | Cause::Unredactable(..) => "larger bodies or messages",
            Cause::Binary => "binary messages",
            Cause::Response => "JSON-RPC responses",
            Cause::Unregistered => "persisted queries",
            Cause::UnknownRevision | Cause::Revision(_) => "further MCP revisions",
        })
    }
}
