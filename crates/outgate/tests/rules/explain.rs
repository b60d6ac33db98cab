//! `explain` for a request gives the verdict that `run` gives.

use crate::support::*;
use crate::{Api, HOST, JSON, PUBLIC};

#[test]
fn explain_agrees_with_run_and_sends_nothing() {
    let api = Api::new(&[
        "path: /v1/**, access: read-only, deny_rules: [{path: /v1/admin}]",
        "path: /graphql, protocol: graphql, access: read-only",
        "path: /mcp, protocol: mcp, rules: [{allow: {method: tools/call, tool: read, arguments: {path: /docs/*}}}]",
    ]);
    let read = |path| {
        let params = format!(r#"{{"name":"read","arguments":{{"path":"{path}"}}}}"#);
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
    };
    for (method, path, data, is_allowed) in [
        ("GET", "/v1/a", "", true),
        ("DELETE", "/v1/a", "", false),
        ("GET", "/v1/a/../admin", "", false),
        ("POST", "/graphql", r#"{"query":"{ me }"}"#, true),
        ("POST", "/graphql", r#"{"query":"mutation { fire }"}"#, false),
        ("POST", "/mcp", &read("/docs/a"), true),
        ("POST", "/mcp", &read("/etc/passwd"), false),
    ] {
        let body = if data.is_empty() { &[][..] } else { &["--data", data] };
        let before = api.server.connections();
        let mut explain =
            api.bed.outgate(&["explain", "--json", "--policy", POLICY, "--resolves-to", PUBLIC]);
        let outcome =
            explain.args(["--method", method]).args(body).arg(format!("https://{HOST}{path}")).run();
        let answer = Record::parse(&outcome.exits((!is_allowed).into()).stdout);
        assert_eq!(api.server.connections(), before);

        let run = api.curl(path, &[&["-X", method, JSON], body].concat());
        let reasons: String = run.denials().into_iter().map(|denial| denial.reason).collect();
        answer.has(&[("reason", &reasons), ("rule", "api")]);
        assert_eq!(run.stdout.contains("hello from"), is_allowed, "{run}");
    }
}

#[test]
fn test_agrees_with_run_about_upgrades() {
    let api = Api::new(&[
        "path: /v1/**, access: read-write",
        "path: /ws, protocol: websocket, access: full",
        "path: /graphql, protocol: graphql, access: read-only",
    ]);
    for (path, connection, protocol, body, is_allowed) in [
        ("/v1/a", "Upgrade", "spdy/3.1", "", true),
        ("/v1/a", "Upgrade", "h2c", "", true),
        ("/v1/a", "Upgrade", "websocket", "{}", false),
        ("/ws", "keep-alive, Upgrade", "WebSocket", "", true),
        ("/ws", "keep-alive", "websocket", "", false),
        ("/graphql", "Upgrade", "h2c", r#"{"query":"{ me }"}"#, true),
        ("/graphql", "Upgrade", "spdy/3.1", r#"{"query":"{ me }"}"#, false),
    ] {
        let mut case = serde_json::json!({
            "url": format!("https://{HOST}{path}"),
            "headers": {"Connection": connection, "Upgrade": protocol},
            "expect": if is_allowed { "allow" } else { "deny" },
        });
        let headers = [format!("-HConnection: {connection}"), format!("-HUpgrade: {protocol}")];
        let mut arguments = vec!["--http1.1", "--max-time", "10", &headers[0], &headers[1]];
        if !body.is_empty() {
            case["body"] = body.into();
            arguments.extend([JSON, "--data", body]);
        }
        api.bed.write("cases.yaml", format!("- {case}"));
        let tested = api.bed.outgate(&["test", "--json", "--policy", POLICY, "cases.yaml"]).run();
        let tested = &Record::parse(&tested.success().stdout).0["cases"][0];

        let run = api.curl(path, &arguments);
        let reasons: String = run.denials().into_iter().map(|denial| denial.reason).collect();
        assert_eq!(tested["reason"].as_str().unwrap_or_default(), reasons, "{case}");
    }
}
