//! Policies of 10,000 endpoints.

use crate::outgate;
use crate::support::*;

const ENDPOINTS: usize = 10_000;

/// In turn an exact host, a wildcard, and one host that many share. Each has request rules.
fn endpoint(number: usize) -> String {
    let host = match number % 3 {
        0 => format!("h{number}.example.com"),
        1 => format!("s{number}-*.example.com"),
        _ => "shared.example.com".into(),
    };
    let rules = format!("rules: [{{allow: {{method: GET, path: /r{number}/*/x}}}}]");
    format!("host: '{host}', port: 443, {rules}, deny_rules: [{{path: /r{number}/admin/**}}]")
}

#[test]
fn each_command_answers() {
    let bed = Bed::new();
    let mut rules: Vec<_> =
        (0..ENDPOINTS).map(|it| rule(&format!("r{it}"), CURL, &[&endpoint(it)])).collect();
    bed.policy(&rules);
    bed.write("new.yaml", bed.read(POLICY).replace("/r5000/*/x", "/r5000/**"));
    rules.reverse();
    bed.policy(&rules);
    bed.write("cases.yaml", "- {url: 'https://shared.example.com/r5000/a/x', expect: allow}\n".repeat(100));
    let commands = [
        ("check policy.yaml", "10000 endpoints\n"),
        (
            "explain --policy policy.yaml --resolves-to 93.184.216.34 https://s1-a.example.com/r1/a/x",
            "ALLOWED",
        ),
        ("test --policy policy.yaml cases.yaml", "100 passed"),
        ("diff policy.yaml new.yaml", "\nwider: 1 widening\n"),
        ("diff new.yaml policy.yaml", "\nno wider: 1 narrowing\n"),
    ];
    for (command, printed) in commands {
        outgate(&bed, command).success().stdout_has(printed);
    }
}

/// Any of these would take minutes if its parts were compared pair by pair.
#[test]
fn long_lists_and_wildcards_with_the_same_ends_are_reviewed() {
    let bed = Bed::new();
    let list = |item: fn(usize) -> String| (0..30_000).map(item).collect::<Vec<_>>().join(", ");
    let ranges = format!(
        "host: a.example, port: 1, allowed_ips: [{}]",
        list(|n| format!("10.0.{}.{}", n / 256, n % 256))
    );
    let programs = |key, item| {
        format!("  {key}: {{binaries: [{}], endpoints: [{{host: b.example, port: 1}}]}}\n", list(item))
    };
    let wildcards: Vec<_> = (0..2_000).map(|n| format!("host: 'a.*.t{n}.*.example.com', port: 1")).collect();
    bed.write("empty.yaml", "version: 1");
    bed.policy(&[
        rule("ranges", CURL, &[&ranges]),
        rule("wildcards", CURL, &wildcards.iter().map(String::as_str).collect::<Vec<_>>()),
        programs("up", |n| format!("/a{n}")),
        programs("down", |n| format!("/a{}", 29_999 - n)),
    ]);
    outgate(&bed, "check policy.yaml").success().stdout_has("2003 endpoints");
    outgate(&bed, "diff --fail-on-widen empty.yaml policy.yaml")
        .exits(1)
        .stdout_has("a.*.t1999.*.example.com:1");
}
