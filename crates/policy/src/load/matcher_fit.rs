//! Checks that the matchers of an endpoint go with its protocol and with each other.

use super::matcher::Draft;
use crate::diagnostic::{Report, Span};
use crate::glob::SPECIAL;
use crate::rules::{Effect, McpOptions, TEXT_MESSAGE, TOOL_CALL};
use crate::text::quoted;
use crate::yaml::schema;

const HTTP_METHODS: [&str; 10] =
    ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];
const HTTP_KEYS: &[&str] = &["method", "path", "query"];
pub(super) const GRAPHQL_KEYS: &[&str] = &["operation_type", "operation_name", "fields"];
const MCP_KEYS: &[&str] = &["method", "tool", "params", "arguments"];

pub(super) fn check(matchers: &[Draft], protocol: Option<&str>, mcp: &McpOptions, report: &mut Report) {
    let has_graphql = matchers.iter().any(|matcher| matcher.uses(GRAPHQL_KEYS));
    let names_tools = matchers.iter().any(|matcher| matcher.effect == Effect::Allow && matcher.names_tools());
    for matcher in matchers {
        match protocol {
            Some("rest") => matcher.check_http(&[], report),
            Some("websocket") => matcher.check_websocket(has_graphql, report),
            Some("graphql") => matcher.check_graphql(report),
            Some("json-rpc") => matcher.check_json_rpc(report),
            Some("mcp") => matcher.check_mcp(mcp, names_tools, report),
            Some("sql") => matcher.warn_of_other_keys(&["command"], report),
            _ => {}
        }
    }
}

impl Draft<'_> {
    pub fn names_tools(&self) -> bool {
        !self.tools.is_empty() || !self.arguments.is_empty()
    }

    /// The keys that have a value, other than `own`.
    fn keys_beyond(&self, own: &[&str]) -> impl Iterator<Item = (&'static str, Span)> {
        let keys = schema::MATCHER.keys.iter().filter(move |key| **key != "review" && !own.contains(key));
        keys.filter_map(|key| Some((*key, self.fields.used(key)?)))
    }

    pub fn is_empty(&self) -> bool {
        self.keys_beyond(&[]).next().is_none()
    }

    pub fn uses(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.fields.used(key).is_some())
    }

    fn warn_of_other_keys(&self, own: &[&str], report: &mut Report) {
        for (key, span) in self.keys_beyond(own) {
            report.warn(
                span,
                format!("`{key}` does not apply to this endpoint's protocol"),
                format!("match on {}", own.join(", ")),
            );
        }
    }

    fn refuse_other_keys(&self, own: &[&str], report: &mut Report) {
        for (key, span) in self.keys_beyond(own) {
            report.error(
                span,
                format!("`{key}` cannot go with this endpoint's protocol"),
                format!("match on {}", own.join(", ")),
            );
        }
    }

    fn check_http(&self, more_methods: &[&str], report: &mut Report) {
        self.warn_of_other_keys(HTTP_KEYS, report);
        if self.effect == Effect::Allow && !(self.uses(&["method"]) && self.uses(&["path"])) {
            let fix = "add what is missing; `method: \"*\"` and `path: /**` match anything";
            report.warn(
                self.fields.span,
                "an allow rule without both `method` and `path` never matches",
                fix,
            );
        }
        let Some((method, span)) = self.method else { return };
        let upper = method.to_ascii_uppercase();
        let mut known = HTTP_METHODS.iter().chain(more_methods);
        if known.clone().any(|known| *known == upper) {
            return;
        }
        // Servers have methods of their own, so only a near miss counts as a misspelling.
        let message = format!("unknown HTTP method {}", quoted(method));
        match known
            .find(|known| known.len().abs_diff(upper.len()) < 2 && strsim::osa_distance(known, &upper) == 1)
        {
            Some(meant) => report.error(span, message, format!("did you mean `{meant}`?")),
            None => {
                report.warn(span, message, "check that the server has it; a rule takes one method, or `*`")
            }
        }
    }

    fn check_websocket(&self, has_graphql: bool, report: &mut Report) {
        if self.uses(GRAPHQL_KEYS) && self.uses(HTTP_KEYS) {
            let fix = "write one rule for the `GET` that upgrades, and others for the operations";
            return report.error(self.fields.span, "a rule cannot mix HTTP keys with GraphQL keys", fix);
        }
        if self.uses(GRAPHQL_KEYS) {
            return self.check_graphql(report);
        }
        self.check_http(&[TEXT_MESSAGE], report);
        if let Some((_, span)) = self.method.filter(|(method, _)| {
            self.effect == Effect::Allow && has_graphql && method.eq_ignore_ascii_case(TEXT_MESSAGE)
        }) {
            report.error(
                span,
                "allowing every text message would bypass this endpoint's GraphQL rules",
                "remove this rule",
            );
        }
    }

    fn check_graphql(&self, report: &mut Report) {
        self.warn_of_other_keys(GRAPHQL_KEYS, report);
        self.fields.require("operation_type", "query", report);
    }

    fn check_json_rpc(&self, report: &mut Report) {
        self.refuse_other_keys(&["method"], report);
        self.fields.require("method", "ping", report);
        if let Some((_, span)) = self.method.filter(|(method, _)| *method != "*" && method.contains(SPECIAL))
        {
            report.error(
                span,
                "a JSON-RPC method cannot be a glob",
                "write one rule for each method, or `*` for all",
            );
        }
    }

    fn check_mcp(&self, mcp: &McpOptions, names_tools: bool, report: &mut Report) {
        self.refuse_other_keys(MCP_KEYS, report);
        if !mcp.all_known_methods {
            self.fields.require("method", TOOL_CALL, report);
        }
        if let Some((_, span)) =
            self.tools.iter().find(|(tool, _)| mcp.any_tool_name && tool.contains(SPECIAL))
        {
            report.error(
                *span,
                "a tool glob needs `strict_tool_names`",
                "name each tool, or remove `strict_tool_names: false`",
            );
        }
        match self.method {
            Some((method, span)) if method.contains(SPECIAL) && !method.starts_with("tools/") => {
                let fix = "name each method, or set `allow_all_known_mcp_methods: true` under `mcp`";
                report.error(span, "an MCP method glob must start with `tools/`", fix);
            }
            Some((method, span)) if self.names_tools() && method != TOOL_CALL => {
                report.error(
                    span,
                    "only `tools/call` takes a tool or arguments",
                    "write `method: tools/call`, or remove them",
                );
            }
            _ if names_tools && !self.names_tools() && self.covers_tool_calls() => {
                let fix = "give this rule a `tool`, or remove it";
                report.error(
                    self.fields.span,
                    "this rule covers every tool call, which overrides the rules that name tools",
                    fix,
                );
            }
            _ => {}
        }
    }

    fn covers_tool_calls(&self) -> bool {
        match self.method {
            Some((method, _)) if method.contains(SPECIAL) => self.effect.name_glob(method).matches(TOOL_CALL),
            Some((method, _)) => method == TOOL_CALL,
            None => !self.uses(&["method"]),
        }
    }
}
