//! Reads an endpoint's protocol and its options into what inspecting it takes.

use std::collections::HashMap;

use super::globs::glob;
use super::{fit, matcher, restrictions};
use crate::diagnostic::Report;
use crate::host_pattern::HostPattern;
use crate::inspection::{Credentials, Inspection, Payload, Signing, Unenforceable};
use crate::rules::{
    DEFAULT_BODY_LIMIT, Effect, MCP_REVISIONS, McpOptions, OPERATIONS, Operation, Protocol, Rules, Selector,
};
use crate::yaml::{Fields, Node, schema};

const CREDENTIAL_KEYS: [&str; 4] = [
    "credential_signing",
    "credential_binding",
    "request_body_credential_rewrite",
    "websocket_credential_rewrite",
];

/// `None` if the endpoint's bytes may pass unread. `host` is `None` if it had an error.
pub(super) fn read(
    node: &Node,
    fields: &Fields,
    host: Option<&HostPattern>,
    skips_tls: bool,
    report: &mut Report,
) -> Option<Box<Inspection>> {
    if fields.has_only(&restrictions::PLACE_KEYS) {
        return None;
    }
    let written = fields.choice("protocol", schema::PROTOCOLS, report);
    let access = fields.choice("access", schema::ACCESSES, report);
    let restricts = fields.used("rules").is_some() || access.is_some_and(|access| access != "full");
    let name = written.or(restricts.then_some("rest"));
    let protocol = [Protocol::Rest, Protocol::Websocket, Protocol::JsonRpc, Protocol::Graphql, Protocol::Mcp]
        .into_iter()
        .find(|protocol| Some(protocol.as_str()) == name);

    let mut rules = read_options(fields, protocol.unwrap_or(Protocol::Rest), report);
    let credentials = read_credentials(fields, report);
    // What fits a protocol can't be told while the protocol is unknown.
    if written.is_some() || fields.get("protocol").is_none() {
        fit::check_host(fields, name, host, report);
        if name == Some("tcp") {
            fit::check_tcp(fields, report);
        } else {
            let enforcement = fields.choice("enforcement", schema::ENFORCEMENTS, report);
            fit::check_fit(fields, name, enforcement, report);
            fit::check_permissions(fields, name, rules.mcp.all_known_methods, report);
            rules.audits = enforcement == Some("audit");
            [rules.allow, rules.deny] = matcher::read_rules(fields, name, &rules.mcp, report);
            rules
                .allow
                .extend(access.into_iter().flat_map(|access| matcher::for_access(access, rules.protocol)));
        }
    }

    let has_sql_rules = name == Some("sql") && (restricts || fields.used("deny_rules").is_some());
    let has_credentials = CREDENTIAL_KEYS.iter().any(|key| fields.used(key).is_some());
    (protocol.is_some() || has_sql_rules || has_credentials).then(|| {
        Box::new(Inspection {
            rules: protocol.map(|_| rules),
            credentials,
            unenforceable: has_sql_rules
                .then_some(Unenforceable::SqlRules)
                .or(fields.used("credential_binding").map(|_| Unenforceable::Provider))
                .or(skips_tls.then_some(Unenforceable::SkippedTls)),
            restrictions: restrictions::keep(node),
        })
    })
}

/// Enforced rules that have no matchers yet.
fn read_options(fields: &Fields, protocol: Protocol, report: &mut Report) -> Rules {
    let graphql_limit = read_body_limit(fields, "graphql_max_body_bytes", report);
    let rpc_limit = fields
        .fields("json_rpc", &schema::JSON_RPC, report)
        .and_then(|options| read_body_limit(&options, "max_body_bytes", report));
    let mcp = fields.fields("mcp", &schema::MCP, report);
    let mcp_limit = mcp.as_ref().and_then(|options| read_body_limit(options, "max_body_bytes", report));
    let body_limit = if protocol == Protocol::Graphql { graphql_limit } else { mcp_limit.or(rpc_limit) };
    Rules {
        protocol,
        selector: read_selector(fields, report),
        audits: false,
        allows_encoded_slash: fields.flag("allow_encoded_slash", report) == Some(true),
        body_limit: body_limit.unwrap_or(DEFAULT_BODY_LIMIT),
        allow: Vec::new(),
        deny: Vec::new(),
        persisted: read_persisted(fields, report),
        mcp: mcp.map(|options| read_mcp(&options, report)).unwrap_or_default(),
    }
}

fn read_selector(fields: &Fields, report: &mut Report) -> Option<Selector> {
    let node = fields.get("path")?;
    let path = glob(node, Effect::Deny, report)?;
    if path != "**" && !path.starts_with('/') {
        report.error(
            node.span,
            "an endpoint's `path` must start with `/` or be `**`",
            "write it like `/v1/**`",
        );
    }
    Selector::new(path)
}

fn read_body_limit(fields: &Fields, key: &str, report: &mut Report) -> Option<usize> {
    fields.get(key)?.integer("a size in bytes", 0..=u32::MAX.into(), report).filter(|limit| *limit != 0)
}

fn read_persisted(fields: &Fields, report: &mut Report) -> HashMap<String, Operation> {
    let mode = fields.choice("persisted_queries", schema::PERSISTED_MODES, report);
    let entries = fields.entries("graphql_persisted_queries", report).iter().filter_map(|entry| {
        let query = entry.value.fields(&schema::PERSISTED_QUERY, report)?;
        let name = query.text("operation_name", report).unwrap_or_default().into();
        let fields =
            query.items("fields", report).iter().filter_map(|node| Some(node.text(report)?.into())).collect();
        let kind = query.require("operation_type", "query", report)?.choice(OPERATIONS, report)?;
        Some((entry.key.to_string(), Operation { kind, name, fields }))
    });
    entries.filter(|_| mode == Some("allow_registered")).collect()
}

fn read_credentials(fields: &Fields, report: &mut Report) -> Credentials {
    if let (Some(_), Some(entry)) =
        (fields.flag("allow_uninspected_credentials", report), fields.entry("allow_uninspected_credentials"))
    {
        report.warn(
            entry.key_span,
            "`allow_uninspected_credentials` has no effect: a secret is filled in wherever --secret binds it, except under `tls: skip`",
            "remove it",
        );
    }
    let in_websocket = fields.flag("websocket_credential_rewrite", report) == Some(true);
    let in_body = fields.flag("request_body_credential_rewrite", report) == Some(true);
    let region = fields.text("signing_region", report).map(String::from);
    let service = fields.text("signing_service", report).unwrap_or_default().into();
    if let Some(binding) = fields.fields("credential_binding", &schema::BINDING, report) {
        binding.require("provider", "my-provider", report).and_then(|node| node.text(report));
    }
    let signing = fields.get("credential_signing").map(|node| {
        let payload = match node.choice(schema::SIGNINGS, report) {
            Some("sigv4:body") => Payload::Body,
            Some("sigv4:no_body") => Payload::Unsigned,
            _ => Payload::Auto,
        };
        fields.require("signing_service", "s3", report);
        if in_body {
            let message = "`credential_signing` cannot go with `request_body_credential_rewrite`";
            report.error(node.span, message, "keep one of the two");
        }
        Signing { service, region, payload }
    });
    Credentials { in_body, in_websocket, signing }
}

fn read_mcp(options: &Fields, report: &mut Report) -> McpOptions {
    if let Some(versions) = options.get("versions").filter(|versions| versions.is_empty()) {
        report.error(
            versions.span,
            "`versions` is empty",
            "list a revision such as `2025-11-25`, or remove the key",
        );
    }
    let versions = options.items("versions", report);
    McpOptions {
        revisions: versions.iter().filter_map(|version| version.choice(MCP_REVISIONS, report)).collect(),
        any_tool_name: options.flag("strict_tool_names", report) == Some(false),
        all_known_methods: options.flag("allow_all_known_mcp_methods", report) == Some(true),
    }
}
