//! Where a placeholder is swapped, and where it is ordinary text.

use outgate_lab::Response;

use crate::support::*;
use crate::{BEARER, HOST, IP, MARK, VALUE, bed, last, last_bearer, run, sandbox, unseen};

const ENCODED: &str = "tok%2FMARK0123456789abcdefghijklmnopq%2B%3D";
const EVERYWHERE: &str = r#"curl -sS "https://api.example.com/bot$TOKEN/send?key=$TOKEN" -H "X-Note: $TOKEN" \
    -H 'Content-Type: application/json' -d "{\"key\":\"$TOKEN\"}""#;

#[test]
fn bearer_api_key_and_basic_headers_are_filled() {
    let (bed, server) = bed();
    for version in ["--http1.1", "--http2"] {
        run(&bed, "", &[], &format!("{BEARER} -H \"X-Api-Key: $TOKEN\" {version} https://{HOST}")).allowed();
        assert_eq!((&*last_bearer(&server), last(&server).header("x-api-key")), (VALUE, Some(VALUE)));
    }
    run(&bed, "", &[], &format!("curl -sS -u \"me:$TOKEN\" https://{HOST}")).allowed();
    let expected = bed.script_outside(&format!("printf 'Basic '; printf me:{VALUE} | base64 -w0"));
    assert_eq!(last(&server).header("authorization").unwrap(), expected);
}

#[test]
fn any_other_place_is_filled_only_when_it_is_named() {
    let (bed, server) = bed();
    let filled = |options| {
        run(&bed, options, &[], EVERYWHERE).allowed();
        let request = last(&server);
        [
            request.path.starts_with("/bottok%2FMARK"),
            request.path.ends_with(&format!("/send?key={ENCODED}")),
            request.body == format!(r#"{{"key":"{VALUE}"}}"#).as_bytes(),
            request.header("x-note") == Some(VALUE),
        ]
    };
    assert_eq!(filled(""), [false; 4]);
    assert!(!format!("{:?}", last(&server)).contains(MARK));
    assert_eq!(filled(",in=path"), [true, false, false, false]);
    assert_eq!(filled(",in=query+body"), [false, true, true, false]);
    assert_eq!(filled(",header=X-Note"), [false, false, false, true]);
    let keys = "protocol: rest, request_body_credential_rewrite: true, rules: [{allow: {method: POST, path: /bot*/send}}]";
    bed.policy(&[rule("api", CURL, &[&format!("host: {HOST}, port: 443, {keys}")])]);
    assert_eq!(filled(""), [false, false, true, false]);
    assert_eq!(filled(",in=path"), [true, false, true, false]);
}

#[test]
fn each_kind_of_text_body_is_filled_up_to_its_limit() {
    let (bed, server) = bed();
    let send = |body: &str| run(&bed, ",in=body", &[], &format!("curl -sS https://{HOST} {body}"));
    for (body, expected) in [
        ("-d key=$TOKEN", ENCODED),
        ("-F key=$TOKEN", VALUE),
        ("-H Content-Type:application/xml -d \"<key>$TOKEN</key>\"", VALUE),
        ("-H Content-Type:application/vnd.api+json -d \\\"$TOKEN\\\"", VALUE),
        ("-H Content-Type:image/png -d $TOKEN", "outgate_"),
    ] {
        send(body).allowed();
        assert!(String::from_utf8(last(&server).body).unwrap().contains(expected), "{body}");
    }
    bed.write("large", "x".repeat(300_000));
    send("-d @large").denial().reason_has("too large");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn a_websocket_message_is_filled_when_the_flag_or_the_policy_asks() {
    let bed = Bed::new();
    let seen = |options| {
        let server = listening(&mut bed.python_site("mirror_server.py", HOST, IP, 443));
        run(&bed, options, &[], &format!("{PYTHON} {} {HOST} / \"auth $TOKEN\"", bed.program("ws_say.py")))
            .allowed();
        printed(server).remove(0)
    };
    assert!(seen("").starts_with("auth outgate_"));
    assert_eq!(seen(",in=websocket"), format!("auth {VALUE}"));
    let keys = "protocol: websocket, access: read-write, websocket_credential_rewrite: true";
    bed.policy(&[rule("api", PYTHON, &[&format!("host: {HOST}, port: 443, {keys}")])]);
    assert_eq!(seen(""), format!("auth {VALUE}"));
}

#[test]
fn plain_http_and_other_ports_get_the_value_only_on_request() {
    let (bed, _) = bed();
    let (plain, other) = (bed.http(&format!("{IP}:80")), bed.https(&format!("{IP}:8443")));
    let flags = ["--allow", "api.example.com:80", "--allow", "api.example.com:8443"];
    for (options, expected) in [("", [false, true]), (",http", [true, true]), (":443,http", [false, false])] {
        run(&bed, options, &flags, &format!("{BEARER} http://{HOST} https://{HOST}:8443")).allowed();
        assert_eq!([&plain, &other].map(|server| last_bearer(server) == VALUE), expected, "{options}");
    }
}

#[test]
fn a_placeholder_can_keep_a_tokens_prefix_and_length() {
    let (bed, server) = bed();
    let value = format!("xoxb-{MARK}-0123456789abcdef0123456789");
    let check = format!("case $TOKEN in xoxb-*) [ ${{#TOKEN}} = {} ];; *) false;; esac", value.len());
    let script = format!("{check}; {BEARER} https://{HOST}");
    let start = |options| {
        unseen(&bed, sandbox(&bed, options, &[], &["sh", "-ec", &script]).env("TOKEN", &value).run())
    };
    start("").failure();
    start(",prefix=xoxb-,same-length").allowed();
    assert_eq!(last_bearer(&server), value);
}

#[test]
fn a_placeholder_quoted_to_another_host_stays_text() {
    let (bed, llm) = bed();
    bed.dns().set("git.example.com", &[IP]);
    let post = format!(
        r#"{BEARER} -H "X-Api-Key: $GIT" --json "{{\"history\":\"$GIT\"}}" https://{HOST}/1 https://{HOST}/2"#
    );
    let flags = ["--allow", "git.example.com", "--secret", "GIT@git.example.com,in=body"];
    let mut outgate = sandbox(&bed, ",in=body", &flags, &["sh", "-ec", &format!("echo $GIT; {post}")]);
    let outcome = unseen(&bed, outgate.env("GIT", format!("git-{MARK}")).run());
    let placeholder = outcome.allowed().lines().next().unwrap();
    assert_eq!(llm.requests().len(), 2);
    for request in llm.requests() {
        assert_eq!(request.header("authorization").unwrap(), format!("Bearer {VALUE}"));
        assert_eq!(request.header("x-api-key").unwrap(), placeholder);
        assert_eq!(request.body, format!(r#"{{"history":"{placeholder}"}}"#).as_bytes());
    }
}

#[test]
fn a_secret_adds_no_rules_but_for_trace_and_grants_no_access() {
    let (bed, server) = bed();
    let target = "/@scope%2fpkg/../a//b;c?d=%2e";
    run(&bed, "", &[], &format!("{BEARER} -X PURGE --path-as-is 'https://{HOST}{target}'")).allowed();
    assert_eq!(
        (&*last(&server).method, &*last(&server).path, &*last_bearer(&server)),
        ("PURGE", target, VALUE)
    );

    run(&bed, "", &[], &format!("{BEARER} -X TRACE https://{HOST}"))
        .stdout_has("TRACE would echo")
        .stdout_has(r#""next_steps":[{"action":"follow_hint","hint":"Use another method."}]"#)
        .denial();
    let foreign = format!("{BEARER} -H Host:other.example.com https://{HOST}");
    run(&bed, "", &[], &foreign).stdout_has("request_authority_mismatch");
    run(&bed, "", &[], &format!("{BEARER} https://{HOST}:8443")).denied("api.example.com:8443", "policy");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn other_protocols_to_a_bound_host_pass() {
    let (bed, _) = bed();
    bed.echo(&format!("{IP}:7"));
    bed.tcp(&format!("{IP}:25"), |mut stream| std::io::Write::write_all(&mut stream, b"220 ready\r\n"));
    let script = format!(
        "import socket
print(socket.create_connection(('{HOST}', 25)).recv(99))
for first in b'SSH-2.0-client\\r\\n', b'*1\\r\\n$4\\r\\nPING\\r\\n', b'get key\\r\\n':
    peer = socket.create_connection(('{HOST}', 7))
    peer.sendall(first)
    print(peer.recv(99) == first)"
    );
    let flags = ["--allow", "api.example.com:7", "--allow", "api.example.com:25"];
    let outcome = sandbox(&bed, "", &flags, &[PYTHON, "-c", &script]).run();
    assert_eq!(outcome.allowed(), "b'220 ready\\r\\n'\nTrue\nTrue\nTrue\n");
}

#[test]
fn a_server_that_nobody_vouches_for_gets_no_value() {
    let bed = Bed::new();
    bed.dns().set(HOST, &[IP]);
    let server = bed.https_with(&format!("{IP}:443"), |_| Response::ok("welcome"));
    let authority = bed.write("../company.pem", bed.ca().pem());
    let stranger = bed.write("../stranger.pem", Lab::new().ca().pem());
    let fetch = |flags: &[&str]| {
        let mut outgate = sandbox(&bed, "", flags, &["sh", "-c", &format!("{BEARER} https://{HOST}")]);
        unseen(&bed, outgate.env("SSL_CERT_FILE", &stranger).run())
    };
    fetch(&[]).stdout_has("upstream_unreachable").stderr_has("certificate");
    assert!(server.requests().is_empty());
    assert_eq!(fetch(&["--ca", authority.to_str().unwrap()]).allowed(), "welcome");
    assert_eq!(last_bearer(&server), VALUE);
}

#[test]
fn tls_skip_leaves_the_placeholder_and_says_so() {
    let (bed, server) = bed();
    bed.policy(&[rule("api", CURL, &["host: api.example.com, port: 443, tls: skip"])]);
    let script = format!("{BEARER} https://{HOST}");
    let mut outgate = bed.sandbox(&["--secret", "TOKEN@api.example.com"], &["sh", "-c", &script]);
    outgate.env("TOKEN", VALUE).run().stderr_has("secret TOKEN is not filled in").allowed();
    assert!(last_bearer(&server).starts_with("outgate_"));
}
