use outgate_policy::Unenforceable::*;
use outgate_policy::*;

use crate::support::*;

/// Whether curl's connection is inspected, or what cannot be enforced on it.
fn inspected(policy: &Policy, host: &str) -> Result<bool, Unenforceable> {
    match policy.permit(&to(host), Some(&lineage(&[CURL]))) {
        Ok(permit) => Ok(permit.is_inspected()),
        Err(denial) => match denial.kind() {
            DenialKind::CannotEnforce(what) => Err(what.clone()),
            other => panic!("{other:?}"),
        },
    }
}

fn middleware(keys: &str) -> String {
    format!(
        "version: 1\nnetwork_middlewares:\n  scan: {{{keys}, endpoints: {{include: ['**.example'], exclude: [b.example]}}}}"
    )
}

#[test]
fn an_inspected_endpoint_wins_over_whatever_else_matches() {
    for (keys, expected) in [
        ("protocol: REST, access: full", Ok(true)),
        ("protocol: websocket, access: full", Ok(true)),
        ("protocol: graphql, access: read-only", Ok(true)),
        ("protocol: json-rpc, rules: [{allow: {method: ping}}]", Ok(true)),
        ("protocol: mcp, mcp: {allow_all_known_mcp_methods: true}", Ok(true)),
        ("access: read-write", Ok(true)),
        ("rules: [{allow: {method: GET, path: /**}}]", Ok(true)),
        ("credential_signing: sigv4, signing_service: s3", Ok(true)),
        ("credential_binding: {provider: p}", Err(Provider)),
        ("request_body_credential_rewrite: true", Ok(true)),
        ("websocket_credential_rewrite: true", Ok(true)),
        ("protocol: rest, access: read-only, enforcement: audit, tls: skip", Err(SkippedTls)),
        ("request_body_credential_rewrite: true, tls: skip", Err(SkippedTls)),
        ("protocol: sql, rules: [{allow: {command: SELECT}}]", Err(SqlRules)),
        ("protocol: sql, access: full, deny_rules: [{command: DROP}]", Err(SqlRules)),
        ("websocket_credential_rewrite: false", Ok(false)),
        ("access: full, enforcement: enforce, tls: terminate", Ok(false)),
        ("protocol: tcp, tls: skip", Ok(false)),
        ("protocol: sql, access: full", Ok(false)),
    ] {
        let files = [
            rule("plain", "host: a.b.example, port: 443, tls: skip", CURL),
            endpoint(&format!("host: '*.b.example', port: 443, {keys}")),
        ];
        let loaded = load_all(&files, &["a.b.example"]);
        assert_eq!(rendered(&loaded).contains("cannot enforce"), expected.is_err(), "{keys}");
        let policy = loads(loaded);
        assert_eq!(inspected(&policy, "a.b.example"), expected, "{keys}");
        assert_eq!(policy.inspects(), expected == Ok(true), "{keys}");
        let other = policy.permit(&to("a.b.example"), Some(&lineage(&["/usr/bin/git"]))).unwrap();
        assert!(!other.is_inspected(), "{keys}");
    }
}

#[test]
fn tls_is_skipped_only_if_every_grant_says_so() {
    let file = [endpoint("host: a.example, port: 443, tls: skip")];
    let skips = |allows| loads(load_all(&file, allows)).permit(&to("a.example"), None).unwrap().skips_tls();
    assert!(skips(&[]) && !skips(&["a.example"]));
}

#[test]
fn middleware_covers_the_hosts_that_it_selects_in_every_file() {
    for (keys, expected) in [
        ("middleware: openshell/regex, config: {mode: redact}", Ok(true)),
        ("middleware: openshell/regex, on_error: fail_open", Ok(true)),
        ("middleware: scanner, config: {anything: [1]}", Err(Middleware("scan".into()))),
        ("middleware: scanner, on_uninspectable: allow", Err(Middleware("scan".into()))),
        ("middleware: scanner, on_error: fail_open, on_uninspectable: deny", Err(Middleware("scan".into()))),
        ("middleware: scanner, on_error: fail_open", Ok(false)),
    ] {
        let loaded = load_all(&[middleware(keys)], &["a.example", "b.example", "c.test"]);
        assert_eq!(rendered(&loaded).contains("cannot run middleware `scan`"), expected != Ok(true));
        let policy = loads(loaded);
        assert_eq!(inspected(&policy, "a.example"), expected, "{keys}");
        assert_eq!(policy.inspects(), expected == Ok(true), "{keys}");
        assert_eq!([inspected(&policy, "b.example"), inspected(&policy, "c.test")], [Ok(false), Ok(false)]);
        assert_eq!(refusal(policy.permit(&to("d.example"), None)), Some(DenialKind::UnknownHost));
    }
}

#[test]
fn only_a_declared_endpoint_skips_tls_past_a_middleware_that_allows_it() {
    for (keys, proposed, expected) in [
        ("on_error: fail_closed", false, Err(SkippedTls)),
        ("on_error: fail_open, on_uninspectable: deny", false, Err(SkippedTls)),
        ("on_error: fail_open", false, Ok(false)),
        ("on_uninspectable: allow", false, Ok(false)),
        ("on_uninspectable: allow", true, Err(SkippedTls)),
    ] {
        let files = [
            middleware(&format!("middleware: openshell/regex, {keys}")),
            endpoint(&format!("host: a.example, port: 443, tls: skip, advisor_proposed: {proposed}")),
        ];
        assert_eq!(inspected(&loads(load_all(&files, &[])), "a.example"), expected, "{keys}");
    }
}

#[test]
fn one_warning_names_the_endpoints_however_many_others_there_are() {
    let empty: String = (0..40).map(|n| format!("  e{n}: {{}}\n")).collect();
    let denied: String = (0..10)
        .map(|n| format!("      - {{host: h{n}.example, port: 1, protocol: sql, access: read-only}}\n"))
        .collect();
    let loaded = load(format!(
        "version: 1\nnetwork_policies:\n{empty}  r:\n    binaries: [/**]\n    endpoints:\n{denied}"
    ));
    let messages: Vec<_> = loaded
        .diagnostics
        .iter()
        .map(Diagnostic::message)
        .filter(|message| message.contains("enforce"))
        .collect();
    let [message] = messages[..] else { panic!("{messages:?}") };
    assert!(
        message.starts_with("10 endpoints need")
            && message.ends_with("h7.example (line 53, SQL rules) and 2 more"),
        "{message}"
    );
    assert_eq!(loaded.diagnostics.last().unwrap().message(), "and 60 more warnings in 0.yaml");
    assert!(loaded.policy.is_some());
}
