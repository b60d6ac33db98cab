//! A request that may go upstream, and the messages that may follow it.

use std::sync::Arc;

use super::cause::Cause;
use super::reading::{self, Content};
use super::scope::{Covering, Scope};
use super::verdict::Passed;
use super::{Refusal, Subject, ToolFilter, redact};
use crate::grant::Grant;
use crate::inspection::{Credentials, Middleware};
use crate::rules::{Call, Protocol};

/// The size of the largest text message that [`Allowed::judge_message`] takes.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

static NO_CREDENTIALS: Credentials = Credentials { in_body: false, in_websocket: false, signing: None };

#[must_use]
#[derive(Debug)]
pub struct Allowed {
    subject: Subject,
    passed: Passed,
    credentials: Option<Grant>,
    redaction: Option<Arc<Middleware>>,
    redacted: Option<Vec<u8>>,
}

/// A text message that may go upstream.
#[must_use]
#[derive(Clone, Debug)]
pub struct Message {
    /// What to send in its place.
    pub redacted: Option<String>,
    /// The violation that `enforcement: audit` lets pass.
    pub audited: Option<Refusal>,
}

impl Allowed {
    pub(super) fn new(
        subject: Subject,
        passed: Passed,
        credentials: Option<Grant>,
        redaction: Option<Arc<Middleware>>,
        redacted: Option<Vec<u8>>,
    ) -> Self {
        Self { subject, passed, credentials, redaction, redacted }
    }

    /// The path and query to send upstream: canonical if there are request rules, and else as received.
    pub fn target(&self) -> &str {
        match &self.subject {
            Subject::Ruled(scope) => scope.line.target.as_str(),
            Subject::Unruled { target, .. } => target,
        }
    }

    /// The grant that allows it, which admits the dialled address.
    pub fn grant(&self) -> &Grant {
        &self.passed.grant
    }

    /// The calls in the body, in one printable line, such as `tools/call get_issue`.
    pub fn operation(&self) -> Option<&str> {
        self.passed.operation.as_deref()
    }

    pub(crate) fn calls(&self) -> &[Call] {
        &self.passed.calls
    }

    /// The violation that `enforcement: audit` lets pass.
    pub fn audited(&self) -> Option<&Refusal> {
        self.passed.audited.as_ref()
    }

    /// The body to send, if redaction changed it.
    pub fn take_body(&mut self) -> Option<Vec<u8>> {
        self.redacted.take()
    }

    pub fn credentials(&self) -> &Credentials {
        let inspection = self.credentials.as_ref().and_then(|grant| grant.0.inspection.as_ref());
        inspection.map_or(&NO_CREDENTIALS, |inspection| &inspection.credentials)
    }

    /// Whether this is a WebSocket whose client messages must pass [`Allowed::judge_message`] and
    /// [`Allowed::judge_binary`].
    pub fn inspects_messages(&self) -> bool {
        let is_websocket = match &self.subject {
            Subject::Ruled(scope) => scope.websocket,
            Subject::Unruled { websocket, .. } => *websocket,
        };
        let may_object = |scope: &Scope| {
            reads_messages(scope)
                || !scope.judge(Content::Message("")).is_ok_and(|passed| passed.audited.is_none())
        };
        is_websocket && (self.redaction.is_some() || self.message_rules().is_some_and(may_object))
    }

    /// Judges one whole text message from the client.
    pub fn judge_message(&self, text: &str) -> Result<Message, Refusal> {
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(self.subject.refuse(Cause::TooLarge(Protocol::Websocket, MAX_MESSAGE_BYTES)));
        }
        let redacted = match &self.redaction {
            Some(middleware) => redact::text(middleware, text).map_err(|cause| self.subject.refuse(cause))?,
            None => None,
        };
        let audited = match self.message_rules() {
            Some(scope) => scope.judge(Content::Message(redacted.as_deref().unwrap_or(text)))?.audited,
            None => None,
        };
        Ok(Message { redacted, audited })
    }

    /// Judges a binary message from the client. Servers that take calls as text often take them as bytes too, so
    /// one is refused where rules read the calls.
    pub fn judge_binary(&self) -> Result<(), Refusal> {
        match self.message_rules() {
            Some(scope) if reads_messages(scope) => Err(scope.refuse(Cause::Binary)),
            _ => Ok(()),
        }
    }

    /// `Some` if the response may list MCP tools, and the rules may forbid one.
    pub fn tool_filter(&self) -> Option<ToolFilter> {
        ToolFilter::new(self.subject.scope()?, self.passed.listing.as_ref()?)
    }

    fn message_rules(&self) -> Option<&Scope> {
        let has_rules =
            |scope: &&Scope| scope.endpoints.iter().any(|it| it.protocol() == Protocol::Websocket);
        self.subject.scope().filter(|scope| scope.websocket).filter(has_rules)
    }
}

fn reads_messages(scope: &Scope) -> bool {
    reading::reads_messages(&scope.endpoints.iter().collect::<Vec<&Covering>>())
}
