//! Damaged and oversized settings files. `PROPTEST_CASES` tries more of them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

const SETTINGS: &str = "\
defaults:
  allow: &hosts [a.example, 'git.example:22']
profiles:
  deploy: {allow: *hosts, ssh-agent: true}
projects:
  ~/src:
    policy: outgate.yaml
";
const FRAGMENTS: &[&str] = &[
    "", " ", "\n", "\r", "\t", "\0", "\x1b", "é", "\u{feff}", "[", "}", ": ", "- ", "'", "\"\\e\"", "*", "&",
    "!", "~", "<<: ", "\n---\n", "1e999", "--",
];

fn explain(bed: &Bed, settings: &str) -> Outcome {
    bed.write("../.config/outgate/settings.yaml", settings);
    bed.outgate(&["explain", "--resolves-to", "10.0.0.1", "other.example"]).run()
}

#[test]
fn size_depth_and_aliases_are_limited() {
    let bed = Bed::new();
    let doubling: String = (1..40).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (settings, message) in [
        ("#".repeat((1 << 20) + 1), "larger than 1 MiB"),
        (format!("defaults:\n  allow:\n    {}", "- ".repeat(100)), "Depth"),
        (format!("defaults:\n  a0: &a0 x\n{doubling}"), "(50000)"),
        (format!("defaults:\n  allow: [&a {}, {}]", "x".repeat(100_000), "*a, ".repeat(20)), "ScalarBytes"),
        (format!("defaults:\n  ? {}\n  : 1", "k".repeat(100_000)), "too long to be a flag"),
    ] {
        assert!(explain(&bed, &settings).exits(2).stderr_has(message).stderr.len() < 4000);
    }
}

#[test]
fn a_mutated_file_is_named_or_opens_nothing_else() {
    let bed = Bed::new();
    let edits = vec((any::<Index>(), 0..4usize, select(FRAGMENTS)), 1..4);
    proptest!(ProptestConfig::with_cases(16), |(edits in edits)| {
        let mut text: Vec<char> = SETTINGS.chars().collect();
        for (place, removed, fragment) in edits {
            let start = place.index(text.len());
            text.splice(start..text.len().min(start + removed), fragment.chars());
        }
        let outcome = explain(&bed, &String::from_iter(text));
        let is_named = outcome.stderr.contains("settings.yaml") || outcome.stderr.contains("--allow");
        prop_assert!(outcome.code() == 1 || outcome.code() == 2 && is_named, "{}", outcome);
        prop_assert!(!outcome.stderr.contains(|c: char| c.is_control() && c != '\n'), "{}", outcome);
    });
}
