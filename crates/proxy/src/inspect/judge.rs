//! Asks the policy about one request, for the address that would carry it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use bytes::Bytes;
use hyper::http::request::Parts;
use outgate_audit::{Event, Request, Rule, Verdict};
use outgate_policy::{Allowed, Engine, Head, Permit, Policy, Refusal};

use super::Connection;
use super::headers::Framing;
use super::refuse::Fault;
use super::request_body::RequestBody;
use crate::observer::Advice;
use crate::tunnel::Judged;

/// A request as the client made it. Secrets are only ever filled into a copy.
pub struct Question {
    pub head: Parts,
    pub framing: Framing,
    pub has_body: bool,
    /// A new policy has denied it, and that is on record.
    pub is_revoked: AtomicBool,
}

/// Why a request is not sent.
pub enum Stop {
    /// By a rule. It has been recorded.
    Refused(Box<Refusal>),
    Fault(Fault),
    /// The client's connection is closed with no answer, as the server's was.
    Abort,
    /// The server did not take it, and the client may send it again.
    Declined,
    /// The gate denied the new connection that it needs, and has recorded that.
    NoWayOut,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Fault(fault)
    }
}

impl Connection {
    /// Reads the body if a rule needs it. Under `--ask`, a refusal waits for a person.
    pub(super) async fn judge(
        &self,
        question: &Question,
        judged: &Judged,
        body: &mut RequestBody,
    ) -> Result<(Allowed, Arc<Policy>), Stop> {
        let began = Instant::now();
        loop {
            let policy = self.gate.policy();
            let permit = self.gate.permit_again(&policy, judged).map_err(|_| Stop::Abort)?;
            let ruling = match self.begin(&permit, question, judged)? {
                Ok(request) => match request.body_limit() {
                    None => request.judge(&[]),
                    Some(limit) => match body.read(limit).await? {
                        // A slow body must not be a way to outlast a revocation.
                        _ if !Arc::ptr_eq(&policy, &self.gate.policy()) && body.whole().is_some() => continue,
                        Some(bytes) => request.judge(&bytes),
                        None => Err(request.too_large()),
                    },
                },
                Err(refusal) => Err(refusal),
            };
            let refusal = match ruling {
                Ok(allowed) => {
                    let guarded =
                        permit.guard_request(&judged.target, question.head.method.as_str(), &allowed);
                    return guarded
                        .map(|()| (allowed, policy))
                        .map_err(|denial| Fault::guardrail(&denial).into());
                }
                Err(refusal) => refusal,
            };
            let mut record = self.gate.pending(self.refusal_event(question, judged, &refusal));
            match self.advise(judged, &refusal, began).await {
                Advice::TryAgain => record.withdraw(),
                advice => {
                    record.update(|event| advice.add_to(event));
                    return Err(Stop::Refused(refusal.into()));
                }
            }
        }
    }

    /// Asks a new policy about a request that is under way. `body` is what was read of it, if all was.
    pub(super) fn judge_again(
        &self,
        policy: &Policy,
        question: &Question,
        judged: &Judged,
        body: Option<&Bytes>,
    ) -> Option<Allowed> {
        if question.is_revoked.load(Ordering::Relaxed) {
            return None;
        }
        let permit = self.gate.judge_again(policy, judged).ok()?;
        let request = self.begin(&permit, question, judged).ok()?;
        let ruling = request.and_then(|request| match (request.body_limit(), body) {
            (None, _) => request.judge(&[]),
            (Some(limit), Some(body)) if body.len() <= limit => request.judge(body),
            _ => Err(request.too_large()),
        });
        let ruling =
            ruling.map_err(|refusal| self.refusal_event(question, judged, &refusal)).map(|allowed| {
                (permit.guard_request(&judged.target, question.head.method.as_str(), &allowed), allowed)
            });
        let event = match ruling {
            Ok((Ok(()), allowed)) => return Some(allowed),
            Ok((Err(denial), _)) => self.event(&question.head, judged, Fault::guardrail(&denial).verdict()),
            Err(event) => event,
        };
        question.is_revoked.store(true, Ordering::Relaxed);
        self.gate.audit.record(event);
        None
    }

    fn begin(
        &self,
        permit: &Permit,
        question: &Question,
        judged: &Judged,
    ) -> Result<Result<outgate_policy::Request, Refusal>, Fault> {
        let Question { head, framing, has_body, .. } = question;
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let head = Head {
            method: head.method.as_str(),
            target,
            headers: &head.headers,
            has_body: *has_body,
            websocket: framing.is_websocket(),
        };
        let own = self.gate.resolver.own_networks().map_err(Fault::upstream)?;
        Ok(permit.request(judged.target.address().ip(), &own, &head))
    }

    pub(super) async fn advise(&self, judged: &Judged, refusal: &Refusal, began: Instant) -> Advice {
        let address = (judged.target.address().ip(), judged.target.class());
        match self.gate.observer.get() {
            Some(observer) => observer.refused(&judged.actor, &judged.to, address, refusal, began).await,
            None => Advice::Nothing,
        }
    }

    pub(super) fn refusal_event(&self, question: &Question, judged: &Judged, refusal: &Refusal) -> Event {
        let verdict = Verdict::Denied { engine: Engine::L7, reason: refusal.reason(), hint: refusal.hint() };
        let event = self.event(&question.head, judged, verdict);
        Event { rule: Some(Rule::Grant(refusal.grant().clone())), ..event }
    }

    pub(super) fn allowed_event(&self, question: &Question, judged: &Judged, allowed: &Allowed) -> Event {
        let verdict = allowed
            .audited()
            .map_or(Verdict::Allowed, |refusal| Verdict::Audited { reason: refusal.reason() });
        let mut event = Event {
            rule: Some(Rule::Grant(allowed.grant().clone())),
            ..self.event(&question.head, judged, verdict)
        };
        if let Some(request) = &mut event.request {
            request.path = shown(allowed.target().split('?').next().unwrap_or_default());
            request.operation = allowed.operation().map(shown);
        }
        event
    }

    pub(super) fn event(&self, head: &Parts, judged: &Judged, verdict: Verdict) -> Event {
        let request = Request {
            is_tls: self.is_tls,
            method: shown(head.method.as_str()),
            path: shown(head.uri.path()),
            operation: None,
        };
        Event { request: Some(request), ..judged.event(verdict) }
    }
}

fn shown(text: &str) -> String {
    text[..text.floor_char_boundary(512)].to_owned()
}
