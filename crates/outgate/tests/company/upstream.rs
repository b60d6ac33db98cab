//! Connections through an upstream proxy.

use std::io::Write;

use outgate_lab::Response;

use super::proxy::*;
use super::*;

const WEB: &str = "host: api.example.com, ports: [25, 80, 443, 7000]";

with_each_proxy![
    allowed_hosts_use_the_proxy_and_exceptions_go_direct,
    the_command_gets_neither_the_password_nor_the_proxy,
    every_path_works_where_tunnels_are_for_port_443,
    nothing_is_dialled_while_the_proxy_is_stopped,
    a_wrong_password_is_named_and_not_shown,
    greetings_and_bulk_data_pass,
    requests_are_inspected_and_secrets_filled_in,
    without_a_tunnel_only_plain_requests_pass,
    rules_and_secrets_never_go_to_what_may_be_another_site,
    serve_takes_the_same_way,
];

fn allowed_hosts_use_the_proxy_and_exceptions_go_direct(kind: Kind) {
    let bed = bed(&[WEB, "host: wiki.corp.example.com, port: 443", "host: '*.wild.example.com', port: 443"]);
    bed.dns().set("wiki.corp.example.com", &[PRIVATE]);
    bed.dns().set("a.wild.example.com", &[PRIVATE]);
    bed.dns().set("denied.example.com", &[PUBLIC]);
    let (public, private) = (bed.https("93.184.216.34:443"), bed.https("10.0.1.42:443"));
    let proxy = Proxy::start(&bed, kind, &[]);

    proxy.run(&[], "curl -sS https://denied.example.com").denied("denied.example.com:443", "policy");
    proxy.run(&[], "curl -sS https://a.wild.example.com").denied("a.wild.example.com:443", "ssrf");
    for exception in ["localhost,.corp.example.com", "10.0.0.0/8"] {
        let script = "curl -sS https://wiki.corp.example.com https://api.example.com";
        let fetched = proxy.run_with(&[("NO_PROXY", exception)], &[], script);
        assert_eq!(fetched.allowed(), hello(PRIVATE, 443) + &hello(PUBLIC, 443));
    }

    proxy.logged(&"CONNECT 93.184.216.34:443 200\n".repeat(2));
    assert_eq!(proxy.log().matches("CONNECT").count(), 2);
    assert_eq!((public.connections(), private.connections()), (2, 2));
}

fn the_command_gets_neither_the_password_nor_the_proxy(kind: Kind) {
    let bed = bed(&[WEB, "host: alias.example.com, port: 3128"]);
    bed.dns().set("alias.example.com", &[&outgate_lab::HOST_ADDRESS.to_string()]);
    let proxy = Proxy::start(&bed, kind, &[]);

    let seen = proxy.run(&[], "env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null || true");
    assert!(seen.allowed().contains("PATH=") && !seen.stdout.contains("3128"), "{seen}");
    proxy.run(&[], "curl -sS -x localhost:3128 http://api.example.com").failure();
    let alias = proxy.run(&[], "curl -sS -x alias.example.com:3128 http://api.example.com");
    alias.denied("alias.example.com:3128", "ssrf").reason_has("is the upstream proxy");
    proxy.run(&["--host-port", "3128"], "true").exits(125).stderr_has("is the upstream proxy");
    assert!(!proxy.log().contains("GET") && !proxy.log().contains("CONNECT"));
}

fn every_path_works_where_tunnels_are_for_port_443(kind: Kind) {
    for options in [&["only-443"][..], &["only-443", "tls"]] {
        let bed = bed(&[WEB, "host: 93.184.216.34, ports: [80, 443]"]);
        let (secure, plain) = (bed.https("93.184.216.34:443"), bed.http("93.184.216.34:80"));
        let proxy = Proxy::start(&bed, kind, options);

        let fetched =
            proxy.run(&[], "curl -sS https://api.example.com https://93.184.216.34 http://93.184.216.34/a");
        assert_eq!(fetched.allowed(), hello(PUBLIC, 443).repeat(2) + &hello(PUBLIC, 80));
        assert_eq!(fetched.stderr, "");
        let names: Vec<_> = secure.requests().into_iter().map(|request| request.server_name).collect();
        assert_eq!(names, [Some(HOST.into()), None]);

        let fetched =
            proxy.run(&[], "curl -sS http://api.example.com/b; curl -sS -d x=1 http://api.example.com/c");
        assert_eq!(fetched.allowed(), hello(PUBLIC, 80).repeat(2));
        assert_eq!(fetched.stderr.matches("api.example.com:80 may be answered by another site").count(), 1);
        assert_eq!(plain.requests()[2].body, b"x=1");
        assert!(plain.requests().iter().all(|request| request.header("proxy-authorization").is_none()));
        ["CONNECT 93.184.216.34:443 200", "/a 200", "/b 200", "/c 200"]
            .iter()
            .for_each(|line| proxy.logged(line));
        assert!(!proxy.log().contains(HOST));
    }
}

fn nothing_is_dialled_while_the_proxy_is_stopped(kind: Kind) {
    let bed = bed(&[WEB, "host: 93.184.216.34, port: 443"]);
    let servers = [bed.https("93.184.216.34:443"), bed.http("93.184.216.34:80")];
    let mut proxy = Proxy::start(&bed, kind, &["only-443"]);
    proxy.stop();

    for url in ["https://api.example.com", "https://93.184.216.34", "http://api.example.com"] {
        proxy
            .run(&[], &format!("curl -sS {url}"))
            .exits(7)
            .stderr_has("could not use the upstream proxy localhost:3128");
    }
    assert_eq!(servers.map(|server| server.connections()), [0, 0]);
}

fn a_wrong_password_is_named_and_not_shown(kind: Kind) {
    let bed = bed(&[WEB]);
    let mut proxy = Proxy::start(&bed, kind, &["only-443"]);
    proxy.url = proxy.url.replace("%40", "-wrong");

    for scheme in ["https", "http"] {
        let fetched = proxy.run(&[], &format!("curl -sS --fail-with-body {scheme}://api.example.com"));
        fetched.failure().stderr_has("upstream proxy").stderr_has("407");
    }
    proxy.url = proxy.url.replace("http:", "socks5:");
    proxy.run(&[], "true").exits(125).stderr_has("$http_proxy is not a proxy that outgate can use");
}

fn greetings_and_bulk_data_pass(kind: Kind) {
    for options in [&[][..], &["tls"]] {
        let bed = bed(&[WEB]);
        // It stays open after the program has gone, which must not hold up the run's end.
        bed.tcp("93.184.216.34:25", |mut stream| {
            stream.write_all(b"220 ready\n").map(|()| std::thread::sleep(outgate_lab::TIME_LIMIT))
        });
        bed.http_with("93.184.216.34:80", |request| Response::ok(request.body.clone()));
        let sum = bed.script_outside("head -c 30000000 /dev/urandom | tee large | sha256sum");
        let proxy = Proxy::start(&bed, kind, options);

        let script = format!(
            "{PYTHON} {} {HOST} 25; curl -sS -H Expect: -T large http://{HOST}/ | sha256sum",
            bed.program("greeting.py")
        );
        let outcome = proxy.run(&[], &script);
        assert_eq!((outcome.allowed(), &*outcome.stderr), (&*format!("220 ready\n{sum}"), ""));
        ["CONNECT 93.184.216.34:25 200", "CONNECT 93.184.216.34:80 200"]
            .iter()
            .for_each(|line| proxy.logged(line));
    }
}

fn requests_are_inspected_and_secrets_filled_in(kind: Kind) {
    for options in [&["only-443"][..], &["tls"]] {
        let bed = bed(&["host: api.example.com, port: 443, protocol: rest, access: read-only"]);
        let server = bed.https("93.184.216.34:443");
        let proxy = Proxy::start(&bed, kind, options);

        let script = "for method in GET DELETE; do
            curl -s -o /dev/null -w '%{http_code} ' -X $method -H \"Authorization: Bearer $KEY\" https://api.example.com
        done";
        let outcome =
            proxy.run_with(&[("KEY", "the-real-key")], &["--secret", "KEY@api.example.com"], script);

        assert_eq!((&*outcome.stdout, &*outcome.denial().engine), ("200 403 ", "l7"));
        let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
        assert_eq!(request.header("authorization"), Some("Bearer the-real-key"));
        assert_eq!(request.header("proxy-authorization"), None);
        proxy.logged("CONNECT 93.184.216.34:443 200");
    }
}

fn without_a_tunnel_only_plain_requests_pass(kind: Kind) {
    let bed = bed(&[WEB]);
    let servers = [bed.https("93.184.216.34:7000"), bed.http("93.184.216.34:80")];
    let proxy = Proxy::start(&bed, kind, &["only-443"]);

    proxy
        .run(&[], "curl -sS https://api.example.com:7000")
        .failure()
        .stderr_has("refuses a tunnel to port 7000");
    for (arguments, reason) in [
        ("-X TRACE", "would answer this request itself"),
        ("-X OPTIONS -H Max-Forwards:0", "would answer this request itself"),
        ("-H Connection:upgrade -H Upgrade:websocket", "which an upgrade needs"),
        ("-H Host:other.example.com", "names other.example.com"),
        ("--request-target http://other.example.com/", "names other.example.com"),
    ] {
        proxy
            .run(&[], &format!("curl -sS --fail-with-body {arguments} http://api.example.com"))
            .exits(22)
            .stderr_has(reason);
    }
    assert_eq!(servers.map(|server| server.connections()), [0, 0]);
}

fn rules_and_secrets_never_go_to_what_may_be_another_site(kind: Kind) {
    let bed = bed(&[
        "host: api.example.com, port: 80, protocol: rest, access: read-only",
        "host: api.example.com, port: 81",
    ]);
    let servers = [bed.http("93.184.216.34:80"), bed.http("93.184.216.34:81")];
    let proxy = Proxy::start(&bed, kind, &["only-443"]);
    let secret = ["--secret", "KEY@api.example.com:81"];

    for port in [80, 81] {
        let fetched =
            proxy.run_with(&[("KEY", "the-real-key")], &secret, &format!("curl -sS http://{HOST}:{port}"));
        fetched.exits(7).stderr_has("could apply to another site").stderr_has("--proxy-resolves");
    }
    assert_eq!(servers.each_ref().map(Server::connections), [0, 0]);

    let fetched = proxy.run(&["--proxy-resolves"], "curl -sS http://api.example.com");
    assert_eq!(fetched.allowed(), hello(PUBLIC, 80));
    assert_eq!(servers[0].requests()[0].header("host"), Some(HOST));
    assert!(!fetched.stderr.contains("another site"));
}

fn serve_takes_the_same_way(kind: Kind) {
    let bed = bed(&[WEB]);
    let servers = [bed.https("93.184.216.34:443"), bed.http("93.184.216.34:80")];
    let mut proxy = Proxy::start(&bed, kind, &["only-443"]);
    let serving = serve(&bed, |serve| proxy.set(serve));

    assert_eq!(served(&bed, "https://api.example.com").success().stdout, hello(PUBLIC, 443));
    assert_eq!(served(&bed, "http://api.example.com/a").success().stdout, hello(PUBLIC, 80));
    serving.wait_for_stderr("may be answered by another site");
    ["CONNECT 93.184.216.34:443 200", "/a 200"].iter().for_each(|line| proxy.logged(line));

    proxy.stop();
    served(&bed, "https://api.example.com").failure().stderr_has("502");
    served(&bed, "http://api.example.com").stdout_has("could not use the upstream proxy localhost:3128");
    assert_eq!(servers.map(|server| server.connections()), [1, 1]);
}

#[test]
fn a_proxy_with_an_untrusted_certificate_gets_no_password() {
    let bed = bed(&[WEB]);
    let rogue = outgate_lab::Ca::new("rogue");
    let proxy = bed.https_as("127.0.0.1:3128", move |name| rogue.issue(name));

    let mut curl = bed.sandbox(&[], &[CURL, "-sS", "https://api.example.com"]);
    let fetched = curl.env("HTTPS_PROXY", "https://alice:secret@localhost:3128").run();

    fetched.failure().stderr_has("upstream proxy localhost:3128: its certificate is not trusted");
    assert_eq!((proxy.connections(), proxy.requests().len()), (1, 0));
}

#[test]
fn one_refused_tunnel_costs_no_other_host_its_own() {
    let bed = bed(&[WEB, "host: 93.184.216.35, port: 80"]);
    bed.http("93.184.216.34:80");
    let proxy = bed.http_with("127.0.0.1:3128", |request| match &*request.path {
        "93.184.216.34:80" => Response::ok(""),
        _ => Response { status: 403, ..Response::ok("") },
    });

    let mut curl = bed.sandbox(&[], &[CURL, "-s", "http://93.184.216.35", "http://api.example.com"]);
    curl.env("HTTP_PROXY", "localhost:3128").run();

    let asked: Vec<_> = proxy.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(asked, ["93.184.216.35:80", "http://93.184.216.35:80/", "93.184.216.34:80", "/"]);
}
