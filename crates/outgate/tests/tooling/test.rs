//! `outgate test`.

use crate::support::*;
use crate::{json, outgate};

fn bed() -> Bed {
    let bed = Bed::new();
    let mcp =
        "protocol: mcp, rules: [{allow: {method: tools/call, tool: read}}], mcp: {versions: [2025-03-26]}";
    bed.policy(&[
        rule("api", CURL, &["host: api.example.com, port: 443, access: read-only"]),
        rule("mcp", CURL, &[&format!("host: mcp.example.com, port: 443, {mcp}")]),
        rule("soft", CURL, &["host: soft.example.com, port: 443, access: read-only, enforcement: audit"]),
        rule("wild", PYTHON, &["host: '*.corp.example.com', port: 443"]),
    ]);
    bed
}

fn test(bed: &Bed, cases: impl AsRef<[u8]>) -> Outcome {
    bed.write("cases.yaml", cases);
    outgate(bed, "test --policy policy.yaml cases.yaml")
}

#[test]
fn cases_that_hold_pass_and_nothing_is_looked_up() {
    let bed = bed();
    let call = r#"url: "https://mcp.example.com/", body: '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"}}'"#;
    let cases = [
        "host: API.example.com., binary: curl, expect: Allow, rule: api",
        "url: 'https://api.example.com/a', method: delete, expect: deny, engine: L7",
        "host: api.example.com, port: '22', expect: deny, engine: policy",
        "host: api.example.com, binary: [/bin/sh, curl], expect: allow",
        "host: api.example.com, resolves_to: 169.254.169.254, expect: deny, engine: ssrf",
        "host: a.corp.example.com, binary: python3, resolves_to: [10.0.0.1, 93.184.216.34], expect: allow",
        "url: 'https://soft.example.com/', method: PUT, expect: audit",
        &format!("{call}, expect: allow"),
        &format!("{call}, headers: {{MCP-Protocol-Version: 2025-11-25}}, expect: deny"),
    ];
    let text: String = cases.map(|case| format!("- {{{case}}}\r\n")).concat();
    assert_eq!(test(&bed, format!("\u{feff}{text}")).success().stdout, "9 cases: 9 passed, 0 failed\n");
    assert!(bed.dns().queries().is_empty());
}

#[test]
fn a_case_fails_unless_it_is_known_to_hold() {
    let bed = bed();
    let cases = [
        (
            "host: other.example.com, expect: allow",
            "expected allowed, but it is denied by policy: no rule allows",
        ),
        ("host: api.example.com, expect: deny", "but it is allowed by rule api (policy.yaml:5)"),
        ("host: api.example.com, expect: allow, rule: mcp", "expected rule mcp, but it is api"),
        ("host: other.example.com, expect: deny, engine: ssrf", "expected engine ssrf"),
        ("url: 'https://soft.example.com/', method: PUT, expect: allow", "but it is audited"),
        ("host: a.corp.example.com, expect: deny", "Give the case `resolves_to`"),
        ("host: a.corp.example.com, expect: allow", "Give the case `resolves_to`"),
        ("host: api.example.com, binary: crul, expect: deny", "no program crul on PATH"),
        (r#"name: "a\e[2J", host: api.example.com, expect: deny"#, r"a\u{1b}[2J"),
    ];
    for (case, text) in cases {
        test(&bed, format!("- {{{case}}}")).exits(1).stdout_has("FAILED cases.yaml:1").stdout_has(text);
    }
    let results = json(outgate(&bed, "test --json --policy policy.yaml cases.yaml").exits(1));
    assert_eq!([&results["failed"], &results["passed"]], [1, 0]);
    assert_eq!(results["cases"][0]["decision"], "allowed");
}

#[test]
fn a_faulty_list_is_an_error_with_the_line_and_the_fix() {
    let bed = bed();
    let cases = [
        ("", "there are no cases"),
        ("[]", "there are no cases"),
        ("- {host: a.example.com, <<: {}}", "the merge key `<<` is not supported"),
        ("version: 1", "a policy goes after --policy"),
        ("- {host: a.example.com, expect: alow}", "did you mean `allow`?"),
        ("- {host: a.example.com, resolves-to: 10.0.0.1, expect: deny}", "did you mean `resolves_to`?"),
        ("- {host: a.example.com}", "a case needs `expect`"),
        ("- {expect: deny}", "a case needs `host` or `url`"),
        ("- {host: 'https://a.example.com', expect: deny}", "a URL goes under `url`"),
        ("- {url: a.example.com/x, expect: deny}", "it has no scheme"),
        ("- {host: 'a.example.com:1', port: 2, expect: deny}", "give the port in one place"),
        ("- {host: a.example.com, binary: , expect: deny}", "`binary` has no value"),
        ("- {host: a.example.com, resolves_to: 10.0.0, expect: deny}", "is not an address"),
        ("- {host: a.example.com, engine: ssrf, expect: allow}", "only a denial has an `engine`"),
    ];
    for (text, message) in cases {
        let outcome = test(&bed, text);
        assert_eq!(outcome.exits(2).stderr_has(message).stderr_has(text).stdout, "");
    }
    test(&bed, [0xff; 9]).exits(2).stderr_has("not UTF-8");
    outgate(&bed, "test --policy policy.yaml /dev/zero").exits(2).stderr_has("larger than");
    bed.write("cases.yaml", "- {host: a.example.com, expect: deny}");
    outgate(&bed, "test cases.yaml").exits(2).stderr_has("--policy");
}

#[test]
fn approvals_do_not_count() {
    let bed = bed();
    bed.curl("http://new.example.com/").failure();
    let proposals = json(outgate(&bed, "advisor list --json").success());
    outgate(&bed, &format!("advisor approve {}", proposals[0]["id"].to_string().trim_matches('"'))).success();
    outgate(&bed, "explain --policy policy.yaml --resolves-to 93.184.216.34 new.example.com:80").success();
    test(&bed, "- {host: 'new.example.com:80', resolves_to: 93.184.216.34, expect: deny}").success();
}
