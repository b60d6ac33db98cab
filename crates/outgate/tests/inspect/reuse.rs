//! A connection that is kept open skips no check, and outlives the server's.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::sync::mpsc;

use crate::support::*;
use crate::*;

/// A client that has one connection and never makes another.
struct Client(Running);

impl Client {
    fn new(bed: &Bed, scheme: &str) -> Client {
        Client(bed.sandbox(&[], &[PYTHON, bed.program("keep_alive.py"), scheme, HOST]).start())
    }

    fn ask(&mut self, request: &str) -> String {
        self.0.send_line(request);
        self.0.read_line()
    }
}

/// A server that answers one request with its address and hangs up unannounced. It then sends a message.
fn hasty(bed: &Bed, address: &'static str) -> (Server, mpsc::Receiver<()>) {
    let (sender, closed) = mpsc::channel();
    let server = bed.tcp(address, move |stream| {
        let mut lines = BufReader::new(&stream).lines();
        lines.by_ref().map_while(Result::ok).find(String::is_empty);
        write!(&stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{address}", address.len())?;
        stream.shutdown(Shutdown::Write)?;
        lines.map_while(Result::ok).for_each(drop);
        sender.send(()).map_err(std::io::Error::other)
    });
    (server, closed)
}

#[test]
fn a_reload_applies_to_the_next_request_on_an_open_connection() {
    let bed = bed("access: read-only");
    let server = bed.https("10.0.1.42:443");
    let mut client = Client::new(&bed, "https");
    assert_eq!(client.ask("GET /a"), "200 hello from 10.0.1.42:443");
    reload(&bed, "access: read-write, deny_rules: [{path: /a}]");
    assert_eq!(client.ask("POST /b"), "200 hello from 10.0.1.42:443");
    assert!(client.ask("GET /a").starts_with("403 {"));
    assert_eq!((paths(&server), server.connections()), (vec!["/a".into(), "/b".into()], 1));
}

#[test]
fn a_reload_that_refuses_the_address_closes_the_connection() {
    let bed = bed(EVERYTHING);
    let server = bed.https("10.0.1.42:443");
    let mut client = Client::new(&bed, "https");
    client.ask("GET /a");
    reload(&bed, &format!("{EVERYTHING}, allowed_ips: [10.9.0.0/24]"));
    assert_eq!(client.ask("GET /b"), "closed");
    assert_eq!(paths(&server), ["/a"]);
}

#[test]
fn a_server_that_closes_idle_connections_is_dialled_again() {
    let bed = bed(EVERYTHING);
    let (server, closed) = hasty(&bed, "10.0.1.42:80");
    let mut client = Client::new(&bed, "http");
    for request in ["GET /", "POST /", "POST /", "GET /"] {
        assert_eq!(client.ask(request), "200 10.0.1.42:80");
        closed.recv_timeout(outgate_lab::TIME_LIMIT).unwrap();
    }
    assert_eq!(server.connections(), 4);
}

#[test]
fn a_post_that_the_server_may_have_acted_on_is_not_repeated() {
    let bed = bed(EVERYTHING);
    let server = bed.tcp("10.0.1.42:80", |stream| stream.peek(&mut [0]).map(drop));
    assert!(Client::new(&bed, "http").ask("POST /").starts_with("502 {"));
    assert_eq!(server.connections(), 1);
}

/// Moves the name to another server while a client is connected, and returns the first answer that differs.
fn after_a_move(bed: &Bed) -> (String, Server) {
    let (_first, second) = (hasty(bed, "10.0.1.42:80"), bed.http("10.0.2.42:80"));
    let mut client = Client::new(bed, "http");
    assert_eq!(client.ask("GET /"), "200 10.0.1.42:80");
    bed.dns().set(HOST, &["10.0.2.42"]);
    let answer = eventually("the new address", || {
        Some(client.ask("GET /")).filter(|answer| answer != "200 10.0.1.42:80")
    });
    client.0.finish().success();
    (answer, second)
}

#[test]
fn a_name_that_moves_to_a_refused_address_is_not_followed() {
    let bed = bed(&format!("{EVERYTHING}, allowed_ips: [10.0.1.0/24]"));
    let (answer, second) = after_a_move(&bed);
    assert!(answer.starts_with("403 {"), "{answer}");
    assert_eq!(second.connections(), 0);
    bed.records().last().unwrap().has(&[("action", "Denied"), ("firewall_rule.type", "ssrf")]);
}

#[test]
fn a_request_is_judged_for_the_address_that_would_carry_it() {
    let bed = bed(EVERYTHING);
    let endpoint = |keys| format!("host: {HOST}, port: 80, {keys}");
    let old = endpoint("allowed_ips: [10.0.1.0/24], access: read-only");
    let new = endpoint("allowed_ips: [10.0.2.0/24], rules: [{allow: {method: GET, path: /other}}]");
    bed.policy(&[rule("old", ANY_PROGRAM, &[&old]), rule("new", ANY_PROGRAM, &[&new])]);
    let (answer, second) = after_a_move(&bed);
    assert!(answer.starts_with("403 {"), "{answer}");
    assert_eq!((second.connections(), second.requests().len()), (1, 0));
}
