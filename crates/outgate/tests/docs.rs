//! Runs every `sh` block of the README and the manual, each in a fresh lab that has what it speaks of.
#![cfg(feature = "full")]

mod support;

use std::fs;
use std::path::Path;

use support::*;

const URL: &str = "https://mcp-internal.corp.example.com:8443/";
/// `.ci/run` runs these, through `scripts/test` and `scripts/test-install`.
const RUN_BY_CI: &[&str] = &["scripts/", "cargo install"];
/// These need a container engine or a cluster. The tests of `serve` check what they deploy.
const NOT_RUN: &[&str] = &["docker ", "kubectl "];
/// Others' programs, which only have to start here.
const STAND_INS: &[&str] = &["claude", "codex", "gemini", "opencode", "gh", "make"];
/// `serve` is stopped after a moment. `explain` and `diff` may answer no.
const PRELUDE: &str = r#"outgate() {
    case $1 in
    serve) timeout --preserve-status 5 outgate "$@" ;;
    explain) command outgate "$@" || [ $? = 1 ] ;;
    *) command outgate "$@" ;;
    esac
}
"#;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

fn pages() -> Vec<String> {
    let manual = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")).unwrap();
    let pages = manual.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    pages.filter(|page| page.ends_with(".md")).chain(["README.md".into()]).collect()
}

fn scene() -> Bed {
    let bed = Bed::new();
    bed.https("10.0.1.42:8443");
    bed.dns().set("mcp-internal.corp.example.com", &["10.0.1.42"]);
    let policy = &blocks("README.md", "yaml")[0];
    let posting = ", allow: {method: POST, path: /repos/acme/*/issues}";
    for (name, more) in [(POLICY, ""), ("ci.yaml", ""), ("new.yaml", posting)] {
        let rules = format!("rules: [allow: {{method: GET, path: /repos/acme/**}}{more}]");
        bed.write(
            name,
            policy.clone() + &rule("github", CURL, &[&format!("host: api.github.com, port: 443, {rules}")]),
        );
    }
    bed.write("cases.yaml", &blocks("docs/review.md", "yaml")[0]);
    bed.write("private-hosts.rego", &blocks("docs/guardrails.md", "rego")[0]);
    bed.write("../.curlrc", "retry = 4\nretry-connrefused\n");
    for name in STAND_INS {
        bed.install("/bin/true", name);
    }
    bed.outgate(&["run", "--policy", POLICY, "--log", "decisions.jsonl", CURL, URL]).run().success();
    bed
}

fn run(script: &str) {
    let bed = scene();
    if script.starts_with("outgate advisor review") {
        let mut terminal = Terminal::open(&bed);
        terminal.press(&format!("{}; echo status $?\n", script.trim())).until("\x1b[?1049h");
        terminal.press("q").until("status 0");
    } else if script.contains("http://policy.local") {
        bed.script_inside(&[], script).success().stdout_has(r#""accepted_chunks":1"#);
    } else {
        let _running = script.contains("outgate reload").then(|| bed.agent(&[]));
        let mut shell = bed.command("bash");
        shell.args(["-ec", &format!("{PRELUDE}{script}for job in $(jobs -p); do wait $job; done")]);
        shell.envs(["ANTHROPIC_API_KEY", "GH_TOKEN"].map(|name| (name, "a-made-up-value"))).run().success();
    }
}

#[test]
fn every_command_works() {
    let scripts: Vec<_> = pages().iter().flat_map(|page| blocks(page, "sh")).collect();
    let is_ours = |script: &&String| !RUN_BY_CI.iter().chain(NOT_RUN).any(|start| script.starts_with(start));
    assert!(scripts.iter().filter(is_ours).count() > 20);
    scripts.iter().filter(is_ours).for_each(|script| run(script));
}

#[test]
fn the_review_commands_print_what_their_page_shows() {
    let (bed, page) = (scene(), "docs/review.md");
    let printed = bed.script_outside(&blocks(page, "sh").concat());
    for wanted in [&blocks(page, "text")[0], "3 cases: 3 passed", "1 record: 0 changed, 1 unchanged"] {
        assert!(printed.contains(wanted), "{printed}");
    }
    assert!(bed.read("outgate.schema.json").contains("network_policies"));
}

#[test]
fn the_settings_example_loads() {
    let bed = scene();
    bed.write("../.config/outgate/settings.yaml", &blocks("docs/setup.md", "yaml")[0]);
    bed.outgate(&["run", "--", "claude"]).env("ANTHROPIC_API_KEY", "a-made-up-value").run().success();
}
