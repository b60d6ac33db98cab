//! `outgate diff`. What it finds is tested in `outgate-policy`.

use crate::support::*;
use crate::{json, outgate};

fn bed(old: &[&str], new: &[&str]) -> Bed {
    let bed = Bed::new();
    bed.policy(&[rule("before", CURL, old)]);
    bed.write("old.yaml", bed.read(POLICY));
    bed.policy(&[rule("after", CURL, new)]);
    bed
}

#[test]
fn private_reach_comes_first_and_widening_fails_the_gate() {
    let bed = bed(
        &["host: gone.example.com, port: 443, allowed_ips: [public]"],
        &["host: '*.cdn.example.com', port: 443, access: read-only", "host: db.example.com, port: 5432"],
    );
    let text = outgate(&bed, "diff old.yaml policy.yaml").success().stdout.clone();
    let lines: Vec<_> = text.lines().filter(|line| !line.is_empty() && !line.starts_with("      ")).collect();
    let wanted = [
        "Newly reachable at private addresses:",
        "  + db.example.com:5432 (private, public) for /usr/bin/curl: any traffic",
        "Newly reachable:",
        "  + *.cdn.example.com:443 (public) for /usr/bin/curl: rest: GET /**, OPTIONS /**",
        "No longer reachable:",
        "  - gone.example.com:443 (public) for /usr/bin/curl: any traffic",
        "wider: 2 widenings (1 with private reach), 1 narrowing",
    ];
    assert_eq!(lines, wanted);
    assert_eq!(outgate(&bed, "diff --fail-on-widen old.yaml policy.yaml").exits(1).stdout, text);
    assert!(bed.dns().queries().is_empty());
}

#[test]
fn explain_agrees_with_the_example() {
    let bed = bed(
        &["host: a.example.com, port: 443, access: read-only, deny_rules: [{path: /admin/*/keys}]"],
        &["host: a.example.com, port: 443, access: read-only"],
    );
    let diff = json(outgate(&bed, "diff --json old.yaml policy.yaml").success());
    assert_eq!(diff["verdict"], "wider");
    let example = &diff["changes"][0]["example"];
    assert_eq!(example["confirmed"], true);
    let [binary, ip, method, target] = [
        &example["binaries"][0],
        &example["resolves_to"],
        &example["request"]["method"],
        &example["request"]["target"],
    ]
    .map(|value| value.as_str().unwrap());
    let question =
        format!("--binary {binary} --resolves-to {ip} --method {method} https://a.example.com{target}");
    outgate(&bed, &format!("explain --policy old.yaml {question}")).exits(1);
    outgate(&bed, &format!("explain --policy policy.yaml {question}")).success();
}

#[test]
fn the_gate_passes_only_what_is_proved() {
    let (one, two) = ("host: a.example.com, port: 1", "host: b.example.com, port: 2");
    let denying = |glob| {
        let call = "method: tools/call, tool: t";
        format!(
            "{one}, protocol: mcp, rules: [{{allow: {{{call}}}}}], deny_rules: [{{{call}, arguments: {{p: '{glob}'}}}}]"
        )
    };
    let cases: [(&[&str], &[&str], i32, &str); 3] = [
        (&[one, two], &[two, one], 0, "no change\n"),
        (&[one, two], &[one], 0, "no wider: 1 narrowing\n"),
        (&[&denying("/a/*")], &[&denying("/*")], 1, "\nmay be wider: 1 doubt"),
    ];
    for (old, new, status, text) in cases {
        outgate(&bed(old, new), "diff --fail-on-widen old.yaml policy.yaml").exits(status).stdout_has(text);
    }
    let bed = bed(&[one], &[one, two]);
    outgate(&bed, "diff --fail-on-widen --allow b.example.com:2 old.yaml policy.yaml").success();
    bed.write("bad.yaml", "verson: 1");
    for files in ["bad.yaml policy.yaml", "old.yaml bad.yaml", "old.yaml absent.yaml", "old.yaml"] {
        assert_eq!(outgate(&bed, &format!("diff {files}")).exits(2).stdout, "");
    }
}

#[test]
fn paths_are_compared_where_they_lead_and_shown_as_text() {
    let bed = Bed::new();
    let data = bed.mkdir("data");
    bed.mkdir("keys");
    std::os::unix::fs::symlink("../keys", data.join("link")).unwrap();
    let reading =
        |more: &str| format!("version: 1\nfilesystem_policy: {{read_only: [{}, {more}]}}", data.display());
    bed.write("old.yaml", reading(""));
    bed.write("new.yaml", reading(&format!(r#"/usr, /proc, {}/link, "/opt/\e[2J""#, data.display())));
    let outcome = outgate(&bed, "diff --fail-on-widen old.yaml new.yaml");
    outcome
        .exits(1)
        .stdout_has("/keys: reading")
        .stdout_has(r"/opt/\u{1b}[2J: reading")
        .stdout_has("2 widenings");
}
