//! The risks that `check` names, its JSON, and `schema`.

use crate::support::*;
use crate::{json, outgate};

#[test]
fn risks_are_for_check_and_not_for_run() {
    let bed = Bed::new();
    bed.policy(&[rule(
        "r",
        CURL,
        &[
            "host: '*.github.io', port: 443",
            "host: '*.example.co.uk', port: 443",
            "host: a.example.com, port: 443, access: read-only, enforcement: audit",
            "host: b.example.com, port: 443, allowed_ips: [10.0.0.0/8]",
            "host: 'x*.example.co.uk', port: 443",
        ],
    )]);
    let outcome = outgate(&bed, "check policy.yaml");
    outcome
        .success()
        .stdout_has("`*.github.io` is a wildcard over a public suffix")
        .stdout_has("left in audit");
    outcome
        .stdout_has("needs no `allowed_ips`")
        .stdout_has("shadowed by rule `r` (line 6)")
        .stdout_has("4 warnings");
    assert_eq!(bed.inside(&["true"]).success().stderr, "");
}

#[test]
fn json_has_each_file_with_its_diagnostics() {
    let bed = Bed::new();
    bed.policy(&[rule("r", CURL, &["host: '*.co.uk', port: 443"])]);
    bed.write("bad.yaml", "version: 1\nnetwork_polices: {}\n");
    let files = json(outgate(&bed, "check --json policy.yaml bad.yaml absent.yaml").exits(1));
    assert_eq!([&files[0]["ok"], &files[1]["ok"], &files[2]["ok"]], [true, false, false]);
    assert_eq!(files[0]["endpoints"], 1);
    assert_eq!(files[0]["diagnostics"][0]["level"], "warning");
    assert_eq!(files[1]["diagnostics"][0]["line"], 2);
    assert_eq!(files[1]["diagnostics"][0]["fix"], "did you mean `network_policies`?");
    assert_eq!(files[2]["diagnostics"][0]["level"], "error");
}

#[test]
fn the_schemas_close_their_mappings() {
    let bed = Bed::new();
    let policy = json(outgate(&bed, "schema").success());
    let rule = &policy["properties"]["network_policies"]["additionalProperties"];
    let endpoint = &rule["properties"]["endpoints"]["items"];
    assert_eq!(endpoint["additionalProperties"], false);
    assert_eq!(endpoint["properties"]["access"]["anyOf"][0]["enum"][0], "read-only");
    assert_eq!(json(outgate(&bed, "schema --cases").success())["items"]["required"][0], "expect");
}
