//! An endpoint's request rules, compiled.

mod arguments;
mod call;
mod matcher;
mod path;
mod words;

use std::collections::HashMap;

pub(crate) use arguments::{Argument, may_climb};
pub(crate) use call::{Call, Line, Operation, Rpc, Standing};
pub(crate) use matcher::{Effect, Matcher, TEXT_MESSAGE, TOOL_CALL, covers};
pub(crate) use path::{Selector, Selects, rule_path};

pub(crate) const DEFAULT_BODY_LIMIT: usize = 64 << 10;
pub(crate) const OPERATIONS: &[&str] = &["query", "mutation", "subscription"];
pub(crate) const MCP_REVISIONS: &[&str] = &["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

/// What a client may send in some revision of MCP.
pub(crate) const MCP_METHODS: [&str; 25] = [
    "initialize",
    "server/discover",
    "ping",
    "tools/list",
    TOOL_CALL,
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "subscriptions/listen",
    "prompts/list",
    "prompts/get",
    "completion/complete",
    "logging/setLevel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "tasks/cancel",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
];

/// Of two that tie for a request, the later one reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Rest,
    Websocket,
    JsonRpc,
    Graphql,
    Mcp,
}

#[derive(Debug)]
pub(crate) struct Rules {
    pub protocol: Protocol,
    /// `None` selects every path.
    pub selector: Option<Selector>,
    pub audits: bool,
    pub allows_encoded_slash: bool,
    pub body_limit: usize,
    pub allow: Vec<Matcher>,
    pub deny: Vec<Matcher>,
    /// The registered GraphQL operations, if `persisted_queries` allows them.
    pub persisted: HashMap<String, Operation>,
    pub mcp: McpOptions,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct McpOptions {
    pub any_tool_name: bool,
    pub all_known_methods: bool,
    /// Empty if every revision is allowed.
    pub revisions: Vec<&'static str>,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rest => "rest",
            Self::Websocket => "websocket",
            Self::JsonRpc => "json-rpc",
            Self::Graphql => "graphql",
            Self::Mcp => "mcp",
        }
    }

    /// Whether its rules are about the calls in a request, and not about method and path.
    pub fn has_calls(self) -> bool {
        !matches!(self, Self::Rest | Self::Websocket)
    }
}

impl Rules {
    pub fn allows(&self, line: &Line, call: &Call) -> bool {
        self.allow.iter().any(|matcher| matcher.matches(Effect::Allow, line, call))
            || match call {
                Call::Transport => true,
                Call::Rpc(rpc) => self.allows_unnamed(line, rpc),
                _ => false,
            }
    }

    pub fn denies(&self, line: &Line, call: &Call) -> bool {
        self.deny.iter().any(|matcher| matcher.matches(Effect::Deny, line, call))
    }

    pub fn matchers(&self) -> impl Iterator<Item = &Matcher> {
        self.allow.iter().chain(&self.deny)
    }

    /// Whether the verdict can depend on a request's method.
    pub fn minds_method(&self) -> bool {
        self.protocol.has_calls() || self.matchers().any(Matcher::minds_method)
    }

    /// Whether it reads WebSocket messages as GraphQL.
    pub fn speaks_graphql(&self) -> bool {
        self.protocol == Protocol::Websocket && self.matchers().any(Matcher::is_graphql)
    }

    pub fn denies_calls(&self) -> bool {
        self.protocol.has_calls() && !self.deny.is_empty()
    }

    /// Whether an MCP call passes although no rule names it.
    fn allows_unnamed(&self, line: &Line, rpc: &Rpc) -> bool {
        let is_known = self.mcp.all_known_methods
            && MCP_METHODS.contains(&&*rpc.method)
            && !(rpc.method == TOOL_CALL && self.allow.iter().any(Matcher::names_tools));
        is_known
            || match rpc.standing {
                Standing::NeedsRule => false,
                Standing::Free => true,
                Standing::GoesWith(method) => self.allows(line, &Call::Rpc(Rpc::plain(method))),
            }
    }
}
