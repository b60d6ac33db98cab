//! What the client reads and the log holds when a request is judged.

use crate::support::*;
use crate::*;

const READ_ONLY: &str = "access: read-only";

#[test]
fn a_refusal_is_json_in_every_version() {
    let bed = bed(READ_ONLY);
    let servers = [bed.http("10.0.1.42:80"), bed.https("10.0.1.42:443")];
    for (start, port) in [
        ("--http1.1 https", "443"),
        ("--http2 https", "443"),
        ("--http1.0 https", "443"),
        ("--http1.0 http", "80"),
        ("--http2-prior-knowledge http", "80"),
    ] {
        let outcome = curl(&bed, &[], &format!("-i -d title=x {start}://{HOST}/issues?token=private"));
        let (head, body) = outcome.success().stdout.split_once("\r\n\r\n").unwrap();
        for line in [" 403 ", "x-openshell-policy: api", "content-type: application/json"] {
            assert!(head.to_lowercase().contains(line), "{head}");
        }
        let fields = [
            ("error", "policy_denied"),
            ("policy", "api"),
            ("rule", "POST /issues"),
            ("host", HOST),
            ("port", port),
            ("binary", CURL),
        ];
        Record::parse(body).has(&fields);
        assert_eq!(outcome.denial().engine, "l7");
        assert!(
            !(outcome.to_string() + &bed.read(bed.log())).replace(&outcome.command, "").contains("token=")
        );
    }
    assert!(servers.iter().all(|server| server.requests().is_empty()));
}

#[test]
fn a_refusal_of_head_has_no_body() {
    let bed = bed("rules: [{allow: {method: POST, path: /}}]");
    bed.https("10.0.1.42:443");
    let outcome = curl(&bed, &[], &format!("--http2 --head -o /dev/null -w %{{http_code}} https://{HOST}/"));
    assert_eq!(outcome.success().stdout, "403");
}

#[test]
fn a_client_in_the_middle_of_an_upload_reads_the_refusal() {
    let bed = bed(READ_ONLY);
    let server = bed.https("10.0.1.42:443");
    let body = "x".repeat(30 << 20);
    let head = format!("PUT / HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {}\r\n\r\n", body.len());
    assert!(send_raw(&bed, "443", &[head + &body])[0].contains("policy_denied"));
    bed.write("large", body);
    curl(&bed, &[], &format!("--http2 -T large https://{HOST}/")).success().stdout_has("policy_denied");
    let expecting = format!("--http1.1 --expect100-timeout 50 -T large -w %{{size_upload}} https://{HOST}/");
    assert!(curl(&bed, &[], &expecting).stdout_has("policy_denied").stdout.ends_with("}0"));
    assert!(server.requests().is_empty());
}

#[test]
fn a_head_over_128_kib_passes_in_neither_direction() {
    use std::io::{Read, Write};
    let head = |start: &str, length: usize| format!("{start}\r\nA: {}\r\n\r\n", "b".repeat(length));
    let get = format!("GET / HTTP/1.1\r\nHost: {HOST}\r\nConnection: close");
    for (sent, answered, status) in [(130_000, 130_000, "204"), (132_000, 1, "431"), (1, 132_000, "502")] {
        let bed = bed(EVERYTHING);
        bed.tcp("10.0.1.42:80", move |mut stream| {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                let mut byte = [0];
                stream.read_exact(&mut byte)?;
                request.extend(byte);
            }
            stream.write_all(head("HTTP/1.1 204 No Content", answered).as_bytes())
        });
        assert_eq!(&send_raw(&bed, "80", &[head(&get, sent)])[0][9..12], status);
    }
}

#[test]
fn each_request_has_a_record() {
    let bed = bed("access: read-only, deny_rules: [{path: /b}]");
    bed.https("10.0.1.42:443");
    curl(&bed, &[], &format!("https://{HOST}/%61?token=private https://{HOST}/b")).success();
    let [connection, allowed, denied] = &bed.records()[..] else { panic!("{}", bed.read(bed.log())) };
    connection.has(&[("class_uid", "4001"), ("action", "Allowed")]);
    for (record, action, path) in [(allowed, "Allowed", "/a"), (denied, "Denied", "/b")] {
        record.has(&[
            ("class_uid", "4002"),
            ("action", action),
            ("http_request.http_method", "GET"),
            ("http_request.url.scheme", "https"),
            ("http_request.url.path", path),
            ("dst_endpoint.domain", HOST),
            ("dst_endpoint.ip", IP),
            ("actor.process.file.path", CURL),
            ("firewall_rule.name", "api"),
            ("firewall_rule.type", "l7"),
        ]);
    }
    assert!(!bed.read(bed.log()).contains("token="));
}

#[test]
fn audit_mode_logs_a_violation_but_still_refuses_what_is_ambiguous() {
    let bed = bed("access: read-only, enforcement: audit");
    let server = bed.https("10.0.1.42:443");
    let outcome = curl(&bed, &[], &format!("-d x https://{HOST}/issues"));
    assert_eq!(outcome.stderr_has("AUDITED").allowed(), "hello from 10.0.1.42:443\n");
    bed.records()[1].has(&[("action", "Allowed"), ("disposition", "Logged"), ("activity_name", "Post")]);
    curl(&bed, &[], &format!("https://{HOST}/a%2Fb")).stdout_has("allow_encoded_slash");
    curl(&bed, &[], &format!("-H Host:other.example.com https://{HOST}/"))
        .stdout_has("request_authority_mismatch");
    assert_eq!(paths(&server), ["/issues"]);
}
