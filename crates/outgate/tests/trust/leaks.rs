//! The trust that one grant has never passes to another. In each test a trusted connection comes first, in the
//! same run, so that nothing remembered from it can help the second.

use super::*;

const OTHER_DECLARED: &str = "host: other.example.com, port: 80";

/// Runs `trusted`, which must connect, then curl, which must be kept from `app.example.com` at the same address.
#[track_caller]
fn assert_no_leak(bed: &Bed, flags: &[&str], trusted: &str) {
    let servers = [site(bed, NAME, PRIVATE), bed.http("10.0.1.42:81")];
    bed.dns().set("other.example.com", &[PRIVATE]);

    let both = bed.script_inside(flags, &format!("{trusted}; curl -sS http://app.example.com/"));

    both.stdout_has("hello from 10.0.1.42").denied("app.example.com:80", "ssrf");
    assert_eq!(servers.iter().map(Server::connections).sum::<usize>(), 1);
    assert_eq!(
        bed.records().iter().map(|record| record.get("action")).collect::<Vec<_>>(),
        ["Allowed", "Denied"]
    );
}

#[test]
fn not_through_a_shared_rule() {
    for untrusted in [PROPOSED, WILDCARD] {
        assert_no_leak(&bed_with(&[OTHER_DECLARED, untrusted]), &[], "curl -sS http://other.example.com/");
    }
}

#[test]
fn not_through_a_rule_name_that_two_files_share() {
    let bed = bed_with(&[OTHER_DECLARED]);
    bed.write("declared.yaml", bed.read(support::POLICY));
    bed.policy(&[rule("only", CURL, &[PROPOSED])]);
    assert_no_leak(&bed, &["--policy", "declared.yaml"], "curl -sS http://other.example.com/");
}

#[test]
fn not_from_another_program() {
    let bed = Bed::new();
    bed.policy(&[rule("theirs", PYTHON, &[DECLARED]), rule("everyone", ANY_PROGRAM, &[PROPOSED])]);
    assert_no_leak(&bed, &[], &format!("{PYTHON} {} {NAME}", bed.program("fetch.py")));
}

#[test]
fn not_from_another_port() {
    assert_no_leak(
        &bed_with(&[PROPOSED]),
        &["--allow", "app.example.com:81"],
        "curl -sS http://app.example.com:81/",
    );
}

#[test]
fn not_from_the_address_declared_as_a_literal() {
    assert_no_leak(&bed_with(&["host: 10.0.1.42, port: 80", WILDCARD]), &[], "curl -sS http://10.0.1.42/");
}

#[test]
fn not_from_another_endpoints_address_list() {
    let bed = bed_with(&[&listing(OTHER_DECLARED, "10.0.0.0/8"), PROPOSED]);
    assert_no_leak(&bed, &[], "curl -sS http://other.example.com/");
}

#[test]
fn not_to_a_tls_server_name_on_a_trusted_connection() {
    let bed = bed_with(&[
        "host: other.example.com, port: 443",
        "host: app.example.com, port: 443, advisor_proposed: true",
    ]);
    let server = bed.https("10.0.1.42:443");
    bed.dns().set(NAME, &[PRIVATE]);
    bed.dns().set("other.example.com", &[PRIVATE]);
    let through_other = |name| {
        bed.inside(&[CURL, "-sS", "--connect-to", "::other.example.com:", &format!("https://{name}/")])
    };

    through_other("other.example.com").allowed();
    for name in [NAME, "unlisted.example.com"] {
        let fronted = through_other(name);
        fronted.failure().stderr_has(name).denial();
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_stricter_grant_takes_nothing_from_a_declared_one() {
    let public_only = listing(DECLARED, "public");
    for endpoints in
        [[PROPOSED, WILDCARD, &public_only, DECLARED], [DECLARED, &public_only, WILDCARD, PROPOSED]]
    {
        let bed = bed_with(&endpoints);
        site(&bed, NAME, PRIVATE);
        assert_eq!(bed.curl("http://app.example.com/").allowed(), hello(PRIVATE));
        bed.record().has(&[("unmapped.origin", "declared")]);
    }
}
