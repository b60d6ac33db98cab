use super::*;

const OPERATIONS: &str = "protocol: websocket, rules: [{allow: {method: GET, path: /ws}}, {allow: {operation_type: subscription}}]";

fn open(endpoints: &[&str], target: &str) -> Allowed {
    upgrade(target).judge(&with(endpoints)).unwrap()
}

fn says(socket: &Allowed, text: impl ToString) -> Outcome {
    outcome(socket.judge_message(&text.to_string()).as_ref().map(|message| message.audited.as_ref()))
}

fn subscribe(document: &str) -> Value {
    json!({"id": "1", "type": "subscribe", "payload": {"query": document}})
}

#[test]
fn access_levels() {
    for (keys, text) in [
        ("protocol: websocket, access: read-only", Denied),
        ("protocol: websocket, access: read-only, enforcement: audit", Audited),
        ("protocol: websocket, access: read-write", Pass),
        ("protocol: websocket, access: full", Pass),
        ("protocol: rest, access: read-only", Pass),
    ] {
        let socket = open(&[keys], "/ws");
        assert_eq!((says(&socket, "hi"), socket.inspects_messages()), (text, text != Pass), "{keys}");
        assert!(socket.judge_binary().is_ok());
    }
    let policy = with(&["protocol: websocket, access: full"]);
    check(&policy, [(ask("GET /ws"), Denied), (post("/ws", 1), Denied)]);
    assert_eq!(says(&upgrade("/").judge(&policy).unwrap(), "a".repeat(MAX_MESSAGE_BYTES + 1)), Denied);
}

#[test]
fn messages_are_judged_by_the_path_of_the_upgrade() {
    let keys = "protocol: websocket, deny_rules: [{method: WEBSOCKET_TEXT, query: {mode: watch}}], rules: [
         {allow: {method: GET, path: /feed}}, {allow: {method: '*', path: /chat}}]";
    for (target, expected) in [("/feed", Denied), ("/chat", Pass), ("/chat?mode=watch", Denied)] {
        assert_eq!(says(&open(&[keys, "protocol: rest, access: full"], target), "hi"), expected, "{target}");
    }
    check(&with(&[keys, "access: read-only"]), [(upgrade("/other"), Denied), (ask("GET /other"), Pass)]);
}

#[test]
fn graphql_over_websocket() {
    let any_text = format!("protocol: websocket, access: full, path: /ws, {PROPOSED}");
    let socket = open(&[OPERATIONS, &any_text], "/ws");
    assert!(socket.inspects_messages() && socket.judge_binary().is_err());
    for kind in ["connection_init", "connection_terminate", "ping", "pong", "complete", "stop"] {
        assert_eq!(says(&socket, json!({"type": kind})), Pass);
    }
    for (message, expected) in [
        (subscribe("subscription {a}"), Pass),
        (subscribe("mutation {a}"), Denied),
        (json!({"type": "start", "payload": {"query": "mutation {a}"}}), Denied),
        (json!({"type": "ping", "Type": "start", "payload": {"query": "mutation {a}"}}), Invalid),
        (json!({"type": "other"}), Invalid),
        (json!([subscribe("mutation {a}")]), Invalid),
    ] {
        assert_eq!(says(&socket, &message), expected, "{message}");
    }
}

#[test]
fn the_deny_rules_of_a_sibling_endpoint_follow_the_upgrade() {
    let any_text = "protocol: websocket, access: full";
    let graphql = "protocol: graphql, access: full, deny_rules: [{operation_type: mutation}]";
    let socket = open(&[any_text, graphql], "/");
    assert!(socket.inspects_messages());
    assert_eq!([says(&socket, subscribe("{a}")), says(&socket, subscribe("mutation {a}"))], [Pass, Denied]);

    let mcp = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, deny_rules: [{tool: drop}]";
    let rpc = "protocol: json-rpc, rules: [{allow: {method: '*'}}], deny_rules: [{method: stop}]";
    let socket = open(&[any_text, mcp, rpc], "/");
    let messages = [tool("read", json!({})), tool("drop", json!({})), call("stop")];
    assert_eq!(messages.map(|message| says(&socket, message)), [Pass, Denied, Denied]);
}
