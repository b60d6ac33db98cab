//! outgate verifies the server in the client's place.

use outgate_lab::Ca;

use crate::support::*;
use crate::*;

#[track_caller]
fn assert_refused(bed: &Bed, server: &Server, why: &str) {
    for version in ["--http1.1", "--http2"] {
        // The client's own leniency makes no difference.
        let outcome = curl(bed, &[], &format!("{version} --insecure -w %{{http_code}} https://{HOST}/"));
        outcome.stdout_has("upstream_unreachable").stdout_has("}502");
        outcome.stderr_has("the server's certificate is not trusted").stderr_has(why);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_private_ca_is_trusted_only_when_it_is_named() {
    let (bed, company) = (bed(EVERYTHING), Ca::new("Company CA"));
    bed.write("company.pem", company.pem());
    let server = bed.https_as("10.0.1.42:443", move |name| company.issue(name));
    assert_refused(&bed, &server, "--ca");
    let outcome = curl(&bed, &["--ca", "company.pem"], &format!("https://{HOST}/"));
    assert_eq!(outcome.allowed(), "hello from 10.0.1.42:443\n");
    assert_eq!(server.requests()[0].server_name.as_deref(), Some(HOST));
}

#[test]
fn an_expired_certificate_is_refused() {
    let bed = bed(EVERYTHING);
    let identity = bed.ca().issue_until(HOST, 2001);
    assert_refused(&bed, &bed.https_as("10.0.1.42:443", move |_| identity.clone()), "expired");
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    let bed = bed(EVERYTHING);
    let identity = bed.ca().issue("other.example.com");
    assert_refused(&bed, &bed.https_as("10.0.1.42:443", move |_| identity.clone()), "other.example.com");
}

#[test]
fn a_server_without_tls_gets_no_request_that_came_with_it() {
    let bed = bed(EVERYTHING);
    bed.tcp("10.0.1.42:443", |mut stream| std::io::Write::write_all(&mut stream, b"HTTP/1.1 200 OK\r\n\r\n"));
    curl(&bed, &[], &format!("https://{HOST}/")).stdout_has("the TLS handshake with the server failed");
}

#[test]
fn an_address_is_verified_like_a_name() {
    let bed = Bed::new();
    for (ip, address) in [(IP, "10.0.1.42:443"), ("fd12::5", "[fd12::5]:443")] {
        bed.https(address);
        bed.policy(&[rule("api", CURL, &[&format!("host: '{ip}', port: 443, {EVERYTHING}")])]);
        assert_eq!(bed.curl(&format!("https://{address}/")).allowed(), format!("hello from {address}\n"));
    }
}

#[test]
fn a_client_that_rejects_the_runs_ca_is_explained() {
    let bed = bed(EVERYTHING);
    bed.https("10.0.1.42:443");
    bed.write("pinned.pem", bed.ca().pem());
    let outcome = curl(&bed, &[], &format!("--cacert pinned.pem --capath /none https://{HOST}/"));
    outcome.failure().stderr_has("rejected outgate's CA");
}
