//! Holds `Diff` to a brute-force search over a small universe, for seeded pairs of policies.

use std::collections::HashSet;
use std::sync::LazyLock;

use outgate_policy::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::compare;
use crate::support::*;

const HOSTS: &[&str] = &[
    "host: a.x.test",
    "host: a.x.test",
    "host: a.x.test",
    "host: '*.x.test'",
    "host: '**.x.test'",
    "host: 'a*.x.test'",
    "host: 'a.*.test'",
    "host: 10.0.0.5",
];
const PORTS: &[&str] = &["port: 1", "port: 1", "port: 1", "ports: [1, 2]"];
const TRUST: &[&str] = &[
    "",
    "",
    "",
    "advisor_proposed: true",
    "allowed_ips: [public]",
    "allowed_ips: [10.0.0.0/8]",
    "allowed_ips: [10.0.0.0/24, 8.0.0.0/6]",
];
const PROGRAMS: &[&str] = &["/**", "/**", "/p/a", "/p/b", "/p/a, /p/b", "/p/*", "/*/a"];
const SELECTORS: &[&str] = &["", "", "", "path: /a/**", "path: /a", "path: '/*b'"];
const MODES: &[&str] = &["", "", "", "", "enforcement: audit", "allow_encoded_slash: true"];
const HTTP: &[&str] = &[
    "method: GET, path: /**",
    "method: '*', path: /a/**",
    "method: GET, path: /a/*",
    "method: POST, path: /a",
    "method: '*', path: /**/b",
    "method: HEAD, path: '/{a,b}'",
    "method: GET, path: /a, query: {q: v}",
    "method: GET, path: /a, query: {q: {any: [v, w]}}",
    "method: GET, path: /**, query: {q: '*w'}",
];
const WEBSOCKET: &[&str] = &[
    "method: GET, path: /**",
    "method: GET, path: /a",
    "method: '*', path: /a/**",
    "method: WEBSOCKET_TEXT, path: /a",
    "operation_type: query, fields: [f]",
];
const GRAPHQL: &[&str] = &[
    "operation_type: query",
    "operation_type: query, fields: [f]",
    "operation_type: query, fields: [g]",
    "operation_type: query, fields: [f, g]",
    "operation_type: mutation, operation_name: 'N*'",
];
const RPC: &[&str] = &["method: '*'", "method: m", "method: initialize", "method: tools/call"];
const MCP: &[&str] = &[
    "method: initialize",
    "method: tools/list",
    "method: tools/call, tool: t",
    "method: tools/call, tool: 't*'",
    "method: tools/call, tool: t, arguments: {p: /d/*}",
    "method: tools/call, tool: '**', arguments: {p: /d/**}",
];
/// Each protocol's keys, matchers and options. The first is plain.
const PROTOCOLS: &[(&str, &[&str], &[&str])] = &[
    ("", &[], &["", "", "tls: skip"]),
    ("protocol: rest", HTTP, &[""]),
    ("protocol: rest", HTTP, &["", "", "", "tls: skip"]),
    ("protocol: websocket", WEBSOCKET, &[""]),
    (
        "protocol: graphql",
        GRAPHQL,
        &[
            "",
            "graphql_max_body_bytes: 100",
            "persisted_queries: allow_registered, graphql_persisted_queries: {h: {operation_type: query}}",
        ],
    ),
    ("protocol: json-rpc", RPC, &[""]),
    (
        "protocol: mcp",
        MCP,
        &["", "mcp: {allow_all_known_mcp_methods: true}", "mcp: {versions: [2025-11-25]}"],
    ),
];

/// A rule with one endpoint. Each number picks from a list, and so every change to one gives a near neighbour.
type Genes = [usize; 12];

fn pick<'a>(list: &[&'a str], gene: usize) -> &'a str {
    list[gene % list.len()]
}

fn endpoint_of(
    [host, port, trust, _, protocol, selector, mode, option, first, second, deny, _]: Genes,
) -> String {
    let (name, matchers, options) = PROTOCOLS[protocol % PROTOCOLS.len()];
    let mut keys =
        vec![pick(HOSTS, host), pick(PORTS, port), pick(TRUST, trust), name, pick(options, option)];
    let rules;
    if !matchers.is_empty() {
        let [first, second] = [first, second].map(|gene| format!("{{allow: {{{}}}}}", pick(matchers, gene)));
        let deny = matchers.get(deny % (2 * matchers.len())).map(|matcher| format!("{{{matcher}}}"));
        rules = format!("rules: [{first}, {second}], deny_rules: [{}]", deny.unwrap_or_default());
        keys.extend([pick(SELECTORS, selector), pick(MODES, mode), &rules]);
    }
    keys.retain(|key| !key.is_empty());
    format!("{{{}}}", keys.join(", "))
}

fn text(rules: &[Genes]) -> String {
    let rule = |(number, genes): (usize, &Genes)| {
        let (endpoint, programs) = (endpoint_of(*genes), pick(PROGRAMS, genes[3]));
        format!("  r{}-{number}: {{endpoints: [{endpoint}], binaries: [{programs}]}}\n", genes[11] % 10)
    };
    format!("version: 1\nnetwork_policies:\n{}", rules.iter().enumerate().map(rule).collect::<String>())
}

static REQUESTS: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let paths = ["/", "/a", "/a/", "/A", "/b", "/a/b", "/a/c", "/a/c/b", "/c/b", "/a%2Fb", "/a/c%2Fd"];
    let queries = ["?q=v", "?q=w", "?q=v&q=w", "?q=z", "?q=v;w", "?_method=PUT", "?query=%7Bf%7D"];
    let targets = paths.map(String::from).into_iter().chain(queries.map(|query| format!("/a{query}")));
    let mut all: Vec<_> = targets
        .flat_map(|target| ["GET", "HEAD", "POST", "PUT"].map(|method| Sample::new(method, &target)))
        .collect();
    let call = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":1,{rest}}}"#);
    let tool = |name, p| {
        call(&format!(r#""method":"tools/call","params":{{"name":"{name}","arguments":{{"p":{p}}}}}"#))
    };
    let documents = ["{f}", "{g}", "{f g}", "{z}", "mutation N1{f}", "mutation{f}"];
    let mut bodies: Vec<_> = documents.map(|document| format!(r#"{{"query":"{document}"}}"#)).into();
    bodies.extend(
        ["m", "z", "ping", "initialize", "tools/list", "prompts/get"]
            .map(|m| call(&format!(r#""method":"{m}""#))),
    );
    bodies.extend([
        tool("t", r#""/d/x""#),
        tool("t", r#""/d/x/y""#),
        tool("t", r#""/D//x""#),
        tool("tz", "null"),
    ]);
    bodies.extend([tool("u", r#""/d/x""#), call(r#""result":{}"#), call(r#""method":"m","query":"{f}""#)]);
    bodies.extend([
        r#"{"id":"h"}"#.into(),
        r#"{"method":"m"}"#.into(),
        format!("[{},{}]", bodies[6], bodies[9]),
    ]);
    bodies.push(format!(r#"{{"query":"{{f}}{}"}}"#, " ".repeat(100)));
    for path in ["/", "/a", "/a/b"] {
        for body in &bodies {
            let post = Sample { body: Some(body.clone()), ..Sample::new("POST", path) };
            let revision = ("mcp-protocol-version".parse().unwrap(), "2025-11-25".parse().unwrap());
            all.extend(body.contains("jsonrpc").then(|| Sample { headers: vec![revision], ..post.clone() }));
            all.push(post);
        }
        let subscribing = |field| format!(r#"{{"type":"subscribe","payload":{{"query":"{{{field}}}"}}}}"#);
        let texts =
            ["hi".into(), r#"{"type":"ping"}"#.into(), subscribing("f"), subscribing("g"), bodies[6].clone()];
        let messages = texts.map(|text| Some(Sent::Text(text))).into_iter().chain([None, Some(Sent::Binary)]);
        all.extend(messages.map(|message| Sample { websocket: true, message, ..Sample::new("GET", path) }));
    }
    all
});

/// Something that `new` allows and `old` does not, found by trying everything.
fn newly_allowed(old: &Policy, new: &Policy) -> Option<String> {
    let hosts = ["a.x.test", "ab.x.test", "b.x.test", "a.b.x.test", "a.y.test", "10.0.0.5"];
    let lineages: [&[&str]; 7] =
        [&[], &["/p/a"], &["/p/b"], &["/p/c"], &["/q/a"], &["/p/a", "/p/b"], &["/q/a", "/p/b"]];
    let addresses = ["10.0.0.5", "10.9.0.1", "192.168.0.1", "8.8.8.8", "1.1.1.1"].map(ip);
    let mut seen = HashSet::new();
    for (host, port, paths) in hosts
        .iter()
        .flat_map(|host| [1, 2].map(|port| (host, port)))
        .flat_map(|(host, port)| lineages.map(|it| (host, port, it)))
    {
        let destination = to(&format!("{host}:{port}"));
        let Ok(after) = new.permit(&destination, Some(&lineage(paths))) else { continue };
        let before = old.permit(&destination, Some(&lineage(paths))).ok();
        for address in addresses
            .into_iter()
            .filter(|it| host.starts_with('a') || host.starts_with('b') || it == &ip(host))
        {
            let place = format!("{paths:?} -> {destination} at {address}");
            let admits = |permit: &&Permit| permit.vet(&[address], &[]).is_ok();
            let (Some(after), before) = (Some(&after).filter(admits), before.as_ref().filter(admits)) else {
                continue;
            };
            let Some(before) = before.filter(|before| after.is_inspected() || !before.is_inspected()) else {
                return Some(place);
            };
            let grants = before.grants().chain(after.grants()).map(Grant::id).collect::<Vec<_>>();
            let passes = |permit: &Permit, sample| permit.try_sample(address, &[], sample).is_ok();
            if before.is_inspected()
                && seen.insert((grants, address))
                && let Some(sample) = REQUESTS.iter().find(|it| !passes(before, it) && passes(after, it))
            {
                return Some(format!("{place}: {sample}"));
            }
        }
    }
    None
}

fn rules() -> impl Strategy<Value = Vec<Genes>> {
    // Half of the time, all the rules are about one host and port, so that they meet.
    let crowd = |(mut rules, are_crowded): (Vec<Genes>, bool)| {
        rules.iter_mut().filter(|_| are_crowded).for_each(|genes| genes[..2].fill(0));
        rules
    };
    (prop::collection::vec(prop::array::uniform12(0..2520usize), 1..5), any::<bool>()).prop_map(crowd)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_a_search_finds_newly_allowed_is_a_widening(
        old in rules(),
        edits in prop::collection::vec((0..4usize, 0..14usize, 0..2520usize), 1..3),
    ) {
        let mut new = old.clone();
        for (rule, gene, value) in edits {
            let rule = rule % new.len();
            match gene {
                0..12 => new[rule][gene] = value,
                _ if new.len() > 1 => _ = new.remove(rule),
                _ => new[rule][10] = value,
            }
        }
        let texts = [text(&old), text(&new)];
        let [Some(old), Some(new)] = texts.each_ref().map(|text| load(text).policy) else { return Ok(()) };
        for (old, new, texts) in [(&old, &new, texts.join("->\n")), (&new, &old, texts.join("<-\n"))] {
            let diff = compare(old, new);
            if diff.is_no_wider() {
                prop_assert_eq!(newly_allowed(old, new), None, "{}", texts);
            }
            for change in diff.changes.iter().filter(|change| change.kind != Kind::MayBeWider) {
                let example = change.example.as_ref().unwrap();
                prop_assert!(example.is_confirmed(), "{texts}{change:#?}");
                let [before, after] = example.outcomes.as_ref().unwrap();
                prop_assert!(if change.kind == Kind::Wider { after } else { before }.grant.is_some(), "{texts}");
            }
        }
    }

    #[test]
    fn order_names_repeats_and_letter_case_are_no_change(mut old in rules(), turn in 0..4usize) {
        // Between endpoints whose options differ, the order of the rules does decide.
        old.iter_mut().for_each(|genes| genes[7] = 0);
        let mut new = old.clone();
        new.push(old[0]);
        new.rotate_left(turn % old.len());
        new.iter_mut().for_each(|genes| genes[11] += turn);
        new.iter_mut().for_each(|genes| genes.swap(8, 9));
        let respelt = text(&new).replace(".x.test", ".X.Test.").replace("GET", "get").replace("rest", "REST");
        let [Some(old), Some(new)] = [text(&old), respelt].map(|text| load(text).policy) else { return Ok(()) };
        let diff = compare(&old, &new);
        prop_assert!(diff.changes.is_empty() && diff.is_complete, "{:#?}", diff.changes);
    }
}

/// Without this, a search that finds nothing would let any `Diff` pass.
#[test]
fn the_search_finds_what_is_new() {
    let rest =
        |rest: &str| policy(&rule("r", &format!("host: a.x.test, port: 1, protocol: rest, {rest}"), "/p/a"));
    let (narrow, wide) = (rest("access: read-only"), rest("access: read-write"));
    assert_eq!(newly_allowed(&narrow, &wide).unwrap(), r#"["/p/a"] -> a.x.test:1 at 10.0.0.5: POST /"#);
    assert_eq!(newly_allowed(&wide, &narrow), None);
}
