//! Request rules and secrets behind the proxy.

use outgate_lab::Response;

use crate::*;

const PLACEHOLDER: &str = "outgate-secret-KEY-placeholder";
const VALUE: &str = "the-real-value-of-the-key";

#[test]
fn request_rules_hold_in_tunnels_and_for_plain_requests() {
    let bed = bed("protocol: rest, access: read-only");
    let servers = [bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80")];
    let proxy = Proxy::start(&bed, "");
    assert!(proxy.process.stderr().contains("a CA made for this start"));
    proxy.curl("https://api.example.com/").exits(60);
    bed.write("ca.pem", proxy.body("/ca.pem"));
    for way in ["--http2 https", "--http1.1 https", "--proxytunnel http", "--http1.1 http"] {
        let url = format!("--cacert ca.pem {way}://api.example.com/");
        proxy.curl(&url).success().stdout_has("hello from");
        proxy.curl(&format!("-XDELETE {url}")).stdout_has("DELETE / not permitted by policy");
    }
    assert!(proxy.ask(get("https://api.example.com/", "Connection: close\r\n")).ends_with(HELLO));
    let methods =
        servers.map(|server| server.requests().into_iter().map(|request| request.method).collect::<String>());
    assert_eq!(methods, ["GETGETGET", "GETGET"]);
}

#[test]
fn a_secret_is_filled_only_for_its_clients_and_only_over_tls() {
    let bed = bed("");
    let secure =
        bed.https_with("10.0.1.42:443", |request| Response::ok(request.header("x-api-key").unwrap()));
    let plain = bed.http("10.0.1.42:80");
    bed.write("a", TOKEN);
    bed.write("b", "the-token-of-the-other-client");
    let flags = "--secret=KEY@api.example.com --client=a,token=a,secret=KEY --client=b,token=b";
    let proxy = Proxy::of(&bed, serve(&bed, flags).env("KEY", VALUE));
    bed.write("both.pem", proxy.body("/ca.pem") + &bed.ca().pem());
    let fetch = |client: &str, scheme| {
        let user = format!("{client}:{}", bed.read(client));
        proxy.curl(&format!(
            "--cacert both.pem -U{user} -Hx-api-key:{PLACEHOLDER} {scheme}://api.example.com/"
        ))
    };
    assert_eq!(fetch("a", "https").success().stdout, "*".repeat(VALUE.len()));
    assert_eq!(fetch("b", "https").success().stdout, PLACEHOLDER);
    fetch("a", "http").success();
    let keys = |server: &Server| -> Vec<String> {
        server.requests().iter().map(|request| request.header("x-api-key").unwrap().into()).collect()
    };
    assert_eq!(keys(&secure), [VALUE, PLACEHOLDER]);
    assert_eq!(keys(&plain), [PLACEHOLDER]);
    let outcome = proxy.stop();
    assert!(!outcome.stdout.contains(VALUE) && !outcome.stderr.contains(VALUE));
}
