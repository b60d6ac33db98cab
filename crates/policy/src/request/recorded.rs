//! Rebuilds a request from a record, which holds no query, headers or body.

use std::net::IpAddr;

use serde_json::json;

use super::{Sample, Target};
use crate::address::Class;
use crate::classes::Addresses;
use crate::permit::Permit;
use crate::rules::{Call, Effect, Line, Matcher, OPERATIONS, Protocol, Rules, Selects, TOOL_CALL};

impl Permit {
    /// One address for each way in which the grants can treat one that is not forbidden.
    pub fn telling_addresses(&self) -> Vec<(IpAddr, Class)> {
        Addresses::default().examples(&self.destination().host, self.grants()).to_vec()
    }

    /// A sample that these grants treat as they would the recorded request. `call` is as
    /// [`Allowed::operation`](super::Allowed::operation) gives it. The error names what they need and a record lacks.
    pub fn rebuild(&self, method: &str, path: &str, call: Option<&str>) -> Result<Sample, &'static str> {
        let sample = Sample::new(method, path);
        let Ok(target) = Target::parse(path) else { return Ok(sample) };
        let line = Line { method: method.into(), target };
        let covers =
            |rules: &&Rules| rules.selector.as_ref().is_none_or(|it| it.selects(&line.target) != Selects::No);
        let covering: Vec<&Rules> = self.grants().filter_map(|grant| grant.rules()).filter(covers).collect();
        let matchers = || covering.iter().flat_map(|rules| rules.matchers());

        let reads_query = |matcher: &Matcher| {
            matches!(matcher, Matcher::Http { query, .. } if !query.is_empty())
                && [Effect::Allow, Effect::Deny]
                    .iter()
                    .any(|effect| matcher.matches_path(*effect, &line, &Call::Http))
        };
        if matchers().any(reads_query) {
            return Err("its query");
        }
        if method == "GET" && covering.iter().any(|rules| rules.protocol == Protocol::Websocket) {
            return Err("whether it opened a WebSocket, and the messages");
        }
        let Some(protocol) = covering.iter().map(|rules| rules.protocol).filter(|it| it.has_calls()).max()
        else {
            return Ok(sample);
        };
        if !matches!(
            (method, protocol),
            ("POST", _) | ("GET", Protocol::Graphql | Protocol::Mcp) | ("DELETE", Protocol::Mcp)
        ) {
            return Ok(sample);
        }
        if covering.iter().any(|rules| !rules.mcp.revisions.is_empty()) {
            return Err("its MCP revision");
        }
        if method != "POST" {
            return Err("its query and headers");
        }
        let tool = call.and_then(|call| call.strip_prefix(TOOL_CALL)?.strip_prefix(' '));
        let reads_arguments = |matcher: &Matcher| match (matcher, tool) {
            (Matcher::Rpc { tools, arguments, .. }, Some(tool)) if !arguments.is_empty() => {
                tools.is_empty() || tools.iter().any(|glob| glob.matches(tool))
            }
            _ => false,
        };
        if matchers().any(reads_arguments) || call == Some("subscriptions/listen") {
            return Err("the arguments of its call");
        }
        let body = call.and_then(|call| body_for(protocol, call)).ok_or("its body")?;
        Ok(Sample { body: Some(body), ..sample })
    }
}

/// A body that makes the one call with this description. `None` for a batch, or for words that were cut short.
pub(crate) fn body_for(protocol: Protocol, call: &str) -> Option<String> {
    let (first, rest) = call.split_once(' ').unwrap_or((call, ""));
    let is_operation = OPERATIONS.contains(&first) && rest.ends_with('}') && rest.matches('{').count() == 1;
    let is_word = |text: &str| !text.is_empty() && !text.contains([' ', ',', '\\']) && !text.ends_with("...");
    let body = match protocol {
        Protocol::Graphql if is_operation => json!({"query": call}),
        Protocol::Graphql => return None,
        _ if first == TOOL_CALL && is_word(rest) => {
            json!({"jsonrpc": "2.0", "id": 1, "method": first, "params": {"name": rest}})
        }
        // A `json-rpc` endpoint records no tool.
        Protocol::Mcp if call == TOOL_CALL => return None,
        _ if is_word(call) => json!({"jsonrpc": "2.0", "id": 1, "method": call}),
        _ => return None,
    };
    Some(body.to_string())
}
