//! The commands of `docs/review.md`, on its own cases.

use crate::support::*;

const PAGE: &str = include_str!("../../../../docs/review.md");

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .collect()
}

#[test]
fn every_command_works_and_prints_what_the_page_shows() {
    let bed = Bed::new();
    let github = |more: &str| {
        let rules = format!("rules: [{{allow: {{method: GET, path: /repos/acme/**}}}}{more}]");
        [
            rule("cdn", CURL, &["host: '*.cdn.example.com', port: 443"]),
            rule("github", CURL, &[&format!("host: api.github.com, port: 443, {rules}")]),
        ]
    };
    bed.policy(&github(", {allow: {method: POST, path: /repos/acme/*/issues}}"));
    bed.write("new.yaml", bed.read(POLICY));
    bed.policy(&github(""));
    bed.write("cases.yaml", blocks("yaml")[0]);
    bed.curl("http://other.example.com/").failure();
    bed.write("decisions.jsonl", bed.read(bed.log()));

    let printed = bed.script_outside(&blocks("sh").concat());
    for wanted in [blocks("text")[0], "3 cases: 3 passed", "1 record: 0 changed, 1 unchanged"] {
        assert!(printed.contains(wanted), "{printed}");
    }
    assert!(bed.read("outgate.schema.json").contains("network_policies"));
}
