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
