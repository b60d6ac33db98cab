//! Responses and uploads that stay open.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use super::*;

fn curl_on_feed(bed: &Bed, mix: Mix) -> Running {
    subscribe(bed.sandbox(&[], &[CURL, "-sSN"]).args(mix.curl("/feed").split(' ')))
}

fn subscribe(client: &mut Command) -> Running {
    let mut client = client.start();
    assert_eq!(client.read_line(), "open");
    client
}

#[test]
fn each_event_arrives_as_it_is_sent_after_a_silence() {
    let bed = bed(EVERYTHING);
    let mut site = site(&bed);
    let mut clients: Vec<_> = Mix::all().map(|mix| curl_on_feed(&bed, mix)).collect();
    sleep(Duration::from_secs(scaled(2, 180)));
    for number in 0..scaled(5, 120) {
        site.send_line(&format!("data: {number}"));
        clients.iter_mut().for_each(|client| assert_eq!(client.read_line(), format!("data: {number}")));
        sleep(Duration::from_secs(scaled(0, 1)));
    }
    site.send_line("end");
    clients.into_iter().for_each(|client| _ = client.wait().allowed());
}

#[test]
fn a_dropped_stream_is_an_error_after_its_last_event() {
    let bed = bed(EVERYTHING);
    let mut site = site(&bed);
    let clients: Vec<_> = Mix::all().map(|mix| curl_on_feed(&bed, mix)).collect();
    let node: Vec<_> = Mix::streaming().map(|mix| subscribe(&mut mix.node(&bed, "POST", "/feed"))).collect();
    site.send_line("drop");
    for client in clients {
        client.wait().failure().stdout_has("open\ndrop\n").stderr_has("the server broke its response off");
    }
    node.into_iter().for_each(|client| _ = client.wait().stdout_has("open\ndrop\ncut short\n"));
}

#[test]
fn a_reload_cuts_only_a_stream_that_it_denies() {
    let bed = bed(EVERYTHING);
    let mut site = site(&bed);
    for client in [1, 2] {
        write_policy(&bed, EVERYTHING);
        let mut curl = curl_on_feed(&bed, Mix { client, port: 443 });
        write_policy(&bed, "access: everything");
        bed.outgate(&["reload"]).run().failure();
        reload(&bed, "access: read-only, deny_rules: [{path: /other}]");
        site.send_line("still open");
        assert_eq!(curl.read_line(), "still open");
        reload(&bed, "access: read-only, deny_rules: [{path: /feed}]");
        site.send_line("too late");
        let outcome = curl.wait();
        outcome.failure().denial().reason_has("deny rule");
        assert_eq!(outcome.stdout, "open\nstill open\n");
    }
}

#[test]
fn a_reload_cuts_an_upload_that_it_denies() {
    let bed = bed(EVERYTHING);
    let mut site = site(&bed);
    for mix in Mix::all().filter(|mix| mix.is_tls()) {
        write_policy(&bed, EVERYTHING);
        let mut client = mix.node(&bed, "POST", "/listen").start();
        client.send_line("before");
        assert_eq!([client.read_line(), site.read_line()], ["listening", "before"]);
        reload(&bed, "access: read-only");
        assert_eq!(site.read_line(), "broken off", "{mix:?}");
        assert_eq!(client.wait().stdout_has("cut short").denial().engine, "l7");
    }
}

#[test]
fn an_upload_that_the_client_drops_does_not_look_complete() {
    let bed = bed(EVERYTHING);
    let mut site = site(&bed);
    let mut shell = Agent(bed.sandbox(&[], &["bash"]).start());
    for mix in Mix::all().filter(|mix| mix.is_tls()) {
        let (program, url) = (bed.program("node_client.mjs"), mix.url("/listen"));
        shell.run(&format!(
            "coproc {{ exec {NODE} {program} {} POST {url}; }}; echo part >&${{COPROC[1]}}",
            mix.client
        ));
        assert_eq!(site.read_line(), "part");
        shell.run("kill $COPROC_PID; wait");
        assert_eq!(site.read_line(), "broken off", "{mix:?}");
    }
    shell.0.finish().allowed();
}
