//! Health, readiness and metrics.

use crate::*;

#[test]
fn metrics_count_what_happened() {
    let bed = bed("");
    bed.write("token", TOKEN);
    let proxy = Proxy::start(&bed, "--client=ci,token=token");
    assert!(["/healthz", "/readyz"].iter().all(|path| proxy.get(path).starts_with("HTTP/1.1 200")));
    assert!(proxy.get("/other").starts_with("HTTP/1.1 404"));

    let _open = [(); 3].map(|()| proxy.try_tunnel(ECHO, TOKEN));
    proxy.try_tunnel("a.example.com:1", TOKEN);
    proxy.try_tunnel("b.example.com:1", TOKEN);
    proxy.try_tunnel(ECHO, "");
    proxy.ask("GET /metrics HTTP/1.1\r\n\r\n");
    // A load balancer's check, which counts as nothing.
    proxy.connect();
    for (series, value) in [
        ("connections_open", 3),
        (r#"decisions_total{action="allowed",engine="policy"}"#, 3),
        (r#"decisions_total{action="denied",engine="policy"}"#, 2),
        (r#"connections_turned_away_total{reason="unauthenticated"}"#, 1),
        (r#"connections_turned_away_total{reason="malformed"}"#, 1),
        (r#"connections_turned_away_total{reason="slow"}"#, 0),
        ("draining", 0),
    ] {
        proxy.await_metric(series, value);
    }
    assert!(!proxy.body("/metrics").contains("example.com"));
}

#[test]
fn a_log_that_cannot_be_written_is_counted_and_stops_nothing() {
    let bed = bed("");
    let flags =
        ["serve", "--policy", POLICY, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--log=/dev/full"];
    let proxy = Proxy::of(&bed, &mut bed.outgate(&flags));
    proxy.tunnel(ECHO).echoes();
    proxy.await_metric("log_records_lost_total", 1);
}

#[cfg(feature = "full")]
#[test]
fn prometheus_own_client_parses_the_metrics() {
    let bed = bed("");
    let proxy = Proxy::start(&bed, "");
    let text = proxy.body("/metrics");
    bed.write("metrics", &text);
    let parse = "from prometheus_client.parser import text_string_to_metric_families as parse\n\
        print(sum(len(f.samples) for f in parse(open('metrics').read()) if f.documentation and f.type != 'unknown'))";
    let samples = text.lines().filter(|line| !line.starts_with('#')).count();
    assert_eq!(bed.command(PYTHON).args(["-c", parse]).run().success().stdout, format!("{samples}\n"));
}
