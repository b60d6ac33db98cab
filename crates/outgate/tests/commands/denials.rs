//! The denial line, the summary and the log.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn the_ssrf_denial_has_its_documented_form() {
    let bed = Bed::new();
    bed.dns().set("mcp.example.com", &["10.0.1.42"]);
    bed.policy(&[rule("mcp", CURL, &["host: mcp.example.com, port: 8443, advisor_proposed: true"])]);
    let outcome = bed.curl("https://mcp.example.com:8443/");
    outcome.stderr_has(&format!(
        "DENIED /usr/bin/curl({}) -> mcp.example.com:8443 [policy:- engine:ssrf] \
         [reason:mcp.example.com resolves to internal address 10.0.1.42, connection rejected]\n  hint: ",
        outcome.denial().pid
    ));
}

#[test]
fn four_refusals_have_four_reasons_and_hints() {
    let bed = Bed::new();
    bed.policy(&[
        rule(
            "api",
            CURL,
            &[
                "host: api.example.com, port: 443",
                "host: rest.example.com, port: 443, protocol: rest, access: read-only",
            ],
        ),
        rule("git", "/usr/bin/git", &["host: git.example.com, port: 443"]),
    ]);
    let urls = "https://unknown.example.com https://api.example.com:8443 https://git.example.com https://rest.example.com";
    bed.https("10.0.1.42:443");
    bed.dns().set("rest.example.com", &["10.0.1.42"]);
    let outcome = bed.script_inside(&[], &format!("curl -s -X DELETE {urls}"));
    let denials = outcome.denials();
    for (denial, text) in denials.iter().zip(["no rule allows", "only port 443", "/usr/bin/git", "DELETE"]) {
        denial.reason_has(text);
    }
    let hints: BTreeSet<_> = outcome.stderr.lines().filter(|line| line.starts_with("  hint: ")).collect();
    assert_eq!((denials.len(), hints.len()), (4, 4), "{outcome}");
    assert!(
        hints.iter().all(|hint| !hint.contains("example.com")),
        "a hint offers a host to paste: {outcome}"
    );
}

#[test]
fn repeats_are_folded_and_a_flood_is_bounded_but_all_are_logged() {
    let bed = Bed::new();
    let outcome = bed.inside(&[CURL, "-s", "http://same.example.com/[1-20]", "http://n[1-300].example.com/"]);
    assert_eq!(outcome.denials().len(), 100);
    outcome
        .stderr_has("0 allowed, 320 denied")
        .stderr_has("20 × denied /usr/bin/curl -> same.example.com:80");
    assert_eq!(bed.records().len(), 320);
}

#[test]
fn a_record_is_ocsf_with_the_rule_its_origin_and_the_address() {
    let bed = Bed::new();
    bed.https("10.0.1.42:8443");
    bed.dns().set("mcp.example.com", &["10.0.1.42"]);
    bed.policy(&[rule("mcp", CURL, &["host: mcp.example.com, port: 8443"])]);
    assert_eq!(bed.curl("https://mcp.example.com:8443/").success().stderr, "");
    bed.record().has(&[
        ("class_uid", "4001"),
        ("type_uid", "400101"),
        ("metadata.version", "1.8.0"),
        ("action_id", "1"),
        ("status_id", "1"),
        ("actor.process.name", "curl"),
        ("dst_endpoint.domain", "mcp.example.com"),
        ("dst_endpoint.ip", "10.0.1.42"),
        ("dst_endpoint.port", "8443"),
        ("firewall_rule.name", "mcp"),
        ("unmapped.origin", "declared"),
        ("unmapped.source", "policy.yaml:5"),
    ]);
}

#[test]
fn the_log_is_appended_to_and_its_failure_is_reported() {
    let bed = Bed::new();
    let run = |log| bed.outgate(&["run", "--log", log, "--", CURL, "-s", "a.example.com"]).run();
    let _ = (run("../log"), run("../log"));
    assert_eq!(bed.read("../log").lines().count(), 2);
    run("/dev/full").stderr_has("lacks 1 record");
    run("../missing/log").exits(125).stderr_has("could not open the log");
}
