//! Too many clients, slow ones, and too few descriptors.

use std::io::Write;
use std::thread::sleep;

use crate::*;

#[test]
fn a_connection_over_the_limit_gets_503() {
    let bed = bed("");
    let proxy = Proxy::start(&bed, "--max-connections=2");
    let [mut kept, closed] = [(); 2].map(|()| proxy.tunnel(ECHO));
    assert_eq!(proxy.try_tunnel(ECHO, "").0, 503);
    assert_eq!(proxy.metric(r#"connections_turned_away_total{reason="busy"}"#), 1);
    kept.echoes();
    drop(closed);
    proxy.await_metric("connections_open", 1);
    proxy.tunnel(ECHO).echoes();
}

#[test]
fn a_websocket_counts_towards_the_limit() {
    for target in WEBSOCKET_TARGETS {
        let bed = bed("protocol: rest, access: full");
        let proxy = Proxy::start(&bed, "--max-connections=1");
        let mut socket = websocket(&bed, proxy.connect(), target, "");
        socket.echoes();
        assert_eq!(proxy.try_tunnel(ECHO, "").0, 503);
        drop(socket);
        proxy.await_metric("connections_open", 0);
    }
}

#[test]
fn a_slow_head_or_hello_has_ten_seconds_in_all() {
    let bed = bed("protocol: rest, access: full");
    bed.https("10.0.1.42:443");
    let proxy = Proxy::start(&bed, "");
    let (mut silent, mut slow) =
        (proxy.connect(), [proxy.connect(), proxy.tunnel(ECHO), proxy.tunnel("api.example.com:443")]);
    let began = Instant::now();
    slow[0].send("CONNECT api.example.com:7 HTTP/1.1\r\nSlow: ");
    slow[1..].iter_mut().for_each(|tunnel| _ = tunnel.send(b"\x16\x03\x01\x02\0\x01\0\x01\xfc\x03\x03"));
    for _ in 0..8 {
        sleep(Duration::from_secs(1));
        slow.iter_mut().for_each(|wire| _ = wire.0.write(b"a"));
    }
    proxy.tunnel(ECHO).echoes();
    assert!(silent.rest().starts_with("HTTP/1.1 408") && slow[0].rest().starts_with("HTTP/1.1 408"));
    assert_eq!([slow[1].rest(), slow[2].rest()], ["", ""]);
    assert!((9..17).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    proxy.await_metric(r#"connections_turned_away_total{reason="slow"}"#, 2);
}

#[test]
fn a_connection_that_asks_nothing_is_closed_and_a_quiet_tunnel_is_not() {
    let bed = bed("");
    bed.http("10.0.1.42:80");
    bed.https("10.0.1.42:443");
    bed.tcp("10.0.1.42:22", |mut stream| {
        stream.write_all(b"greeting\n")?;
        std::io::copy(&mut &stream, &mut &stream).map(drop)
    });
    bed.write("key", "the-real-value-of-the-key");
    let proxy = Proxy::start(
        &bed,
        "--request-timeout=2 --allow=api.example.com:22 --secret=KEY@api.example.com,file=key",
    );
    let (mut spoken, mut greeted) = (proxy.tunnel(ECHO), proxy.tunnel("api.example.com:22"));
    spoken.echoes();
    greeted.until("greeting\n");
    let mut kept_alive = proxy.connect();
    kept_alive.send(get("http://api.example.com/", "")).until(":80\n");
    for mut idle in [proxy.tunnel(ECHO), proxy.tunnel("api.example.com:443"), kept_alive] {
        assert_eq!(idle.rest(), "");
    }
    spoken.echoes();
    greeted.echoes();
}

fn with_few_descriptors<'a>(bed: &'a Bed, flags: &str) -> Proxy<'a> {
    let mut shell = bed.command("sh");
    shell.args(["-c", r#"ulimit -n 64 && exec outgate "$@""#, "sh"]).args(serve(bed, flags).get_args());
    Proxy::of(bed, &mut shell)
}

#[test]
fn the_default_limit_fits_the_descriptors() {
    let bed = bed("");
    let proxy = with_few_descriptors(&bed, "");
    assert!(proxy.process.stderr().contains("64 descriptors are enough for only 16 connections"));
    let _open = [(); 16].map(|()| proxy.tunnel(ECHO));
    assert_eq!(proxy.try_tunnel(ECHO, "").0, 503);
}

#[test]
fn running_out_of_descriptors_costs_no_processor_and_passes() {
    let bed = bed("");
    bed.write("token", TOKEN);
    let proxy = with_few_descriptors(&bed, "--max-connections=1000 --client=ci,token=token");
    let mut tunnel = proxy.try_tunnel(ECHO, TOKEN).1;
    let crowd = [(); 100].map(|()| proxy.connect());
    let process = format!("/proc/{}", proxy.process.id());
    eventually("the descriptors to run out", || {
        (std::fs::read_dir(format!("{process}/fd")).unwrap().count() >= 64).then_some(())
    });
    let ticks = || -> u64 {
        let stat = std::fs::read_to_string(format!("{process}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let before = ticks();
    bed.write(POLICY, policy_with("host: api.example.com, port: 8"));
    proxy.process.wait_for_stderr("could not read the policy");
    sleep(Duration::from_secs(2));
    assert!(ticks() - before < 20, "it used {} hundredths of a second", ticks() - before);
    tunnel.echoes();

    // The policy that it could not read comes into force by itself.
    drop(crowd);
    tunnel.is_reset();
    assert_eq!(proxy.try_tunnel(ECHO, TOKEN).0, 403);
    // Once for the look after the start and once for the change, but not for each try.
    assert!(proxy.process.stderr().matches("could not read").count() <= 2, "{}", proxy.process);
}
