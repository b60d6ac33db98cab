use super::*;

fn allows(endpoint: &str, ask: Ask) -> bool {
    ask.judge(&with(&[endpoint])).is_ok()
}

#[test]
fn rule_paths() {
    for (pattern, path, expected) in [
        ("**", "/", true),
        ("**", "/a/b", true),
        ("/**", "/", true),
        ("/**", "/a/b", true),
        ("/repos/*", "/repos/a", true),
        ("/repos/*", "/repos/a/b", false),
        ("/repos/*", "/repos/a/", false),
        ("/repos/**", "/repos/", true),
        ("/repos/**", "/repos/a/b", true),
        ("/repos/**", "/repos", false),
        ("/**/info/refs*", "/info/refs", true),
        ("/**/info/refs*", "/o/r.git/info/refs", true),
        ("/bot*/**", "/bot123/send", true),
        ("/v1**", "/v1/x", false),
        ("/v1**", "/v12", true),
        ("/user", "/user/", false),
        ("/user", "/User", false),
        ("/v?/[a-c][!0]/{x,y}", "/v2/b1/y", true),
        ("/v?/[a-c][!0]/{x,y}", "/v2/b0/y", false),
        ("/a\\*", "/a*", true),
        ("/a\\*", "/ab", false),
        ("/a%2a", "/ab", false),
        ("/café/a b/%7e\\[*", "/caf%c3%a9/a%20b/~[1]", true),
        ("/[a", "/[a", false),
    ] {
        let endpoint = format!("rules: [{{allow: {{method: GET, path: '{pattern}'}}}}]");
        assert_eq!(allows(&endpoint, ask(&format!("GET {path}"))), expected, "{pattern} {path}");
    }
}

#[test]
fn query_values_stop_at_a_dot_only_in_allow_rules() {
    for (pattern, value, allowed, denied) in [
        ("1.*", "1.2", true, true),
        ("1.*", "1.2.3", false, true),
        ("*", "1.2.3", false, true),
        ("**", "1.2.3", true, true),
        ("acme/*", "acme/a/b", true, true),
        ("*/x.*", "a/b/x.c", true, true),
        ("*-x", "a.b-x", false, true),
        ("a.**.b", "a.b", true, true),
        ("1.*", "2.1", false, false),
    ] {
        let request = || ask(&format!("GET /?v={value}"));
        let matcher = format!("{{method: GET, path: /, query: {{v: '{pattern}'}}}}");
        assert_eq!(
            allows(&format!("rules: [{{allow: {matcher}}}]"), request()),
            allowed,
            "{pattern} {value}"
        );
        let deny = format!("protocol: rest, access: full, deny_rules: [{matcher}]");
        assert_eq!(!allows(&deny, request()), denied, "{pattern} {value}");
    }
}

#[test]
fn tools_and_methods() {
    for (pattern, name, expected) in [
        ("get_*", "get_issue", true),
        ("gh.*", "gh.search.code", false),
        ("gh.**", "gh.search.code", true),
        ("[get", "get", false),
    ] {
        let endpoint =
            format!("protocol: mcp, rules: [{{allow: {{method: tools/call, tool: '{pattern}'}}}}]");
        assert_eq!(allows(&endpoint, post("/", tool(name, json!({})))), expected, "{pattern} {name}");
    }
    assert!(allows("protocol: mcp, rules: [{allow: {method: tools/*}}]", post("/", call("tools/list"))));
    for (method, expected) in [("GET", true), ("HEAD", true), ("POST", false)] {
        assert_eq!(allows("rules: [{allow: {method: get, path: /}}]", ask(&format!("{method} /"))), expected);
    }
}

#[test]
fn endpoint_paths() {
    for (pattern, path, expected) in [
        ("", "/a", true),
        ("**", "/a/b", true),
        ("/**", "/", true),
        ("/v1/**", "/v1", true),
        ("/v1/**", "/v1/a/b", true),
        ("/v1/**", "/v10", false),
        ("/v1/*", "/v1/a/b", true),
        ("/*/x", "/a/b/x", true),
        ("/v1", "/v1/", false),
        ("/v1", "/V1", false),
    ] {
        let endpoint = format!("protocol: rest, access: full, path: '{pattern}'");
        assert_eq!(allows(&endpoint, ask(&format!("GET {path}"))), expected, "{pattern} {path}");
    }
}

#[test]
fn a_broken_glob_in_a_deny_rule_denies_and_warns() {
    let loaded =
        load_all(&files(&["protocol: rest, access: full, deny_rules: [{method: PUT, path: '/[a'}]"]), &[]);
    assert!(rendered(&loaded).contains("is broken"));
    check(&loads(loaded), [(ask("PUT /b"), Denied), (ask("GET /b"), Pass)]);
}
