//! Names: when they are looked up, what the sandbox is told, and answers that change.

mod support;

use std::io::{Read, Write};
use std::time::Duration;

use outgate_lab::{Record, RecordType};
use support::{ANY_PROGRAM, Bed, CURL, Denials, Outcome, PYTHON, Run, Running, eventually, rule};

fn bed_with(endpoints: &[&str]) -> Bed {
    let bed = Bed::new();
    bed.policy(&[rule("only", ANY_PROGRAM, endpoints)]);
    bed
}

fn query(bed: &Bed, kind: &str, name: &str) -> Outcome {
    bed.inside(&[PYTHON, bed.program("query.py"), kind, name])
}

/// One sandbox that fetches from `mcp.example.com` whenever it is asked to.
struct Poller(Running);

impl Poller {
    fn start(bed: &Bed) -> Self {
        let script = "while read -r _; do curl -s http://mcp.example.com/ || echo refused; done";
        Self(bed.sandbox(&[], &["sh", "-c", script]).start())
    }

    fn poll(&mut self) -> String {
        self.0.send_line("");
        self.0.read_line()
    }

    /// Polls until the result is no longer `old`, which may take a few seconds and no more.
    #[track_caller]
    fn next_after(&mut self, old: &str) -> String {
        let started = std::time::Instant::now();
        let new = eventually("the result to change", || Some(self.poll()).filter(|result| result != old));
        assert!(started.elapsed() < Duration::from_secs(10), "the old answer lasted {:?}", started.elapsed());
        new
    }
}

#[test]
fn a_declared_name_is_followed_when_it_moves_but_not_to_loopback() {
    let bed = bed_with(&["host: mcp.example.com, port: 80"]);
    let [_, _, loopback] = ["10.20.0.5:80", "10.20.0.6:80", "127.0.0.1:80"].map(|address| bed.http(address));
    bed.dns().set("mcp.example.com", &["10.20.0.5"]);
    let mut poller = Poller::start(&bed);
    assert_eq!(poller.poll(), "hello from 10.20.0.5:80");

    bed.dns().set("mcp.example.com", &["10.20.0.6"]);
    assert_eq!(poller.next_after("hello from 10.20.0.5:80"), "hello from 10.20.0.6:80");

    bed.dns().set("mcp.example.com", &["127.0.0.1"]);
    assert_eq!(poller.next_after("hello from 10.20.0.6:80"), "refused");

    let denial = poller.0.finish().success().denial();
    assert_eq!(denial.reason_has("127.0.0.1").engine, "ssrf");
    assert_eq!(loopback.connections(), 0);
}

#[test]
fn a_pinned_name_is_refused_when_it_moves_and_the_reason_shows_both_addresses() {
    let bed = bed_with(&["host: mcp.example.com, port: 80, allowed_ips: [10.20.0.5]"]);
    let [_, moved] = ["10.20.0.5:80", "10.20.0.6:80"].map(|address| bed.http(address));
    bed.dns().set("mcp.example.com", &["10.20.0.5"]);
    let mut poller = Poller::start(&bed);
    assert_eq!(poller.poll(), "hello from 10.20.0.5:80");

    bed.dns().set("mcp.example.com", &["10.20.0.6"]);
    assert_eq!(poller.next_after("hello from 10.20.0.5:80"), "refused");

    poller.0.finish().success().denial().reason_has("10.20.0.5").reason_has("10.20.0.6");
    assert_eq!(moved.connections(), 0);
}

#[test]
fn a_wildcard_match_that_turns_private_is_refused() {
    let bed = bed_with(&["host: '*.example.com', port: 80"]);
    let [_, private] = ["93.184.216.34:80", "10.20.0.5:80"].map(|address| bed.http(address));
    bed.dns().set("mcp.example.com", &["93.184.216.34"]);
    let mut poller = Poller::start(&bed);
    assert_eq!(poller.poll(), "hello from 93.184.216.34:80");

    bed.dns().set("mcp.example.com", &["10.20.0.5"]);
    assert_eq!(poller.next_after("hello from 93.184.216.34:80"), "refused");
    assert_eq!(private.connections(), 0);
}

#[test]
fn a_name_that_does_not_exist_fails_without_a_denial_and_works_once_it_does() {
    let bed = bed_with(&["host: mcp.example.com, port: 80"]);
    bed.http("10.20.0.5:80");
    let mut poller = Poller::start(&bed);
    assert_eq!(poller.poll(), "refused");
    poller.0.wait_for_stderr("mcp.example.com");

    bed.dns().set("mcp.example.com", &["10.20.0.5"]);
    assert_eq!(poller.next_after("refused"), "hello from 10.20.0.5:80");
    poller.0.finish().allowed();
}

#[test]
fn a_denied_name_is_shown_to_the_user_and_never_to_the_resolver() {
    let bed = bed_with(&["host: allowed.example.com, port: 80"]);
    let name = "k7c2q9x4.denied.example.com";
    bed.dns().set(name, &["93.184.216.34"]);
    bed.dns().add(name, Record::Txt("secret".into()));

    bed.curl(&format!("http://{name}/")).denied(&format!("{name}:80"), "policy");
    bed.inside(&[PYTHON, bed.program("fetch.py"), name]).denied(&format!("{name}:80"), "policy");
    let txt = query(&bed, "TXT", name);
    assert_eq!(txt.success().stderr_has(name).stdout, "");

    assert_eq!(bed.dns().queries(), []);
}

#[test]
fn a_lookup_inside_gets_a_stand_in_and_asks_nobody() {
    let bed = bed_with(&["host: allowed.example.com, port: 80"]);
    bed.dns().set("allowed.example.com", &["10.20.0.5"]);
    bed.set_hosts("10.20.0.6 listed.example.com");
    for name in ["allowed.example.com", "listed.example.com", "unknown.example.com"] {
        let lookup = bed.inside(&["getent", "ahosts", name]);
        assert!(lookup.allowed().lines().all(|line| line.starts_with("28.")), "{lookup}");
    }
    assert_eq!(bed.dns().queries(), []);
}

#[test]
fn a_client_that_refuses_internal_answers_still_reaches_a_public_host() {
    let bed = bed_with(&["host: docs.example.com, port: 80"]);
    let fetch = [PYTHON, bed.program("fetch.py"), "docs.example.com", "--public-only"];
    bed.dns().set("docs.example.com", &["198.18.0.5"]);
    bed.command(fetch[0]).args(&fetch[1..]).run().failure().stderr_has("looks internal");

    bed.dns().set("docs.example.com", &["93.184.216.34"]);
    bed.http("93.184.216.34:80");
    assert_eq!(bed.inside(&fetch).allowed(), "hello from 93.184.216.34:80\n");
}

/// Asserts that curl and a Python socket each reach `working` within two seconds, by a name with these addresses.
#[track_caller]
fn assert_reached(bed: &Bed, ips: &[&str], working: &str) {
    bed.policy(&[rule("only", ANY_PROGRAM, &["host: dual.example.com, port: 80"])]);
    bed.dns().set("dual.example.com", ips);
    bed.http(working);
    for client in
        [[CURL, "-sS", "http://dual.example.com/"], [PYTHON, bed.program("fetch.py"), "dual.example.com"]]
    {
        let fetch = bed.inside(&client);
        assert_eq!(fetch.allowed(), format!("hello from {working}\n"));
        assert!(fetch.elapsed < Duration::from_secs(2), "{fetch}");
    }
}

#[test]
fn a_name_with_only_an_ipv6_address_is_reached() {
    assert_reached(&Bed::new(), &["2a00:77::5"], "[2a00:77::5]:80");
}

#[test]
fn an_ipv6_address_with_no_route_falls_back_to_ipv4() {
    let bed = Bed::new();
    bed.make_unroutable("2a00:77::5");
    assert_reached(&bed, &["2a00:77::5", "93.184.216.34"], "93.184.216.34:80");
}

#[test]
fn a_silent_address_of_either_family_falls_back_to_the_other() {
    for (silent, working) in [("fd12::5", "10.20.0.5:80"), ("10.20.0.5", "[fd12::5]:80")] {
        let bed = Bed::new();
        bed.make_black_hole(silent);
        assert_reached(&bed, &["fd12::5", "10.20.0.5"], working);
    }
}

#[test]
fn an_address_that_refuses_falls_back_to_the_next() {
    let bed = Bed::new();
    bed.add_address("10.20.0.4");
    assert_reached(&bed, &["10.20.0.4", "10.20.0.5"], "10.20.0.5:80");
}

#[test]
fn search_domains_apply_outside_to_a_declared_short_name() {
    let bed = bed_with(&["host: wiki, port: 80"]);
    bed.set_search_domains(&["corp.example.com"]);
    bed.dns().set("wiki.corp.example.com", &["10.20.0.5"]);
    bed.http("10.20.0.5:80");

    assert_eq!(bed.curl("http://wiki/").allowed(), "hello from 10.20.0.5:80\n");
    bed.record().has(&[("dst_endpoint.domain", "wiki"), ("dst_endpoint.ip", "10.20.0.5")]);
}

#[test]
fn search_domains_do_not_turn_a_short_name_into_a_declared_one() {
    let bed = bed_with(&["host: wiki.corp.example.com, port: 80"]);
    bed.set_search_domains(&["corp.example.com"]);
    bed.dns().set("wiki.corp.example.com", &["10.20.0.5"]);

    bed.curl("http://wiki/").denied("wiki:80", "policy");
    assert_eq!(bed.dns().queries(), []);
}

#[test]
fn srv_and_txt_queries_go_out_only_for_exact_declared_names() {
    let bed = bed_with(&[
        "host: db.example.com, port: 27017",
        "host: _mongodb._tcp.db.example.com, port: 27017",
        "host: '*.wild.example.com', port: 27017",
        "host: proposed.example.com, port: 27017, advisor_proposed: true",
        "port: 27017, allowed_ips: [10.20.0.0/24]",
    ]);
    let refused =
        ["a.wild.example.com", "proposed.example.com", "sub.db.example.com", "_k7c2._tcp.denied.example.com"];
    for name in refused.into_iter().chain(["db.example.com", "_mongodb._tcp.db.example.com"]) {
        bed.dns().add(name, Record::Txt("replicaSet=one".into()));
        bed.dns().add(name, Record::Srv { port: 27017, target: "node.example.com".into() });
    }

    for name in refused {
        for kind in ["TXT", "SRV"] {
            assert_eq!(query(&bed, kind, name).success().stdout, "", "{kind} {name}");
        }
    }
    assert_eq!(bed.dns().queries(), []);

    assert_eq!(query(&bed, "TXT", "db.example.com").allowed(), "replicaSet=one\n");
    assert_eq!(query(&bed, "SRV", "_mongodb._tcp.db.example.com").allowed(), "27017 node.example.com.\n");
    let kinds: Vec<_> = bed.dns().queries().iter().map(|query| query.kind).collect();
    assert_eq!(kinds, [RecordType::Txt, RecordType::Srv]);
}

#[test]
fn a_name_server_that_refuses_is_passed_over_and_a_reply_cut_in_a_record_is_fetched_over_tcp() {
    let bed = bed_with(&["host: db.example.com, port: 27017"]);
    bed.overlay("/etc/resolv.conf", "nameserver 10.20.0.53\nnameserver 10.20.0.54\n");
    let reply = |query: &[u8], flags: &[u8; 2], answers: u8, rest: &[u8]| {
        [&query[..2], flags, &[0, 1, 0, answers, 0, 0, 0, 0], &query[12..], rest].concat()
    };
    const ANSWER: &[u8] = b"\xc0\x0c\0\x10\0\x01\0\0\0\0\0\x06\x05whole";
    let (refused, truncated) = ((b"\x81\x85", 0, &[][..]), (b"\x83\x80", 1, &ANSWER[..5]));
    for (address, (flags, answers, rest)) in [("10.20.0.53:53", refused), ("10.20.0.54:53", truncated)] {
        let (socket, mut query) = (bed.udp(address), [0; 512]);
        std::thread::spawn(move || {
            let (length, client) = socket.recv_from(&mut query)?;
            socket.send_to(&reply(&query[..length], flags, answers, rest), client)
        });
    }
    bed.tcp("10.20.0.54:53", move |mut stream| {
        let mut query = [0; 512];
        let length = stream.read(&mut query)?;
        let whole = reply(&query[2..length], b"\x81\x80", 1, ANSWER);
        stream.write_all(&[&[0, whole.len() as u8], &whole[..]].concat())
    });
    assert_eq!(query(&bed, "TXT", "db.example.com").allowed(), "whole\n");
}

#[test]
fn a_query_that_has_gone_out_is_on_record_even_if_the_run_ends_first() {
    let bed = bed_with(&["host: db.example.com, port: 27017"]);
    bed.overlay("/etc/resolv.conf", "nameserver 10.20.0.53\n");
    let silent = bed.udp("10.20.0.53:53");
    let script = format!("python3 {} TXT db.example.com & read -r _", bed.program("query.py"));
    let run = bed.sandbox(&[], &["sh", "-c", &script]).start();
    silent.set_read_timeout(Some(outgate_lab::TIME_LIMIT)).unwrap();
    silent.recv(&mut [0; 512]).unwrap();
    run.finish();
    bed.record().has(&[("dst_endpoint.domain", "db.example.com"), ("dst_endpoint.port", "53")]);
}
