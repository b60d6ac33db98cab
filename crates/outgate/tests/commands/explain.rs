//! `outgate explain`.

use crate::support::*;

fn bed() -> Bed {
    let bed = Bed::new();
    bed.policy(&[
        rule("mcp", CURL, &["host: mcp.example.com, port: 8443"]),
        rule("wild", PYTHON, &["host: '*.corp.example.com', port: 443"]),
    ]);
    bed
}

fn explain(bed: &Bed, arguments: &str) -> Outcome {
    bed.outgate(&["explain", "--policy", POLICY]).args(arguments.split(' ')).run()
}

#[test]
fn it_names_the_rule_and_sends_nothing() {
    let bed = bed();
    let server = bed.https("10.0.1.42:8443");
    bed.dns().set("mcp.example.com", &["10.0.1.42"]);
    let outcome = explain(&bed, "--binary curl https://MCP.example.com:8443/tools");
    outcome.success().stdout_has("ALLOWED mcp.example.com:8443").stdout_has("mcp (declared, policy.yaml:5)");
    outcome.stdout_has("10.0.1.42 (private)");
    assert_eq!(server.connections(), 0);
}

#[test]
fn it_gives_the_reason_and_the_fix_without_a_lookup() {
    let bed = bed();
    let cases = [
        ("--resolves-to 93.184.216.34 --binary python3 a.corp.example.com", 0, "wild"),
        ("--resolves-to 10.0.0.1 a.corp.example.com:443", 1, "declare its exact name"),
        ("--resolves-to 169.254.169.254 mcp.example.com:8443", 1, "no rule can allow it"),
        (
            "--resolves-to 127.0.0.1 --resolves-to 10.0.0.1 mcp.example.com:8443",
            0,
            "127.0.0.1 (forbidden, not dialled)",
        ),
        ("--binary /bin/sh mcp.example.com:8443", 1, "allowed only for /usr/bin/curl"),
        ("--resolves-to 10.0.0.1 --binary /bin/sh --binary curl mcp.example.com:8443", 0, "mcp"),
        ("unknown.example.com:443", 1, "no rule allows"),
        ("--allow 10.1.2.3:80 http://0xa010203/", 0, "--allow"),
        ("--host-port 5432 localhost:5432", 0, "--host-port"),
        ("[::1]:5432", 1, "--host-port"),
    ];
    for (arguments, status, text) in cases {
        explain(&bed, arguments).exits(status).stdout_has(text);
    }
    assert!(bed.dns().queries().is_empty());
    explain(&bed, "a.example.com:99999").exits(2).stderr_has("HOST:PORT");
}

#[test]
fn it_can_answer_in_json() {
    let outcome = explain(&bed(), "--json --resolves-to 10.0.0.1 a.corp.example.com:443");
    let answer = Record(serde_json::from_str(&outcome.exits(1).stdout).unwrap());
    answer.has(&[
        ("allowed", "false"),
        ("rule", "wild"),
        ("origin", "declared"),
        ("engine", "ssrf"),
        ("port", "443"),
    ]);
    assert_eq!(answer.0["addresses"][0]["class"], "private");
}

#[test]
fn the_upstream_proxy_is_refused_as_run_refuses_it() {
    let bed = Bed::new();
    ["proxy.example.com", "alias.example.com"].iter().for_each(|name| bed.dns().set(name, &["10.20.0.5"]));
    let proxy = ("HTTPS_PROXY", "me:password@proxy.example.com:3128");
    let explain = |arguments: &[&str], to: &str| {
        bed.outgate(&["explain", "--json", "--allow", to, to]).args(arguments).envs([proxy]).run()
    };
    explain(&["--resolves-to", "10.20.0.5"], "proxy.example.com:3128").exits(1).stdout_has("upstream proxy");
    explain(&["--resolves-to", "10.20.0.5"], "proxy.example.com:443").success();
    assert!(bed.dns().queries().is_empty());

    for to in ["proxy.example.com:3128", "alias.example.com:3128", "10.20.0.5:3128"] {
        let run = bed.sandbox(&["--allow", to], &[CURL, to]).envs([proxy]).run();
        let answer = Record::parse(&explain(&[], to).exits(1).stdout);
        answer.has(&[("engine", "ssrf"), ("reason", &run.denial().reason)]);
    }
}

#[test]
fn a_hint_never_asks_to_edit_a_preset() {
    let bed = Bed::new();
    let hint = |address, method, url| {
        let flags = ["--preset", "github", "--resolves-to", address, "--method", method];
        let outcome = bed.outgate(&["explain", "--json", url]).args(flags).run();
        Record::parse(&outcome.exits(1).stdout).0["hint"].as_str().unwrap().to_owned()
    };
    let url = "https://api.github.com/gists";
    for hint in [hint("93.184.216.34", "POST", url), hint("10.0.0.1", "GET", url)] {
        assert!(
            hint.contains("your own copy of preset github. `outgate preset github` prints one"),
            "{hint}"
        );
    }
    assert!(!hint("93.184.216.34", "GET", "https://api.github.com/%zz").contains("preset"));
}
