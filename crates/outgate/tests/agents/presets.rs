//! `--preset` and `outgate preset`.

use serde_json::Value;

use crate::support::{Bed, CURL, Denials, Outcome, Run, Server};

const PUBLIC: &str = "93.184.216.34";

fn names(bed: &Bed) -> Vec<String> {
    let list = bed.outgate(&["preset"]).run();
    list.success()
        .stdout
        .lines()
        .skip(1)
        .filter_map(|line| line.split(' ').next())
        .map(String::from)
        .collect()
}

/// A request is `METHOD URL [BODY]`.
fn explain(bed: &Bed, presets: &[&str], request: &str) -> Outcome {
    let mut explain = bed.outgate(&["explain", "--json", "--resolves-to", PUBLIC]);
    explain.args(presets.iter().map(|name| format!("--preset={name}")));
    let words = ["--method=", "", "--data="].into_iter().zip(request.splitn(3, ' '));
    explain.args(words.map(|(flag, word)| format!("{flag}{word}"))).run()
}

#[test]
fn each_prints_as_a_policy_that_loads_without_a_warning_and_grants_no_files() {
    let bed = Bed::new();
    assert_eq!(names(&bed), ["claude", "codex", "gemini", "opencode", "github", "github-write"]);
    for name in names(&bed) {
        let text = bed.outgate(&["preset", &name]).run().success().stdout.clone();
        bed.write("printed.yaml", &text);
        let check = bed.outgate(&["check", "printed.yaml"]).run();
        assert!(check.success().stderr.is_empty() && !check.stdout.contains("warning"), "{check}");
        assert_eq!(text.matches("host: ").count(), text.matches("allowed_ips: [public]").count(), "{name}");
        assert!(!text.contains("filesystem_policy"), "{name}");
        bed.sandbox(&["--preset", &name], &["touch", &name]).run().allowed();
        assert_eq!(bed.read(&name), "");
    }
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    let bed = Bed::new();
    let known = names(&bed).join(", ");
    bed.sandbox(&["--preset", "clod"], &["true"]).run().exits(125).stderr_has(&known);
    bed.outgate(&["preset", "clod"]).run().exits(2).stderr_has(&known);
    bed.outgate(&["explain", "--preset", "clod", "a.example.com:443"]).run().exits(2).stderr_has(&known);
    bed.outgate(&["serve", "--preset", "clod"]).run().exits(2).stderr_has(&known);
}

#[test]
fn a_grant_names_its_preset_and_line() {
    let bed = Bed::new();
    let answer = explain(&bed, &["Claude-Code"], "POST https://api.anthropic.com/v1/messages");
    let answer: Value = serde_json::from_str(&answer.success().stdout).unwrap();
    let line: usize =
        answer["source"].as_str().unwrap().strip_prefix("preset claude:").unwrap().parse().unwrap();
    let text = bed.outgate(&["preset", "claude"]).run();
    assert!(text.stdout.lines().nth(line - 1).unwrap().contains("host: api.anthropic.com"));
}

fn api_at(bed: &Bed, address: &str) -> Server {
    bed.dns().set("api.anthropic.com", &[address]);
    bed.https(&format!("{address}:443"))
}

#[test]
fn a_preset_reaches_public_addresses_only() {
    let bed = Bed::new();
    let fetch = || bed.sandbox(&["--preset", "claude"], &[CURL, "-sS", "https://api.anthropic.com"]).run();
    let public = api_at(&bed, PUBLIC);
    fetch().allowed();
    let private = api_at(&bed, "10.0.1.42");
    fetch().denied("api.anthropic.com:443", "ssrf");
    assert_eq!((public.connections(), private.connections()), (1, 0));
}

#[test]
fn guardrails_see_the_short_name() {
    let bed = Bed::new();
    bed.write(
        "no.rego",
        "package outgate\n\ndeny_flags contains \"no pushing\" if \"github-write\" in input.flags.preset\n",
    );
    let run = |name| bed.sandbox(&["--rego", "no.rego", "--preset", name], &["true"]).run();
    run("github").success();
    run("github-read-write").exits(125).stderr_has("no pushing");
}

#[test]
fn github_reads_and_github_write_also_writes() {
    let bed = Bed::new();
    let reads = [
        "GET https://github.com/a/b.git/info/refs?service=git-upload-pack",
        "POST https://github.com/a/b.git/git-upload-pack",
        "POST https://github.com/a/b.git/info/lfs/objects/batch",
        "GET https://api.github.com/repos/a/b/branches/fix%2Fone",
        r#"POST https://api.github.com/graphql {"query": "{viewer {login}}"}"#,
        "GET https://codeload.github.com/a/b/tar.gz/main",
        "GET https://raw.githubusercontent.com/a/b/main/README.md",
        "GET https://release-assets.githubusercontent.com/asset",
    ];
    let writes = [
        "POST https://github.com/a/b.git/git-receive-pack",
        "POST https://api.github.com/gists",
        "DELETE https://api.github.com/repos/a/b",
        r#"POST https://api.github.com/graphql {"query": "mutation {addStar {clientMutationId}}"}"#,
        "POST https://uploads.github.com/repos/a/b/releases/1/assets",
        "PUT https://github-cloud.s3.amazonaws.com/object",
        "GET github.com:22",
    ];
    for (requests, read_only) in [(&reads[..], 0), (&writes[..], 1)] {
        for request in requests {
            explain(&bed, &["github"], request).exits(read_only);
            explain(&bed, &["github-write"], request).success();
            explain(&bed, &["github", "github-write"], request).success();
        }
    }
}

#[test]
fn gemini_gets_one_path_of_googles_shared_host() {
    let bed = Bed::new();
    explain(&bed, &["gemini"], "GET https://www.googleapis.com/oauth2/v2/userinfo").success();
    explain(&bed, &["gemini"], "POST https://www.googleapis.com/upload/storage/v1/b/x/o").exits(1);
}
