//! Merging only inserts, whatever the file's layout.

use outgate_advisor::{Reach, Wish, merge};
use outgate_policy::Destination;
use serde_json::Value;

fn rules() -> Vec<(String, Value)> {
    let to = Destination::parse("new.example.com:443", None).unwrap();
    vec![
        Wish { to, binary: "/opt/a: b #c\n\u{2028}\"".into(), restrictions: Vec::new() }.rule(&Reach::Public),
    ]
}

const RULE: &str = "{endpoints: [{host: a.example.com, port: 1}], binaries: [/bin/a]}";

#[test]
fn every_layout_keeps_its_text_and_gains_the_rule_once() {
    let block = format!(
        "# top\nversion: 1 # one\nnetwork_policies:\n    # why\n    old: {RULE} # end\n\n# files\nfilesystem_policy: {{}}\n"
    );
    let layouts = [
        block.clone(),
        format!("\u{feff}{}", block.replace('\n', "\r\n")),
        format!("version: 1\nnetwork_policies:\n  old: {RULE}"),
        format!("---\nversion: 1\nnetwork_policies: {{old: {RULE}}}\n...\n"),
        format!("---\n  version: 1\n  'network_policies':\n     old: {RULE}\n...\n"),
        format!("Version: 3\nHash: ab\n---\nversion: 1\nnetwork_policies:\n  old: {RULE}\n"),
        "version: 1 # é".into(),
        "preset: {name: p}\n\n# the end\n".into(),
        "network_policies: # none\nversion: 1\n".into(),
        r#"{"version": 1}"#.into(),
        format!(r#"{{"version": 1, "network_policies": {{"old": {RULE}}}}}"#),
    ];
    for text in layouts {
        let merged = merge(&text, &rules()).unwrap_or_else(|error| panic!("{error}: {text}"));
        let kept = text.bytes().zip(merged.bytes()).take_while(|(a, b)| a == b).count();
        assert!(merged.ends_with(&text[kept..]), "{text:?} became {merged:?}");
        assert_eq!(merged.matches("advisor_proposed: true").count(), 1);
        assert_eq!(merged.contains("\r\n"), text.contains('\r'));
        assert_eq!(merge(&merged, &rules()).unwrap(), merged);
    }
}

#[test]
fn an_empty_section_is_filled_and_keeps_its_comment() {
    for empty in ["{}", "{ }", "null", "~"] {
        let merged = merge(&format!("network_policies: {empty} # none\nversion: 1\n"), &rules()).unwrap();
        assert!(
            merged.starts_with("network_policies: # none\n  advisor_") && merged.ends_with("\nversion: 1\n"),
            "{merged}"
        );
    }
    assert!(
        merge(r#"{"version": 1, "network_policies": {}}"#, &rules()).unwrap().contains("new.example.com")
    );
}

#[test]
fn a_broken_file_is_refused() {
    assert!(merge("version: [", &rules()).is_err());
}
