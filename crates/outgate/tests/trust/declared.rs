//! Declared hosts as people write them.

use super::*;

#[test]
fn an_internal_https_server_needs_only_its_name_in_the_policy() {
    let bed = bed_with(&["host: mcp-internal.corp.example.com, port: 8443"]);
    let server = bed.https("10.0.1.42:8443");
    bed.dns().set("mcp-internal.corp.example.com", &[PRIVATE]);

    let curl = bed.curl("https://mcp-internal.corp.example.com:8443/");

    assert_eq!(curl.allowed(), "hello from 10.0.1.42:8443\n");
    assert_eq!(curl.stderr, "");
    assert_eq!(server.requests()[0].server_name.as_deref(), Some("mcp-internal.corp.example.com"));
}

#[test]
fn private_hosts_connect_at_once_while_their_other_ports_and_neighbours_do_not() {
    let hosts = [
        ("dns.example.com", "10.20.0.5", "10.20.0.6"),
        ("hosts-file.example.com", "10.20.1.5", "10.20.1.6"),
        ("shared.example.com", "100.64.0.5", "100.64.0.6"),
        ("192.168.50.5", "192.168.50.5", "192.168.50.6"),
    ];
    let endpoints = hosts.map(|(host, ..)| format!("host: {host}, port: 80"));
    let bed = bed_with(&endpoints.each_ref().map(String::as_str));
    bed.dns().set("dns.example.com", &["10.20.0.5"]);
    bed.dns().set("shared.example.com", &["100.64.0.5"]);
    bed.set_hosts("10.20.1.5 hosts-file.example.com");

    for (host, ip, neighbour) in hosts {
        let servers = [port_80(ip), format!("{ip}:81"), port_80(neighbour)].map(|address| bed.http(&address));
        assert_eq!(bed.curl(&format!("http://{host}/")).allowed(), hello(ip));
        for target in [format!("{host}:81"), port_80(neighbour)] {
            bed.curl(&format!("http://{target}/")).denied(&target, "policy");
        }
        assert_eq!(servers.map(|server| server.connections()), [1, 0, 0]);
    }
}

#[test]
fn a_host_on_the_command_line_is_declared() {
    let bed = Bed::new();
    let server = bed.https("10.0.1.42:443");
    bed.dns().set(NAME, &[PRIVATE]);
    let curl_allowing =
        |host| bed.sandbox(&["--allow", host], &[CURL, "-sS", "https://app.example.com/"]).run();

    assert_eq!(curl_allowing(NAME).allowed(), "hello from 10.0.1.42:443\n");
    bed.record().has(&[("unmapped.origin", "declared"), ("unmapped.address_class", "private")]);
    curl_allowing("*.example.com").denied("app.example.com:443", "ssrf");
    curl_allowing("app.example.com:80").denied("app.example.com:443", "policy");
    assert_eq!(server.connections(), 1);
}

#[test]
fn letter_case_and_a_trailing_dot_make_no_difference() {
    let bed = bed_with(&["host: App.Example.COM., port: '80'"]);
    site(&bed, NAME, PRIVATE);
    for url in ["http://app.example.com/", "http://APP.example.com./"] {
        assert_eq!(bed.curl(url).allowed(), hello(PRIVATE));
        bed.record().has(&[("dst_endpoint.domain", NAME)]);
    }
}

#[test]
fn a_public_only_name_follows_public_addresses_and_is_kept_off_private_ones() {
    let bed = bed_with(&["host: partner.example.com, port: 80, allowed_ips: [public]", DECLARED]);
    for ip in [PUBLIC, "93.184.217.34"] {
        site(&bed, "partner.example.com", ip);
        assert_eq!(bed.curl("http://partner.example.com/").allowed(), hello(ip));
    }

    let private = site(&bed, "partner.example.com", "10.20.0.5");
    let denial = bed.curl("http://partner.example.com/").denied("partner.example.com:80", "ssrf");
    denial.reason_has("10.20.0.5").reason_has("public");
    assert_eq!(private.connections(), 0);

    bed.dns().set(NAME, &["10.20.0.5"]);
    assert_eq!(bed.curl("http://app.example.com/").allowed(), hello("10.20.0.5"));
}
