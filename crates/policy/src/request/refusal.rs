//! A request that may not go upstream.

use std::fmt;

use serde_json::{Map, Value};

use super::cause::Cause;
use super::reading::Expects;
use super::remedy::Remedy;
use super::target;
use crate::denial::{MAX_REASON_BYTES, hint_about};
use crate::grant::Grant;
use crate::rules::Line;
use crate::text::inert;

#[derive(Clone, Debug)]
pub struct Refusal(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    cause: Cause,
    grant: Grant,
    method: String,
    path: String,
    expects: Expects,
    remedy: Option<Remedy>,
}

impl Refusal {
    pub(super) fn new(cause: Cause, grant: &Grant, line: &Line) -> Self {
        Self::at(cause, grant, &line.method, line.target.path().into())
    }

    /// For a target that has not been made canonical.
    pub(super) fn of_received(cause: Cause, grant: &Grant, method: &str, target: &str) -> Self {
        let path = target::split(target).0.split('#').next().unwrap_or_default();
        Self::at(cause, grant, method, inert(path, 512))
    }

    fn at(cause: Cause, grant: &Grant, method: &str, path: String) -> Self {
        let (grant, method) = (grant.clone(), inert(method, 32));
        Self(Box::new(Facts { cause, grant, method, path, expects: Expects::Http, remedy: None }))
    }

    pub(super) fn expecting(mut self, expects: &Expects) -> Self {
        self.0.expects = expects.clone();
        self
    }

    pub(super) fn with_remedy(mut self, remedy: Option<Remedy>) -> Self {
        self.0.remedy = remedy;
        self
    }

    pub(super) fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub(super) fn expects(&self) -> &Expects {
        &self.0.expects
    }

    /// The HTTP status, unless [`Refusal::reply`] has a better one for the client.
    pub fn status(&self) -> u16 {
        self.cause().status_and_code().0
    }

    /// OpenShell's `error`, such as `policy_denied`.
    pub fn code(&self) -> &'static str {
        self.cause().status_and_code().1
    }

    /// What was tried and why it failed, in one printable line of under 256 bytes.
    pub fn reason(&self) -> String {
        let request = format!("{} {}", self.method(), inert(self.path(), 100));
        inert(&self.cause().reason(&request), MAX_REASON_BYTES)
    }

    /// The next step, in a sentence or two.
    pub fn hint(&self) -> String {
        hint_about(Some(self.grant()), |rule| self.cause().hint(rule))
    }

    /// The grant whose deny rule matched, or else the one that came closest.
    pub fn grant(&self) -> &Grant {
        &self.0.grant
    }

    pub fn method(&self) -> &str {
        &self.0.method
    }

    /// Canonical, unless it cannot be or no rule needs it to be. It is printable and has no query.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The keys, beside host and port, of the narrowest endpoint that would allow the request.
    /// `None` if no allow rule could.
    pub fn remedy(&self) -> Option<Map<String, Value>> {
        self.0.remedy.as_ref()?.keys()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason())
    }
}

impl std::error::Error for Refusal {}
