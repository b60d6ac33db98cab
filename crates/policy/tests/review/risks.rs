//! The warnings of risk.

use outgate_policy::Loader;

use crate::support::*;

/// The warnings for a rule with these endpoints, each after its line.
fn risks(endpoints: &[&str]) -> Vec<String> {
    let text = endpoint(&endpoints.join("}\n      - {"));
    assert_eq!(rendered(&load(&text)), "", "only a loader that is asked warns of risks");
    let machine = Imaginary::default();
    let mut loader = Loader::new(&machine);
    loader.warn_of_risks(|name| ["co.uk", "com"].into_iter().find(|suffix| name.ends_with(suffix)));
    loader.add_file("p", text.as_bytes());
    let diagnostics = loader.finish().diagnostics;
    diagnostics.iter().map(|it| format!("{}: {}", it.location().unwrap().1, it.message())).collect()
}

#[test]
fn each_risk_is_named_once_at_its_line() {
    let get =
        |rest: &str| format!("host: a.x.com, port: 1, rules: [{{allow: {{method: GET, path: /a/b}}}}{rest}");
    let cases: [(&[&str], &str); 11] = [
        (&["host: '*.co.uk', port: 1"], "5: `*.co.uk` is a wildcard over a public suffix"),
        (&["host: 'api.*.com', port: 1"], "5: `api.*.com` is a wildcard over a public suffix"),
        (
            &["host: a.x.com, port: 1, access: read-only, enforcement: audit"],
            "5: the endpoint for `a.x.com` is left in audit",
        ),
        (&["host: a.x.com, port: 1, allowed_ips: [10.0.0.0/8]"], "5: `a.x.com` is declared, so it needs no"),
        (&["host: a.x.com, port: 1", "host: A.x.com, port: 1"], "6: the endpoint for `a.x.com` is shadowed"),
        (
            &["host: '*.x.com', port: 1", "host: '**.x.com', ports: [1, 2]"],
            "5: the endpoint for `*.x.com` is shadowed",
        ),
        (&["host: a.x.com, port: 1, allowed_ips: [public]", "host: a.x.com, port: 1"], "5: the endpoint"),
        (
            &["host: a.x.com, port: 1", "host: a.x.com, port: 1, access: read-only"],
            "whose request rules apply",
        ),
        (
            &[&get("]"), "host: a.x.com, port: 1, access: read-only"],
            "5: the endpoint for `a.x.com` is shadowed",
        ),
        (&[&get("], deny_rules: [{path: /a/**}]")], "`GET /a/b` is shadowed by the deny rule"),
        (&[&get(", {allow: {method: '*', path: /a/*}}]")], "`GET /a/b` is shadowed by the allow rule"),
    ];
    for (endpoints, wanted) in cases {
        let found = risks(endpoints);
        assert!(matches!(&found[..], [one] if one.contains(wanted)), "{endpoints:?}: {found:#?}");
    }
}

#[test]
fn what_has_a_purpose_is_left_alone() {
    let cases: [&[&str]; 8] = [
        &["host: '*.x.co.uk', port: 1"],
        &["host: a.x.com, port: 1", "host: '*.x.com', port: 1"],
        &["host: '**.x.com', port: 1", "host: '*.x.com', ports: [1, 2]"],
        &["host: a.x.com, port: 1, allowed_ips: [public]"],
        &["host: a.x.com, port: 1, allowed_ips: [10.0.0.0/8], advisor_proposed: true"],
        &["host: '*.x.com', port: 1, allowed_ips: [10.0.0.0/8]", "host: '*.x.com', port: 1"],
        &[
            "host: a.x.com, port: 1, access: read-only, deny_rules: [{path: /a}]",
            "host: a.x.com, port: 1, access: read-write",
        ],
        &["host: a.x.com, port: 1, rules: [{allow: {method: GET, path: /a/**}}], deny_rules: [{path: /a/*}]"],
    ];
    for endpoints in cases {
        assert_eq!(risks(endpoints), [""; 0], "{endpoints:?}");
    }
}
