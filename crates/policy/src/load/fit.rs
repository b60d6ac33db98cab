//! Checks that an endpoint's keys go with its protocol.

use crate::diagnostic::Report;
use crate::host::Host;
use crate::host_pattern::HostPattern;
use crate::yaml::{Fields, schema};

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

pub(super) fn check_host(
    fields: &Fields,
    protocol: Option<&str>,
    host: Option<&HostPattern>,
    report: &mut Report,
) {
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

pub(super) fn check_tcp(fields: &Fields, report: &mut Report) {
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
pub(super) fn check_fit(
    fields: &Fields,
    protocol: Option<&str>,
    enforcement: Option<&str>,
    report: &mut Report,
) {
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
        && enforcement == Some("enforce")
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
pub(super) fn check_permissions(
    fields: &Fields,
    protocol: Option<&str>,
    all_mcp_methods: bool,
    report: &mut Report,
) {
    let place = fields.used("protocol").unwrap_or(fields.span);
    match (protocol, fields.used("access"), fields.used("rules")) {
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
        (Some("mcp"), None, None) if all_mcp_methods => {}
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
    if let Some(span) = fields.used("deny_rules").filter(|_| protocol.is_none()) {
        report.error(
            span,
            "`deny_rules` needs a protocol",
            "add one with `access` or `rules`, as in `protocol: rest` and `access: full`",
        );
    }
}
