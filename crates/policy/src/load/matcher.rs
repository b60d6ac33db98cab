//! Checks the matchers in `rules` and `deny_rules`.

use crate::diagnostic::{Report, Span};
use crate::glob::{Glob, GlobError, MAX_GLOB_BRACES, MAX_GLOB_BYTES, SPECIAL};
use crate::text::quoted;
use crate::yaml::{Fields, Node, schema};

pub(super) const OPERATIONS: &[&str] = &["query", "mutation", "subscription"];
const HTTP_METHODS: [&str; 10] =
    ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];
const TEXT_MESSAGE: &str = "WEBSOCKET_TEXT";
const TOOL_CALL: &str = "tools/call";
const HTTP_KEYS: &[&str] = &["method", "path", "query"];
const GRAPHQL_KEYS: &[&str] = &["operation_type", "operation_name", "fields"];
const MCP_KEYS: &[&str] = &["method", "tool", "params"];

/// What the endpoint says about its matchers.
pub(super) struct Context {
    pub protocol: Option<&'static str>,
    pub strict_tool_names: bool,
    pub all_mcp_methods: bool,
}

struct Matcher<'n> {
    fields: Fields<'n>,
    allows: bool,
    method: Option<(&'n str, Span)>,
    tools: Vec<(&'n str, Span)>,
}

pub(super) fn check_rules(endpoint: &Fields, context: &Context, report: &mut Report) {
    let mut matchers = Vec::new();
    for node in endpoint.items("rules", report) {
        let allow = node
            .fields(&schema::ALLOW, report)
            .and_then(|rule| rule.require("allow", "{method: GET, path: /**}", report));
        matchers.extend(allow.and_then(|node| Matcher::read(node, true, context, report)));
    }
    if !matchers.is_empty() && !context.all_mcp_methods && matchers.iter().all(Matcher::is_empty) {
        report.error(
            matchers[0].fields.span,
            "every rule of this endpoint is empty",
            "say what each one allows",
        );
        matchers.clear();
    }
    matchers.extend(
        endpoint
            .items("deny_rules", report)
            .iter()
            .filter_map(|node| Matcher::read(node, false, context, report)),
    );

    let has_graphql = matchers.iter().any(|matcher| matcher.uses(GRAPHQL_KEYS));
    let names_tools = matchers.iter().any(|matcher| matcher.allows && !matcher.tools.is_empty());
    for matcher in &matchers {
        match context.protocol {
            Some("rest") => matcher.check_http(&[], report),
            Some("websocket") => matcher.check_websocket(has_graphql, report),
            Some("graphql") => matcher.check_graphql(report),
            Some("json-rpc") => matcher.check_json_rpc(report),
            Some("mcp") => matcher.check_mcp(context, names_tools, report),
            Some("sql") => matcher.warn_of_other_keys(&["command"], report),
            _ => {}
        }
    }
}

/// Checks the keys that describe a GraphQL operation.
pub(super) fn check_operation(fields: &Fields, types: &[&'static str], report: &mut Report) {
    fields.choice("operation_type", types, report);
    for node in fields.items("fields", report).iter().chain(fields.get("operation_name")) {
        glob(node, report);
    }
}

/// The text of a glob that can match.
pub(super) fn glob<'n>(node: &'n Node, report: &mut Report) -> Option<&'n str> {
    node.text(report).filter(|text| check_glob(text, node.span, report))
}

/// Whether the glob can match.
pub(super) fn check_glob(text: &str, span: Span, report: &mut Report) -> bool {
    match Glob::check(text) {
        Ok(()) => return true,
        Err(GlobError::TooLarge) => {
            let message =
                format!("a glob has at most {MAX_GLOB_BYTES} bytes and {MAX_GLOB_BRACES} pairs of braces");
            report.error(span, message, "split it into several entries");
        }
        Err(GlobError::Syntax(fault)) => {
            let fix = "pair up the brackets and braces, or put `\\` before one that is meant literally";
            report.warn(span, format!("the glob {} never matches: {fault}", quoted(text)), fix);
        }
    }
    false
}

/// One glob, or `{any: [globs]}`.
fn globs<'n>(node: &'n Node, report: &mut Report) -> Vec<(&'n str, Span)> {
    let nodes = if node.is_mapping() {
        let any =
            node.fields(&schema::ANY, report).and_then(|fields| fields.require("any", "[a, b]", report));
        if let Some(empty) = any.filter(|any| any.is_empty()) {
            report.error(empty.span, "`any` is empty", "list at least one glob");
        }
        any.map_or(&[][..], |any| any.items(report))
    } else {
        std::slice::from_ref(node)
    };
    nodes.iter().filter_map(|node| Some((glob(node, report)?, node.span))).collect()
}

impl<'n> Matcher<'n> {
    /// Checks the type of each value.
    fn read(node: &'n Node, allows: bool, context: &Context, report: &mut Report) -> Option<Self> {
        let fields = node.fields(&schema::MATCHER, report)?;
        fields.text("command", report);
        let is_graphql = context.protocol == Some("graphql");
        check_operation(
            &fields,
            if is_graphql { OPERATIONS } else { &["query", "mutation", "subscription", "*"] },
            report,
        );
        for parameter in fields.entries("query", report) {
            globs(&parameter.value, report);
        }
        if let Some(node) = fields.get("path")
            && let Some(path) = glob(node, report).filter(|path| !path.starts_with(['/', '*', '{']))
        {
            report.warn(node.span, format!("the path {} never matches", quoted(path)), "start it with `/`");
        }
        let method = fields.get("method").and_then(|node| Some((glob(node, report)?, node.span)));
        let name = fields.fields("params", &schema::PARAMS, report).and_then(|params| params.get("name"));
        let tools = fields.get("tool").into_iter().chain(name).flat_map(|node| globs(node, report)).collect();
        Some(Self { fields, allows, method, tools })
    }

    /// The keys that have a value, other than `own`.
    fn keys_beyond(&self, own: &[&str]) -> impl Iterator<Item = (&'static str, Span)> {
        let keys = schema::MATCHER.keys.iter().filter(move |key| **key != "review" && !own.contains(key));
        keys.filter_map(|key| Some((*key, self.fields.used(key)?)))
    }

    fn is_empty(&self) -> bool {
        self.keys_beyond(&[]).next().is_none()
    }

    fn uses(&self, keys: &[&str]) -> bool {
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
        if self.allows && !(self.uses(&["method"]) && self.uses(&["path"])) {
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
        if let Some((_, span)) = self
            .method
            .filter(|(method, _)| self.allows && has_graphql && method.eq_ignore_ascii_case(TEXT_MESSAGE))
        {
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

    fn check_mcp(&self, context: &Context, names_tools: bool, report: &mut Report) {
        self.refuse_other_keys(MCP_KEYS, report);
        if !context.all_mcp_methods {
            self.fields.require("method", TOOL_CALL, report);
        }
        if let Some((_, span)) =
            self.tools.iter().find(|(tool, _)| !context.strict_tool_names && tool.contains(SPECIAL))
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
            Some((method, span)) if !self.tools.is_empty() && method != TOOL_CALL => {
                report.error(
                    span,
                    "only `tools/call` takes a tool",
                    "write `method: tools/call`, or remove the tool",
                );
            }
            _ if names_tools && !self.uses(&["tool", "params"]) && self.covers_tool_calls() => {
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
            Some((method, _)) if method.contains(SPECIAL) => Glob::new(method).matches(TOOL_CALL.as_bytes()),
            Some((method, _)) => method == TOOL_CALL,
            None => !self.uses(&["method"]),
        }
    }
}
