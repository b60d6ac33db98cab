//! Reads and compiles the matchers in `rules` and `deny_rules`.

use super::globs::{glob, globs};
use super::matcher_fit::{self, GRAPHQL_KEYS};
use crate::diagnostic::{Report, Span};
use crate::rules::{Argument, Effect, Matcher, McpOptions, OPERATIONS, Protocol, TEXT_MESSAGE, rule_path};
use crate::text::quoted;
use crate::yaml::{Fields, Node, schema};

type Globs<'n> = Vec<(&'n str, Span)>;

/// A matcher as written, with the keys of every protocol.
pub(super) struct Draft<'n> {
    pub fields: Fields<'n>,
    pub effect: Effect,
    pub method: Option<(&'n str, Span)>,
    pub tools: Globs<'n>,
    pub arguments: Vec<(&'n str, Globs<'n>)>,
    path: Option<&'n str>,
    query: Vec<(&'n str, Globs<'n>)>,
    operation_type: Option<&'static str>,
    operation_name: Option<&'n str>,
    root_fields: Vec<&'n str>,
}

/// The allow and the deny matchers.
pub(super) fn read_rules(
    endpoint: &Fields,
    protocol: Option<&str>,
    mcp: &McpOptions,
    report: &mut Report,
) -> [Vec<Matcher>; 2] {
    let mut drafts = Vec::new();
    for node in endpoint.items("rules", report) {
        let allow = node
            .fields(&schema::ALLOW, report)
            .and_then(|rule| rule.require("allow", "{method: GET, path: /**}", report));
        drafts.extend(allow.and_then(|node| Draft::read(node, Effect::Allow, protocol, report)));
    }
    if !drafts.is_empty() && !mcp.all_known_methods && drafts.iter().all(Draft::is_empty) {
        report.error(
            drafts[0].fields.span,
            "every rule of this endpoint is empty",
            "say what each one allows",
        );
        drafts.clear();
    }
    let denials = endpoint.items("deny_rules", report);
    drafts.extend(denials.iter().filter_map(|node| Draft::read(node, Effect::Deny, protocol, report)));

    matcher_fit::check(&drafts, protocol, mcp, report);
    [Effect::Allow, Effect::Deny].map(|effect| {
        drafts
            .iter()
            .filter(|draft| draft.effect == effect)
            .filter_map(|draft| draft.compile(protocol?))
            .collect()
    })
}

/// The allow matchers that `access` stands for.
pub(super) fn for_access(access: &str, protocol: Protocol) -> Vec<Matcher> {
    let http = |method: Option<&str>| Matcher::Http {
        method: method.map(Into::into),
        path: None,
        query: Vec::new(),
    };
    let methods = |methods: &[&str]| methods.iter().map(|method| http(Some(method))).collect();
    let operations = |kinds: &[&'static str]| {
        kinds
            .iter()
            .map(|kind| Matcher::Graphql { kind: Some(kind), name: None, fields: Vec::new() })
            .collect()
    };
    match (protocol, access) {
        (Protocol::Rest, "read-only") => methods(&["GET", "OPTIONS"]),
        (Protocol::Rest, "read-write") => methods(&["GET", "OPTIONS", "POST", "PUT", "PATCH"]),
        (Protocol::Rest, _) => vec![http(None)],
        (Protocol::Websocket, "read-only") => methods(&["GET"]),
        (Protocol::Websocket, _) => methods(&["GET", TEXT_MESSAGE]),
        (Protocol::Graphql, "read-only") => operations(&["query"]),
        (Protocol::Graphql, "read-write") => operations(&["query", "mutation"]),
        (Protocol::Graphql, _) => operations(OPERATIONS),
        (Protocol::JsonRpc | Protocol::Mcp, _) => Vec::new(),
    }
}

impl<'n> Draft<'n> {
    fn read(node: &'n Node, effect: Effect, protocol: Option<&str>, report: &mut Report) -> Option<Self> {
        let fields = node.fields(&schema::MATCHER, report)?;
        fields.text("command", report);
        let types = if protocol == Some("graphql") { OPERATIONS } else { schema::OPERATIONS_OR_ANY };
        let by_name = |key, report: &mut Report| -> Vec<_> {
            let entries = fields.entries(key, report);
            entries.iter().map(|entry| (&*entry.key, globs(&entry.value, effect, report))).collect()
        };
        let path = fields.get("path").and_then(|node| {
            let path = glob(node, effect, report)?;
            if !path.starts_with(['/', '*', '{']) {
                report.warn(
                    node.span,
                    format!("the path {} never matches", quoted(path)),
                    "start it with `/`",
                );
            }
            Some(path)
        });
        let name = fields.fields("params", &schema::PARAMS, report).and_then(|params| params.get("name"));
        Some(Self {
            effect,
            method: fields.get("method").and_then(|node| Some((glob(node, effect, report)?, node.span))),
            tools: fields
                .get("tool")
                .into_iter()
                .chain(name)
                .flat_map(|node| globs(node, effect, report))
                .collect(),
            arguments: by_name("arguments", report),
            path,
            query: by_name("query", report),
            operation_type: fields.choice("operation_type", types, report),
            operation_name: fields.get("operation_name").and_then(|node| glob(node, effect, report)),
            root_fields: fields
                .items("fields", report)
                .iter()
                .filter_map(|node| glob(node, effect, report))
                .collect(),
            fields,
        })
    }

    /// `None` if it can match nothing.
    fn compile(&self, protocol: &str) -> Option<Matcher> {
        let effect = self.effect;
        let names = |globs: &Globs| globs.iter().map(|(pattern, _)| effect.name_glob(pattern)).collect();
        let method = self.method.map(|(method, _)| method).filter(|method| *method != "*");
        let is_graphql = protocol == "graphql" || (protocol == "websocket" && self.uses(GRAPHQL_KEYS));
        match protocol {
            _ if is_graphql => Some(Matcher::Graphql {
                kind: self.operation_type.filter(|kind| *kind != "*"),
                name: self.operation_name.map(|name| effect.name_glob(name)),
                fields: self.root_fields.iter().map(|field| effect.name_glob(field)).collect(),
            }),
            "rest" | "websocket"
                if effect == Effect::Deny || (self.method.is_some() && self.path.is_some()) =>
            {
                Some(Matcher::Http {
                    method: method.map(|method| method.to_ascii_uppercase().into()),
                    path: self.path.map(|path| rule_path(effect, path)),
                    query: self.query.iter().map(|(name, globs)| ((*name).into(), names(globs))).collect(),
                })
            }
            "json-rpc" | "mcp" if effect == Effect::Deny || self.method.is_some() || self.names_tools() => {
                let argument = |(name, globs): &(&str, Globs)| {
                    Argument::new(effect, name, globs.iter().map(|(pattern, _)| *pattern))
                };
                Some(Matcher::Rpc {
                    method: method.map(|method| effect.name_glob(method)),
                    tools: names(&self.tools),
                    arguments: self.arguments.iter().map(argument).collect(),
                })
            }
            _ => None,
        }
    }
}
