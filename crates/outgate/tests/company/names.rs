//! `--proxy-resolves`: which names reach the proxy unchecked.

use super::proxy::*;
use super::*;

const FETCH: &str = "curl -sS https://outside.example.com";
const RESOLVES: &str = "--proxy-resolves";

with_each_proxy![a_name_that_only_the_proxy_knows_needs_the_flag];

fn a_name_that_only_the_proxy_knows_needs_the_flag(kind: Kind) {
    let bed = bed(&["host: outside.example.com, ports: [80, 443]", "host: api.example.com, port: 443"]);
    bed.https("93.184.216.34:443");
    let plain = bed.http("93.184.216.34:80");
    let proxy = Proxy::start(&bed, kind, &["only-443", "only-names"]);

    proxy.run(&[], FETCH).failure().stderr_has("start outgate with --proxy-resolves");
    proxy.run(&[], "curl -sS https://api.example.com").failure().stderr_has("see --proxy-resolves");

    let looks_up = format!("{PYTHON} {} {OUTSIDE} --public-only", bed.program("fetch.py"));
    let asked = bed.dns().queries().len();
    let fetched = proxy.run(&[RESOLVES], &format!("{FETCH}; {looks_up}"));
    assert_eq!(fetched.allowed(), hello(PUBLIC, 443) + &hello(PUBLIC, 80));
    fetched.stderr_has("outgate cannot check their addresses");
    assert_eq!(bed.dns().queries().len(), asked);
    assert_eq!(plain.requests()[0].header("host"), Some(OUTSIDE));
    bed.records()[0].has(&[("dst_endpoint.domain", OUTSIDE), ("dst_endpoint.ip", "")]);
    proxy.logged("CONNECT outside.example.com:443 200");
}

#[test]
fn other_grants_keep_the_address_check_unless_the_name_is_listed() {
    for endpoint in [
        "host: '*.example.com', port: 443",
        "host: outside.example.com, port: 443, advisor_proposed: true",
        "host: outside.example.com, port: 443, allowed_ips: [public]",
    ] {
        let bed = bed(&[endpoint]);
        bed.https("93.184.216.34:443");
        let proxy = Proxy::start(&bed, Kind::Mock, &[]);

        proxy
            .run(&["--proxy-resolves=other.example.com"], FETCH)
            .failure()
            .stderr_has("list it in --proxy-resolves=NAME");
        bed.dns().set(OUTSIDE, &[PRIVATE]);
        proxy.run(&[RESOLVES], FETCH).denied("outside.example.com:443", "ssrf");
        bed.dns().set(OUTSIDE, &[PUBLIC]);
        proxy.run(&[RESOLVES], FETCH).allowed();
        assert_eq!(proxy.log(), "CONNECT 93.184.216.34:443 200\n", "{endpoint}");

        proxy.run(&["--proxy-resolves=a.example.com,Outside.example.com"], FETCH).allowed();
        proxy.logged("CONNECT outside.example.com:443 200");
    }
}

#[test]
fn listing_a_name_grants_nothing_and_lifts_no_pin() {
    let bed = bed(&["host: outside.example.com, port: 443, allowed_ips: [93.184.216.0/24]"]);
    let proxy = Proxy::start(&bed, Kind::Mock, &[]);
    let listed = ["--proxy-resolves=outside.example.com,api.example.com"];

    proxy.run(&listed, FETCH).failure().stderr_has("allowed_ips need an address");
    proxy.run(&listed, "curl -sS https://api.example.com").denied("api.example.com:443", "policy");
    assert_eq!(proxy.log(), "");
}

#[test]
fn a_learned_name_is_not_passed_on() {
    let bed = bed(&["host: api.example.com, port: 443"]);
    let proxy = Proxy::start(&bed, Kind::Mock, &[]);

    proxy.run(&[RESOLVES, "--learn", "draft.yaml"], FETCH).failure().stderr_has("could not resolve");
    assert_eq!(proxy.log(), "");
}

#[test]
fn no_answer_from_the_resolver_makes_a_name_pass_unchecked() {
    let bed = bed(&["host: '*.example.com', port: 443"]);
    let server = bed.https("93.184.216.34:443");
    // The address that stands in for a listed name's.
    bed.dns().set(OUTSIDE, &["2000::"]);
    bed.make_unroutable("2000::");
    let proxy = Proxy::start(&bed, Kind::Mock, &[]);

    proxy.run(&[], FETCH).failure();
    assert_eq!((&*proxy.log(), server.connections()), ("CONNECT [2000::]:443 503\n", 0));
}

#[test]
fn an_exception_is_still_looked_up_and_checked() {
    let bed = bed(&["host: api.example.com, port: 443"]);
    bed.dns().set(HOST, &["127.0.0.1"]);
    let proxy = Proxy::start(&bed, Kind::Mock, &[]);

    proxy
        .run_with(&[("no_proxy", HOST)], &[RESOLVES], "curl -sS https://api.example.com")
        .denied("api.example.com:443", "ssrf");
    bed.sandbox(&[RESOLVES], &["true"]).run().exits(125).stderr_has("needs a proxy");
}

#[test]
fn to_a_guardrail_an_unknown_address_is_private() {
    let bed = bed(&["host: outside.example.com, port: 443"]);
    let proxy = Proxy::start(&bed, Kind::Mock, &[]);

    for (file, message) in
        [("private-hosts.rego", "only for hosts under"), ("networks.rego", "may be in production")]
    {
        let flags = ["--proxy-resolves=outside.example.com", "--rego", example(&bed, file)];
        proxy.run(&flags, FETCH).failure().stderr_has("A guardrail keeps").stderr_has(message);
    }
    assert_eq!(proxy.log(), "");
}
