//! Checks an endpoint's protocol and its options, and works out whether it needs inspection.

use super::matcher::{self, Context, OPERATIONS};
use crate::diagnostic::Report;
use crate::host::Host;
use crate::host_pattern::HostPattern;
use crate::inspection::Inspection;
use crate::yaml::{Fields, schema};

const PROTOCOLS: &[&str] = &["tcp", "rest", "websocket", "graphql", "json-rpc", "mcp", "sql"];
const MCP_VERSIONS: &[&str] = &["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];
const CREDENTIAL_KEYS: [&str; 4] = [
    "credential_signing",
    "credential_binding",
    "request_body_credential_rewrite",
    "websocket_credential_rewrite",
];
const GRAPHQL_KEYS: [&str; 3] = ["persisted_queries", "graphql_persisted_queries", "graphql_max_body_bytes"];
const TCP_KEYS: [&str; 9] = [
    "host",
    "port",
    "ports",
    "allowed_ips",
    "advisor_proposed",
    "protocol",
    "tls",
    "allow_uninspected_credentials",
    "review",
];

/// `host` is `None` if it had an error.
pub(super) fn read(fields: &Fields, host: Option<&HostPattern>, report: &mut Report) -> Option<Inspection> {
    let written = fields.choice("protocol", PROTOCOLS, report);
    let access = fields.choice("access", &["read-only", "read-write", "full"], report);
    let restricts = fields.used("rules").is_some() || access.is_some_and(|access| access != "full");
    let protocol = written.or(restricts.then_some("rest"));

    check_options(fields, report);
    check_credentials(fields, report);
    let context = read_mcp(fields, protocol, report);
    // What fits a protocol can't be told while the protocol is unknown.
    if written.is_some() || fields.get("protocol").is_none() {
        check_host(fields, protocol, host, report);
        if protocol == Some("tcp") {
            check_tcp(fields, report);
        } else {
            check_fit(fields, protocol, report);
            check_permissions(fields, &context, report);
            matcher::check_rules(fields, &context, report);
        }
    }

    match written {
        Some("sql") if restricts || fields.used("deny_rules").is_some() => Some(Inspection::SqlRules),
        None if restricts => Some(Inspection::RequestRules),
        None | Some("tcp" | "sql") => {
            CREDENTIAL_KEYS.iter().any(|key| fields.used(key).is_some()).then_some(Inspection::Credentials)
        }
        Some(protocol) => Some(Inspection::Protocol(protocol)),
    }
}

fn check_options(fields: &Fields, report: &mut Report) {
    fields.flag("allow_encoded_slash", report);
    fields.choice("persisted_queries", &["deny", "allow_registered"], report);
    check_body_limit(fields, "graphql_max_body_bytes", report);
    if let Some(options) = fields.fields("json_rpc", &schema::JSON_RPC, report) {
        check_body_limit(&options, "max_body_bytes", report);
    }
    for entry in fields.entries("graphql_persisted_queries", report) {
        let Some(query) = entry.value.fields(&schema::PERSISTED_QUERY, report) else { continue };
        query.require("operation_type", "query", report);
        matcher::check_operation(&query, OPERATIONS, report);
    }
    if let Some(node) = fields.get("path")
        && matcher::glob(node, report).is_some_and(|path| path != "**" && !path.starts_with('/'))
    {
        report.error(
            node.span,
            "an endpoint's `path` must start with `/` or be `**`",
            "write it like `/v1/**`",
        );
    }
}

fn check_body_limit(fields: &Fields, key: &str, report: &mut Report) {
    if let Some(node) = fields.get(key) {
        node.integer::<u32>("a size in bytes", 0..=u32::MAX.into(), report);
    }
}

fn check_credentials(fields: &Fields, report: &mut Report) {
    fields.flag("allow_uninspected_credentials", report);
    fields.flag("websocket_credential_rewrite", report);
    let rewrites_body = fields.flag("request_body_credential_rewrite", report) == Some(true);
    fields.text("signing_region", report);
    fields.text("signing_service", report);
    if let Some(binding) = fields.fields("credential_binding", &schema::BINDING, report) {
        binding.require("provider", "my-provider", report).and_then(|node| node.text(report));
    }
    let Some(signing) = fields.get("credential_signing") else { return };
    signing.choice(&["sigv4", "sigv4:body", "sigv4:no_body"], report);
    fields.require("signing_service", "s3", report);
    if rewrites_body {
        report.error(
            signing.span,
            "`credential_signing` cannot go with `request_body_credential_rewrite`",
            "keep one of the two",
        );
    }
}

fn read_mcp(fields: &Fields, protocol: Option<&'static str>, report: &mut Report) -> Context {
    let mut context = Context { protocol, strict_tool_names: true, all_mcp_methods: false };
    let Some(options) = fields.fields("mcp", &schema::MCP, report) else { return context };
    check_body_limit(&options, "max_body_bytes", report);
    context.strict_tool_names = options.flag("strict_tool_names", report).unwrap_or(true);
    context.all_mcp_methods = options.flag("allow_all_known_mcp_methods", report) == Some(true);
    if let Some(versions) = options.get("versions") {
        if versions.is_empty() {
            report.error(
                versions.span,
                "`versions` is empty",
                "list a revision such as `2025-11-25`, or remove the key",
            );
        }
        for version in versions.items(report) {
            version.choice(MCP_VERSIONS, report);
        }
    }
    context
}

fn check_host(fields: &Fields, protocol: Option<&str>, host: Option<&HostPattern>, report: &mut Report) {
    let Some(span) = fields.used("protocol") else { return };
    match (protocol, host) {
        (Some(protocol @ ("tcp" | "mcp")), Some(HostPattern::Any)) => {
            report.error(
                span,
                format!("`protocol: {protocol}` needs a `host`"),
                "add `host`, or remove `protocol`",
            );
        }
        (Some("tcp"), Some(HostPattern::Exact(Host::Ip(_)))) => {
            report.error(
                span,
                "`protocol: tcp` needs a name, not an address",
                "remove `protocol`; an endpoint without one carries any TCP traffic",
            );
        }
        _ => {}
    }
}

fn check_tcp(fields: &Fields, report: &mut Report) {
    for key in schema::ENDPOINT.keys.iter().filter(|key| !TCP_KEYS.contains(key)) {
        if let Some(span) = fields.used(key) {
            report.error(
                span,
                format!("`{key}` cannot go with `protocol: tcp`, which reads no requests"),
                "remove it, or choose another protocol",
            );
        }
    }
}

/// Finds options that belong to another protocol.
fn check_fit(fields: &Fields, protocol: Option<&str>, report: &mut Report) {
    let mut only_for = |key: &str, protocols: &[&str]| {
        if let Some(span) =
            fields.used(key).filter(|_| !protocol.is_some_and(|protocol| protocols.contains(&protocol)))
        {
            let fix = format!("set `protocol` to {}, or remove the key", protocols.join(" or "));
            report.warn(span, format!("`{key}` does not apply to this endpoint's protocol"), fix);
        }
    };
    only_for("request_body_credential_rewrite", &["rest"]);
    only_for("websocket_credential_rewrite", &["rest", "websocket"]);
    only_for("json_rpc", &["json-rpc", "mcp"]);
    GRAPHQL_KEYS.iter().for_each(|key| only_for(key, &["graphql", "websocket"]));

    if let Some(span) = fields.used("mcp").filter(|_| protocol != Some("mcp")) {
        report.error(span, "`mcp` options need `protocol: mcp`", "set the protocol, or remove them");
    }
    if let Some(span) = fields.used("path").filter(|_| protocol.is_none()) {
        report.warn(
            span,
            "`path` restricts nothing on an endpoint without a protocol",
            "remove it, or set `protocol` and `rules`",
        );
    }
    if let Some(node) = fields.get("enforcement")
        && node.choice(&["enforce", "audit"], report) == Some("enforce")
        && protocol == Some("sql")
    {
        report.error(
            node.span,
            "SQL rules cannot be enforced",
            "remove `enforcement`, and limit the database account instead",
        );
    }
}

/// Checks that `access`, `rules` and `deny_rules` are present in a combination that the protocol takes.
fn check_permissions(fields: &Fields, context: &Context, report: &mut Report) {
    let place = fields.used("protocol").unwrap_or(fields.span);
    match (context.protocol, fields.used("access"), fields.used("rules")) {
        (Some(protocol @ ("json-rpc" | "mcp")), Some(span), _) => {
            report.error(
                span,
                format!("`access` cannot go with `protocol: {protocol}`"),
                "list the methods under `rules`",
            );
        }
        (_, Some(span), Some(_)) => {
            report.error(span, "an endpoint cannot have both `access` and `rules`", "keep one of the two")
        }
        (Some("mcp"), None, None) if context.all_mcp_methods => {}
        (Some(protocol @ ("json-rpc" | "mcp")), None, None) => {
            report.error(
                place,
                format!("`protocol: {protocol}` needs `rules`"),
                "list the methods, as in `rules: [{allow: {method: ping}}]`",
            );
        }
        (Some(protocol), None, None) => {
            report.error(
                place,
                format!("`protocol: {protocol}` needs `access` or `rules`"),
                "add one, as in `access: read-only`",
            );
        }
        // Whoever writes an empty list means to allow nothing, and leaving it out would allow everything.
        (None, None, None) if let Some(rules) = fields.entry("rules") => {
            report.error(
                rules.key_span,
                "`rules` is empty",
                "add a rule, or remove the key to allow all traffic",
            );
        }
        _ => {}
    }
    if let Some(span) = fields.used("deny_rules").filter(|_| context.protocol.is_none()) {
        report.error(
            span,
            "`deny_rules` needs a protocol",
            "add one with `access` or `rules`, as in `protocol: rest` and `access: full`",
        );
    }
}
