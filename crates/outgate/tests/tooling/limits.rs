//! Input past each documented limit is refused, within a cap on memory.

use crate::support::*;

const SETTINGS: &str = "../.config/outgate/settings.yaml";

/// Runs outgate with 256 MiB of address space, and checks that it says little.
fn capped(bed: &Bed, arguments: &str) -> Outcome {
    let outcome =
        bed.command("sh").args(["-c", &format!("ulimit -v 262144; exec outgate {arguments}")]).run();
    assert!(outcome.stdout.len() + outcome.stderr.len() < 40_000, "{arguments}");
    outcome
}

/// YAML that is past a limit, with the message for a policy or cases and the one for settings.
fn oversized_yaml() -> [(String, &'static str, &'static str); 5] {
    let doubling: String = (1..40).map(|n| format!("    a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let under = |text: &str| format!("defaults:\n  allow:\n{text}");
    [
        ("#".repeat((4 << 20) + 1), "larger than 4 MiB", "larger than 1 MiB"),
        (under(&format!("    {}", "[".repeat(500_000))), "the file is nested more than 64", "does not load"),
        (under(&format!("    {}", "- ".repeat(500_000))), "the file is nested more than 64", "Depth"),
        (under(&format!("    a0: &a0 x\n{doubling}")), "the file has over 1000000 nodes", "(50000)"),
        (
            under(&format!("    [&a {}, {}]", "x".repeat(100_000), "*a, ".repeat(200))),
            "or 16 MiB of text",
            "ScalarBytes",
        ),
    ]
}

#[test]
fn yaml_is_limited_in_size_depth_and_aliases() {
    let bed = Bed::new();
    for (text, message, in_settings) in oversized_yaml() {
        bed.write("big.yaml", &text);
        capped(&bed, "check big.yaml").exits(1).stdout_has(message);
        capped(&bed, "test --allow a.example big.yaml").exits(2).stderr_has(message);
        bed.write(SETTINGS, &text);
        capped(&bed, "explain a.example").exits(2).stderr_has(in_settings);
    }
    capped(&bed, "check /dev/zero").exits(1).stdout_has("larger than 4 MiB");
    bed.write("big.yaml", format!("version: 1\nmetadata: [{}]", "a,".repeat(2_000_000)));
    capped(&bed, "check big.yaml").exits(1).stdout_has("over 1000000 nodes");
}

#[test]
fn globs_keys_and_middlewares_are_limited() {
    let bed = Bed::new();
    let with_path = |path: &str| {
        rule(
            "r",
            CURL,
            &[&format!("host: a.example, port: 1, rules: [allow: {{method: GET, path: '{path}'}}]")],
        )
    };
    let middleware = |n: usize, hosts: usize| {
        format!(
            "  m{n}: {{middleware: openshell/regex, order: {n}, endpoints: {{include: [{}]}}}}\n",
            "a.example, ".repeat(hosts)
        )
    };
    let middlewares = |count, hosts| {
        with_path("/")
            + "network_middlewares:\n"
            + &(0..count).map(|n| middleware(n, hosts)).collect::<String>()
    };
    for (text, message) in [
        (with_path(&"/{a,".repeat(500_000)), "a glob has at most 1024 bytes"),
        (with_path(&"/*".repeat(1_000_000)), "a glob has at most 1024 bytes"),
        (rule(&"k".repeat(257), CURL, &["host: a.example, port: 1"]), "use 1 to 256 bytes"),
        (rule("r", CURL, &[&format!("host: {}, port: 1", "é".repeat(1_000_000))]), "at most 253 characters"),
        (middlewares(11, 1), "at most 10 middlewares"),
        (middlewares(1, 33), "at most 32 hosts"),
    ] {
        bed.policy(&[text]);
        capped(&bed, "check policy.yaml").exits(1).stdout_has(message);
    }
}

#[test]
fn bodies_are_limited_in_size_depth_and_tokens() {
    let bed = Bed::new();
    let graphql = "port: 443, protocol: graphql, access: full";
    let roomy = format!("host: roomy.example, {graphql}, graphql_max_body_bytes: 4000000");
    bed.policy(&[rule("r", CURL, &[&format!("host: usual.example, {graphql}"), &roomy])]);
    let query = |document: String| format!(r#"{{"query": "{document}"}}"#);
    let nested = |open: &str, close: &str| format!("{}a{}", open.repeat(20_000), close.repeat(20_000));
    let invalid = "at most 64 levels and 100,000 tokens";
    for (host, body, message) in [
        ("usual", query(" ".repeat(1 << 16)), "larger than the 65536 bytes"),
        ("roomy", "[".repeat(3_000_000), "at most 127 levels"),
        ("roomy", query(format!("{{{}}}", nested("a{", "}"))), invalid),
        ("roomy", query(format!("{{a(b:{})}}", nested("[", "]"))), invalid),
        ("roomy", query(format!("{{a(b:{})}}", nested("{c:", "}"))), invalid),
        ("roomy", query(format!("query($v:{}){{a}}", nested("[", "]"))), invalid),
        ("roomy", query(format!("{{{}}}", "a ".repeat(1_500_000))), invalid),
    ] {
        bed.write(
            "cases.yaml",
            format!("- {{url: 'https://{host}.example', body: '{body}', expect: allow}}"),
        );
        capped(&bed, "test --policy policy.yaml cases.yaml").exits(1).stdout_has(message);
    }
}

#[test]
fn a_log_of_any_length_is_replayed_in_bounded_memory() {
    let bed = Bed::new();
    let start = r#"{"action":"Allowed","dst_endpoint":{"domain":"a.example","port":443},"firewall_rule":{"name":"r","type":"l7"}"#;
    let script = format!(
        r#"long=$(head -c 500000 /dev/zero | tr '\0' a)
        for n in $(seq 600); do echo '{start},"http_request":{{"http_method":"GET","url":{{"path":"/'$n$long'"}}}}}}'; done
        head -c 300000000 /dev/zero"#
    );
    bed.write("log.sh", script);
    let replay = "sh log.sh | (ulimit -v 262144; outgate replay --allow b.example - | tail -n 1)";
    let totals = bed.script_outside(replay);
    assert!(totals.starts_with("600 records: 600 changed") && totals.contains("1 damaged line"), "{totals}");
}
