//! Methods, paths, queries, deny rules and endpoint paths.

use crate::support::*;
use crate::{Api, HOST};

#[test]
fn a_method_and_path_pass_and_any_other_gets_openshells_refusal() {
    let api = Api::new(&["protocol: rest, rules: [{allow: {method: GET, path: /repos/acme/**}}]"]);
    api.passes("/repos/acme/web", &[]);
    api.passes("/repos/acme/web", &["--http1.1"]);
    api.refuses("/repos/other/web", &["--http1.1"], 403, "GET /repos/other/web not permitted by policy");
    api.refuses("/repos/acme/web", &["-XDELETE"], 403, "DELETE /repos/acme/web not permitted").has(&[
        ("error", "policy_denied"),
        ("policy", "api"),
        ("binary", CURL),
        ("rule_missing.host", HOST),
        ("rule_missing.method", "DELETE"),
    ]);
    api.bed.records()[1].has(&[("action", "Denied"), ("http_request.http_method", "DELETE")]);
}

#[test]
fn a_deny_rule_holds_however_the_path_is_spelt_and_the_server_gets_what_was_judged() {
    let api = Api::new(&["protocol: rest, access: full, deny_rules: [{path: /admin/**}]"]);
    for path in ["/admin/x", "/docs/../admin/x", "/docs/%2e%2e/admin/x", "//admin;v=1/x", "/%61dmin/x"] {
        api.refuses(path, &[], 403, "GET /admin/x blocked by deny rule");
    }
    api.refuses("/docs", &["-HX-Original-URL:/admin/x"], 403, "can change what the server takes it for");
    assert_eq!(api.passes("/admin/../d%6fcs?q=%2e", &[]).path, "/docs?q=%2e");
}

#[test]
fn a_query_rule_needs_every_value_and_its_refusal_repeats_none() {
    let api =
        Api::new(&["rules: [{allow: {method: GET, path: /search, query: {team: {any: [red, blue]}}}}]"]);
    api.passes("/search?team=red&page=2", &[]);
    for query in ["", "?team=hidden", "?team=red&team=hidden", "?team=red;team=hidden"] {
        let body = api.refuses(&format!("/search{query}"), &[], 403, "GET /search with this query");
        assert!(!(body.0.to_string() + &api.bed.read(api.bed.log())).contains("hidden"));
    }
}

#[test]
fn each_endpoint_covers_its_own_path_and_allow_does_not_widen_them() {
    let api = Api::new(&["path: /v1/**, access: read-only", "path: /upload, access: read-write"]);
    api.passes("/v1/a", &[]);
    assert_eq!(api.passes("/upload", &["-dtext"]).body, b"text");
    api.refuses("/v1/a", &["-dtext"], 403, "POST /v1/a not permitted");
    api.refuses("/v2/a", &[], 403, "GET /v2/a not permitted");
    let widened = api.bed.script_inside(&["--allow", HOST], &format!("curl -f https://{HOST}/v2/a"));
    widened.denied("api.example.com:443 GET /v2/a", "l7");
}

#[test]
fn audit_lets_a_violation_pass_and_logs_it() {
    let api = Api::new(&["protocol: rest, access: read-only, enforcement: audit"]);
    assert_eq!(api.passes("/a", &["-XDELETE"]).method, "DELETE");
    api.bed.records()[1]
        .has(&[("disposition", "Logged"), ("status_detail", "DELETE /a not permitted by policy")]);
    api.refuses("/a%2fb", &[], 400, "allow_encoded_slash");
}

#[test]
fn a_credential_binding_is_named_at_load_and_denied() {
    let api = Api::new(&["access: read-only, credential_binding: {provider: tickets}"]);
    let outcome = api.curl("/", &[]);
    outcome.stderr_has("warning").stderr_has("--secret NAME@HOST");
    outcome.denied("api.example.com:443", "l7").reason_has("credential_binding");
    assert_eq!(api.server.connections(), 0);

    let api = Api::new(&["allow_uninspected_credentials: true"]);
    api.curl("/", &[]).stderr_has("`allow_uninspected_credentials` has no effect").allowed();
}
