//! Clients, their tokens and their policies.

use crate::*;

const OTHER: &str = "the-token-of-the-other-client";

#[test]
fn basic_and_bearer_admit_and_nothing_else_does() {
    let bed = bed("");
    let (_secure, plain) = (bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80"));
    bed.write("token", format!("{TOKEN}\r\n"));
    let proxy = Proxy::start(&bed, "--listen=0.0.0.0:0 --client=ci,token=token");
    for url in ["https://api.example.com/", "http://api.example.com/"] {
        for wrong in ["-s", "-Uci:", "-Uci:a-token-that-is-long-enoug", "-Uother:a-token-that-is-long-enough"]
        {
            let curl = proxy.curl(&format!("--include {wrong} {url}"));
            assert!(curl.stdout.starts_with("HTTP/1.1 407"), "{curl}");
        }
    }
    assert!(!bed.dns().was_asked(HOST));
    let right = [format!("-Uci:{TOKEN}"), format!("--proxy-anyauth -Uci:{TOKEN}")];
    for flags in right {
        proxy.curl(&format!("{flags} https://api.example.com/")).success().stdout_has(HELLO);
        proxy.curl(&format!("{flags} http://api.example.com/")).success().stdout_has("hello from");
    }
    assert_eq!(plain.requests()[0].header("proxy-authorization"), None);
    assert_eq!([TOKEN, OTHER].map(|token| proxy.try_tunnel(ECHO, token).0), [200, 407]);
    let outcome = proxy.stop();
    Record::parse(outcome.stdout.lines().next().unwrap()).has(&[("src_endpoint.name", "ci")]);
    assert!(!outcome.stdout.contains(TOKEN) && !outcome.stderr.contains(TOKEN));
}

#[test]
fn each_client_has_its_own_policy_and_connections() {
    let bed = bed("");
    let (_secure, plain) = (bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80"));
    bed.write("a", TOKEN);
    bed.write("b", OTHER);
    bed.write("b.yaml", policy_with("host: 10.0.1.42, ports: [7, 80]"));
    let proxy = Proxy::start(&bed, "--client=a,token=a --client=b,token=b,policy=b.yaml");
    for (token, statuses) in [(TOKEN, [200, 403]), (OTHER, [403, 200])] {
        assert_eq!([ECHO, "10.0.1.42:7"].map(|to| proxy.try_tunnel(to, token).0), statuses);
    }
    let request = |token| get("http://api.example.com/", &format!("Proxy-Authorization: Bearer {token}\r\n"));
    for second in [request(OTHER), get("http://api.example.com/", "")] {
        let mut wire = proxy.connect();
        wire.send(request(TOKEN)).until(":80\n");
        assert!(wire.send(second).rest().starts_with("HTTP/1.1 407"));
    }
    assert_eq!(plain.requests().len(), 2);
}

#[test]
fn a_token_rotates_and_a_withdrawn_one_loses_its_connections() {
    let bed = bed("");
    project_volume(&bed, "tokens", &[("ci", TOKEN)]);
    let proxy = Proxy::start(&bed, "--client=ci,token=tokens/ci");
    let mut old = proxy.try_tunnel(ECHO, TOKEN).1;
    project_volume(&bed, "tokens", &[("ci", &format!("{TOKEN}\n{OTHER}\n"))]);
    proxy.process.wait_for_stderr("the tokens of client ci have changed");
    let mut new = proxy.try_tunnel(ECHO, OTHER).1;
    old.echoes();

    project_volume(&bed, "tokens", &[("ci", OTHER)]);
    old.is_reset();
    assert_eq!(proxy.try_tunnel(ECHO, TOKEN).0, 407);
    new.echoes();

    std::fs::remove_file(bed.project().join("tokens/ci")).unwrap();
    new.is_reset();
    proxy.process.wait_for_stderr("client ci is locked out");
    bed.write("tokens/ci", TOKEN);
    eventually("the token to be back", || (proxy.try_tunnel(ECHO, TOKEN).0 == 200).then_some(()));
}

#[test]
fn a_withdrawn_token_loses_its_websocket() {
    for target in WEBSOCKET_TARGETS {
        let bed = bed("protocol: rest, access: full");
        bed.write("token", TOKEN);
        let proxy = Proxy::start(&bed, "--client=ci,token=token");
        let mut socket =
            websocket(&bed, proxy.connect(), target, &format!("Proxy-Authorization: Bearer {TOKEN}\r\n"));
        socket.echoes();
        bed.write("token", OTHER);
        assert_eq!(socket.rest(), "");
    }
}

#[test]
fn a_token_that_two_clients_come_to_share_admits_neither() {
    let bed = bed("");
    bed.write("a", TOKEN);
    bed.write("b", OTHER);
    let proxy = Proxy::start(&bed, "--client=a,token=a --client=b,token=b");
    bed.write("a", format!("{TOKEN}\n{OTHER}"));
    proxy.process.wait_for_stderr("admits neither");
    assert_eq!([TOKEN, OTHER].map(|token| proxy.try_tunnel(ECHO, token).0), [200, 407]);
}
