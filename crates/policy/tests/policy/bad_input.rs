use outgate_policy::*;

use crate::support::*;

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, expected: &str) {
    let loaded = load(file);
    let text = rendered(&loaded);
    assert!(
        loaded.policy.is_none() && text.contains(expected) && text.len() < 4000,
        "wanted {expected}, got\n{text}"
    );
}

#[test]
fn broken_files() {
    for (file, expected) in [
        ("", "the policy is empty"),
        ("\u{feff}# only a comment\n---\n", "the policy is empty"),
        ("hello", "expected a mapping, found `hello`"),
        ("version: 1\nversion: 1", "duplicate key `version`"),
        (&*endpoint("host: a.example, port: 1, protocol: ｒｅｓｔ"), "write one of"),
        ("version: 1\nmetadata: &a {}\nprocess: {<<: *a}", "merge key"),
        ("version: 1\n---\nversion: 1", "a second YAML document"),
        ("version: 1\nprocess: !include other.yaml", "YAML tags"),
        ("version: 1\n[a]: b", "a key must be text"),
        ("version: 1\nmetadata: &a [*a]", "inside its own anchor"),
        ("version: 1\nprocess:\n\trun_as_user: 5", "spaces, not tabs"),
        ("version: 1\nprocess: {", "close each"),
        ("```yaml\nversion: 1\n```", "delete the lines of backticks"),
        ("version: '1", "close the quotes"),
        ("version: 1\n\0network_policies: {}", "0.yaml:2:1"),
    ] {
        assert_refused(file, expected);
    }
    assert_refused(b"version: 1\n# caf\xe9\n", "not UTF-8 text\n --> 0.yaml:2:6");
    assert_refused(b"\xff\xfev\0e\0", "save it as UTF-8");
}

#[test]
fn a_space_that_yaml_takes_for_text_is_named() {
    let file =
        endpoint("host: a.example, port: 1, protocol: rest, access: full, deny_rules: [path: /admin ]");
    for (at, _) in file.match_indices(' ') {
        let pasted = format!("{}\u{a0}{}", &file[..at], &file[at + 1..]);
        assert_refused(pasted, "a non-breaking space (U+00A0)");
    }
    assert_refused(file.replace("    e", "\u{3000}e"), "an unusual space (U+3000)");
    let prose = load("version: 1 # a\u{a0}:\nmetadata: [10\u{a0}km, 'oui\u{a0}: non\u{a0}']");
    assert_eq!(rendered(&prose), "");
}

#[test]
fn size_and_depth_are_limited() {
    let padded = |size: usize| format!("version: 1\n#{}", "x".repeat(size - 12));
    assert!(load(padded(MAX_POLICY_BYTES)).policy.is_some());
    assert_refused(padded(MAX_POLICY_BYTES + 1), "larger than 4 MiB");

    let nested =
        |depth: usize| format!("version: 1\nmetadata: {}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(load(nested(64)).policy.is_some());
    for file in [nested(65), nested(100_000), "- ".repeat(100_000)] {
        assert_refused(file, "more than 64 levels");
    }
    let chain: String = (1..100).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
    assert_refused(format!("- &a0 x\n{chain}"), "more than 64 levels");
}

#[test]
fn aliases_count_as_what_they_expand_to() {
    let doubling: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_refused(format!("- &a0 x\n{doubling}"), "with aliases expanded");
    assert_refused(
        format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(200)),
        "with aliases expanded",
    );
}

#[test]
fn lists_and_globs_are_limited() {
    let binary = |path: String| rule("r", "host: a.example, port: 1", &format!("'{path}'"));
    assert_refused(binary("/*".repeat(513)), "a glob has at most");
    assert_refused(binary(format!("/*{}{}", "{".repeat(33), "}".repeat(33))), "a glob has at most");
    assert_refused(binary("/a".repeat(2049)), "at most 4096 bytes");
    assert_refused(
        format!("version: 1\nfilesystem_policy: {{read_only: [{}]}}", "/a, ".repeat(257)),
        "at most 256 paths",
    );

    let deepest = policy(&binary(format!("/*{}x{}", "{a,".repeat(32), "}".repeat(32))));
    assert!(deepest.permit(&to("a.example:1"), Some(&lineage(&["/x"]))).is_ok());
}

#[test]
fn diagnostics_are_bounded() {
    let keys: String = (0..5000).map(|n| format!("key{n}: 1\n")).collect();
    let loaded = load(format!("version: 1\n{keys}"));
    assert_eq!(loaded.diagnostics.len(), 51);
    assert_eq!(loaded.diagnostics[50].message(), "and 4950 more errors in 0.yaml");

    let unread = "host: a.example, port: 1, tls: skip";
    let options = "middleware: openshell/regex, on_error: fail_open, on_uninspectable: deny";
    let middleware = format!("network_middlewares: {{m: {{{options}, endpoints: {{include: ['*']}}}}}}");
    let [only] = &load(endpoint(&[unread; 100].join("}\n      - {")) + &middleware).diagnostics[..] else {
        panic!("one warning stands for all the endpoints")
    };
    assert!(only.message().ends_with("line 13 and 91 more"), "{only}");
}

#[test]
fn long_lines_are_cut_and_keep_their_column() {
    let file = format!("{{metadata: {0}, version: 9{0}, process: {{}}}} # {0}", "é".repeat(50_000));
    assert_eq!(load(&file).diagnostics[0].location(), Some(("0.yaml", 1, 50_023)));
    assert_refused(file, "--> 0.yaml:1:50023\n");
}

#[test]
fn control_characters_are_inert() {
    let machine = Imaginary::default();
    let mut loader = Loader::new(&machine);
    loader
        .add_file("\x1b[2J.yaml", "version: 1\n\"\\e[31m\\r\": \u{202e}a # \x1b]0;x\x07\u{9b}\n".as_bytes());
    loader.add_allow("a\x1b[2J\n");
    let text = rendered(&loader.finish());
    assert!(
        text.contains("\\u{1b}") && text.chars().all(|c| c == '\n' || matches!(c, ' '..='~')),
        "{text:?}"
    );
}
