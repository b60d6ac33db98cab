//! Valid requests with a few edits. Whatever passes must still be allowed as a plain server reads it.
//! `PROPTEST_CASES` makes them run longer.

use std::net::SocketAddr;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

static REST: LazyLock<Policy> = LazyLock::new(|| {
    with(&["allow_encoded_slash: true, rules: [{allow: {method: GET, path: /pub/**}}], \
            deny_rules: [{path: /pub/hr/**}, {query: {op: drop}}]"])
});
static RPC: LazyLock<Policy> =
    LazyLock::new(|| with(&["protocol: json-rpc, rules: [{allow: {method: read}}]"]));
static MCP: LazyLock<Policy> = LazyLock::new(|| {
    with(&["protocol: mcp, rules: [{allow: {method: tools/list}}, \
            {allow: {method: tools/call, tool: read, arguments: {path: /docs/**}}}]"])
});
static GRAPHQL: LazyLock<Policy> = LazyLock::new(|| {
    with(&["protocol: graphql, rules: [{allow: {operation_type: query, fields: [me, __typename]}}]"])
});

const DESTINATIONS: &[&str] =
    &["a.example:443", "Bücher.example.", "10.0.0.1:80", "0x7f.1:1", "[::ffff:a00:1]:8"];
const HOST_FRAGMENTS: &[&str] = &[
    "", ".", ":", "[", "]", "@", "/", "%", "*", "+", "0", "0x", "65536", " ", "\0", "。", "１", "xn--",
    "\u{ad}",
];
const TARGETS: &[&str] =
    &["/pub/a/b?op=list", "/pub/hr/pay", "/pub/x/../y/?a=1&op=drop", "/pub/a%2Fb/../../etc"];
const URL_FRAGMENTS: &[&str] = &[
    "", "/", "/.", "/..", "%2e", "%2F", "%2f..", "%25", "%", ";", "%3B", "?", "&", "=", "+", "#", "\\",
    "/hr/", "%68r", "&op=drop", "%6Fp", "%00",
];
const CALLS: &[&str] = &[
    r#"{"jsonrpc":"2.0","id":1,"method":"read"}"#,
    r#"[{"jsonrpc":"2.0","id":1,"method":"read"},{"jsonrpc":"2.0","method":"wipe"}]"#,
    r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"path":"/docs/hunter2"}}}"#,
    r#"[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe","arguments":{"path":"/docs/a"}}}]"#,
];
const JSON_FRAGMENTS: &[&str] = &[
    "",
    " ",
    "\"",
    "\\",
    ",",
    ":",
    "[",
    "]",
    "{",
    "}",
    "null",
    "1e999",
    "\\u0000",
    "\\ud800",
    "\\u002e",
    "/../",
    "/",
    "\u{feff}",
    r#""method":"wipe","#,
    r#""Method":"wipe","#,
    r#""name":"wipe","#,
    r#""path":"/etc","#,
];
const DOCUMENTS: &[&str] = &[
    "query Q($a: [Int!] = [1]) { me(a: $a, s: \"x\") { id } __typename }",
    "{ me: wipe ...F } fragment F on Query { me }",
    "{ ... on Query { me } ...F } fragment F on Query { wipe }",
    "{ me } # mutation { wipe }",
];
const GRAPHQL_FRAGMENTS: &[&str] = &[
    "", " ", "{", "}", "(", ")", "[", "\"", "\"\"\"", "\\", "#", "\n", "\r", "...", ":", "@", "é",
    "\u{feff}", "\0",
];

fn mutated(samples: &'static [&str], fragments: &'static [&str]) -> impl Strategy<Value = String> {
    let edits = vec((any::<Index>(), select(&[0, 0, 1, 3][..]), select(fragments)), 0..4);
    (select(samples), edits).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for (place, removed, fragment) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + removed), fragment.chars());
        }
        String::from_iter(text)
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// A body's messages, if it passes. A refusal must not repeat an argument.
fn passed(policy: &Policy, body: &str) -> Vec<Value> {
    if let Err(refusal) = post("/", body).judge(policy) {
        let is_argument = body.contains(r#""arguments":{"path":"/docs/hunter2"}"#);
        assert!(!is_argument || !(refusal.reason() + &refusal.hint()).contains("hunter2"));
        return Vec::new();
    }
    match serde_json::from_str(body).unwrap() {
        Value::Array(batch) => batch,
        one => vec![one],
    }
}

/// The fields at a document's first level of braces, found with no grammar.
fn mentions_at_the_root(document: &str, field: &str) -> bool {
    let code = document.split(['\n', '\r']).map(|line| line.split('#').next().unwrap());
    let (code, mut depth) = (code.collect::<Vec<_>>().join(" "), 0);
    code.char_indices().any(|(at, c)| {
        depth += i32::from("{(".contains(c)) - i32::from("})".contains(c));
        let after = code[at..].strip_prefix(field).map(str::trim_start);
        depth == 1 && code[..at].ends_with(' ') && after.is_some_and(|after| after.starts_with('}'))
    })
}

proptest! {
    #[test]
    fn a_destination_has_one_spelling(text in mutated(DESTINATIONS, HOST_FRAGMENTS)) {
        let Ok(to) = Destination::parse(&text, Some(443)) else { return Ok(()) };
        let written = to.to_string();
        prop_assert!(to.port != 0 && written.bytes().all(|b| b.is_ascii_graphic() && !b"@/%*".contains(&b)));
        prop_assert_eq!(written.parse::<SocketAddr>().is_ok(), matches!(to.host, Host::Ip(_)));
        prop_assert_eq!(Destination::parse(&written, None), Ok(to));
    }

    #[test]
    fn a_target_that_passes_is_allowed_once_decoded(target in mutated(TARGETS, URL_FRAGMENTS)) {
        let Ok(allowed) = ask(&format!("GET {target}")).judge(&REST) else { return Ok(()) };
        let (path, query) = allowed.target().split_once('?').unwrap_or((allowed.target(), ""));
        let path = decoded(path);
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        prop_assert!(segments[0] == "pub" && !segments.contains(&"..") && !path.contains([';', '\\', '\0']));
        prop_assert!(segments.len() < 3 || segments[1] != "hr", "{}", path);
        let is_drop = |pair: &str| pair.split_once('=').is_some_and(|(k, v)| decoded(k) == "op" && decoded(v) == "drop");
        prop_assert!(!query.split(['&', ';']).any(is_drop));
    }

    #[test]
    fn only_the_allowed_method_passes(body in mutated(&CALLS[..2], JSON_FRAGMENTS)) {
        for message in passed(&RPC, &body) {
            let mut methods = message.as_object().unwrap().iter().filter(|(key, _)| key.eq_ignore_ascii_case("method"));
            prop_assert!(message["method"] == "read" && methods.all(|(_, method)| method == "read"));
        }
    }

    #[test]
    fn only_the_allowed_tool_and_argument_pass(body in mutated(&CALLS[2..], JSON_FRAGMENTS)) {
        for message in passed(&MCP, &body) {
            let path = message["params"]["arguments"]["path"].as_str().unwrap();
            prop_assert!(message["method"] == "tools/call" && message["params"]["name"] == "read");
            prop_assert!(path.starts_with("/docs/") && !path.split('/').any(|part| part == "..") && !path.contains('\0'));
        }
    }

    #[test]
    fn a_document_is_judged_alike_in_a_body_and_a_url(text in mutated(DOCUMENTS, GRAPHQL_FRAGMENTS)) {
        let encoded = percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC);
        let passes = document(&text).judge(&GRAPHQL).is_ok();
        prop_assert_eq!(ask(&format!("GET /graphql?query={encoded}")).judge(&GRAPHQL).is_ok(), passes);
        let is_plain = !text.contains('"') && (!text.contains("fragment") || text.contains(" ...F }"));
        prop_assert!(!(passes && is_plain && mentions_at_the_root(&text, "wipe")));
    }

    #[test]
    fn a_filtered_list_loses_the_denied_tools_and_nothing_else(
        reply in mutated(&[r#"{"id":1,"result":{"tools":[{"name":"read"},{"name":"wipe","a":[]}],"b":"é"}}"#], JSON_FRAGMENTS),
    ) {
        let filter = post("/", call("tools/list")).judge(&MCP).unwrap().tool_filter().unwrap();
        let (Some(filtered), Ok(mut expected)) = (filter.apply(reply.as_bytes()), reply.parse::<Value>()) else {
            return Ok(());
        };
        let filtered: Value = serde_json::from_slice(&filtered).unwrap();
        prop_assert!(filtered["result"]["tools"].as_array().unwrap().iter().all(|tool| tool["name"] == "read"));
        expected["result"]["tools"] = filtered["result"]["tools"].clone();
        prop_assert_eq!(filtered, expected);
    }
}
