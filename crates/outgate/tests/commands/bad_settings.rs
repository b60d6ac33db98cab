//! Damaged settings files. `PROPTEST_CASES` tries more of them.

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
fn a_huge_key_is_not_quoted_whole() {
    let outcome = explain(&Bed::new(), &format!("defaults:\n  ? {}\n  : 1", "k".repeat(100_000)));
    assert!(outcome.exits(2).stderr_has("too long to be a flag").stderr.len() < 4000);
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
