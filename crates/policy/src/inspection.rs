//! What a policy can ask for that takes reading a connection's requests.

use std::fmt;

use crate::host::Host;
use crate::host_pattern::HostPattern;
use crate::rules::Rules;
use crate::text::inert;

/// What an inspected endpoint asks for.
#[derive(Debug)]
pub(crate) struct Inspection {
    /// `None` if the endpoint only handles credentials, or if its rules are for SQL.
    pub rules: Option<Rules>,
    pub credentials: Credentials,
    pub unenforceable: Option<Unenforceable>,
    /// [`Grant::restrictions`](crate::Grant::restrictions) as JSON text.
    pub restrictions: Box<str>,
}

/// Where an endpoint wants secrets put, besides headers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub in_body: bool,
    pub in_websocket: bool,
    pub signing: Option<Signing>,
}

/// AWS Signature Version 4.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signing {
    pub service: String,
    /// `None` leaves it to the host's name.
    pub region: Option<String>,
    pub payload: Payload,
}

/// Whether a signature covers the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Payload {
    /// As the client's `x-amz-content-sha256` says.
    Auto,
    Body,
    Unsigned,
}

/// Something that a policy asks for and outgate cannot do. The connections that it covers are denied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unenforceable {
    SqlRules,
    /// `credential_binding` names a provider of OpenShell's gateway, and nothing says which secret that is.
    Provider,
    /// The requests must be read, and the endpoint says `tls: skip`.
    SkippedTls,
    /// The entry of `network_middlewares` with this key selects the host, and is not the built-in one.
    Middleware(String),
}

impl fmt::Display for Signing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.service)?;
        self.region.iter().try_for_each(|region| write!(f, " in {region}"))?;
        f.write_str(match self.payload {
            Payload::Auto => "",
            Payload::Body => " with the body",
            Payload::Unsigned => " without the body",
        })
    }
}

impl fmt::Display for Unenforceable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SqlRules => f.write_str("SQL rules"),
            Self::Provider => f.write_str("`credential_binding`"),
            Self::SkippedTls => f.write_str("inspection together with `tls: skip`"),
            Self::Middleware(key) => write!(f, "middleware `{}`", inert(key, 48)),
        }
    }
}

/// An entry of `network_middlewares`. It applies by host, whichever rule allows the connection.
#[derive(Debug)]
pub(crate) struct Middleware {
    pub key: String,
    pub include: Vec<HostPattern>,
    pub exclude: Vec<HostPattern>,
    /// It is the built-in one. No other can run.
    pub redacts: bool,
    /// A body that it cannot read is refused.
    pub fails_closed: bool,
    /// A connection that it cannot read is denied.
    pub needs_reading: bool,
}

impl Middleware {
    /// The hosts that it includes and excludes, and what it does there.
    pub fn meaning(&self) -> ([&[HostPattern]; 2], [bool; 3]) {
        ([&self.include, &self.exclude], [self.redacts, self.fails_closed, self.needs_reading])
    }

    pub fn selects(&self, host: &Host) -> bool {
        let any = |patterns: &[HostPattern]| patterns.iter().any(|pattern| pattern.matches(host));
        any(&self.include) && !any(&self.exclude)
    }
}
