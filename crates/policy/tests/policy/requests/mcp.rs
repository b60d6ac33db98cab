use super::*;

const NATURAL: &str = "protocol: mcp, path: /mcp, deny_rules: [{method: tools/call, tool: '*_secret'}], rules: [
         {allow: {method: initialize}}, {allow: {method: tools/list}}, {allow: {method: tools/call, tool: {any: [get_*, gh.**]}}}]";
const KNOWN: &str = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}";
const VERSION: &str = "mcp-protocol-version";

fn send(body: Value) -> Ask {
    post("/mcp", body)
}

fn using(name: &str) -> Ask {
    send(tool(name, json!({})))
}

fn stream() -> Ask {
    ask("GET /mcp").header("accept", "application/json, text/event-stream")
}

/// As revision 2026-07-28 sends it.
fn stateless(mut body: Value) -> Ask {
    body["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let ask = send(body.clone())
        .header(VERSION, "2026-07-28")
        .header("mcp-method", body["method"].as_str().unwrap());
    match body["params"]["name"].as_str() {
        Some(name) => ask.header("mcp-name", name),
        None => ask,
    }
}

#[test]
fn a_session_of_any_revision_works() {
    let policy = with(&[NATURAL]);
    let notice = |method| send(json!({"jsonrpc": "2.0", "method": method}));
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let session = [
            notice("notifications/initialized"),
            stream(),
            send(call("ping")),
            send(call("tools/list")),
            using("get_issue"),
            send(json!({"jsonrpc": "2.0", "id": 7, "result": {}})),
            notice("notifications/cancelled"),
            ask("DELETE /mcp"),
        ];
        check(
            &policy,
            session.map(|ask| (ask.header(VERSION, revision).header("mcp-session-id", "s"), Pass)),
        );
    }
    let calls = [
        call("server/discover"),
        call("subscriptions/listen"),
        call("tools/list"),
        tool("get_issue", json!({})),
    ];
    check(&policy, calls.map(|body| (stateless(body), Pass)));
    check(&policy, [(send(call("initialize")), Pass)]);
    assert_eq!(using("get_issue").judge(&policy).unwrap().operation(), Some("tools/call get_issue"));
}

#[test]
fn the_rest_needs_a_rule() {
    let mut watch = call("subscriptions/listen");
    watch["params"] = json!({"notifications": {"resourceSubscriptions": ["file:///a"]}});
    check(
        &with(&[NATURAL]),
        [
            (using("delete_repo"), Denied),
            (using("get_secret"), Denied),
            (using("gh.a.b_secret"), Denied),
            (send(call("resources/list")), Denied),
            (stateless(watch), Denied),
            (send(json!([tool("get_a", json!({})), call("ping")])), Pass),
            (send(json!([tool("get_a", json!({})), tool("drop", json!({}))])), Denied),
            (ask("GET /mcp"), Denied),
            (stream().body("x"), Denied),
            (ask("DELETE /mcp"), Denied),
            (ask("PUT /mcp").header("mcp-session-id", "s"), Denied),
            (Ask { websocket: true, ..stream() }, Denied),
        ],
    );
    let closed =
        with(&["protocol: mcp, rules: [{allow: {method: tools/list}}], deny_rules: [{method: ping}]"]);
    check(
        &closed,
        [send(call("initialize")), stateless(call("server/discover")), send(call("ping"))]
            .map(|ask| (ask, Denied)),
    );
}

#[test]
fn all_known_methods() {
    check(
        &with(&[KNOWN]),
        [(using("any"), Pass), (send(call("prompts/list")), Pass), (send(call("x/custom")), Denied)],
    );
    check(
        &with(&[&format!(
            "{KNOWN}, rules: [{{allow: {{params: {{name: read}}}}}}, {{allow: {{method: x/custom}}}}]"
        )]),
        [
            (using("read"), Pass),
            (using("write"), Denied),
            (send(call("tools/list")), Pass),
            (send(call("x/custom")), Pass),
        ],
    );
}

#[test]
fn revisions() {
    let policy = with(&["protocol: mcp, mcp: {allow_all_known_mcp_methods: true, versions: [2025-11-25]}"]);
    let code = |ask: Ask| ask.judge(&policy).err().map(|refusal| refusal.code());
    assert_eq!(code(send(call("initialize"))), None);
    assert_eq!(code(using("a").header(VERSION, "2025-11-25")), None);
    for unlisted in [using("a"), stream(), using("a").header(VERSION, "2025-06-18")] {
        assert_eq!(code(unlisted), Some("mcp_protocol_version_not_allowed"));
    }
    assert_eq!(code(using("a").header(VERSION, "2031-01-01")), Some("unsupported_mcp_protocol_version"));
    let probe = stateless(call("server/discover")).judge(&policy).unwrap_err();
    assert_eq!(probe.reply(&to(HOST), None).status, 400);
}

#[test]
fn ambiguous_requests_are_refused_even_under_audit() {
    let raw = |rest: &str| {
        post("/mcp", format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", {rest}}}"#))
    };
    let modern = || stateless(tool("get_a", json!({})));
    let policy = with(&[&format!("{NATURAL}, enforcement: audit")]);
    let cases = [
        raw(r#""params": {"name": "get_a", "Name": "drop"}"#),
        raw(r#""params": {"name": "get_a"}, "paramſ": {"name": "drop"}"#),
        raw(r#""params": {"name": "get_a", "arguments": {}, "ARGUMENTS": {}}"#),
        raw(r#""params": {"name": "get_a", "arguments": "{}"}"#),
        raw(r#""params": ["drop"]"#),
        raw(r#""params": {}"#),
        send(json!({"id": 1, "method": "ping"})),
        using("get_secret "),
        using(&"a".repeat(129)),
        send(json!([call("ping")])).header(VERSION, "2025-06-18"),
        send(vec![call("ping"); 65].into()),
        using("get_a").header("mcp-name", "drop"),
        using("get_a").header(VERSION, "2026-07-28"),
        modern().header("mcp-method", "tools/list"),
        modern().header("mcp-name", "=?base64?ZHJvcA==?="),
        modern().header(VERSION, "2025-11-25"),
    ];
    check(&policy, cases.map(|ask| (ask, Invalid)));
    check(&policy, [(modern().header("mcp-name", "=?base64?Z2V0X2E=?="), Pass), (using("drop"), Audited)]);
    let lax =
        "protocol: mcp, mcp: {strict_tool_names: false}, rules: [{allow: {method: tools/call, tool: a b/c}}]";
    check(&with(&[lax]), [(using("a b/c"), Pass)]);
}

fn filter(endpoints: &[&str], ask: Ask) -> Option<ToolFilter> {
    ask.judge(&with(endpoints)).unwrap().tool_filter()
}

#[test]
fn a_list_loses_the_tools_that_cannot_be_called() {
    let listing = |id: u8, tools: &str| {
        format!(r#"{{ "result": {{"tools": {tools}, "nextCursor": "c"}}, "id": {id} }}"#)
    };
    let all = r#"[{"name": "drop"}, {"n": 1.10, "name": "get_\u0061"}, {"name": "get_secret"}, {}, {"name": "gh.b"}]"#;
    let kept = r#"[{"n": 1.10, "name": "get_\u0061"},{"name": "gh.b"}]"#;
    let apply = |filter: &ToolFilter, json: String| {
        filter.apply(json.as_bytes()).map(|json| String::from_utf8(json).unwrap())
    };

    let listed = filter(&[NATURAL], send(call("tools/list"))).unwrap();
    assert_eq!(apply(&listed, listing(1, all)), Some(listing(1, kept)));
    let batch = |tools| format!(" [{} , {}]\n", listing(2, all), listing(1, tools));
    assert_eq!(apply(&listed, batch(all)), Some(batch(kept)));
    for unchanged in
        [listing(1, kept), listing(2, all), listing(1, "null"), call("ping").to_string(), "{".into()]
    {
        assert_eq!(apply(&listed, unchanged), None);
    }
    let resumed = filter(&[NATURAL], stream().header("last-event-id", "4")).unwrap();
    assert_eq!(apply(&resumed, listing(9, all)), Some(listing(9, kept)));

    let by_argument = format!(
        "{KNOWN}, rules: [{{allow: {{tool: a, arguments: {{x: '1'}}}}}}], deny_rules: [{{tool: a, arguments: {{y: '1'}}}}]"
    );
    let listed = filter(&[&by_argument], send(call("tools/list"))).unwrap();
    assert_eq!(
        apply(&listed, listing(1, r#"[{"name":"a"},{"name":"b"}]"#)),
        Some(listing(1, r#"[{"name":"a"}]"#))
    );
}

#[test]
fn nothing_is_filtered_without_need() {
    assert!(filter(&[NATURAL], using("get_a")).is_none());
    assert!(filter(&[NATURAL], stream()).is_none());
    assert!(filter(&[KNOWN], send(call("tools/list"))).is_none());
    assert!(filter(&[&format!("{NATURAL}, enforcement: audit")], send(call("tools/list"))).is_none());
}
