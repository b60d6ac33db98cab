use std::collections::HashSet;

use outgate_policy::*;

use crate::support::*;

#[test]
fn each_refusal_has_its_own_reason_and_hint() {
    let host = "a.corp.example";
    let denied = |keys: &str, binaries, answer| {
        connect(&policy(&rule("r", keys, binaries)), host, answer).unwrap_err()
    };
    let named = |keys: &str, answer| denied(&format!("host: {host}, port: 443, {keys}"), CURL, answer);
    let plain = policy(&endpoint("host: a.corp.example, port: 443"));
    let changed = [Executable { path: CURL.into(), integrity: Integrity::Changed }];
    let fronted = plain.check_server_name(
        &"b.example".parse().unwrap(),
        "8.8.8.8:443".parse().unwrap(),
        &lineage(&[CURL]),
        &[],
    );
    let cases = [
        (denied("host: b.example, port: 443", CURL, "8.8.8.8"), "policy: no rule allows a.corp.example"),
        (
            denied("host: '*.corp.example', ports: [8443, 80]", CURL, "8.8.8.8"),
            "policy: port 443 of a.corp.example is not allowed, only ports 80, 8443",
        ),
        (
            denied("host: a.corp.example, port: 443", "/usr/bin/git, /opt/**", "8.8.8.8"),
            "policy: /usr/bin/curl may not reach a.corp.example, which is allowed only for /opt/**, /usr/bin/git",
        ),
        (
            plain.permit(&to(host), Some(&changed)).unwrap_err(),
            "policy: /usr/bin/curl is listed for a.corp.example, but the file has changed since the sandbox started",
        ),
        (
            denied("host: a.corp.example, port: 443", "", "8.8.8.8"),
            "policy: the rule for a.corp.example has no binaries that can match, so it grants nothing",
        ),
        (
            denied("host: '*.corp.example', port: 443", CURL, "10.0.1.42"),
            "ssrf: a.corp.example resolves to internal address 10.0.1.42, connection rejected",
        ),
        (
            named("advisor_proposed: true", "10.0.1.42"),
            "ssrf: a.corp.example resolves to internal address 10.0.1.42, connection rejected",
        ),
        (
            named("allowed_ips: [public]", "10.0.1.42"),
            "ssrf: a.corp.example resolves to internal address 10.0.1.42, but its allowed_ips admit public addresses only",
        ),
        (
            named("allowed_ips: [10.20.0.5]", "10.20.0.6"),
            "ssrf: a.corp.example resolves to internal address 10.20.0.6, which is outside its allowed_ips: 10.20.0.5/32",
        ),
        (
            named("allowed_ips: [0.0.0.0/0]", "10.0.1.42"),
            "ssrf: a.corp.example resolves to internal address 10.0.1.42, but 0.0.0.0/0 in its allowed_ips is not wholly private",
        ),
        (
            named("", "127.0.0.1"),
            "ssrf: a.corp.example resolves to loopback address 127.0.0.1; no rule can allow it",
        ),
        (
            connect(&plain, "169.254.77.7", "169.254.77.7").unwrap_err(),
            "ssrf: the destination is link-local address 169.254.77.7; no rule can allow it",
        ),
        (
            named("protocol: sql, access: read-only", "8.8.8.8"),
            "l7: the policy for a.corp.example asks for SQL rules, which outgate cannot enforce",
        ),
        (
            fronted.unwrap_err(),
            "policy: the TLS hello names b.example, which this program may not reach at 8.8.8.8 port 443 (domain fronting)",
        ),
    ];
    let mut hints = HashSet::new();
    for (denial, expected) in cases {
        assert_eq!(format!("{}: {}", denial.engine().as_str(), denial.reason()), expected);
        let hint = denial.hint();
        assert!(!hint.contains(".example"), "a hint must not offer the host to paste: {hint}");
        assert!(hints.insert(hint), "{expected}");
    }
}

#[test]
fn a_private_answer_is_reported_ahead_of_a_forbidden_one() {
    let permit =
        policy(&endpoint("host: '*.b.example', port: 443")).permit(&to("a.b.example"), None).unwrap();
    let denial = permit.vet(&["::1", "10.0.1.42"].map(ip), &[]).unwrap_err();
    assert_eq!(denial.address(), Some((ip("10.0.1.42"), Class::Private)));
    assert!(denial.hint().contains("rule `r` (0.yaml:5)"));
}

#[test]
fn reasons_stay_short_and_printable() {
    let host = format!("{0}.{0}.{0}.{1}.b.example", "x".repeat(63), "y".repeat(50));
    let policy = policy(&rule(
        "r",
        "host: '**.b.example', ports: [1, 2, 3, 4, 5, 6, 7, 443]",
        &format!("{CURL}, /{}", "é".repeat(900)),
    ));
    let program = format!("/\x1b[2J\u{202e}{}", "z".repeat(4000));
    for (denial, part) in [
        (
            connect(&policy, &host, "fd00:1111:2222:3333:4444:5555:6666:7777").unwrap_err(),
            ":7777, connection rejected",
        ),
        (
            connect(&policy, &format!("{host}:9"), "8.8.8.8").unwrap_err(),
            "only ports 1, 2, 3, 4, 5, 6 and others",
        ),
        (policy.permit(&to(&host), Some(&lineage(&[&program]))).unwrap_err(), "only for /usr/bin/curl"),
    ] {
        let reason = denial.reason();
        assert!(
            reason.len() < 256 && reason.contains(part) && !reason.contains(['\x1b', '\u{202e}']),
            "{reason}"
        );
    }
}

#[test]
fn decisions_cross_threads() {
    fn across<T: Send + Sync + 'static>(value: T) -> T {
        std::thread::spawn(|| value).join().unwrap()
    }
    let policy = across(policy(&endpoint("host: a.example, port: 443")));
    assert!(across(policy.permit(&to("a.example"), None)).is_ok());
    assert!(across(connect(&policy, "b.example", "8.8.8.8")).is_err());
}
