use super::*;

/// Whether the matcher matches as an allow rule, and as a deny rule.
fn matches(matcher: &str, arguments: &Value) -> (bool, bool) {
    let passes = |keys: String| {
        let policy = with(&[&format!("protocol: mcp, mcp: {{allow_all_known_mcp_methods: true}}, {keys}")]);
        post("/", tool("t", arguments.clone())).judge(&policy).is_ok()
    };
    let matcher = format!("{{tool: t, arguments: {{{matcher}}}}}");
    (passes(format!("rules: [{{allow: {matcher}}}]")), !passes(format!("deny_rules: [{matcher}]")))
}

#[test]
fn doubt_counts_against_the_call() {
    const BOTH: (bool, bool) = (true, true);
    const NEITHER: (bool, bool) = (false, false);
    const ONLY_DENY: (bool, bool) = (false, true);
    for (matcher, arguments, expected) in [
        ("p: /docs/*", json!({"p": "/docs/a.md", "other": 1}), BOTH),
        ("p: /docs/*", json!({"p": "/etc/a"}), NEITHER),
        ("p: /docs/*", json!({"p": "/docs/a/b"}), ONLY_DENY),
        ("p: /docs/**", json!({"p": "/docs/a/b..c"}), BOTH),
        ("p: /docs/**", json!({"p": "/docs/../etc"}), ONLY_DENY),
        ("p: /docs/**", json!({"p": "/docs/%2e%2e%2fetc"}), ONLY_DENY),
        ("p: /docs/**", json!({"p": "/docs/..\\etc"}), ONLY_DENY),
        ("p: /docs/**", json!({"p": "/docs/.\t./etc"}), ONLY_DENY),
        ("p: /docs/**", json!({"p": "/x/../docs/a"}), ONLY_DENY),
        ("p: '**.md'", json!({"p": "a\0.md"}), ONLY_DENY),
        ("p: /docs/a", json!({"p": " //Docs/./%61/"}), ONLY_DENY),
        ("p: 'https://a.example/**'", json!({"p": "https://a.example/x"}), BOTH),
        ("p: 'https://a.example/**'", json!({"p": "https://b.example/x"}), NEITHER),
        ("p: {any: [a, b]}", json!({"p": ["a", "b"]}), BOTH),
        ("p: {any: [a, b]}", json!({"p": ["a", "c"]}), ONLY_DENY),
        ("p: {any: [a, b]}", json!({"p": ["c"]}), NEITHER),
        ("p: a", json!({"p": []}), ONLY_DENY),
        ("p: a", json!({}), ONLY_DENY),
        ("p: a", json!(null), ONLY_DENY),
        ("p: a", json!({"p": null}), ONLY_DENY),
        ("p: '*'", json!({"p": {"a": "a"}}), ONLY_DENY),
        ("p: a", json!({"p": "a", "P": "b"}), ONLY_DENY),
        ("p: 42", json!({"p": 42}), BOTH),
        ("p: 42", json!({"p": 43}), NEITHER),
        ("p: 42", json!({"p": 42.0}), ONLY_DENY),
        ("p: true", json!({"p": true}), BOTH),
        ("p: true", json!({"p": false}), NEITHER),
        ("a.b: x", json!({"a": {"b": "x"}}), BOTH),
        ("a.b: x", json!({"a": {"b": "y"}}), NEITHER),
        ("a.b: x", json!({"a": [{"b": "x"}, {"b": "y"}]}), ONLY_DENY),
        ("a.b: x", json!({"a": {"b": "x"}, "a.b": "y"}), ONLY_DENY),
        ("a.b: x", json!({"a": "x"}), ONLY_DENY),
        ("a: x, b: y", json!({"a": "x", "b": "y"}), BOTH),
        ("a: x, b: y", json!({"a": "x", "b": "z"}), NEITHER),
    ] {
        assert_eq!(matches(matcher, &arguments), expected, "{matcher} {arguments}");
    }
}

#[test]
fn only_an_mcp_tool_call_has_arguments() {
    for (keys, expected) in [
        ("protocol: mcp, rules: [{allow: {method: ping, arguments: {a: b}}}]", "only `tools/call`"),
        ("protocol: json-rpc, rules: [{allow: {method: a, arguments: {a: b}}}]", "`arguments` cannot go"),
        ("protocol: mcp, rules: [{allow: {method: tools/call, arguments: {a: }}}]", "expected text"),
        (
            "protocol: mcp, rules: [{allow: {method: tools/call, arguments: {a: b}}}, {allow: {method: tools/*}}]",
            "every tool call",
        ),
    ] {
        let loaded = load_all(&files(&[keys]), &[]);
        assert!(loaded.policy.is_none() && rendered(&loaded).contains(expected), "{keys}");
    }
}
