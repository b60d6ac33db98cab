use crate::support::*;

/// The file gives exactly one diagnostic of this severity, and it holds `expected`.
#[track_caller]
fn assert_one(is_error: bool, file: &str, expected: &str) {
    let loaded = load(file);
    let found: Vec<_> = loaded.diagnostics.iter().filter(|one| one.is_error() == is_error).collect();
    let holds =
        matches!(found[..], [one] if one.message().contains(expected) || one.fix().contains(expected));
    assert!(
        holds && loaded.policy.is_none() == is_error,
        "wanted {expected} from\n{file}\n{}",
        rendered(&loaded)
    );
}

#[test]
fn all_faults_come_at_once_with_their_lines() {
    let file = "version: 1\nnetwork_policies:\n  é: {endpoints: [{hots: a.example, port: 1}], binaries: [/a]}\nlandlock:\n  compatibility: best-effort\n";
    let expected = "\
error: unknown key `hots` in an endpoint
 --> 0.yaml:3:20
  |
3 |   é: {endpoints: [{hots: a.example, port: 1}], binaries: [/a]}
  |                    ^^^^
  |
  = help: did you mean `host`?
error: unknown value `best-effort`
 --> 0.yaml:5:18
  |
5 |   compatibility: best-effort
  |                  ^^^^^^^^^^^
  |
  = help: did you mean `best_effort`?
";
    assert_eq!(rendered(&load(file)), expected);
    assert_eq!(rendered(&load(format!("\u{feff}{}", file.replace('\n', "\r\n")))), expected);
}

#[test]
fn faults_in_where_an_endpoint_leads() {
    for (keys, expected) in [
        ("Host: a.example, port: 1", "did you mean `host`?"),
        ("port: 1, allowedIps: [public]", "did you mean `allowed_ips`?"),
        ("port: 1, allowed_ips: [pubic]", "did you mean `public`?"),
        ("port: 1, allowed_ips: [10.0.0.0/33]", "not an address or a range"),
        ("port: 1, allowed_ips: [010.0.0.1]", "not an address or a range"),
        ("port: 1, allowed_ips: 10.0.0.1", "expected a list"),
        ("port: 1", "needs `host` or `allowed_ips`"),
        ("host: a.example", "needs `port` or `ports`"),
        ("host: a.example, port: 0", "from 1 to 65535"),
        ("host: a.example, ports: [1, https]", "from 1 to 65535"),
        ("host: 'a.example:443', port: 1", "goes in `port`"),
        ("host: 'https://a.example', port: 1", "no scheme"),
        ("host: 10.0.0.0/8, port: 1", "belongs in `allowed_ips`"),
        ("host: *.a.example, port: 1", "in quotes"),
        ("host: ['::1'], port: 1", "in quotes"),
        ("port: 1, allowed_ips: [public], protocol: tcp", "needs a `host`"),
        ("host: 10.0.0.1, port: 1, protocol: tcp", "needs a name"),
    ] {
        assert_one(true, &endpoint(keys), expected);
    }
}

#[test]
fn faults_in_protocols_and_rules() {
    for (keys, expected) in [
        ("binaries: []", "belongs in a rule"),
        ("ssrf_exempt: true", "`allowed_ips`"),
        ("advisor_proposed: ", "`true` or `false`"),
        ("advisor_proposed: yes", "`true`, `false`"),
        ("tls: skpi", "did you mean `skip`?"),
        ("enforcement: enforced", "did you mean `enforce`?"),
        ("access: readonly", "did you mean `read-only`?"),
        ("protocol: gopher, deny_rules: [{path: /}]", "one of `tcp`"),
        ("protocol: tcp, access: full", "cannot go with `protocol: tcp`"),
        ("protocol: rest", "needs `access` or `rules`"),
        ("access: full, rules: [{allow: {method: GET, path: /}}]", "both `access` and `rules`"),
        ("rules: []", "`rules` is empty"),
        ("rules: [{allow: {}}]", "every rule"),
        ("rules: [{allow: {method: GTE, path: /}}]", "did you mean `GET`?"),
        ("rules: [{allow: {method: GET, path: /, query: {a: {any: []}}}}]", "`any` is empty"),
        ("access: full, deny_rules: [{path: /}]", "needs a protocol"),
        ("access: read-only, path: v1", "must start with `/`"),
        ("credential_signing: sigv4", "needs `signing_service`"),
        ("credential_signing: sigv4, signing_service: s3, request_body_credential_rewrite: true", "keep one"),
        ("credential_binding: {}", "needs `provider`"),
        ("protocol: sql, access: full, enforcement: enforce", "cannot be enforced"),
        ("protocol: graphql, rules: [{allow: {fields: [a]}}]", "needs `operation_type`"),
        ("protocol: graphql, rules: [{allow: {operation_type: '*'}}]", "one of `query`"),
        ("protocol: graphql, access: full, graphql_persisted_queries: {a: {}}", "needs `operation_type`"),
        ("protocol: graphql, access: full, graphql_max_body_bytes: 1k", "whole number"),
        ("protocol: websocket, rules: [{allow: {method: GET, operation_type: query}}]", "cannot mix"),
        (
            "protocol: websocket, rules: [{allow: {method: WEBSOCKET_TEXT, path: /}}, {allow: {operation_type: query}}]",
            "bypass",
        ),
        ("protocol: json-rpc, access: full", "list the methods"),
        ("protocol: json-rpc, rules: [{allow: {method: a*}}]", "cannot be a glob"),
        ("protocol: json-rpc, rules: [{allow: {method: a, path: /}}]", "`path` cannot go"),
        ("protocol: rest, access: full, mcp: {max_body_bytes: 1}", "need `protocol: mcp`"),
        ("protocol: mcp", "needs `rules`"),
        ("protocol: mcp, rules: [{allow: {tool: a}}]", "needs `method`"),
        ("protocol: mcp, rules: [{allow: {method: '*'}}]", "must start with `tools/`"),
        ("protocol: mcp, rules: [{allow: {method: ping, tool: a}}]", "only `tools/call`"),
        ("protocol: mcp, rules: [{allow: {method: tools/call, params: {city: a}}}]", "unknown key `city`"),
        (
            "protocol: mcp, rules: [{allow: {method: tools/call, tool: a}}], deny_rules: [{method: tools/*}]",
            "every tool call",
        ),
        (
            "protocol: mcp, mcp: {strict_tool_names: false}, rules: [{allow: {method: tools/call, tool: a*}}]",
            "a tool glob",
        ),
        ("protocol: mcp, mcp: {allow_all_known_mcp_methods: true, versions: []}", "`versions` is empty"),
    ] {
        assert_one(true, &endpoint(&format!("host: a.example, port: 1, {keys}")), expected);
    }
}

#[test]
fn faults_elsewhere() {
    assert_one(true, "process: {}", "needs `version`");
    assert_one(true, "version: 2", "write `version: 1`");
    for (keys, expected) in [
        ("network_policy: {}", "did you mean `network_policies`?"),
        ("network_policies: [a]", "expected a mapping"),
        ("network_policies: {_provider_a: {}}", "reserved"),
        ("network_policies: {\"a\\nb\": {}}", "cannot be a key"),
        ("network_policies: {a: {binaries: [{}]}}", "needs `path`"),
        ("filesystem_policy: {read_only: [src]}", "not an absolute path"),
        ("filesystem_policy: {read_only: [~]}", "needs quotes"),
        ("filesystem_policy: {read_only: [/a/../b]}", "holds `..`"),
        ("filesystem_policy: {read_only: [\"/a\\0\"]}", "no NUL"),
        ("filesystem_policy: {read_write: [//.]}", "cannot be writable"),
        ("process: {run_as_user: root}", "write `sandbox`"),
        ("process: {run_as_group: 0}", "write `sandbox`"),
        ("network_middlewares: {a: {middleware: m}}", "needs `endpoints`"),
        ("network_middlewares: {a: {middleware: m, endpoints: {}}}", "at least one host"),
        (
            "network_middlewares: {a: {middleware: openshell/regexp, endpoints: {include: [a]}}}",
            "did you mean `openshell/regex`?",
        ),
        (
            "network_middlewares: {a: &m {middleware: m, endpoints: {include: [a]}}, b: *m}",
            "also has order 0",
        ),
    ] {
        assert_one(true, &format!("version: 1\n{keys}"), expected);
    }
    let skipped = endpoint("host: '*.a.example', port: 1, tls: skip");
    for include in ["b.a.example", "**.example", "**"] {
        let middleware =
            format!("network_middlewares: {{m: {{middleware: m, endpoints: {{include: ['{include}']}}}}}}");
        assert_one(true, &format!("{skipped}{middleware}"), "remove `tls: skip`");
    }
}

#[test]
fn entries_that_will_not_do_what_they_say_warn() {
    for (keys, expected) in [
        ("host: LocalHost", "`--host-port 8080`"),
        ("host: '::1'", "`--host-port 8080`"),
        ("host: host.openshell.internal", "`--host-port 8080`"),
        ("host: 169.254.77.7", "no rule can allow it"),
        ("host: 010.0.0.1", "read as the address 8.0.0.1"),
        ("host: 10.0.0.*", "never matches an IP address"),
        ("host: 10.0.0.1, allowed_ips: [public]", "never connects"),
        ("host: '', allowed_ips: [public]", "matches every host"),
        ("host: a.example, allowed_ips: []", "restricts nothing"),
        ("host: a.example, allowed_ips: [10.1.2.3/8]", "covers all of 10.0.0.0/8"),
        ("host: a.example, ports: [1]", "`port` is ignored"),
        ("host: a.example, path: /v1/**", "restricts nothing"),
        ("host: a.example, persisted_queries: deny", "does not apply"),
        ("host: a.example, rules: [{allow: {method: GET}}]", "never matches"),
        ("host: a.example, rules: [{allow: {method: GET, path: '/[a'}}]", "never matches"),
        ("host: a.example, rules: [{allow: {method: PROPFIND, path: /}}]", "unknown HTTP method"),
    ] {
        assert_one(false, &endpoint(&format!("{keys}, port: 8080")), expected);
    }
    assert_one(false, &rule("r", "host: a.example, port: 1", ""), "has no binaries");
    assert_one(false, "version: 1\nfilesystem_policy: {read_only: [/home/$USER]}", "taken literally");
    assert!(rendered(&load_all(&["version: 1"], &["localhost:3000"])).contains("`--host-port 3000`"));
}

#[test]
fn a_faulty_anchor_is_reported_once() {
    assert_one(true, "version: 1\nnetwork_policies: {a: &a {nmae: x}, b: *a, c: *a}", "did you mean `name`?");
}
