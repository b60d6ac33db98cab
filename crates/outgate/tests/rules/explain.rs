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
