use super::*;

const ALL: &str = "protocol: json-rpc, rules: [{allow: {method: '*'}}], deny_rules: [{method: admin.stop}]";

#[test]
fn methods_and_batches() {
    let policy = with(&["protocol: json-rpc, rules: [{allow: {method: eth_call}}, {allow: {method: a.b}}]"]);
    check(
        &policy,
        [
            (post("/", call("eth_call")), Pass),
            (post("/", json!({"method": "a.b", "params": [1]})), Pass),
            (post("/", call("ETH_CALL")), Denied),
            (post("/", call("ping")), Denied),
            (post("/", json!([call("eth_call"), call("a.b")])), Pass),
            (post("/", json!([call("eth_call"), call("eth_send")])), Denied),
            (post("/", json!({"id": 1, "result": 1})), Denied),
            (ask("GET /"), Denied),
        ],
    );
    check(
        &with(&[ALL]),
        [(post("/", call("a.b.c")), Pass), (post("/", json!([call("a"), call("admin.stop")])), Denied)],
    );
}

#[test]
fn ambiguous_bodies_are_refused_even_under_audit() {
    let deep = format!(r#"{{"method": "a", "params": {}{}}}"#, "[".repeat(200), "]".repeat(200));
    let large = format!(r#"{{"method": "{}"}}"#, "a".repeat(500));
    let bodies = [
        r#"{"method": "a", "method": "admin.stop"}"#,
        r#"{"method": "a", "METHOD": "admin.stop"}"#,
        r#"{"method": "a", "params": {"x": 1, "x": 2}}"#,
        r#"{"method": "a"}{"method": "admin.stop"}"#,
        r#"{"method": "admin.stop\u0000"}"#,
        r#"{"method": "admin.stop "}"#,
        r#"{"method": "a", "result": 1}"#,
        r#"{"method": "a", "id": {}}"#,
        r#"{"method": ["a"]}"#,
        r#"[[{"method": "admin.stop"}]]"#,
        "\u{feff}{\"method\": \"a\"}",
        "{}",
        "[]",
        &deep,
        &large,
    ];
    let plain = || post("/", call("a"));
    let others = [
        plain().header("content-encoding", "br"),
        plain().header("transfer-encoding", "gzip, chunked"),
        plain().header("content-type", "application/json;charset=utf-16"),
        plain().header("content-type", "application/x-www-form-urlencoded"),
        plain().body(b"{\"method\": \"\xff\"}"),
        post("/?method=admin.stop", call("a")),
    ];
    let policy = with(&[&format!("{ALL}, enforcement: audit, json_rpc: {{max_body_bytes: 500}}")]);
    check(&policy, bodies.map(|body| post("/", body)).into_iter().chain(others).map(|ask| (ask, Invalid)));
    check(&policy, [(plain(), Pass), (post("/", call("admin.stop")), Audited)]);
    assert!(plain().head(&policy).unwrap().judge(large.as_bytes()).is_err());
}
