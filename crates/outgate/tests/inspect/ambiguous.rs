//! What is sent is what was judged, and what has two readings is not sent.

use std::io::Read;
use std::sync::mpsc;

use crate::support::*;
use crate::*;

const PUBLIC: &str = "rules: [{allow: {method: '*', path: '/public/**'}}]";

fn request(line: &str, rest: &str) -> String {
    format!("{line} HTTP/1.1\r\nHost: {HOST}\r\n{rest}")
}

#[test]
fn the_server_gets_no_byte_of_an_ambiguous_request() {
    let bed = bed(PUBLIC);
    let (sender, received) = mpsc::channel();
    let server = bed.tcp("10.0.1.42:80", move |mut stream| {
        let mut bytes = [0; 200];
        let length = stream.read(&mut bytes).unwrap_or_default();
        sender.send(String::from_utf8_lossy(&bytes[..length]).into_owned()).map_err(std::io::Error::other)
    });
    let post = |rest: &str| request("POST /public/a", rest);
    let get = |path: &str| request(&format!("GET {path}"), "\r\n");
    let (chunked, padding) = ("Transfer-Encoding: chunked\r\n", format!("X-Pad: {}\r\n", "x".repeat(60_000)));
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let cases = [
        (400, post(&format!("Content-Length: 5\r\n{chunked}\r\n0\r\n\r\n"))),
        (400, post(&format!("{chunked}Content-Length: 5\r\n\r\n0\r\n\r\n"))),
        (400, post(&format!("{chunked}{padding}content-length: 5\r\n\r\n0\r\n\r\n"))),
        (400, post("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab")),
        (400, post("Content-Length: +1\r\n\r\na")),
        (400, post("Content-Length : 1\r\n\r\na")),
        (400, post("Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n")),
        (400, post(&format!("{chunked}{chunked}\r\n0\r\n\r\n"))),
        (400, post("Transfer-Encoding:\r\n chunked\r\n\r\n0\r\n\r\n")),
        (400, post(&format!("{chunked}\r\nzz\r\nab\r\n0\r\n\r\n"))),
        (400, post(&format!("{chunked}\r\n1\r\na\r\n1\r\nbc\r\n0\r\n\r\n"))),
        (400, post(&format!("{chunked}\r\n1\na\n0\n\n"))),
        (400, post(&format!("{chunked}\r\n10000000000000001\r\na\r\n0\r\n\r\n"))),
        (400, post(&format!("{upgrade}Content-Length: 1\r\n\r\na"))),
        (400, request("GET /public/a", &format!("{upgrade}Content-Length: 1\r\n\r\na"))),
        (400, request("GET /public/a", &format!("Host: {HOST}\r\n\r\n"))),
        (400, request("CONNECT other.example.com:80", "\r\n")),
        (403, request("GET http://other.example.com/public/a", "\r\n")),
        (403, get("/public/../secret")),
        (403, get("/public/%2e%2E/secret")),
        (403, get("/public/..;x/secret")),
        (400, get("/public/..%2fsecret")),
        (400, get("/public/a%2Fb")),
        (400, get("/public/../..")),
        (400, get("/public/a%00")),
    ];
    let replies = send_raw(&bed, "80", &cases.each_ref().map(|(_, request)| request));
    for ((status, request), reply) in cases.iter().zip(replies) {
        assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "{request:.200}\n{reply}");
    }
    assert_eq!(received.iter().take(server.connections()).collect::<String>(), "");
    assert_eq!(bed.records().iter().filter(|record| record.get("action") == "Denied").count(), cases.len());
}

#[test]
fn each_pipelined_request_is_read_and_judged_alone() {
    let bed = bed(PUBLIC);
    let server = bed.https("10.0.1.42:443");
    let sized = request("POST /public/sized", "Content-Length: 1\r\n\r\na");
    let chunked = request("POST /public/chunked", "Transfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\n\r\n");
    let both =
        request("POST /public/both", "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n");
    let secret = request("GET /secret", "\r\n");
    let replies =
        send_raw(&bed, "443", &[format!("{sized}{chunked}{secret}{sized}"), format!("{sized}{both}")]);
    let statuses = |reply: &str| reply.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..4]).collect::<String>();
    assert_eq!([statuses(&replies[0]), statuses(&replies[1])], ["200 200 403 ", "200 400 "]);
    assert_eq!(paths(&server), ["/public/sized", "/public/chunked", "/public/sized"]);
    assert_eq!(server.requests()[1].body, b"b");
}

#[test]
fn the_server_gets_the_canonical_path_and_no_hop_by_hop_header() {
    let bed = bed(PUBLIC);
    let server = bed.https("10.0.1.42:443");
    let headers = "Connection: close, Upgrade, X-Hop\r\nUpgrade: h2c\r\nX-Hop: 1\r\nx-ODD-case: kept\r\n\r\n";
    send_raw(&bed, "443", &[request(&format!("GET https://{HOST}/x/..//public/%61;v=1?q=%2e"), headers)]);
    let [seen] = &server.requests()[..] else { panic!("expected one request") };
    assert_eq!(seen.path, "/public/a?q=%2e");
    assert_eq!(seen.headers, [("Host".into(), HOST.into()), ("x-ODD-case".into(), "kept".into())]);
}

#[test]
fn a_host_or_authority_must_name_the_destination() {
    let bed = bed(EVERYTHING);
    let server = bed.https("10.0.1.42:443");
    for version in ["--http1.1", "--http2"] {
        let fetch = |host| {
            curl(
                &bed,
                &["--allow", "other.example.com"],
                &format!("{version} -H Host:{host} https://{HOST}/"),
            )
        };
        for host in ["other.example.com", "api.example.com:8443", "api.example.com.example.org", IP] {
            fetch(host).stdout_has("request_authority_mismatch").denial().reason_has(host);
        }
        assert_eq!(fetch("API.example.com.:443").allowed(), "hello from 10.0.1.42:443\n");
    }
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_server_name_must_name_the_destination() {
    let bed = bed(EVERYTHING);
    let server = bed.https("10.0.1.42:443");
    let arguments = format!("--connect-to ::{HOST}: -H Host:{HOST} https://other.example.com/");
    let fronted = curl(&bed, &["--allow", "other.example.com"], &arguments);
    fronted.denied("api.example.com:443", "policy").reason_has("other.example.com");
    assert!(server.requests().is_empty());
}

#[test]
fn another_protocol_is_refused() {
    let bed = bed(EVERYTHING);
    bed.echo("10.0.1.42:80");
    let script = format!("exec 3<>/dev/tcp/{HOST}/80; echo SSH-2.0-lab >&3; head -n1 <&3");
    let outcome = bed.inside(&["bash", "-c", &script]);
    outcome.denial().reason_has("does not speak HTTP");
    assert_eq!(outcome.stdout, "");
}
