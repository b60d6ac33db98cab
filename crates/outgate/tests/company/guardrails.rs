//! What guardrails are asked, and what their answers do.

use serde_json::{Value, json};

use super::*;

const CORP: &str = "wiki.corp.example.com";
const DECLARED: [&str; 2] =
    ["host: api.example.com, ports: [80, 443]", "host: wiki.corp.example.com, ports: [80, 443]"];
const ONLY_CORP: &str = "private addresses are only for hosts under corp.example.com";

/// Both declared names are private.
fn private_bed() -> (Bed, Server) {
    let bed = bed(&DECLARED);
    for name in [HOST, CORP] {
        bed.dns().set(name, &[PRIVATE]);
    }
    let server = bed.http("10.0.1.42:80");
    example(&bed, "private-hosts.rego");
    (bed, server)
}
const PRIVATE_HOSTS: [&str; 2] = ["--rego", "private-hosts.rego"];

#[test]
fn run_serve_and_explain_agree() {
    let (bed, server) = private_bed();
    let curl = |host| bed.sandbox(&PRIVATE_HOSTS, &[CURL, "-sS", host]).run();

    curl(HOST).denied("api.example.com:80", "rego").reason_has(ONLY_CORP);
    bed.record().has(&[("firewall_rule.type", "rego"), ("dst_endpoint.ip", PRIVATE)]);
    assert_eq!(bed.proposals().len(), 0);
    explain(&bed, "--rego private-hosts.rego api.example.com")
        .has(&[("engine", "rego"), ("reason", ONLY_CORP)]);
    let _serving = serve(&bed, |serve| serve.args(PRIVATE_HOSTS));
    served(&bed, HOST).stdout_has(ONLY_CORP);
    served(&bed, "https://api.example.com").failure().stderr_has("403");
    assert_eq!(server.connections(), 0);

    assert_eq!(curl(CORP).allowed(), hello(PRIVATE, 80));
    assert_eq!(served(&bed, CORP).stdout, hello(PRIVATE, 80));
    explain(&bed, "--rego private-hosts.rego wiki.corp.example.com").has(&[("allowed", "true")]);
}

#[test]
fn each_address_is_judged_and_nothing_is_widened() {
    let (bed, private) = private_bed();
    bed.dns().set(HOST, &[PRIVATE, PUBLIC]);
    bed.http("93.184.216.34:80");
    let flags = [
        "--rego",
        "private-hosts.rego",
        "--rego",
        rego(&bed, "open.rego", "allow := true\ndeny contains 1 if false"),
    ];

    assert_eq!(bed.script_inside(&flags, "curl -sS api.example.com").allowed(), hello(PUBLIC, 80));
    bed.script_inside(&flags, "curl -sS other.corp.example.com")
        .denied("other.corp.example.com:80", "policy");
    assert_eq!(private.connections(), 0);
}

#[test]
fn a_tls_server_name_is_judged() {
    let (bed, _) = private_bed();
    let server = bed.https("10.0.1.42:443");
    let script = "curl -sS --connect-to ::wiki.corp.example.com: https://api.example.com";

    bed.script_inside(&PRIVATE_HOSTS, script).denied("api.example.com:443", "rego").reason_has(ONLY_CORP);
    assert!(server.requests().is_empty());
    bed.script_inside(&[], script).allowed();
}

#[test]
fn the_input_is_as_documented() {
    let bed = bed(&["host: api.example.com, port: 80, protocol: rest, access: full, allowed_ips: [public]"]);
    bed.http("93.184.216.34:80");
    let expected = json!({
        "mode": "run",
        "host": HOST,
        "port": 80,
        "address": {"class": "public", "ip": PUBLIC},
        "program": {"path": real_path(CURL), "ancestors": [real_path("/bin/sh")]},
        "grant": {
            "rule": "company", "origin": "declared", "source": "policy.yaml:5",
            "exact": true, "inspected": true, "has_allowed_ips": true,
        },
        "request": {"method": "GET", "path": "/b", "query": {"q": ["1", "a b"]}, "calls": []},
    });
    let rules = rego(&bed, "same.rego", &format!("deny contains \"as documented\" if input == {expected}"));

    let fetched = bed
        .script_inside(&["--rego", rules], "curl -sf --path-as-is 'api.example.com/a/../%62?q=1&q=a%20b'; :");

    fetched.exits(22).denial().reason_has("as documented");
}

#[test]
fn requests_are_judged_even_where_the_policy_only_audits() {
    let bed = bed(&[
        "host: git.example.com, port: 443, protocol: rest, access: read-only, enforcement: audit",
        "host: git.example.com, port: 80",
    ]);
    bed.dns().set("git.example.com", &[PUBLIC]);
    let server = bed.https("93.184.216.34:443");
    let flags = ["--rego", example(&bed, "requests.rego")];
    let curl = |arguments| bed.script_inside(&flags, &format!("curl -sS --fail-with-body {arguments}"));

    for arguments in ["-X DELETE https://git.example.com/r", "--http1.1 -X delete https://git.example.com/r"]
    {
        let deleted = curl(arguments);
        assert_eq!(deleted.exits(22).stdout_has("guardrail_denied").denial().engine, "rego");
    }
    curl("http://git.example.com").denied("git.example.com:80", "rego").reason_has("needs request rules");
    assert!(server.requests().is_empty());
    curl("https://git.example.com/r").allowed();
}

#[test]
fn every_call_of_a_batch_is_shown() {
    let bed = bed(&["host: api.example.com, port: 443, protocol: json-rpc, rules: [{allow: {method: '*'}}]"]);
    let rules = rego(
        &bed,
        "calls.rego",
        "deny contains call.method if { some call in input.request.calls; call.method == \"e\" }",
    );
    let batch = |methods: &str| {
        let calls: Value =
            methods.chars().map(|method| json!({"jsonrpc": "2.0", "id": method, "method": method})).collect();
        explain(&bed, &format!("--rego {rules} --data {calls} https://api.example.com/"))
    };

    batch("abcd").has(&[("allowed", "true")]);
    batch("abcde").has(&[("engine", "rego"), ("reason", "e")]);
}

#[test]
fn they_hold_after_a_reload() {
    let (bed, _) = private_bed();
    bed.dns().set("new.example.com", &[PRIVATE]);
    bed.dns().set("new.corp.example.com", &[PRIVATE]);
    let mut agent = bed.agent(&PRIVATE_HOSTS);

    bed.policy(&[rule(
        "new",
        ANY_PROGRAM,
        &["host: new.example.com, port: 80", "host: new.corp.example.com, port: 80"],
    )]);
    bed.outgate(&["reload"]).run().success();

    assert!(agent.reaches("new.corp.example.com") && !agent.reaches("new.example.com"));
    agent.0.wait_for_stderr(ONLY_CORP);
}

#[test]
fn a_reload_ends_a_request_that_they_now_deny() {
    let endpoint = "host: api.example.com, port: 80, protocol: rest, access: full";
    let bed = bed(&[endpoint]);
    let server = bed.http_with("93.184.216.34:80", |_| {
        std::thread::sleep(outgate_lab::TIME_LIMIT);
        outgate_lab::Response::ok("late")
    });
    let rules = rego(
        &bed,
        "renamed.rego",
        "deny contains \"renamed\" if { input.request; input.grant.rule == \"other\" }",
    );
    let curl = bed.sandbox(&["--rego", rules], &[CURL, "-sS", HOST]).start();
    eventually("the request", || server.requests().pop());

    bed.policy(&[rule("other", ANY_PROGRAM, &[endpoint])]);
    bed.outgate(&["reload"]).run();

    assert_eq!(curl.wait().failure().denial().reason_has("renamed").engine, "rego");
}

#[test]
fn a_proposal_says_what_they_would_deny_and_approval_changes_nothing() {
    let bed = bed(&DECLARED);
    for name in ["paste.example.net", "docs.example.net"] {
        bed.dns().set(name, &[PUBLIC]);
    }
    bed.https("93.184.216.34:443");
    let mut agent = bed.agent(&["--rego", example(&bed, "approvals.rego")]);
    assert!(!agent.reaches("https://paste.example.net") && !agent.reaches("https://docs.example.net"));

    let warning = "a guardrail would deny it: paste.example.net takes uploads from anyone";
    assert!(bed.proposal("paste.example.net", "pending").get("risks").contains(warning));
    assert!(!bed.proposal("docs.example.net", "pending").get("risks").contains("guardrail"));
    bed.advisor("list").stdout_has("a guardrail would deny it");
    for host in ["paste.example.net", "docs.example.net"] {
        bed.approve(host);
    }

    eventually("the approval", || agent.reaches("https://docs.example.net").then_some(()));
    assert!(!agent.reaches("https://paste.example.net"));
    agent.0.wait_for_stderr("engine:rego");
}

#[test]
fn the_second_step_says_so_too() {
    let (bed, server) = private_bed();
    bed.dns().set("db.example.org", &[PRIVATE]);
    let mut agent = bed.agent(&PRIVATE_HOSTS);
    assert!(!agent.reaches("db.example.org"));
    let id = bed.approve("db.example.org");
    assert!(!agent.reaches("db.example.org"));

    let risks = bed.proposal("db.example.org", "needs-address").get("risks");
    assert!(
        ["pinned", "declared"].iter().all(|way| risks.contains(&format!("deny it if {way}: {ONLY_CORP}"))),
        "{risks}"
    );
    assert!(bed.advisor(&format!("approve {id} --declare")).to_string().contains(ONLY_CORP));
    assert!(!agent.reaches("db.example.org"));
    agent.0.wait_for_stderr("engine:rego");
    assert_eq!(server.connections(), 0);
}

#[test]
fn flags_are_refused_before_anything_starts() {
    let bed = bed(&DECLARED);
    let rules = example(&bed, "flags.rego");
    bed.unix("docker.sock", |_| Ok(()));
    bed.script_outside("ln -s docker.sock ../harmless; mv docker.sock ..");
    let run = |flags: &[&str]| bed.script_inside(&[&["--rego", rules], flags].concat(), "touch ran");

    run(&["--host-port", "22"]).exits(125).stderr_has("--host-port 22 is not allowed");
    run(&["--learn", "draft.yaml"]).exits(125).stderr_has("--learn is not allowed");
    run(&["--socket", "../harmless"]).exits(125).stderr_has("controls this machine");
    assert!(!bed.project().join("ran").exists() && !bed.project().join("draft.yaml").exists());
    run(&["--host-port", "5432"]).success();
    explain(&bed, "--rego flags.rego --host-port 22 localhost:22")
        .has(&[("allowed", "false"), ("engine", "rego")]);
}

#[test]
fn a_rule_may_name_every_flag_that_it_is_given() {
    let bed = bed(&DECLARED);
    let names = rego(&bed, "names.rego", "deny_flags contains name if { some name, _ in input.flags }");
    let run = bed.outgate(&["run", "--rego", names, "true"]).run();
    let serve = bed.outgate(&["serve", "--rego", names]).run();
    let documented = include_str!("../../../../docs/guardrails.md");

    for refused in [run.exits(125), serve.exits(2)] {
        let given: Vec<_> = refused.stderr.split_once("flags: ").unwrap().1.trim().split("; ").collect();
        assert!(given.iter().all(|name| documented.contains(&format!("`{name}`"))), "{given:?}");
        let rules: String =
            given.iter().map(|name| format!("deny contains 1 if input.flags.{name}\n")).collect();
        bed.script_inside(&["--rego", rego(&bed, "all.rego", &rules)], "true").success();
    }
}
