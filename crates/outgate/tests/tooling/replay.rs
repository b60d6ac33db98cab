//! `outgate replay`, on the logs of real runs.

use crate::support::*;
use crate::{json, outgate};

const API: &str = "host: api.example.com, port: 80";
const PLAIN: &str = "host: plain.example.com, port: 80";
const MCP: &str = "host: mcp.example.com, port: 80, protocol: mcp";

fn tool(name: &str) -> String {
    format!("{MCP}, rules: [{{allow: {{method: tools/call, {name}}}}}]")
}

/// Runs some requests under a policy, and keeps the log as `decisions.jsonl`.
fn recorded() -> Bed {
    let bed = Bed::new();
    let _server = bed.http("10.0.1.42:80");
    ["api", "plain", "mcp"]
        .iter()
        .for_each(|name| bed.dns().set(&format!("{name}.example.com"), &["10.0.1.42"]));
    bed.policy(&[rule("all", CURL, &[&format!("{API}, access: read-only"), PLAIN, &tool("tool: read")])]);
    let script = r#"
        curl -s api.example.com/a?q=1 api.example.com/a?q=2
        curl -s -X POST api.example.com/b
        curl -s -H 'X-Original-URL: /b' api.example.com/c
        curl -s plain.example.com
        for tool in read write; do
            curl -s --json '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"'$tool'"}}' mcp.example.com
        done
        curl -s new.example.com || true"#;
    bed.script_inside(&[], script).success();
    bed.write("decisions.jsonl", bed.read(bed.log()));
    bed
}

/// Each row as `count was now request-or-destination`.
fn rows(bed: &Bed, rules: &[String]) -> Vec<String> {
    bed.policy(rules);
    let result = json(outgate(bed, "replay --json --policy policy.yaml decisions.jsonl").success());
    let row = |row: &serde_json::Value| {
        let subject = row["request"].as_str().or(row["destination"].as_str()).unwrap();
        format!(
            "{} {} {} {subject}",
            row["count"],
            row["was"].as_str().unwrap(),
            row["now"].as_str().unwrap_or("?")
        )
    };
    result["decisions"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn changes_are_folded_and_unused_rules_are_named() {
    let bed = recorded();
    let lookups = bed.dns().queries().len();
    let api = format!("{API}, rules: [{{allow: {{method: POST, path: /b}}}}]");
    let endpoints = [
        &api,
        PLAIN,
        &tool("tool: write"),
        "host: new.example.com, port: 80",
        "host: idle.example.com, port: 1",
    ];
    let found = rows(&bed, &[rule("all", CURL, &endpoints), rule("spare", PYTHON, &[PLAIN])]);
    let wanted = [
        "2 allowed denied GET /a",
        "1 allowed denied POST / (tools/call read)",
        "1 denied allowed POST /b",
        "1 denied allowed POST / (tools/call write)",
        "1 denied allowed new.example.com:80",
    ];
    assert_eq!(found, wanted);
    let outcome = outgate(&bed, "replay --fail-on-change --policy policy.yaml decisions.jsonl");
    outcome
        .exits(1)
        .stdout_has("2x /usr/bin/curl -> api.example.com:80 GET /a (was allowed)")
        .stdout_has("6 changed");
    outcome
        .stdout_has("Rules never used:\n  spare: plain.example.com")
        .stdout_has("all: idle.example.com port 1");
    assert_eq!(bed.dns().queries().len(), lookups);
}

#[test]
fn what_a_record_cannot_tell_is_said() {
    let bed = recorded();
    let api = format!(
        "{API}, rules: [{{allow: {{method: GET, path: /a, query: {{q: '1'}}}}}}, {{allow: {{method: GET, path: /c}}}}]"
    );
    let endpoints = [
        &api,
        &format!("{PLAIN}, access: read-only"),
        &tool("tool: read, arguments: {path: /docs/**}"),
        "host: 'n*.example.com', port: 80",
    ];
    let wanted = [
        "2 allowed ? GET /a",
        "1 allowed ? POST / (tools/call read)",
        "1 allowed ? plain.example.com:80",
        "1 denied ? GET /c",
        "1 denied ? new.example.com:80",
    ];
    assert_eq!(rows(&bed, &[rule("all", CURL, &endpoints)]), wanted);
}

#[test]
fn it_reads_a_pipe_and_counts_damaged_lines() {
    let bed = recorded();
    let piped = bed.script_outside("outgate log --json | grep -v x-original-url | outgate replay --fail-on-change --policy policy.yaml -");
    assert!(
        piped.ends_with(" undecided\n") && piped.contains("0 changed") && piped.contains("0 undecided"),
        "{piped}"
    );

    let log = bed.read("decisions.jsonl");
    let damage = [&log.as_bytes()[..200], b"\n\xff\n{}\n\n", &[b'['; 3 << 20], b"\n"].concat();
    bed.write("damaged.jsonl", [&damage[..], log.replace("/b\"", "/b\\u001b[2J\"").as_bytes()].concat());
    bed.policy(&[rule("all", CURL, &[API])]);
    let outcome = outgate(&bed, "replay --policy policy.yaml damaged.jsonl");
    outcome.success().stdout_has("4 damaged lines skipped").stdout_has(r"/b\u{1b}[2J");
    outgate(&bed, "replay --policy policy.yaml policy.yaml").exits(2).stderr_has("is a record");
    outgate(&bed, "replay --policy policy.yaml absent.jsonl").exits(2).stderr_has("absent.jsonl");
}

/// Under a policy that allows everything, a denial changes only if its record holds its cause.
#[test]
fn the_reasons_in_logs_of_version_0_1_keep_their_meaning() {
    let bed = Bed::new();
    for (engine, is_request, reason, now) in [
        ("policy", false, "no rule allows a.example", "allowed"),
        ("policy", false, "closed because the policy changed: no rule allows a.example", "allowed"),
        ("ssrf", false, "a.example resolves to internal address 10.0.0.1, connection rejected", "allowed"),
        ("l7", false, "the policy for a.example asks for SQL rules, which outgate cannot enforce", "allowed"),
        ("rego", false, "no TLS hello on Fridays", "allowed"),
        (
            "policy",
            false,
            "/a is listed for a.example, but the file has changed since the sandbox started",
            "?",
        ),
        ("policy", false, "the TLS hello names a.example, which this program may not reach at 10.0.0.1", "?"),
        (
            "policy",
            false,
            "this stand-in address has expired, because too many other names were looked up",
            "?",
        ),
        ("ssrf", false, "a.example:80 is the upstream proxy, which could reach anything", "?"),
        ("policy", false, "malformed HTTP request: invalid HTTP version parsed", "?"),
        ("policy", false, "this endpoint is inspected, and the connection does not speak HTTP", "?"),
        ("policy", false, "the TLS handshake was not finished in 10 seconds", "?"),
        ("l7", true, "GET / with this query not permitted by policy", "allowed"),
        ("l7", true, "GET / blocked by deny rule", "allowed"),
        ("l7", true, "GET / has an encoded slash, and the endpoint lacks `allow_encoded_slash`", "allowed"),
        ("l7", true, "GET / is no WebSocket upgrade, and the endpoint allows nothing else", "allowed"),
        ("l7", true, "the request has more than one Host header", "?"),
    ] {
        let record = serde_json::json!({
            "action": "Denied",
            "status_detail": reason,
            "dst_endpoint": {"domain": "a.example", "ip": "10.0.0.1", "port": 80},
            "http_request": is_request.then(|| serde_json::json!({"http_method": "GET", "url": {"path": "/"}})),
            "firewall_rule": {"name": "-", "type": engine},
        });
        bed.write("decisions.jsonl", record.to_string());
        let rows = rows(&bed, &[rule("all", ANY_PROGRAM, &["host: a.example, port: 80"])]);
        assert!(rows[0].starts_with(&format!("1 denied {now} ")), "{reason}: {rows:?}");
    }
}

#[test]
fn the_reasons_that_run_gives_are_understood() {
    let bed = Bed::new();
    let _servers = (bed.http("10.0.1.42:80"), bed.https("10.0.1.42:443"));
    ["api", "plain", "proxy"]
        .iter()
        .for_each(|name| bed.dns().set(&format!("{name}.example.com"), &["10.0.1.42"]));
    let (copy, proxy) = (bed.project().join("curl"), "host: proxy.example.com, port: 3128");
    bed.script_outside("cp /usr/bin/curl curl");
    let endpoints = [
        &format!("{API}, path: /v1/**, protocol: rest, access: full, deny_rules: [path: /v1/admin]"),
        &format!("{API}, path: /ws, protocol: websocket, access: full"),
        "host: plain.example.com, port: 443",
        proxy,
    ];
    bed.policy(&[rule("all", CURL, &endpoints), rule("copy", &copy.to_string_lossy(), &[PLAIN])]);
    let script =
        "curl -s api.example.com/v1/admin api.example.com/v1/a%2Fb api.example.com/ws proxy.example.com:3128
        curl -s --connect-to ::plain.example.com: https://front.example.com
        echo >> curl; ./curl -s plain.example.com";
    let proxies = [("HTTPS_PROXY", "proxy.example.com:3128"), ("NO_PROXY", "*")];
    bed.sandbox(&[], &["sh", "-c", script]).envs(proxies).run().failure();
    bed.write("decisions.jsonl", bed.read(bed.log()));

    let wanted = [
        "1 denied allowed GET /v1/a%2Fb",
        "1 denied allowed GET /v1/admin",
        "1 denied allowed GET /ws",
        "1 denied ? front.example.com:443",
        "1 denied ? plain.example.com:80",
        "1 denied ? proxy.example.com:3128",
    ];
    let open = ["ports: [80, 443, 3128], allowed_ips: [10.0.0.0/8]"];
    assert_eq!(rows(&bed, &[rule("all", ANY_PROGRAM, &open)]), wanted);
}
