//! Judges the requests on an inspected connection.
//!
//! [`Permit::request`] makes the target canonical and finds the endpoints that cover it (`scope`). One of them
//! says how to read the request as calls (`reading`), and the calls are weighed against the rules of all of them
//! (`verdict`). The outcome is an [`Allowed`] or a [`Refusal`].

mod allowed;
mod cause;
mod graphql;
mod graphql_document;
mod headers;
mod json;
mod mcp;
mod query;
mod reading;
mod recorded;
mod redact;
mod refusal;
mod remedy;
mod reply;
mod rpc;
mod sample;
mod scope;
mod target;
mod tool_filter;
mod verdict;

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderMap;
use ipnet::IpNet;

pub use allowed::{Allowed, MAX_MESSAGE_BYTES, Message};
pub(crate) use json::{member, parse as parse_json};
pub(crate) use mcp::{OLDEST as MCP_OLDEST, STATELESS as MCP_STATELESS};
pub(crate) use recorded::body_for;
pub use refusal::Refusal;
pub use reply::Reply;
pub(crate) use sample::Obstacle;
pub use sample::{Passing, Sample, Sent};
pub(crate) use target::{Target, escaped_byte, push_encoded, without_last_slash};
pub use tool_filter::ToolFilter;

use crate::address::classify;
use crate::grant::Grant;
use crate::host::Host;
use crate::inspection::Middleware;
use crate::permit::Permit;
use crate::rules::Protocol;
use cause::Cause;
use reading::Content;
use scope::Scope;
use verdict::Passed;

/// A request up to its body.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, as received.
    pub target: &'a str,
    pub headers: &'a HeaderMap,
    pub has_body: bool,
    /// It is an upgrade to WebSocket. The method is then `GET`.
    pub websocket: bool,
}

/// A request whose head gives no reason to refuse it.
#[must_use]
#[derive(Debug)]
pub struct Request {
    subject: Subject,
    /// The verdict, if the body has no part in it.
    passed: Option<Passed>,
    /// The grant whose credential keys apply.
    credentials: Option<Grant>,
    redaction: Option<Arc<Middleware>>,
    /// How much of the body the redaction asks for, if it reads the body.
    redaction_limit: Option<usize>,
}

#[derive(Debug)]
enum Subject {
    /// No grant has request rules, so the target passes as it is.
    Unruled {
        method: Box<str>,
        target: Box<str>,
        websocket: bool,
        grant: Grant,
    },
    Ruled(Scope),
}

impl Permit {
    /// Judges the head of a request on a connection to `dialled`. `own` holds this machine's addresses and subnets.
    pub fn request(&self, dialled: IpAddr, own: &[IpNet], head: &Head) -> Result<Request, Refusal> {
        let ip = dialled.to_canonical();
        let class = classify(ip, own);
        let is_destination = !matches!(self.destination().host, Host::Ip(literal) if literal != ip);
        let admits = |grant: &Grant| is_destination && grant.admit(ip, class, own).is_ok();
        let Some(grant) = self.grants().find(|grant| admits(grant)) else {
            return Err(Refusal::of_received(Cause::Address(ip), &self.grants[0], head.method, head.target));
        };
        let subject = match Scope::new(&self.grants, admits, head)? {
            Some(scope) => Subject::Ruled(scope),
            None => Subject::Unruled {
                method: head.method.into(),
                target: head.target.into(),
                websocket: head.websocket,
                grant: grant.clone(),
            },
        };
        let passed = match &subject {
            Subject::Ruled(scope) if scope.body_limit().is_none() => Some(scope.judge(Content::Body(&[]))?),
            _ => None,
        };
        let redaction_limit = match &self.redaction {
            Some(middleware) => {
                redact::body_limit(middleware, head).map_err(|cause| subject.refuse(cause))?
            }
            None => None,
        };
        let credentials = self.credentials(&subject, admits).cloned();
        Ok(Request { subject, passed, credentials, redaction: self.redaction.clone(), redaction_limit })
    }

    /// Of the inspected grants that could carry the request, the most specific declared one, or else proposed one.
    fn credentials(&self, subject: &Subject, admits: impl Fn(&Grant) -> bool) -> Option<&Grant> {
        let covers = |grant: &Grant| match subject {
            Subject::Ruled(scope) if grant.rules().is_some() => scope.may_allow(grant),
            _ => admits(grant),
        };
        let rank = |grant: &&Grant| {
            let has_keys = grant.0.inspection.as_ref().is_some_and(|it| it.credentials != Default::default());
            (grant.is_declared(), grant.rules().map_or(0, scope::specificity), has_keys)
        };
        // `covers` goes through the scope, so it is asked only about a grant that would win.
        self.grants().filter(|grant| grant.is_inspected()).fold(None, |best, grant| {
            if best.is_none_or(|best| rank(&grant) > rank(&best)) && covers(grant) {
                Some(grant)
            } else {
                best
            }
        })
    }
}

impl Request {
    /// If a rule or the redaction must read the body, the size of the largest one that [`Request::judge`] takes.
    pub fn body_limit(&self) -> Option<usize> {
        match (self.rule_limit(), self.redaction_limit) {
            (Some(rule), Some(redaction)) if self.redaction_fails_closed() => Some(rule.min(redaction)),
            (rule, redaction) => rule.or(redaction),
        }
    }

    /// The refusal of a body that is larger than [`Request::body_limit`].
    pub fn too_large(self) -> Refusal {
        let cause = match &self.redaction {
            Some(middleware) if self.rule_limit() != self.body_limit() => redact::too_large(middleware),
            _ => {
                let protocol =
                    self.subject.scope().map_or(Protocol::Rest, |scope| scope.lead_of_all().protocol());
                Cause::TooLarge(protocol, self.body_limit().unwrap_or_default())
            }
        };
        self.subject.refuse(cause)
    }

    /// `body` is the whole body if there is a [`Request::body_limit`], and is ignored otherwise.
    pub fn judge(self, body: &[u8]) -> Result<Allowed, Refusal> {
        let body = match self.body_limit() {
            Some(limit) if body.len() > limit => return Err(self.too_large()),
            Some(_) => body,
            None => &[],
        };
        let redacted = match self.redaction.as_ref().filter(|_| self.redaction_limit.is_some()) {
            Some(middleware) => redact::body(middleware, body).map_err(|cause| self.subject.refuse(cause))?,
            None => None,
        };
        // The rules judge what will be sent.
        let passed = match (self.passed, &self.subject) {
            (Some(passed), _) => passed,
            (None, Subject::Ruled(scope)) => {
                scope.judge(Content::Body(redacted.as_deref().unwrap_or(body)))?
            }
            (None, Subject::Unruled { grant, .. }) => Passed::by(grant),
        };
        Ok(Allowed::new(self.subject, passed, self.credentials, self.redaction, redacted))
    }

    fn rule_limit(&self) -> Option<usize> {
        self.subject.scope()?.body_limit()
    }

    fn redaction_fails_closed(&self) -> bool {
        self.redaction.as_ref().is_some_and(|middleware| middleware.fails_closed)
    }
}

impl Subject {
    fn scope(&self) -> Option<&Scope> {
        match self {
            Self::Ruled(scope) => Some(scope),
            Self::Unruled { .. } => None,
        }
    }

    fn refuse(&self, cause: Cause) -> Refusal {
        match self {
            Self::Ruled(scope) => scope.refuse(cause),
            Self::Unruled { method, target, grant, .. } => Refusal::of_received(cause, grant, method, target),
        }
    }
}
