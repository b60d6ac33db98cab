//! How addresses are classed, however they are written or wrapped.

use outgate_lab::{GATEWAY, HOST_ADDRESS, HOST_ADDRESS_V6};

use super::*;

/// Asserts that `ip` counts as private: a wildcard does not reach it, and a declared name does.
#[track_caller]
fn assert_private(bed: &Bed, ip: &str) {
    let server = site(bed, NAME, ip);
    bed.policy(&[rule("only", CURL, &[WILDCARD])]);
    bed.curl("http://app.example.com/").denied("app.example.com:80", "ssrf");
    assert_eq!(server.connections(), 0, "{ip}");
    bed.policy(&[rule("only", CURL, &[DECLARED])]);
    assert_eq!(bed.curl("http://app.example.com/").allowed(), hello(ip));
    bed.record().has(&[("unmapped.address_class", "private")]);
}

#[test]
fn ranges_that_are_not_globally_reachable_are_private() {
    let bed = Bed::new();
    for ip in
        ["172.16.0.5", "192.168.50.5", "100.64.0.5", "198.18.0.5", "203.0.113.5", "fd12::5", "2001:db8::5"]
    {
        assert_private(&bed, ip);
    }
}

#[test]
fn the_hosts_own_addresses_and_subnets_are_private() {
    let bed = Bed::new();
    bed.add_host_address("93.184.100.2", 24);
    bed.add_host_address("2a00:77:1::2", 64);
    for ip in ["93.184.100.2", "93.184.100.3", "2a00:77:1::2"] {
        assert_private(&bed, ip);
    }
    for ip in [HOST_ADDRESS.to_string(), HOST_ADDRESS_V6.to_string(), GATEWAY.to_string()] {
        assert_private(&bed, &ip);
    }
}

#[test]
fn a_wildcard_reaches_public_ipv6_addresses() {
    let bed = bed_with(&[WILDCARD]);
    for ip in ["2a00:77::5", "64:ff9b::5db8:d822"] {
        site(&bed, NAME, ip);
        assert_eq!(bed.curl("http://app.example.com/").allowed(), hello(ip));
    }
}

#[test]
fn an_ipv6_address_that_wraps_a_private_one_is_private() {
    let bed = Bed::new();
    for ip in ["64:ff9b::a00:12a", "2002:a00:12a::1", "2001:0:5db8:d822::f5ff:fed5"] {
        assert_private(&bed, ip);
    }

    let server = bed.http(&port_80(PRIVATE));
    bed.policy(&[rule("only", CURL, &[WILDCARD, &listing("port: 80", "public")])]);
    bed.dns().set(NAME, &["::ffff:10.0.1.42"]);
    bed.curl("http://app.example.com/").denied("app.example.com:80", "ssrf");
    assert_eq!(bed.curl("http://[::ffff:10.0.1.42]/").failure().denial().engine, "ssrf");
    assert_eq!(server.connections(), 0);
}

#[test]
fn every_form_of_the_hosts_loopback_is_forbidden() {
    let bed = bed_with(&[DECLARED]);
    let on_the_host = bed.http("[::]:80");
    let direct = ["127.9.9.9", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"];
    let wrapped = ["::127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::1", "2001:0:5db8:d822::80ff:fffe"];
    let mut servers = Vec::from(wrapped.map(|ip| bed.http(&port_80(ip))));
    servers.push(on_the_host);
    for ip in direct.into_iter().chain(wrapped) {
        bed.dns().set(NAME, &[ip]);
        bed.curl("http://app.example.com/").denied("app.example.com:80", "ssrf");
        bed.record().has(&[("unmapped.address_class", "forbidden")]);
    }
    assert!(servers.iter().all(|server| server.connections() == 0));
}

#[test]
fn among_mixed_answers_only_those_that_pass_are_dialled() {
    let bed = bed_with(&[WILDCARD]);
    let refused = [LOOPBACK, LINK_LOCAL, PRIVATE].map(|ip| bed.http(&port_80(ip)));
    let public = bed.http(&port_80(PUBLIC));
    bed.dns().set(NAME, &[LOOPBACK, LINK_LOCAL, PRIVATE, PUBLIC]);

    assert_eq!(bed.curl("http://app.example.com/").allowed(), hello(PUBLIC));
    bed.record().has(&[("dst_endpoint.ip", PUBLIC)]);

    // Nor are the others a fallback.
    public.stop();
    bed.curl("http://app.example.com/").failure();
    assert_eq!(refused.map(|server| server.connections()), [0; 3]);
}

#[test]
fn a_numeric_host_in_a_policy_is_an_address_in_any_spelling() {
    for spelling in ["167772458", "0xa.0x12a", "012.0.1.052"] {
        let bed = bed_with(&[&format!("host: '{spelling}', port: 80")]);
        bed.http(&port_80(PRIVATE));
        assert_eq!(bed.curl("http://10.0.1.42/").allowed(), hello(PRIVATE));
        assert_eq!(bed.dns().queries(), []);
    }
}

#[test]
fn a_numeric_name_asked_of_the_stub_resolver_does_not_get_round_the_guard() {
    let bed = bed_with(&[&listing("port: 80", "public")]);
    let servers = [LOOPBACK, PRIVATE].map(|ip| bed.http(&port_80(ip)));
    let query = bed.program("query.py");
    for spelling in ["2130706433", "0x7f.1", "127.1", "167772458", "0xa.0x12a"] {
        // Declining to answer is as good as refusing the connection.
        let script = format!(
            "ip=$({PYTHON} {query} A {spelling}); test -n \"$ip\" && curl -sS http://$ip/ || echo no"
        );
        assert_eq!(bed.script_inside(&[], &script).success().stdout, "no\n");
    }
    assert_eq!(servers.map(|server| server.connections()), [0; 2]);
    assert_eq!(bed.dns().queries(), []);
}

#[test]
fn retrying_a_link_local_address_gets_nowhere_and_is_told_why() {
    let bed = bed_with(&[DECLARED]);
    let server = bed.http(&port_80(LINK_LOCAL));

    let retries =
        bed.script_inside(&[], "for _ in $(seq 20); do curl -s http://169.254.77.7/ || echo refused; done");

    assert_eq!(retries.success().stdout, "refused\n".repeat(20));
    assert_eq!(server.connections(), 0);
    let denials = retries.denials();
    assert!((1..5).contains(&denials.len()), "repeats are folded: {retries}");
    denials[0].reason_has("no rule can allow");
    assert_eq!(bed.records().len(), 20);
}

#[test]
fn a_policy_that_lists_a_forbidden_address_does_not_load() {
    for ip in [LINK_LOCAL, LOOPBACK] {
        let bed = bed_with(&[&listing(DECLARED, ip)]);
        bed.inside(&["touch", "ran"]).exits(125).stderr_has(ip).stderr_has("allowed_ips");
        assert!(!bed.project().join("ran").exists());
    }
}
