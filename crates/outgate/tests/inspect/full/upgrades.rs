//! WebSocket, and other protocols that a request switches to.

use std::time::Duration;

use super::*;

const TEXT_TOO: &str = "protocol: websocket, access: read-write";
const UPGRADE_ONLY: &str = "protocol: websocket, access: read-only";
/// Makes outgate gather and read each text message.
const REDACTION: &str =
    "network_middlewares:\n  keys: {middleware: openshell/regex, endpoints: {include: ['*.example.com']}}\n";

struct Socket(Running);

impl Socket {
    fn open(bed: &Bed, scheme: &str) -> Socket {
        let url = format!("{scheme}://{HOST}/chat");
        let mut client = bed.sandbox(&[], &[PYTHON, bed.program("websocket_client.py"), &url]).start();
        assert_eq!(client.read_line(), "welcome");
        Socket(client)
    }

    fn send(&mut self, line: &str) -> String {
        self.0.send_line(line);
        self.0.read_line()
    }
}

#[test]
fn every_frame_and_the_close_code_arrive() {
    let bed = bed(TEXT_TOO);
    let _site = site(&bed);
    for (scheme, last, closed) in
        [("wss", "text leave", "closed 4001 so long"), ("ws", "close 4002", "closed 4002")]
    {
        let mut socket = Socket::open(&bed, scheme);
        assert_eq!(socket.send("text hello"), "hello");
        std::thread::sleep(Duration::from_secs(scaled(1, 65)));
        for length in [0, 125, 126, 65_536, 256 << 10, 6 << 20] {
            assert_eq!(socket.send(&format!("binary {length}")), "intact");
        }
        assert_eq!([socket.send("text in three é"), socket.send("ping")], ["inthreeé", "pong"]);
        assert_eq!(socket.send(last), closed);
        socket.0.finish().allowed();
    }
}

#[test]
fn a_text_message_needs_a_rule() {
    let bed = bed(UPGRADE_ONLY);
    let site = site(&bed);
    for message in ["text whole", "text in parts"] {
        let mut socket = Socket::open(&bed, "wss");
        assert_eq!(socket.send("binary 100"), "intact");
        assert_eq!(socket.send(message), "closed 1008 a text message not permitted by policy");
        assert_eq!(socket.0.finish().denial().engine, "l7");
    }
    site.signal(rustix::process::Signal::TERM);
    assert_eq!(site.wait().stdout, "ready\n");
}

#[test]
fn a_message_is_judged_whole_however_it_is_split() {
    let bed = bed(TEXT_TOO);
    bed.write(POLICY, bed.read(POLICY) + REDACTION);
    let mut site = site(&bed);
    let mut socket = Socket::open(&bed, "wss");
    assert_eq!([socket.send("text key= sk-01234567 89abcdefgh"), site.read_line()], ["key=[REDACTED]"; 2]);
}

#[test]
fn a_secret_is_scrubbed_however_the_server_splits_it() {
    let bed = bed(TEXT_TOO);
    let _site = site(&bed);
    let script = format!("{PYTHON} {} wss://user:$TOKEN@{HOST}/chat", bed.program("websocket_client.py"));
    let mut client = bed.sandbox(&["--secret", &format!("TOKEN@{HOST}")], &["sh", "-c", &script]);
    let mut socket = Socket(client.env("TOKEN", "the-real-value-0123456789").start());
    let greeting = socket.0.read_line();
    assert!(greeting.starts_with("welcomeuser:") && !greeting.contains("real-value"), "{greeting}");
    assert_eq!(greeting.len(), "welcomeuser:the-real-value-0123456789".len());
    assert_eq!([socket.send("binary 3000000"), socket.send("ping")], ["intact", "pong"]);
}

#[test]
fn a_reload_reaches_an_open_socket() {
    let bed = bed(TEXT_TOO);
    let _site = site(&bed);
    let mut socket = Socket::open(&bed, "wss");
    reload(&bed, UPGRADE_ONLY);
    assert_eq!(socket.send("binary 100"), "intact");
    assert!(socket.send("text hello").starts_with("closed 1008"));
    socket.0.finish();

    let mut socket = Socket::open(&bed, "wss");
    reload(&bed, &format!("{UPGRADE_ONLY}, deny_rules: [{{path: /chat}}]"));
    assert_eq!(socket.send("binary 100"), "closed 1006");
}

#[test]
fn a_malformed_frame_closes_the_socket() {
    let bed = bed(UPGRADE_ONLY);
    let _site = site(&bed);
    let head =
        format!("GET /chat HTTP/1.1\r\nHost: {HOST}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    let (stray_continuation, long_ping, unknown) = (b"\x80\x80mask", b"\x89\xfe\x01\0mask", b"\x83\x80mask");
    let requests =
        [&stray_continuation[..], long_ping, unknown].map(|frame| [head.as_bytes(), frame].concat());
    for reply in send_raw(&bed, "443", &requests) {
        assert!(reply.starts_with("HTTP/1.1 101") && reply.contains("malformed or out of order"), "{reply}");
    }
}

#[test]
fn another_protocol_passes_if_a_rest_rule_allows_its_request() {
    let bed = bed("rules: [{allow: {method: POST, path: /attach}}]");
    let _site = site(&bed);
    let script = |path| {
        let head =
            format!(r"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n");
        format!(r"exec 3<>/dev/tcp/{HOST}/80; printf '{head}early\n' >&3; sed /early/q <&3")
    };
    bed.inside(&["bash", "-c", &script("/attach")])
        .stdout_has("Upgrade: tcp")
        .stdout_has("\r\n\r\nwelcome\nearly\n");
    bed.inside(&["bash", "-c", &script("/other")]).stdout_has("policy_denied");
}
