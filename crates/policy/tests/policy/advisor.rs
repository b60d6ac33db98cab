//! What the advisor needs in order to write rules.

use outgate_policy::*;
use serde_json::{Value, json};

use crate::support::*;

fn restrictions(policy: &Policy, host: &str) -> Value {
    policy.grants_for(&to(host))[0].restrictions().into()
}

#[test]
fn restrictions_are_the_keys_as_written_without_place_or_review() {
    let policy = policy(&endpoint(
        "host: a.example, ports: [443], allowed_ips: [public], advisor_proposed: true, review: {}, protocol: REST,
         allow_encoded_slash: true, rules: [{review: x, allow: {method: GET, path: /a, review: x, query: {review: 1}}}]",
    ));
    assert_eq!(
        restrictions(&policy, "a.example").to_string(),
        r#"{"protocol":"REST","allow_encoded_slash":true,"rules":[{"allow":{"method":"GET","path":"/a","query":{"review":"1"}}}]}"#
    );
}

#[test]
fn restrictions_load_again_unchanged() {
    let everything = policy(include_str!("everything.yaml"));
    assert_eq!(restrictions(&everything, "db.corp.example:5432"), json!({}));
    for name in ["tickets", "bucket", "live", "graph", "rpc", "tools"] {
        let host = format!("{name}.example");
        let first = restrictions(&everything, &host);
        assert!(first["protocol"].is_string());
        let keys = first.to_string();
        let again = policy(&endpoint(&format!("host: {host}, port: 443, {}", &keys[1..keys.len() - 1])));
        assert_eq!(restrictions(&again, &host), first);
    }
}

#[test]
fn grants_for_ignores_the_program() {
    let files = [
        rule("a", "host: '*.b.example', port: 443, access: read-only", "/x"),
        rule("b", "host: a.b.example, port: 443", "/y"),
        rule("c", "host: a.b.example, port: 80", "/y"),
    ];
    let grants = loads(load_all(&files, &[])).grants_for(&to("a.b.example"));
    let facts: Vec<_> =
        grants.iter().map(|grant| (grant.rule(), grant.is_exact(), grant.is_inspected())).collect();
    assert_eq!(facts, [("a", false, true), ("b", true, false)]);
}

#[test]
fn an_approved_program_matches_only_its_own_path() {
    let long = format!("/tmp/{}", "*{".repeat(1500));
    let paths = [
        "/tmp/*",
        "/**",
        "/tmp/**",
        "/tmp/a",
        "/tmp/?",
        "/tmp/[a]",
        "/tmp/[a]*",
        "/tmp/{a,b}*",
        "/tmp/\\*",
        "/tmp/\\a",
        "/tmp/*\\",
        "/*/a",
        "/tmp/é\n*",
        "/tmp/$HOME",
        "/usr/bin/python3",
        "/usr/bin/python3.12",
        "/usr/bin/npm",
        &long,
    ];
    for path in paths {
        let machine = Imaginary::default();
        let mut loader = Loader::new(&machine);
        let entry = json!(literal_program(path)).to_string();
        loader.add_approved("approved", &rule("r", "host: a.example, port: 443", &entry));
        let policy = loads(loader.finish());
        for caller in paths {
            assert_eq!(
                policy.permit(&to("a.example"), Some(&lineage(&[caller]))).is_ok(),
                caller == path,
                "{path} {caller}"
            );
        }
        assert!(machine.asked.borrow().is_empty());
    }
}

#[test]
fn a_range_is_checked_as_in_a_file() {
    assert_eq!(parse_allowed_ip("10.1.2.3/16"), Ok("10.1.0.0/16".parse().unwrap()));
    for bad in ["127.0.0.1", "10.0.0/8"] {
        let loaded = load(endpoint(&format!("host: a.example, port: 443, allowed_ips: [{bad}]")));
        assert_eq!(parse_allowed_ip(bad).unwrap_err(), loaded.diagnostics[0].message());
    }
}

#[test]
fn any_public_is_the_last_resort_and_never_dodges_inspection() {
    let machine = Imaginary::default();
    let mut loader = Loader::new(&machine);
    for file in [
        endpoint("host: pinned.example, port: 443, allowed_ips: [10.0.0.1]"),
        rule("git", "host: plain.example, port: 443", "/usr/bin/git"),
        rule("git", "host: read.example, port: 443, access: read-only", "/usr/bin/git"),
        "version: 1\nnetwork_middlewares: {m: {middleware: openshell/regex, endpoints: {include: [m.example]}}}".into(),
    ] {
        loader.add_file("p.yaml", file.as_bytes());
    }
    loader.add_any_public("--learn");
    let policy = loads(loader.finish());
    for open in ["new.example:22", "plain.example", "read.example:80", "8.8.8.8"] {
        let grant = connect(&policy, open, "8.8.8.8").unwrap().targets()[0].grant().clone();
        assert_eq!((grant.rule(), grant.origin()), ("--learn", Origin::Proposed));
    }
    for closed in ["pinned.example", "read.example", "m.example", "localhost"] {
        assert!(connect(&policy, closed, "8.8.8.8").is_err(), "{closed}");
    }
    assert_eq!(refusal(connect(&policy, "new.example", "10.0.0.1")), Some(DenialKind::ProposedToPrivate));
}

#[test]
fn a_key_that_serde_json_reserves_is_kept_as_written() {
    let key = "$serde_json::private::RawValue";
    let rules = format!("rules: [allow: {{method: GET, path: /, query: {{'{key}': x}}}}]");
    let policy = policy(&endpoint(&format!("host: a.example, port: 443, {rules}")));
    assert_eq!(policy.grants().next().unwrap().restrictions()["rules"][0]["allow"]["query"][key], "x");
}
