//! The keys of each closed mapping in a policy file or a list of cases, and the words that some keys take.

pub(crate) struct Section {
    /// How a message refers to it.
    pub name: &'static str,
    pub keys: &'static [&'static str],
}

pub(crate) const TOP: Section = Section {
    name: "the top level",
    keys: &[
        "version",
        "filesystem_policy",
        "landlock",
        "process",
        "network_policies",
        "network_middlewares",
        "preset",
        "metadata",
    ],
};
pub(crate) const PRESET: Section = Section { name: "`preset`", keys: &["name", "description"] };
pub(crate) const FILESYSTEM: Section =
    Section { name: "`filesystem_policy`", keys: &["include_workdir", "read_only", "read_write"] };
pub(crate) const LANDLOCK: Section = Section { name: "`landlock`", keys: &["compatibility"] };
pub(crate) const PROCESS: Section = Section { name: "`process`", keys: &["run_as_user", "run_as_group"] };
pub(crate) const RULE: Section = Section { name: "a rule", keys: &["name", "endpoints", "binaries"] };
pub(crate) const BINARY: Section = Section { name: "an entry of `binaries`", keys: &["path", "harness"] };
pub(crate) const ENDPOINT: Section = Section {
    name: "an endpoint",
    keys: &[
        "host",
        "port",
        "ports",
        "allowed_ips",
        "advisor_proposed",
        "protocol",
        "tls",
        "enforcement",
        "access",
        "rules",
        "deny_rules",
        "path",
        "allow_encoded_slash",
        "request_body_credential_rewrite",
        "websocket_credential_rewrite",
        "allow_uninspected_credentials",
        "credential_binding",
        "credential_signing",
        "signing_service",
        "signing_region",
        "persisted_queries",
        "graphql_persisted_queries",
        "graphql_max_body_bytes",
        "json_rpc",
        "mcp",
        "review",
    ],
};
pub(crate) const ALLOW: Section = Section { name: "an entry of `rules`", keys: &["allow", "review"] };
pub(crate) const MATCHER: Section = Section {
    name: "`allow` or an entry of `deny_rules`",
    keys: &[
        "method",
        "path",
        "query",
        "command",
        "operation_type",
        "operation_name",
        "fields",
        "tool",
        "params",
        "arguments",
        "review",
    ],
};
pub(crate) const ANY: Section = Section { name: "a choice of globs", keys: &["any"] };
pub(crate) const PARAMS: Section = Section { name: "`params`", keys: &["name"] };
pub(crate) const BINDING: Section = Section { name: "`credential_binding`", keys: &["provider"] };
pub(crate) const PERSISTED_QUERY: Section =
    Section { name: "a persisted query", keys: &["operation_type", "operation_name", "fields"] };
pub(crate) const JSON_RPC: Section = Section { name: "`json_rpc`", keys: &["max_body_bytes"] };
pub(crate) const MCP: Section = Section {
    name: "`mcp`",
    keys: &["max_body_bytes", "strict_tool_names", "allow_all_known_mcp_methods", "versions"],
};
pub(crate) const MIDDLEWARE: Section = Section {
    name: "a middleware",
    keys: &["middleware", "name", "order", "config", "on_error", "on_uninspectable", "endpoints"],
};
pub(crate) const SELECTOR: Section =
    Section { name: "a middleware's `endpoints`", keys: &["include", "exclude"] };
pub(crate) const REDACTION: Section = Section { name: "the `config` of `openshell/regex`", keys: &["mode"] };

pub(crate) const CASE: Section = Section {
    name: "a case",
    keys: &[
        "host",
        "url",
        "expect",
        "binary",
        "resolves_to",
        "method",
        "body",
        "headers",
        "engine",
        "rule",
        "name",
        "port",
    ],
};

pub(crate) const COMPATIBILITIES: &[&str] = &["best_effort", "hard_requirement"];
pub(crate) const PROTOCOLS: &[&str] = &["tcp", "rest", "websocket", "graphql", "json-rpc", "mcp", "sql"];
pub(crate) const TLS_MODES: &[&str] = &["skip", "terminate", "passthrough"];
pub(crate) const ENFORCEMENTS: &[&str] = &["enforce", "audit"];
pub(crate) const ACCESSES: &[&str] = &["read-only", "read-write", "full"];
pub(crate) const SIGNINGS: &[&str] = &["sigv4", "sigv4:body", "sigv4:no_body"];
pub(crate) const PERSISTED_MODES: &[&str] = &["deny", "allow_registered"];
pub(crate) const OPERATIONS_OR_ANY: &[&str] = &["query", "mutation", "subscription", "*"];
pub(crate) const BUILT_IN_MIDDLEWARE: &str = "openshell/regex";
pub(crate) const REDACTION_MODES: &[&str] = &["redact"];
pub(crate) const ERROR_MODES: &[&str] = &["fail_closed", "fail_open"];
pub(crate) const UNREAD_MODES: &[&str] = &["allow", "deny"];
pub(crate) const VERDICTS: &[&str] = &["allow", "deny", "audit", "allowed", "denied", "audited"];

/// The section in which a misplaced key belongs.
pub(crate) fn home_of(key: &str) -> Option<&'static str> {
    [TOP, FILESYSTEM, LANDLOCK, PROCESS, RULE, ENDPOINT, ALLOW, MATCHER, MCP, MIDDLEWARE, SELECTOR]
        .into_iter()
        .find(|section| section.keys.contains(&key))
        .map(|section| section.name)
}
