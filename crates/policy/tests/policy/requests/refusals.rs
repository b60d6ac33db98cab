use super::*;

const TOOLS: &str =
    "protocol: mcp, path: /mcp, mcp: {allow_all_known_mcp_methods: true, max_body_bytes: 999},
         rules: [{allow: {tool: read, arguments: {p: a}}}], deny_rules: [{tool: drop}]";
const QUERIES: &str = "protocol: graphql, access: read-only";
const RPC: &str = "protocol: json-rpc, rules: [{allow: {method: a}}]";

fn refused(endpoint: &str, ask: &Ask) -> Refusal {
    ask.judge(&with(&[endpoint])).unwrap_err()
}

fn reply(endpoint: &str, ask: Ask) -> (u16, Value) {
    let reply = refused(endpoint, &ask).reply(&to(HOST), Some(CURL));
    assert_eq!(reply.content_type, "application/json");
    (reply.status, serde_json::from_slice(&reply.body).unwrap())
}

#[test]
fn reasons_name_the_call_and_nothing_that_it_carries() {
    let by_query = "rules: [{allow: {method: GET, path: /a, query: {k: x}}}], deny_rules: [{path: /b}]";
    for (endpoint, ask, expected) in [
        (by_query, ask("PUT /x/../a?k=hunter2"), "PUT /a not permitted by policy"),
        (by_query, ask("GET /a?k=hunter2"), "GET /a with this query not permitted by policy"),
        (by_query, ask("GET /b?k=hunter2"), "GET /b blocked by deny rule"),
        (by_query, ask("GET /\u{1b}?hunter2"), "the target of GET /\\u{1b} holds a space"),
        (
            TOOLS,
            post("/mcp", tool("read", json!({"p": "hunter2"}))),
            "tools/call read with these arguments not permitted",
        ),
        (TOOLS, post("/mcp", tool("drop", json!({"p": "hunter2"}))), "tools/call drop blocked by deny rule"),
        (
            TOOLS,
            post("/mcp", r#"{"hunter2": 1, "hunter2": 2}"#),
            "POST /mcp cannot be judged as mcp: a JSON object has a key twice",
        ),
        (QUERIES, document("mutation M {a(p: \"hunter2\")}"), "mutation M {a} not permitted by policy"),
        (RPC, post("/", call(&"\u{202e}".repeat(999))), "\\u{202e}\\u{202e}"),
    ] {
        let refusal = refused(endpoint, &ask);
        assert!(refusal.reason().starts_with(expected) && refusal.reason().len() < 256, "{refusal}");
        let body = String::from_utf8(refusal.reply(&to(HOST), None).body).unwrap();
        assert!(!format!("{body} {} {:?}", refusal.hint(), refusal.remedy()).contains("hunter2"));
    }
}

#[test]
fn an_http_client_gets_openshells_json() {
    let (status, mut body) = reply("access: read-only", ask("POST /issues?q=1"));
    let steps = body.as_object_mut().unwrap().remove("next_steps").unwrap();
    let urls: Vec<_> = steps.as_array().unwrap().iter().map(|step| step["url"].as_str().unwrap()).collect();
    assert_eq!(
        urls,
        ["policy/current", "denials?last=10", "proposals"]
            .map(|route| format!("http://policy.local/v1/{route}"))
    );
    let mut expected = json!({"layer": "l7", "method": "POST", "path": "/issues", "host": HOST, "port": 443, "binary": CURL});
    let mut missing = expected.clone();
    missing["type"] = "rest_allow".into();
    expected["rule_missing"] = missing;
    for (key, value) in [
        ("error", "policy_denied"),
        ("policy", "r0"),
        ("rule", "POST /issues"),
        ("detail", "POST /issues not permitted by policy"),
        ("protocol", "rest"),
    ] {
        expected[key] = value.into();
    }
    assert_eq!((status, body), (403, expected));
}

#[test]
fn rpc_and_graphql_clients_get_errors_of_their_own() {
    let (status, body) = reply(TOOLS, post("/mcp", tool("drop", json!({}))));
    assert_eq!((status, &body["jsonrpc"], &body["id"]), (200, &json!("2.0"), &json!(1)));
    assert_eq!(body["error"]["message"], "outgate: tools/call drop blocked by deny rule");
    assert_eq!(
        (&body["error"]["code"], &body["error"]["data"]["error"]),
        (&json!(-32003), &json!("policy_denied"))
    );

    let (status, body) =
        reply(RPC, post("/", json!([{"id": "x", "method": "a"}, {"method": "a"}, {"id": 2, "method": "b"}])));
    let ids: Vec<_> = body.as_array().unwrap().iter().map(|error| error["id"].clone()).collect();
    assert_eq!((status, ids), (200, vec![json!("x"), json!(2)]));

    for (ask, status, code) in [
        (post("/", json!({"method": "b"})), 403, "policy_denied"),
        (post("/", "{"), 400, "invalid_jsonrpc_request"),
    ] {
        let (found, body) = reply(RPC, ask);
        assert_eq!((found, &body["error"]), (status, &json!(code)));
    }
    let (status, body) = reply(QUERIES, document("mutation {a}"));
    assert_eq!((status, &body["error"]), (403, &json!("policy_denied")));
    assert_eq!(body["errors"][0]["message"], "outgate: mutation {a} not permitted by policy");
}

/// The policy with the remedy approved beside it.
fn remedied(endpoint: &str, refusal: &Refusal, expected: &Value) -> Policy {
    let keys = Value::from(refusal.remedy().unwrap());
    assert_eq!(&keys, expected);
    let keys = keys.to_string();
    with(&[endpoint, &format!("{PROPOSED}, {}", &keys[1..keys.len() - 1])])
}

#[test]
fn a_remedy_allows_the_request_and_little_else() {
    let ids = "/v1/42/123e4567-e89b-12d3-a456-426614174000/0123456789abcdef/cafe";
    let rest =
        |path: &str| json!({"protocol": "rest", "rules": [{"allow": {"method": "PUT", "path": path}}]});
    let alone = |protocol: &str, path: &str| json!({"protocol": protocol, "path": path, "rules": [{"allow": {"method": "GET", "path": path}}]});
    let mcp = |path: &str, rule: Value| json!({"protocol": "mcp", "path": path, "mcp": {"max_body_bytes": 999}, "rules": [{"allow": rule}]});
    let using = |path, name| post(path, tool(name, json!({"p": "a"})));
    for (endpoint, ask, expected, still_refused) in [
        ("access: read-only", ask(&format!("PUT {ids}?a")), rest("/v1/*/*/*/cafe"), ask("PUT /v1/1/2/3/4")),
        ("access: read-only", ask("PUT /*/a,{b}%25/"), rest("/\\*/a,%7Bb%7D%25/"), ask("PUT /x/a,{b}%25/")),
        (
            "access: read-only, allow_encoded_slash: true, deny_rules: [{path: /no}]",
            ask("PUT /@a%2fb"),
            json!({"protocol": "rest", "allow_encoded_slash": true, "rules": [{"allow": {"method": "PUT", "path": "/@a%2Fb"}}]}),
            ask("PUT /@a/b"),
        ),
        (
            TOOLS,
            using("/mcp", "write"),
            mcp("/mcp", json!({"method": "tools/call", "tool": "write"})),
            using("/mcp", "other"),
        ),
        (TOOLS, post("/mcp", call("x/y")), mcp("/mcp", json!({"method": "x/y"})), using("/mcp", "other")),
        (
            TOOLS,
            using("/mcp/", "read"),
            mcp("/mcp/", json!({"method": "tools/call", "tool": "read"})),
            using("/mcp/", "other"),
        ),
        (TOOLS, ask("GET /health"), alone("rest", "/health"), ask("PUT /health")),
        (TOOLS, upgrade("/ws"), alone("websocket", "/ws"), ask("GET /ws")),
        ("protocol: websocket, access: full", ask("GET /a"), alone("rest", "/a"), ask("GET /b")),
        (
            RPC,
            post("/", json!([call("a"), call("b"), call("c.d"), call("b")])),
            json!({"protocol": "json-rpc", "rules": [{"allow": {"method": "b"}}, {"allow": {"method": "c.d"}}]}),
            post("/", call("e")),
        ),
        (
            QUERIES,
            document("mutation M {x: b a}"),
            json!({"protocol": "graphql", "rules": [{"allow": {"operation_type": "mutation", "operation_name": "M", "fields": ["a", "b"]}}]}),
            document("mutation M {c}"),
        ),
    ] {
        let policy = remedied(endpoint, &refused(endpoint, &ask), &expected);
        check(&policy, [(ask, Pass), (still_refused, Denied)]);
    }
}

#[test]
fn a_message_has_a_remedy_too() {
    let endpoint = "protocol: websocket, access: read-only";
    let say = |policy: &Policy| upgrade("/room/7").judge(policy).unwrap().judge_message("hi");
    let expected = json!({"protocol": "websocket", "rules": [{"allow": {"method": "WEBSOCKET_TEXT", "path": "/room/*"}}]});
    assert!(say(&remedied(endpoint, &say(&with(&[endpoint])).unwrap_err(), &expected)).is_ok());
}

#[test]
fn there_is_no_remedy_where_no_narrow_rule_would_help() {
    for (endpoint, ask) in [
        (TOOLS, post("/mcp", json!([tool("write", json!({})), tool("drop", json!({}))]))),
        (TOOLS, post("/mcp", "{")),
        (TOOLS, post("/mcp", call("tools/*"))),
        (TOOLS, upgrade("/mcp")),
        (RPC, post("/", call("*"))),
        (RPC, ask("GET /")),
        (QUERIES, post("/", json!({"id": "x"}))),
        ("access: read-only", ask("* /a")),
        ("access: read-only", ask("PUTT /a")),
        ("access: read-only", ask("PUT /a%2Fb")),
        ("access: read-only", ask(&format!("PUT /{}", "z".repeat(2000)))),
    ] {
        assert_eq!(refused(endpoint, &ask).remedy(), None, "{ask:?}");
    }
}
