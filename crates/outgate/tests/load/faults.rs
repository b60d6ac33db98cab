//! Changes, and failures of the network, while connections are being made.

use std::io::{Read, Write};
use std::net::UdpSocket;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

use crate::*;

each_way!(
    reloads_drop_no_connection_and_open_nothing_else,
    a_silent_resolver_holds_up_only_the_names_that_wait_for_it,
    a_silent_resolver_holds_up_neither_a_reload_nor_the_end,
    a_server_that_resets_never_seems_to_have_answered,
);

/// Goes on until the file `stop` exists. Prints the distinct counts of allowed connections that worked, then
/// those of denied ones.
fn begin_mixed_load(shell: &mut Agent) {
    let repeat = |command: String| format!("while {command}; [ ! -e stop ]; do :; done | sort -u");
    let (allowed, denied) = (load("churn", 200), format!("python3 load.py churn {HOST} 8 200"));
    shell.begin(&format!("{} > denied & {}; wait; cat denied", repeat(denied), repeat(allowed)));
}

fn reloads_drop_no_connection_and_open_nothing_else(way: Way) {
    let bed = bed();
    let (policy, denied) = (bed.read(POLICY), bed.echo("10.20.0.5:8"));
    let mut outgate = Subject::start(&bed, way, &[]);
    begin_mixed_load(&mut outgate.shell);
    for number in 0..10 {
        let more = rule("more", ANY_PROGRAM, &[&format!("host: h{number}.example.com, port: 8")]);
        outgate.reload(&bed, &(policy.clone() + &more));
    }
    bed.write("stop", "");
    assert_eq!((&*outgate.shell.result(), denied.connections()), ("200\n0", 0));
}

#[test]
fn approvals_and_revocations_drop_no_other_connection_and_open_nothing_else() {
    let bed = bed();
    let denied = bed.echo("10.20.0.5:8");
    let mut agent = bed.agent(&[]);
    agent.run("python3 load.py storm example.com 8 10");
    // Denials reach the store in batches.
    eventually("the proposals", || (bed.proposals().len() == 10).then_some(()));
    begin_mixed_load(&mut agent);
    for step in ["approve", "revoke"] {
        (1..=10).for_each(|id| _ = bed.advisor(&format!("{step} {id}")).success());
    }
    bed.write("stop", "");
    assert_eq!((&*agent.result(), denied.connections()), ("200\n0", 0));
}

/// Lookups then outlast a test, but for [`HOST`].
fn silence_the_resolver(bed: &Bed) -> UdpSocket {
    bed.overlay("/etc/resolv.conf", "nameserver 10.20.0.53\noptions timeout:30 attempts:5\n");
    bed.set_hosts(&format!("10.20.0.5 {HOST}\n"));
    bed.udp("10.20.0.53:53")
}

fn a_silent_resolver_holds_up_only_the_names_that_wait_for_it(way: Way) {
    let bed = bed();
    let _silent = silence_the_resolver(&bed);
    let hosts =
        ["'*.slow.example.com'", "slow.example.com", HOST].map(|host| format!("host: {host}, port: 7"));
    bed.policy(&[rule("echo", ANY_PROGRAM, &hosts.each_ref().map(String::as_str))]);
    let mut outgate = Subject::start(&bed, way, &[]);

    outgate.shell.run("python3 load.py leave slow.example.com 7 200");
    // Clients that give up on one name, one after another, share one lookup.
    outgate.shell.run("curl -s --max-time 0.02 'slow.example.com:7/[1-80]'");
    assert_eq!(outgate.shell.run(&load("churn", 10)), "10");
    outgate.finish().success();
}

fn a_silent_resolver_holds_up_neither_a_reload_nor_the_end(way: Way) {
    let bed = bed();
    let _silent = silence_the_resolver(&bed);
    let names = (0..100).map(|number| format!("n{number}.example.com")).chain(["'*.example.org'".into()]);
    let endpoints: Vec<_> = names.map(|name| format!("host: {name}, port: 7")).collect();
    bed.policy(&[rule("slow", ANY_PROGRAM, &endpoints.iter().map(String::as_str).collect::<Vec<_>>())]);
    let mut outgate = Subject::start(&bed, way, &[]);

    outgate.shell.run("for domain in com org; do python3 load.py leave example.$domain 7 100; done");
    outgate.reload(&bed, "version: 1\n");
    outgate.shell.run("python3 load.py churn n1.example.com 7 1");
    outgate.finish().success();
    assert_eq!(bed.read(bed.log()).matches("no rule allows n1.example.com]").count(), 1);
    assert_eq!(bed.records().len(), 201);
}

fn a_server_that_resets_never_seems_to_have_answered(way: Way) {
    let bed = bed();
    let large = "x".repeat(300_000);
    // In a tunnel, only the reset shows that a body with no length is cut short.
    let unsized_body = format!("HTTP/1.1 200 OK\r\n\r\n{large}");
    let chunks =
        format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{large}\r\n", large.len());
    for (port, answer) in [(80, unsized_body), (81, chunks)] {
        let turn = AtomicUsize::new(0);
        bed.tcp(&format!("10.20.0.5:{port}"), move |mut stream| {
            set_socket_linger(&stream, Some(Duration::ZERO))?;
            let cuts = [None, Some(0), Some(12), Some(100), Some(answer.len())];
            let Some(cut) = cuts[turn.fetch_add(1, Relaxed) % cuts.len()] else { return Ok(()) };
            stream.read(&mut [0; 1024]).and_then(|_| stream.write_all(&answer.as_bytes()[..cut]))
        });
    }
    let endpoints =
        ["ports: [7, 80]", "port: 81, access: read-only"].map(|keys| format!("host: {HOST}, {keys}"));
    bed.policy(&[rule("resets", ANY_PROGRAM, &[&endpoints[0], &endpoints[1]])]);
    let mut outgate = Subject::start(&bed, way, &[]);

    let curl = "curl -sfZ --no-progress-meter --parallel-immediate --parallel-max 8 --proxytunnel -o /dev/null -w '%{exitcode}\\n'";
    for port in [80, 81] {
        let failures = outgate.shell.run(&format!("{curl} '{HOST}:{port}/[1-300]' | grep -cvx 0"));
        assert_eq!(failures, "300", "port {port}");
    }
    outgate.settle();
    assert_eq!(outgate.shell.run(&load("churn", 10)), "10");
    outgate.finish().allowed();
    assert!(!bed.read(bed.log()).contains("did not finish the handshake"));
}
