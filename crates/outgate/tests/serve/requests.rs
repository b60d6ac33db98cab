//! Tunnels and plain requests, and which addresses they reach.

use crate::*;

#[test]
fn curl_and_python_reach_a_declared_private_host() {
    let bed = bed("");
    let (_secure, plain) = (bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80"));
    let proxy = Proxy::start(&bed, "");
    assert_eq!(proxy.curl("https://api.example.com/").success().stdout, HELLO);
    assert_eq!(
        proxy.curl("--data x=1 http://api.example.com/a?b").success().stdout,
        "hello from 10.0.1.42:80\n"
    );
    let request = &plain.requests()[0];
    assert_eq!((&*request.path, &*request.body), ("/a?b", &b"x=1"[..]));
    assert_eq!(request.header("proxy-connection"), None);

    let fetch = "from urllib.request import urlopen\nfor s in 'http', 'https': print(urlopen(s + '://api.example.com').status)";
    let url = format!("http://{}", proxy.address);
    let python =
        bed.command(PYTHON).args(["-c", fetch]).envs([("http_proxy", &url), ("https_proxy", &url)]).run();
    assert_eq!(python.success().stdout, "200\n200\n");

    let log = proxy.stop().stdout;
    let first = [("action", "Allowed"), ("src_endpoint.ip", "127.0.0.1"), ("dst_endpoint.ip", IP)];
    Record::parse(log.lines().next().unwrap()).has(&first);
}

#[test]
fn each_request_of_a_connection_is_judged_for_its_own_host() {
    let bed = Bed::new();
    let servers = [("a", "10.0.1.1"), ("b", "10.0.1.2"), ("c", "10.0.1.3")].map(|(name, ip)| {
        bed.dns().set(&format!("{name}.example.com"), &[ip]);
        bed.http(&format!("{ip}:80"))
    });
    bed.policy(&[rule(
        "two",
        ANY_PROGRAM,
        &["host: a.example.com, port: 80", "host: b.example.com, port: 80"],
    )]);
    let proxy = Proxy::start(&bed, "");
    let urls = ["a", "a", "b", "a", "c"].map(|name| format!("http://{name}.example.com/")).join(" ");
    let curl = proxy.curl(&format!("-w %{{num_connects}}:%{{http_code}}\\n {urls}"));
    let [a, b] = ["hello from 10.0.1.1:80\n", "hello from 10.0.1.2:80\n"];
    curl.success().stdout_has(&format!("{a}1:200\n{a}0:200\n{b}0:200\n{a}0:200\n{{")).stdout_has("}0:403\n");
    assert_eq!(servers.each_ref().map(Server::connections), [2, 1, 0]);
    assert!(!bed.dns().was_asked("c.example.com"));
}

#[test]
fn the_trust_table_holds_for_tunnels_and_plain_requests() {
    let bed = Bed::new();
    let ips = ["93.184.216.34", IP, "127.0.0.1", "169.254.7.7"];
    let servers = ips.map(|ip| bed.http(&format!("{ip}:8080")));
    let table = [
        ("declared", "", [true, true, false, false]),
        ("wild", "", [true, false, false, false]),
        ("proposed", "advisor_proposed: true", [true, false, false, false]),
        ("pinned", "allowed_ips: [10.0.1.0/24]", [false, true, false, false]),
    ];
    let mut endpoints = vec![r#"host: "*.wild.example.com", port: 8080"#.to_owned()];
    for (kind, keys, _) in table {
        for (place, ip) in ips.iter().enumerate() {
            bed.dns().set(&format!("h{place}.{kind}.example.com"), &[ip]);
            endpoints.extend(
                (kind != "wild").then(|| format!("host: h{place}.{kind}.example.com, port: 8080, {keys}")),
            );
        }
    }
    bed.policy(&[rule("table", ANY_PROGRAM, &endpoints.iter().map(String::as_str).collect::<Vec<_>>())]);
    let proxy = Proxy::start(&bed, "");
    for (kind, _, row) in table {
        for (place, is_allowed) in row.into_iter().enumerate() {
            let to = format!("h{place}.{kind}.example.com:8080");
            let (status, mut tunnel) = proxy.try_tunnel(&to, "");
            assert_eq!(status, if is_allowed { 200 } else { 403 }, "{to}");
            assert!(is_allowed || tunnel.rest().contains(r#""error":"ssrf_denied""#), "{to}");
            let plain = proxy.curl(&format!("http://{to}/"));
            plain.stdout_has(if is_allowed { "hello from" } else { "ssrf_denied" });
        }
    }
    assert_eq!(servers.each_ref().map(Server::connections), [6, 4, 0, 0]);
}

#[test]
fn a_refusal_says_why_to_the_client_and_on_standard_error() {
    let bed = bed("");
    let proxy = Proxy::start(&bed, "");
    let (status, mut wire) = proxy.try_tunnel("other.example.com:443", "");
    assert_eq!(status, 403);
    let refusal = Record::parse(&wire.rest());
    refusal.has(&[
        ("error", "policy_denied"),
        ("detail", "CONNECT other.example.com:443 not permitted by policy"),
    ]);
    assert_eq!(refusal.0["next_steps"][0]["hint"], refusal.get("hint"));
    let (status, mut wire) = proxy.try_tunnel("api.example.com:443", "");
    assert_eq!((status, &*Record::parse(&wire.rest()).get("error")), (502, "upstream_unreachable"));
    drop(wire);
    proxy.stop().stderr_has("DENIED 127.0.0.1").stderr_has("-> other.example.com:443").stderr_has("FAILED");
}

#[test]
fn another_name_in_the_hello_or_the_host_header_is_refused() {
    let bed = bed("");
    let (secure, plain) = (bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80"));
    let proxy = Proxy::start(&bed, "");
    proxy.curl("--connect-to ::api.example.com: https://other.example.com/").failure();
    proxy.curl("-H Host:other.example.com http://api.example.com/").stdout_has("request_authority_mismatch");
    assert!(secure.requests().is_empty() && plain.requests().is_empty());
}

#[test]
fn bytes_sent_with_the_connect_and_a_half_close_arrive() {
    let bed = bed("");
    let proxy = Proxy::start(&bed, "");
    let mut wire = proxy.connect();
    wire.send(format!("CONNECT {ECHO} HTTP/1.0\n\nearly")).0.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(wire.rest(), "HTTP/1.1 200 Connection established\r\n\r\nearly");
}

#[test]
fn malformed_input_gets_400_at_once_and_reaches_nobody() {
    let bed = bed("");
    let server = bed.http("10.0.1.42:80");
    let proxy = Proxy::start(&bed, "");
    let requests = [
        "GET / HTTP/1.1\r\nHost: api.example.com\r\n\r\n".to_owned(),
        "OPTIONS * HTTP/1.1\r\n\r\n".into(),
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
        "CONNECT api.example.com HTTP/1.1\r\n\r\n".into(),
        "CONNECT api.example.com:0 HTTP/1.1\r\n\r\n".into(),
        "CONNECT api.example.com:65616 HTTP/1.1\r\n\r\n".into(),
        "CONNECT me@api.example.com:80 HTTP/1.1\r\n\r\n".into(),
        "CONNECT api.example.com:80/a HTTP/1.1\r\n\r\n".into(),
        "CONNECT api.example.com:80 HTTP/1.1\r\nno colon\r\n\r\n".into(),
        format!("CONNECT api.example.com:80 HTTP/1.1\r\nLong: {}\r\n\r\n", "a".repeat(40_000)),
        get("ftp://api.example.com:80/", ""),
        get("http://me@api.example.com/", ""),
        get("http://api.example.com/", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n") + "0\r\n\r\n",
        "\x16\x03\x01\x02\0\x01".into(),
        "\x05\x01\0".into(),
        "\r\n\r\n".into(),
    ];
    for request in requests {
        let reply = proxy.ask(&request);
        assert!(reply.starts_with("HTTP/1.1 400 "), "{request:.80?}: {reply}");
    }
    assert!(server.requests().is_empty());
    proxy.tunnel(ECHO).echoes();
}
