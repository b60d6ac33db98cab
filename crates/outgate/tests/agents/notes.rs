//! What an agent is given, and what the user is told about the rest.

use crate::support::{Bed, Outcome, Run};

const KEY: &str = "the-real-key-0123456789abcdef";

/// Runs a script with an agent's name, which prints the key that it got.
fn agent(bed: &Bed, flags: &[&str], command: &[&str]) -> Outcome {
    bed.write_with_mode(command[0], "#!/bin/sh\necho \"$OPENAI_API_KEY\"\n", 0o755);
    bed.sandbox(flags, command).env("OPENAI_API_KEY", KEY).run()
}

#[test]
fn missing_flags_are_named_and_not_added() {
    let bed = Bed::new();
    let bare = agent(&bed, &[], &["./codex"]);
    bare.stderr_has("--preset codex").stderr_has("--secret OPENAI_API_KEY@api.openai.com");
    assert_eq!(bare.stderr_has("--sandbox danger-full-access").success().stdout, "\n");

    for key in ["--secret=OPENAI_API_KEY@api.openai.com", "--env=OPENAI_API_KEY"] {
        let whole = agent(&bed, &["--preset=codex", key], &["./codex", "-s", "danger-full-access"]);
        assert_eq!(whole.success().stderr, "");
    }
    assert_eq!(agent(&bed, &[], &["./other"]).success().stderr, "");
}

#[test]
fn a_placeholder_lasts_for_one_name_in_one_project() {
    let bed = Bed::new();
    let placeholders = |project: &str, value: &str| {
        let mut run =
            bed.sandbox(&["--secret=A@a.example.com", "--secret=B@a.example.com"], &["printenv", "A", "B"]);
        let printed = run.current_dir(bed.mkdir(project)).envs([("A", value), ("B", value)]).run();
        printed.success().stdout.lines().map(String::from).collect::<Vec<_>>()
    };
    let first = placeholders("one", KEY);
    assert_ne!(first[0], first[1]);
    assert_eq!(placeholders("one", "a-rotated-key"), first);
    assert_ne!(placeholders("two", KEY), first);
    std::fs::remove_dir_all(bed.state().join("outgate")).unwrap();
    assert_ne!(placeholders("one", KEY), first);
}

#[test]
fn opting_out_of_telemetry_holds_inside() {
    let bed = Bed::new();
    let names = ["DO_NOT_TRACK", "DISABLE_TELEMETRY"];
    let inside =
        bed.sandbox(&[], &["printenv", names[0], names[1]]).envs(names.map(|name| (name, "1"))).run();
    assert_eq!(inside.success().stdout, "1\n1\n");
}
