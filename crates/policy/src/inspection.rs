//! What a policy can ask for that takes reading a connection's requests.

use std::fmt;

use crate::host::Host;
use crate::host_pattern::HostPattern;
use crate::text::inert;

/// Why a connection would have to be inspected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inspection {
    /// The endpoint has this inspecting protocol.
    Protocol(&'static str),
    /// It has `rules`, or `access` below `full`, and no protocol.
    RequestRules,
    /// It signs, binds or rewrites credentials.
    Credentials,
    SqlRules,
    /// The entry of `network_middlewares` with this key selects the host.
    Middleware(String),
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protocol(protocol) => write!(f, "protocol: {protocol}"),
            Self::RequestRules => f.write_str("request rules"),
            Self::Credentials => f.write_str("credential handling"),
            Self::SqlRules => f.write_str("SQL rules"),
            Self::Middleware(key) => write!(f, "middleware {}", inert(key, 48)),
        }
    }
}

/// An entry of `network_middlewares`. It applies by host, whichever rule allows the connection.
#[derive(Debug)]
pub(crate) struct Middleware {
    pub key: String,
    pub include: Vec<HostPattern>,
    pub exclude: Vec<HostPattern>,
}

impl Middleware {
    pub fn selects(&self, host: &Host) -> bool {
        let any = |patterns: &[HostPattern]| patterns.iter().any(|pattern| pattern.matches(host));
        any(&self.include) && !any(&self.exclude)
    }
}
