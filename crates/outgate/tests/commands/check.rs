//! `outgate check`, and bad policies given to `run`.

use crate::support::*;

#[test]
fn all_errors_are_shown_at_once_with_their_lines() {
    let bed = Bed::new();
    bed.policy(&[rule(
        "api",
        CURL,
        &["host: a.example.com, prot: 443", "host: b.example.com, port: 1, access: readonly"],
    )]);
    let outcome = bed.outgate(&["check", POLICY]).run();
    outcome
        .exits(1)
        .stdout_has("prot: 443")
        .stdout_has("`port`")
        .stdout_has("access: readonly")
        .stdout_has("read-only");
}

#[test]
fn warnings_do_not_fail_and_each_file_gets_a_verdict() {
    let bed = Bed::new();
    bed.write("good.yaml", "\u{feff}version: 1\r\nnetwork_policies:\r\n  a: {endpoints: [{host: A.Example.com., port: '443'}]}\r\n");
    bed.outgate(&["check", "good.yaml"])
        .run()
        .success()
        .stdout_has("good.yaml: ok, 1 rule, 1 endpoint, 1 warning");
    bed.outgate(&["check", "absent.yaml", "good.yaml"])
        .run()
        .exits(1)
        .stdout_has("absent.yaml")
        .stdout_has("good.yaml: ok");
    bed.outgate(&["check"]).run().exits(2);
}

#[test]
fn a_bad_policy_never_runs_the_command() {
    let bed = Bed::new();
    let files = [
        Vec::new(),
        b"version: [1".to_vec(),
        vec![0xff; 64],
        "[".repeat(100_000).into(),
        "# x\n".repeat(2 << 20).into(),
    ];
    let mut paths: Vec<_> =
        files.iter().enumerate().map(|(number, bytes)| bed.write(format!("{number}.yaml"), bytes)).collect();
    paths.extend(["/dev/zero".into(), bed.project(), "absent.yaml".into()]);
    for path in &paths {
        let path = path.to_str().unwrap();
        let outcome = bed.sandbox(&["--policy", path], &["touch", "ran"]).run();
        assert!(outcome.exits(125).stderr_has(path).stderr.len() < 2000, "{outcome}");
        bed.outgate(&["check", path]).run().exits(1);
    }
    bed.sandbox(&["--allow", "https://a.example.com/x"], &["touch", "ran"])
        .run()
        .exits(125)
        .stderr_has("--allow");
    assert!(!bed.project().join("ran").exists());
}

#[test]
fn no_policy_is_picked_up_unasked() {
    let bed = Bed::new();
    bed.policy(&[rule("api", CURL, &["host: a.example.com, port: 80"])]);
    let mut run = bed.outgate(&["run", "--", CURL, "-s", "a.example.com"]);
    run.env("OPENSHELL_SANDBOX_POLICY", POLICY).run().denied("a.example.com:80", "policy");
}
