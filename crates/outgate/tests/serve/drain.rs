//! Stopping without losing what is under way.

use std::sync::{Arc, Barrier};

use outgate_lab::Response;

use crate::*;

fn await_closed_port(bed: &Bed, proxy: &Proxy) {
    eventually("the port to close", || bed.connect(Side::Host, &proxy.address).err());
}

#[test]
fn readiness_fails_first_then_the_port_closes_then_the_last_tunnel_ends_it() {
    let bed = bed("");
    let proxy = Proxy::start(&bed, "--drain-delay=3 --drain-timeout=600");
    proxy.process.signal(Signal::TERM);
    proxy.await_metric("draining", 1);
    assert!(
        proxy.get("/readyz").starts_with("HTTP/1.1 503") && proxy.get("/healthz").starts_with("HTTP/1.1 200")
    );
    let mut tunnel = proxy.tunnel(ECHO);
    await_closed_port(&bed, &proxy);
    proxy.await_metric("connections_open", 1);
    tunnel.echoes();
    drop(tunnel);
    assert!(!proxy.process.wait().success().stderr.contains("did not finish"));
}

#[test]
fn a_request_under_way_is_answered_and_an_idle_connection_is_closed() {
    let bed = bed("");
    let meeting = Arc::new(Barrier::new(2));
    let servers_side = meeting.clone();
    let server = bed.http_with("10.0.1.42:80", move |request| {
        (request.path == "/slow").then(|| servers_side.wait());
        Response::ok("done\n")
    });
    let proxy = Proxy::start(&bed, "--drain-timeout=600");
    let (mut idle, mut busy) = (proxy.connect(), proxy.connect());
    idle.send(get("http://api.example.com/", "")).until("done\n");
    busy.send(get("http://api.example.com/slow", ""));
    eventually("the request", || (server.requests().len() == 2).then_some(()));
    proxy.process.signal(Signal::TERM);
    assert_eq!(idle.rest(), "");
    meeting.wait();
    assert!(busy.rest().ends_with("done\n"));
    drop((idle, busy));
    proxy.process.wait().success();
}

#[test]
fn a_websocket_is_waited_for() {
    for target in WEBSOCKET_TARGETS {
        let bed = bed("protocol: rest, access: full");
        let proxy = Proxy::start(&bed, "--drain-timeout=600");
        let mut socket = websocket(&bed, proxy.connect(), target, "");
        proxy.process.signal(Signal::TERM);
        await_closed_port(&bed, &proxy);
        proxy.await_metric("connections_open", 1);
        socket.echoes();
        drop(socket);
        proxy.process.wait().success();
    }
}

#[test]
fn the_time_limit_or_a_second_signal_resets_what_is_left() {
    let bed = bed("");
    for (flags, second_signal) in [("--drain-timeout=1", None), ("--drain-timeout=600", Some(Signal::INT))] {
        let proxy = Proxy::start(&bed, flags);
        let mut tunnel = proxy.tunnel(ECHO);
        proxy.process.signal(Signal::TERM);
        proxy.process.wait_for_stderr("draining 1 connection");
        second_signal.into_iter().for_each(|signal| proxy.process.signal(signal));
        tunnel.is_reset();
        proxy.process.wait().success().stderr_has("closing 1 connection that did not finish");
    }
}
