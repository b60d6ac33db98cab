//! Input past each limit is refused within a cap on memory.

use std::io::{Read, Write};
use std::process::Command;

use crate::*;

fn capped(bed: &Bed, words: &str) -> Command {
    let mut command = bed.command("prlimit");
    command.args([&format!("--data={}", 96 << 20), "outgate"]).args(words.split(' '));
    command
}

#[test]
fn sources_that_are_too_large_or_too_deep_stop_the_start() {
    let bed = bed();
    bed.script_outside("truncate --size 8G ../huge; yes 0123456789abcdef | head -c 5M > ../tokens");
    bed.write("../deep.rego", format!("package outgate\ndeny contains {}", "[\n".repeat(10_000)));
    bed.write("../part.rego", format!("package outgate\n{}", format!("#{:999}\n", "").repeat(1000)));
    bed.script_outside(
        "mkdir ../many ../loop; for n in $(seq 500); do ln ../part.rego ../many/$n.rego; done",
    );
    bed.script_outside("ln -s . ../loop/a; ln -s . ../loop/b");
    for (flag, reason) in [
        ("--client=ci,token=../huge", "larger than 4 MiB"),
        ("--client=ci,token=../tokens", "larger than 4 MiB"),
        ("--secret=KEY@a.example.com,file=../huge", "longer than 16384 bytes"),
        ("--secret=KEY@a.example.com,command=yes", "longer than 16384 bytes"),
        ("--rego=../huge", "more than 16 MiB"),
        ("--rego=/dev/zero", "more than 16 MiB"),
        ("--rego=../many", "more than 16 MiB"),
        ("--rego=../loop", "symbolic links"),
        ("--rego=../deep.rego", "do not load"),
    ] {
        capped(&bed, &format!("serve {flag}")).run().exits(2).stderr_has(reason);
    }
}

#[test]
fn a_head_that_is_too_long_or_has_too_many_headers_gets_400() {
    let bed = bed();
    let proxy = capped(&bed, &format!("serve --policy {POLICY}")).start();
    proxy.wait_for_stderr("listening on");
    let status = |headers: String| {
        let (mut client, mut line) = (bed.connect(Side::Host, "127.0.0.1:3128").unwrap(), [0; 12]);
        write!(client, "CONNECT {HOST}:7 HTTP/1.1\r\n{headers}\r\n").unwrap();
        client.read_exact(&mut line).unwrap();
        String::from_utf8_lossy(&line[9..]).into_owned()
    };
    assert_eq!([100, 101].map(|count| status("A: b\r\n".repeat(count))), ["200", "400"]);
    assert_eq!([32_000, 33_000].map(|length| status(format!("A: b{:length$}\r\n", ""))), ["200", "400"]);
}

#[test]
fn the_agents_api_and_the_resolver_refuse_what_is_too_large() {
    let bed = bed();
    let mut agent = Agent(capped(&bed, &format!("run --policy {POLICY} sh")).start());
    let status = "curl -s -o /dev/null -w '%{http_code}' -H Expect:";
    bed.write("deep", "[".repeat(60_000));
    bed.write("head", format!("A: {}", "b".repeat(70_000)));
    bed.write("headers", "A: b\n".repeat(101));
    for (request, expected) in [
        ("--data-binary @deep policy.local/v1/proposals", "400"),
        ("-X POST -T /dev/zero policy.local/v1/proposals", "400"),
        ("-H @head policy.local/v1/denials", "431"),
        ("-H @headers policy.local/v1/denials", "431"),
    ] {
        assert_eq!(agent.run(&format!("{status} {request}")), expected, "{request}");
    }

    // Each message has the greatest length, and claims the most questions, or the most answers.
    let ask = r#"
import socket, sys
server = open("/etc/resolv.conf").read().split("nameserver")[1].split()[0]
for counts in b"\xff\xff\0\0", b"\0\1\xff\xff":
    with socket.create_connection((server, 53)) as stream:
        stream.sendall(b"\xff\xff" + (b"id\1\0" + counts + bytes(4) + b"\1a\0\0\1\0\1" + b"\xc0\x0c" * 32768)[:65535])
        print(stream.recv(512)[5] & 15)
"#;
    bed.write("ask.py", ask);
    assert_eq!(agent.run("python3 ask.py"), "1\n1");
    assert_eq!(agent.run(&load("churn", 10)), "10");
}
