use proptest::prelude::*;

use super::*;

const READS: &str = "protocol: graphql, access: read-only";
/// Of `{a}`.
const HASH: &str = "460c3a93211614ac783c0f1d1bbbcb45a6da87d6421b5c0771772588f1015ff8";

fn documents<const N: usize>(endpoint: &str, cases: [(&str, Outcome); N]) {
    check(&with(&[endpoint]), cases.map(|(text, expected)| (document(text), expected)));
}

fn body(text: impl ToString) -> Ask {
    post("/graphql", text)
}

#[test]
fn access_levels() {
    for (access, mutation, subscription) in
        [("read-only", Denied, Denied), ("read-write", Pass, Denied), ("full", Pass, Pass)]
    {
        let cases = [
            ("{a}", Pass),
            ("query Q {a}", Pass),
            ("mutation {a}", mutation),
            ("subscription {a}", subscription),
        ];
        documents(&format!("protocol: graphql, access: {access}"), cases);
    }
}

#[test]
fn names_and_root_fields() {
    documents(
        "protocol: graphql, deny_rules: [{operation_type: query, fields: [teamSecret*]}], rules: [
         {allow: {operation_type: query, fields: [me, team*]}}, {allow: {operation_type: mutation, operation_name: Add*}}]",
        [
            ("{me {secret} teams}", Pass),
            ("{admin: me}", Pass),
            ("{me: admin}", Denied),
            ("{me admin}", Denied),
            ("{me teamSecrets}", Denied),
            ("{me ... {... on Query @skip(if: true) {admin}}}", Denied),
            ("{...A} fragment A on Query {me ...B} fragment B on Query {admin}", Denied),
            ("{...A} fragment A on Query {me ...A}", Pass),
            ("{me # comment\radmin\n}", Denied),
            ("mutation AddOne {anything}", Pass),
            ("mutation Drop {anything}", Denied),
            ("mutation {anything}", Denied),
        ],
    );
}

#[test]
fn transports() {
    let two = "query A {a} mutation B {b}";
    check(
        &with(&[READS]),
        [
            (ask("GET /graphql?query=%7Ba%7D&variables=%7B%7D"), Pass),
            (ask("GET /graphql?query=mutation+%7Ba%7D"), Denied),
            (ask("GET /graphql?query=query+A{a}mutation+B{b}&operationName=B"), Denied),
            (ask("GET /graphql"), Denied),
            (ask("PUT /graphql").body(r#"{"query": "{a}"}"#), Denied),
            (body(json!({"query": two, "operationName": "A"})), Pass),
            (body(json!({"query": two, "operationName": "B"})), Denied),
            (body(json!({"query": "{a}", "operationName": null, "variables": {"Query": 1}})), Pass),
            (body(json!([{"query": "{a}"}, {"query": "{b}"}])), Pass),
            (body(json!([{"query": "{a}"}, {"query": "mutation {b}"}])), Denied),
            (document("{a}").header("content-type", "Application/JSON; charset=\"UTF-8\""), Pass),
        ],
    );
    let allowed = document("query Mine {b a}").judge(&with(&[READS])).unwrap();
    assert_eq!(allowed.operation(), Some("query Mine {a, b}"));
}

#[test]
fn ambiguous_requests_are_refused_even_under_audit() {
    let deep = format!("{}a{}", "{a".repeat(5000), "}".repeat(5000));
    let documents = [
        "",
        "{",
        "{a} }",
        "query A {a} query B {b}",
        "query A {a} mutation A {b}",
        "{...A}",
        "{a} type T {a: Int}",
        "{...A} fragment A on Q {a} fragment A on Q {b}",
        "fragment A on Q {a}",
        &deep,
    ];
    let bodies = [
        r#"{"query": "{a}", "query": "mutation {b}"}"#,
        r#"{"query": "{a}", "\u0071uery": "mutation {b}"}"#,
        r#"{"query": "{a}", "Query": "mutation {b}"}"#,
        r#"{"query": "{a}"} {"query": "mutation {b}"}"#,
        r#"{"query": "{a}", "operationName": "Other"}"#,
        r#"{"query": ["{a}"]}"#,
        r#"[{"id": "unknown"}, {"query": "{"}]"#,
        "[]",
        "",
    ];
    let others = [
        post("/graphql?query=mutation{b}", json!({"query": "{a}"})),
        post("/graphql?x=1;operationName=B", json!({"query": "{a}"})),
        ask("GET /graphql?query={a}").body(r#"{"query": "mutation {b}"}"#),
        ask("GET /graphql?query={a}&query=mutation{b}"),
        ask("GET /graphql?query={a}&x=;query=mutation{b}"),
        ask("POST /graphql").body(r#"{"query": "{a}"}"#),
        document("{a}").header("content-encoding", "gzip"),
        document("{a}").header("content-type", "application/json; charset=utf-7"),
        document("{a}").header("content-type", "application/x-www-form-urlencoded"),
        document("{a}").header("content-type", "multipart/form-data; boundary=a"),
        document(&format!("{{a}}{}", " ".repeat(65536))),
    ];
    let all = documents.map(document).into_iter().chain(bodies.map(body)).chain(others);
    check(&with(&[&format!("{READS}, enforcement: audit")]), all.map(|ask| (ask, Invalid)));
}

#[test]
fn persisted_queries() {
    let registry =
        "graphql_persisted_queries: {me: {operation_type: query, operation_name: Me, fields: [me]},
         drop: {operation_type: mutation}, vague: {operation_type: query}}";
    let hashed = |hash: &str| json!({"persistedQuery": {"version": 1, "sha256Hash": hash}});
    check(&with(&[&format!("{READS}, {registry}")]), [(body(json!({"id": "me"})), Denied)]);
    let denying = "deny_rules: [{operation_type: query, fields: [secret]}]";
    check(
        &with(&[&format!("{READS}, {registry}, {denying}, persisted_queries: allow_registered")]),
        [
            (body(json!({"documentId": "me"})), Pass),
            (body(json!({"extensions": hashed("me")})), Pass),
            (ask(&format!("GET /graphql?extensions={}", hashed("me"))), Pass),
            (body(json!({"queryId": "drop"})), Denied),
            (body(json!({"id": "vague"})), Denied),
            (body(json!({"id": "unknown"})), Denied),
            (body(json!({"id": "me", "operationName": "Other"})), Denied),
            (body(json!({"query": "{a}", "id": "drop"})), Denied),
            (body(json!({"query": "{a}", "extensions": hashed("drop")})), Denied),
            (body(json!({"query": "{a}", "extensions": hashed(HASH)})), Pass),
        ],
    );
}

proptest! {
    #[test]
    fn no_document_that_starts_a_mutation_is_read_only(
        rest in r#"(\{|\}|\(|\)|\[|\]|\.\.\.| a| on |:|@|\$|"|"""|#|\n|é|\\|\\u|1|-|!|=|,|fragment |query ){0,14}"#
    ) {
        let text = format!("mutation {{a{rest}");
        prop_assert!(document(&text).judge(&with(&[READS])).is_err());
    }
}
