use super::*;

const FULL: &str = "protocol: rest, access: full";
const QUERIES: &str = "protocol: graphql, path: /graphql, access: read-only, graphql_max_body_bytes: 100";
const TOOLS: &str = "protocol: mcp, rules: [{allow: {method: tools/call, tool: read}}]";

fn proposed(keys: &str) -> String {
    format!("{keys}, {PROPOSED}")
}

#[test]
fn allow_rules_add_up_and_a_plain_grant_adds_none() {
    let endpoints = ["access: read-only", "rules: [{allow: {method: PUT, path: /a}}]", "access: full"];
    let policy = loads(load_all(&files(&endpoints), &[HOST]));
    check(&policy, [(ask("GET /a"), Pass), (ask("PUT /a"), Pass), (ask("PUT /b"), Denied)]);
    assert_eq!(ask("PUT /a").judge(&policy).unwrap().grant().rule(), "r1");
}

#[test]
fn only_a_grant_that_admits_the_address_allows_and_any_grant_denies() {
    let policy =
        with(&["access: read-only", &proposed("protocol: rest, access: full, deny_rules: [{path: /no}]")]);
    check(
        &policy,
        [
            (ask("POST /a"), Pass),
            (ask("POST /a").at("10.0.0.1"), Denied),
            (ask("GET /a").at("10.0.0.1"), Pass),
            (ask("GET /no").at("10.0.0.1"), Denied),
            (ask("GET /a").at("169.254.0.1"), Denied),
        ],
    );
    // The plain grant carries the connection, and lends its address to no other.
    for keys in [FULL, "access: read-only, enforcement: audit"] {
        check(&with(&["tls: terminate", &proposed(keys)]), [(ask("GET /").at("10.0.0.1"), Denied)]);
    }
    assert_eq!(ask("GET /").at("10.0.0.1").judge(&with(&[PROPOSED])).unwrap_err().code(), "ssrf_denied");
}

#[test]
fn another_programs_rules_do_not_count() {
    let other =
        rule("git", &format!("host: {HOST}, port: 443, {FULL}, deny_rules: [{{path: /a}}]"), "/usr/bin/git");
    let policy = loads(load_all(&[files(&["access: read-only"]), vec![other]].concat(), &[]));
    check(&policy, [(ask("GET /a"), Pass), (ask("POST /b"), Denied)]);
}

#[test]
fn rest_never_overrides_a_protocol_that_reads_the_body() {
    let mutate = |target| post(target, json!({"query": "mutation {a}"}));
    let policy = with(&[
        &format!("{FULL}, allow_encoded_slash: true"),
        &format!("{QUERIES}, allow_encoded_slash: true"),
    ]);
    check(
        &policy,
        ["/graphql", "/graphql/", "/GraphQL", "/x/../graphql", "/%2Fgraphql"]
            .map(|path| (mutate(path), Denied)),
    );
    check(&policy, [(mutate("/other"), Pass), (document("{a}"), Pass), (upgrade("/graphql"), Denied)]);
    let narrower = format!("{FULL}, path: /mcp");
    check(
        &with(&[&narrower, TOOLS]),
        [(post("/mcp", tool("write", json!({}))), Denied), (ask("PUT /mcp"), Denied)],
    );
}

#[test]
fn deny_rules_apply_across_protocols() {
    check(&with(&[&format!("{FULL}, deny_rules: [{{method: POST}}]"), QUERIES]), [(document("{a}"), Denied)]);
    let policy = with(&[
        "protocol: json-rpc, path: /rpc, rules: [{allow: {method: '*'}}]",
        "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, deny_rules: [{tool: drop}]",
    ]);
    check(&policy, [(post("/rpc", call("custom")), Pass), (post("/rpc", tool("drop", json!({}))), Denied)]);
}

#[test]
fn a_proposed_endpoint_softens_nothing() {
    let write = || post("/mcp", tool("write", json!({})));
    let guarded = "protocol: rest, access: read-only, path: /v1/**, deny_rules: [{path: /v1/keys}]";
    let registry =
        "persisted_queries: allow_registered, graphql_persisted_queries: {x: {operation_type: query}}";
    for (declared, softer, ask, expected) in [
        (guarded, "access: read-only, enforcement: audit", ask("PUT /v1/a"), Denied),
        (guarded, "access: read-only, enforcement: audit", ask("PUT /v2/a"), Denied),
        (guarded, &*format!("{FULL}, path: /v1/keys, enforcement: audit"), ask("GET /v1/keys"), Denied),
        (
            guarded,
            "protocol: graphql, access: full, path: /v1/keys",
            post("/v1/keys", json!({"query": "{a}"})),
            Denied,
        ),
        (guarded, &format!("{FULL}, path: /v1/a*, allow_encoded_slash: true"), ask("GET /v1/a%2Fb"), Invalid),
        (guarded, &format!("{FULL}, allow_encoded_slash: true"), ask("GET /v1%2Fkeys"), Invalid),
        (TOOLS, &format!("{FULL}, path: /mcp"), write(), Denied),
        (TOOLS, "protocol: json-rpc, path: /mcp, rules: [{allow: {method: '*'}}]", write(), Denied),
        (TOOLS, "protocol: websocket, path: /mcp, access: full", upgrade("/mcp"), Denied),
        (TOOLS, &format!("{TOOLS}, path: /mcp, enforcement: audit"), write(), Denied),
        (QUERIES, &QUERIES.replace("100", "9999"), document(&format!("{{{}}}", "a".repeat(100))), Invalid),
        (QUERIES, &format!("{QUERIES}, {registry}"), post("/graphql", json!({"id": "x"})), Denied),
    ] {
        check(&with(&[&proposed(softer), declared]), [(ask.clone(), expected)]);
        check(&with(&[declared, &proposed(softer)]), [(ask, expected)]);
    }
}

#[test]
fn audit_softens_only_its_own_endpoint() {
    let audit = "access: read-only, enforcement: audit, deny_rules: [{path: /watched}]";
    check(&with(&[audit]), [(ask("GET /a"), Pass), (ask("PUT /a"), Audited), (ask("GET /watched"), Audited)]);
    check(&with(&[&proposed(audit)]), [(ask("PUT /a"), Audited)]);
    check(
        &with(&[
            audit,
            "access: read-write, path: /v1/**",
            "rules: [{allow: {method: GET, path: /**}}], path: /watched",
        ]),
        [
            (ask("DELETE /v1/a"), Denied),
            (ask("DELETE /v2"), Audited),
            (ask("GET /watched"), Audited),
            (ask("PUT /watched"), Denied),
        ],
    );
    let trial = format!("{QUERIES}, enforcement: audit");
    check(&with(&[FULL, &trial]), [(document("mutation {a}"), Audited), (document("mutation {"), Invalid)]);
    check(&with(&["access: read-only", &trial]), [(document("mutation {a}"), Denied)]);
    check(&with(&[&trial]), [(ask("GET /elsewhere"), Denied)]);
}
