//! Reads a request or a message as the calls that rules are about.

use serde_json::Value;

use super::cause::Cause;
use super::json::Flaw;
use super::scope::{Covering, Scope};
use super::{graphql, mcp, rpc};
use crate::rules::{Call, Protocol, Rpc};

/// What is judged along with the head.
#[derive(Clone, Copy)]
pub(super) enum Content<'c> {
    Body(&'c [u8]),
    /// A client's text message, after an upgrade.
    Message(&'c str),
    /// The most acceptable call of this tool.
    Tool(&'c str),
}

#[derive(Default)]
pub(super) struct Reading {
    /// Each needs an allow rule.
    pub calls: Vec<Call>,
    /// The same content in the terms of other endpoints. Only deny rules see these.
    pub aspects: Vec<Call>,
    /// Why no allow rule could cover it.
    pub objection: Option<Cause>,
    pub expects: Expects,
    /// It may be answered with a list of tools.
    pub listing: Option<Listing>,
}

/// The kind of answer that the client can read.
#[derive(Clone, Debug, Default)]
pub(super) enum Expects {
    #[default]
    Http,
    Graphql,
    Rpc {
        ids: Vec<Value>,
        is_batch: bool,
        /// It asks an MCP server which revisions it has.
        is_probe: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) enum Listing {
    /// The ids of the `tools/list` calls.
    Ids(Vec<Value>),
    /// A stream that goes on from an earlier request.
    Resumed,
}

impl Reading {
    /// Reads as `lead` does, and as the deny rules in `among` need. An error leaves in `self` what was read so far.
    pub fn read(
        &mut self,
        scope: &Scope,
        lead: &Covering,
        among: &[&Covering],
        content: Content,
    ) -> Result<(), Cause> {
        let protocol = lead.protocol();
        let is_message = matches!(content, Content::Message(_));
        let speaks_graphql = is_message && speaks_graphql(among);
        let line = if is_message && protocol == Protocol::Websocket { Call::Text } else { Call::Http };
        match protocol {
            Protocol::Rest => self.calls.push(line),
            Protocol::Websocket if !scope.websocket => self.objection = Some(Cause::NotAnUpgrade),
            Protocol::Websocket if speaks_graphql => {
                self.aspects.push(line);
                self.read_as(Protocol::Graphql, scope, lead, among, content)?;
            }
            Protocol::Websocket => self.calls.push(line),
            _ if scope.websocket => self.objection = Some(Cause::NoWebsocket(protocol)),
            _ => self.read_as(protocol, scope, lead, among, content)?,
        }
        if !is_message && !matches!(self.calls[..], [Call::Http]) {
            self.aspects.push(Call::Http);
        }
        if scope.websocket && !is_message {
            return Ok(());
        }
        for other in [Protocol::Graphql, Protocol::JsonRpc, Protocol::Mcp] {
            let is_read = match other {
                Protocol::Graphql => protocol == other || speaks_graphql,
                Protocol::JsonRpc => protocol == other || protocol == Protocol::Mcp,
                _ => protocol == other,
            };
            let deniers =
                among.iter().copied().filter(|it| it.protocol() == other && it.rules().denies_calls());
            if !is_read && let Some(denier) = scope.lead(deniers) {
                let mut aspect = Self::default();
                aspect.read_as(other, scope, denier, among, content)?;
                self.aspects.extend(aspect.calls);
                self.objection = self.objection.take().or(aspect.objection);
            }
        }
        Ok(())
    }

    /// `endpoint` supplies the options.
    fn read_as(
        &mut self,
        protocol: Protocol,
        scope: &Scope,
        endpoint: &Covering,
        among: &[&Covering],
        content: Content,
    ) -> Result<(), Cause> {
        let rules = endpoint.rules();
        let strict_names =
            among.iter().any(|it| it.protocol() == Protocol::Mcp && !it.rules().mcp.any_tool_name);
        let outcome: Result<(), Flaw> = match (protocol, content) {
            (Protocol::Graphql, Content::Body(body)) => graphql::read_request(self, scope, rules, body),
            (Protocol::Graphql, Content::Message(text)) => graphql::read_message(self, rules, text),
            (Protocol::Mcp, Content::Body(body)) => mcp::read_request(self, scope, rules, strict_names, body),
            (Protocol::Mcp, Content::Message(text)) => mcp::read_message(self, strict_names, text),
            (_, Content::Body(body)) => rpc::read_request(self, scope, body),
            (_, Content::Message(text)) => rpc::read_calls(self, text.as_bytes()),
            (_, Content::Tool(name)) => {
                self.calls.push(Call::Rpc(Rpc::tool(name, None)));
                mcp::check_tool_name(name, strict_names)
            }
        };
        outcome.map_err(|flaw| Cause::Malformed(protocol, flaw))
    }
}

/// Whether what a message says, and not just that it is sent, bears on the verdict.
pub(super) fn reads_messages(among: &[&Covering]) -> bool {
    speaks_graphql(among) || among.iter().any(|endpoint| endpoint.rules().denies_calls())
}

fn speaks_graphql(among: &[&Covering]) -> bool {
    among.iter().any(|it| it.rules().speaks_graphql())
}
