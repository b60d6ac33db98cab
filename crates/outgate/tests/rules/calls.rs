//! Rules that read a body: GraphQL, JSON-RPC and MCP.

use serde_json::json;

use crate::{Api, JSON};

const GRAPHQL: &str = "path: /graphql, protocol: graphql, graphql_max_body_bytes: 1000, \
    rules: [{allow: {operation_type: query}}], deny_rules: [{operation_type: query, fields: [salaries]}]";
const RPC: &str = "protocol: json-rpc, json_rpc: {max_body_bytes: 1000}, rules: [{allow: {method: get}}]";
const MCP: &str =
    "protocol: mcp, mcp: {max_body_bytes: 1000}, rules: [{allow: {method: tools/call, tool: get}}]";

fn query(document: &str) -> String {
    json!({"query": document}).to_string()
}

fn call(id: u32, method: &str, tool: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"name": tool}}).to_string()
}

#[test]
fn graphql_is_judged_by_operation_and_real_root_field() {
    let api = Api::new(&[GRAPHQL, "access: read-write"]);
    let allowed = query("query Me { me { name } }");
    assert_eq!(api.passes("/graphql", &[JSON, "-d", &allowed]).body, allowed.as_bytes());
    api.passes("/graphql?query=%7Bme%7D", &[]);
    api.passes("/other", &["-dtext"]);

    let mutation = query("mutation { fire }");
    let refusal = api.refuses("/graphql", &[JSON, "-d", &mutation], 403, "not permitted");
    assert!(refusal.0["errors"][0]["message"].as_str().unwrap().contains("mutation"));
    api.refuses("/GraphQL/", &[JSON, "-d", &mutation], 403, "not permitted");
    api.refuses("/graphql?query=mutation%7Bfire%7D", &[], 403, "not permitted");
    api.refuses("/graphql", &[JSON, "-d", &format!("[{allowed},{mutation}]")], 403, "not permitted");
    for hidden in ["{ me: salaries }", "{ me ...F } fragment F on Query { ... { salaries } }"] {
        api.refuses("/graphql", &[JSON, "-d", &query(hidden)], 403, "blocked by deny rule");
    }
}

#[test]
fn one_forbidden_call_refuses_its_batch_with_an_error_for_each_id() {
    for (keys, get, drop) in [
        (RPC, call(1, "get", ""), call(2, "drop", "")),
        (MCP, call(1, "tools/call", "get"), call(2, "tools/call", "drop")),
    ] {
        let api = Api::new(&[keys]);
        assert_eq!(api.passes("/", &[JSON, "-d", &get]).body, get.as_bytes());
        let error = api.refuses("/", &[JSON, "-d", &drop], 200, "drop not permitted");
        error.has(&[("id", "2"), ("error.code", "-32003"), ("error.data.error", "policy_denied")]);
        let errors = api.refuses("/", &[JSON, "-d", &format!("[{get},{drop}]")], 200, "drop not permitted");
        assert_eq!([&errors.0[0]["id"], &errors.0[1]["id"]], [1, 2]);
    }
}

#[test]
fn a_body_with_two_readings_or_that_cannot_be_read_is_refused() {
    for (keys, allowed, repeated) in [
        (GRAPHQL, query("{ me }"), r#""query":"mutation { fire }""#),
        (RPC, call(1, "get", ""), r#""m\u0065thod":"drop""#),
        (MCP, call(1, "tools/call", "get"), r#""params":{"name":"drop"}"#),
    ] {
        let api = Api::new(&[keys]);
        let chunked = [JSON, "--http1.1", "-HTransfer-Encoding:chunked", "-d"];
        let sent = api.passes("/graphql", &[&chunked[..], &[&allowed]].concat());
        assert_eq!(sent.body, allowed.as_bytes());

        let twice = format!("{{{repeated},{}", &allowed[1..]);
        api.refuses("/graphql", &[JSON, "-d", &twice], 400, "cannot be judged");
        api.refuses("/graphql", &api.gzipped(&allowed), 400, "compressed");
        let padded = allowed + &" ".repeat(1000);
        api.refuses("/graphql", &[JSON, "-d", &padded], 400, "larger than the 1000 bytes");
        api.refuses("/graphql", &[&chunked[..], &[&padded]].concat(), 400, "larger than the 1000 bytes");
    }
}
