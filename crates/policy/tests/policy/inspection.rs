use outgate_policy::Inspection::*;
use outgate_policy::*;

use crate::support::*;

#[test]
fn an_endpoint_that_needs_inspection_is_denied_whatever_else_matches() {
    for (keys, why) in [
        ("protocol: REST, access: full", Some(Protocol("rest"))),
        ("protocol: rest, access: read-only, enforcement: audit, tls: skip", Some(Protocol("rest"))),
        ("protocol: websocket, access: full", Some(Protocol("websocket"))),
        ("protocol: graphql, access: read-only", Some(Protocol("graphql"))),
        ("protocol: json-rpc, rules: [{allow: {method: ping}}]", Some(Protocol("json-rpc"))),
        ("protocol: mcp, mcp: {allow_all_known_mcp_methods: true}", Some(Protocol("mcp"))),
        ("access: read-write", Some(RequestRules)),
        ("rules: [{allow: {method: GET, path: /**}}]", Some(RequestRules)),
        ("protocol: sql, rules: [{allow: {command: SELECT}}]", Some(SqlRules)),
        ("protocol: sql, access: full, deny_rules: [{command: DROP}]", Some(SqlRules)),
        ("credential_signing: sigv4, signing_service: s3", Some(Credentials)),
        ("credential_binding: {provider: p}", Some(Credentials)),
        ("request_body_credential_rewrite: true", Some(Credentials)),
        ("websocket_credential_rewrite: true", Some(Credentials)),
        ("websocket_credential_rewrite: false", None),
        ("access: full, enforcement: enforce, tls: terminate", None),
        ("protocol: tcp, tls: skip", None),
        ("protocol: sql, access: full", None),
    ] {
        let files = [
            rule("plain", "host: a.b.example, port: 443", CURL),
            endpoint(&format!("host: '*.b.example', port: 443, {keys}")),
        ];
        let loaded = load_all(&files, &["a.b.example"]);
        assert_eq!(rendered(&loaded).contains("needs request inspection"), why.is_some(), "{keys}");
        let policy = loads(loaded);
        assert_eq!(
            refusal(connect(&policy, "a.b.example", "8.8.8.8")),
            why.map(DenialKind::NeedsInspection),
            "{keys}"
        );
        assert!(policy.decide(&to("a.b.example"), &lineage(&["/usr/bin/git"])).is_ok(), "{keys}");
    }
}

#[test]
fn middleware_closes_the_hosts_that_it_selects_in_every_file() {
    for (keys, closes) in [
        ("middleware: openshell/regex, config: {mode: redact}", true),
        ("middleware: openshell/regex, on_error: fail_open", true),
        ("middleware: scanner, config: {anything: [1]}", true),
        ("middleware: scanner, on_error: fail_open, on_uninspectable: deny", true),
        ("middleware: scanner, on_error: fail_open", false),
    ] {
        let file = format!(
            "version: 1\nnetwork_middlewares:\n  scan: {{{keys}, endpoints: {{include: ['**.example'], exclude: [b.example]}}}}"
        );
        let loaded = load_all(&[file], &["a.example", "b.example", "c.test"]);
        assert!(loaded.diagnostics[0].message().contains("cannot run middleware `scan`"));
        let policy = loads(loaded);
        let expected = closes.then(|| DenialKind::NeedsInspection(Middleware("scan".into())));
        assert_eq!(refusal(connect(&policy, "a.example", "8.8.8.8")), expected, "{keys}");
        assert!(
            connect(&policy, "b.example", "8.8.8.8").is_ok() && connect(&policy, "c.test", "8.8.8.8").is_ok()
        );
        assert_eq!(refusal(connect(&policy, "d.example", "8.8.8.8")), Some(DenialKind::UnknownHost));
    }
}

#[test]
fn one_warning_names_the_endpoints_however_many_others_there_are() {
    let empty: String = (0..40).map(|n| format!("  e{n}: {{}}\n")).collect();
    let inspected: String =
        (0..10).map(|n| format!("      - {{host: h{n}.example, port: 443, access: read-only}}\n")).collect();
    let loaded = load(format!(
        "version: 1\nnetwork_policies:\n{empty}  r:\n    binaries: [/**]\n    endpoints:\n{inspected}"
    ));
    let messages: Vec<_> = loaded
        .diagnostics
        .iter()
        .map(Diagnostic::message)
        .filter(|message| message.contains("inspection"))
        .collect();
    let [message] = messages[..] else { panic!("{messages:?}") };
    assert!(
        message.starts_with("10 endpoints need")
            && message.ends_with("h7.example (line 53, request rules) and 2 more"),
        "{message}"
    );
    assert_eq!(loaded.diagnostics.last().unwrap().message(), "and 60 more warnings in 0.yaml");
    assert!(loaded.policy.is_some());
}
