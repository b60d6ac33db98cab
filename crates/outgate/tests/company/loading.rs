//! Where guardrails come from, and what keeps them from loading.

use super::*;

const MACHINE: &str = "/etc/outgate/guardrails.d";
const ENDPOINT: [&str; 1] = ["host: api.example.com, port: 80"];

#[test]
fn what_could_not_work_is_an_error_at_the_start() {
    let bed = bed(&ENDPOINT);
    for (rules, error) in [
        ("deny contains", "bad.rego:"),
        ("deny[msg] { msg := 1 }", "Rego v1"),
        ("deny if input.port == 80", "must be a set of messages"),
        ("deny[msg] if msg := 1", "must be a set of messages"),
        ("default deny := false", "must be a set of messages"),
        ("allow := false", "would guard nothing"),
        ("deny contains msg if input.port == 1", "never given a value"),
        ("deny contains 1 if input.host in blocked", "blocked"),
        ("deny contains 1 if input.hots == 1", "`input` has no `hots`"),
        ("deny contains 1 if input.address[\"kind\"] == 1", "only class, ip"),
        ("deny contains 1 if input.host in data.blocked", "no rule defines `data.blocked`"),
        ("deny contains 1 if time.now_ns() > 1", "`time.now_ns` is neither defined"),
        ("f(x) := [y | y := http.send(x)]\ndeny contains 1 if f(1)", "`http.send` is neither defined"),
        ("deny contains 1 if endswith(input.host)", "takes 2 arguments"),
        ("deny contains 1 if regex.match(`(`, input.host)", "not a regular expression"),
        ("deny contains sprintf(`%5.1f`, [1.5]) if true", "`sprintf` takes"),
        ("deny contains sprintf(`%-9s`, [input.host]) if true", "`sprintf` takes"),
        ("deny contains 1 if glob.match(`[a`, [], input.host)", "not a glob"),
        ("deny contains 1 if net.cidr_contains(`10.0.0.1`, input.address.ip)", "not a CIDR range"),
    ] {
        bed.script_inside(&["--rego", rego(&bed, "bad.rego", rules)], "true").exits(125).stderr_has(error);
    }
}

#[test]
fn a_source_that_guards_nothing_is_an_error() {
    let bed = bed(&ENDPOINT);
    bed.write("empty.rego", "");
    bed.write("binary.rego", [0xff, 0xfe]);
    bed.mkdir("none");
    rego(&bed, "typo/a.rego", "deny contains 1 if false");
    bed.write("typo/b.rego", "package outgat\ndeny contains 1 if true");
    rego(&bed, "closed/a.rego", "deny contains 1 if false");
    rego(&bed, "partly/a.rego", "deny contains 1 if false");
    bed.script_outside("chmod 0 closed; ln -s gone partly/b.rego");

    for (path, error) in [
        ("empty.rego", "empty.rego do not load"),
        ("binary.rego", "could not read the guardrails in binary.rego"),
        ("missing.rego", "could not read the guardrails in missing.rego"),
        ("none", "holds no .rego file"),
        ("typo", "only the one in `package outgate` counts"),
        ("closed", "Permission denied"),
        ("partly", "partly/b.rego"),
    ] {
        bed.script_inside(&["--rego", path], "true").exits(125).stderr_has(error);
        bed.outgate(&["explain", "--rego", path, HOST]).run().exits(2).stderr_has(error);
        bed.outgate(&["serve", "--rego", path]).run().exits(2).stderr_has(error);
    }
}

#[test]
fn a_folder_is_one_set_of_modules() {
    let bed = bed(&ENDPOINT);
    rego(&bed, "rules/main.rego", "import data.lib.hosts as h\ndeny contains h.why if h.is_api(input.host)");
    bed.write(
        "rules/lib/hosts.rego",
        "package lib.hosts\nwhy := \"no API\"\nis_api(host) if startswith(host, \"api.\")",
    );
    for name in ["rules/main_test.rego", "rules/.main.rego", "rules/README.md"] {
        bed.write(name, "not Rego");
    }

    explain(&bed, "--rego rules api.example.com:80").has(&[("engine", "rego"), ("reason", "no API")]);
}

#[test]
fn the_administrators_rules_always_apply_and_cannot_be_loosened() {
    let bed = bed(&ENDPOINT);
    let server = bed.http("93.184.216.34:80");
    bed.overlay(format!("{MACHINE}/README"), "");
    bed.curl(HOST).allowed();
    let rules = "package outgate\ndefault exempt := false\ndeny contains \"not today\" if not exempt\n";
    bed.overlay(format!("{MACHINE}/admin.rego"), rules);
    let loosen = rego(&bed, "loosen.rego", "exempt := true\ndeny contains 1 if false");

    for flags in [&[][..], &["--rego", loosen]] {
        bed.script_inside(flags, "curl -sS api.example.com")
            .denied("api.example.com:80", "rego")
            .reason_has("not today");
    }
    explain(&bed, "--rego loosen.rego api.example.com:80").has(&[("reason", "not today")]);
    let _serving = serve(&bed, |serve| serve);
    served(&bed, HOST).stdout_has("not today");
    assert_eq!(server.connections(), 1);

    bed.overlay(format!("{MACHINE}/admin.rego"), "");
    bed.curl(HOST).exits(125).stderr_has(MACHINE);
}

#[test]
fn the_sandbox_cannot_change_them() {
    let bed = bed(&ENDPOINT);
    for name in ["one.rego", "rules/deep/a.rego", "elsewhere/b.rego"] {
        rego(&bed, name, "deny contains 1 if false");
    }
    bed.script_outside("mkdir ../outer; ln -s ../project/elsewhere ../outer/linked");

    bed.all_fail_inside(
        &["--rego", "one.rego", "--rego", "rules", "--rego", "../outer"],
        &[
            "echo >> one.rego",
            "rm one.rego",
            "echo >> rules/deep/a.rego",
            "touch rules/new.rego",
            "touch rules/deep/new.rego",
            "mv rules moved",
            "echo >> elsewhere/b.rego",
            "touch elsewhere/new.rego",
        ],
    );
}
