use proptest::prelude::*;

use super::*;

const FULL: &str = "protocol: rest, access: full";
const SLASHES: &str = "protocol: rest, access: full, allow_encoded_slash: true";

fn sent(policy: &Policy, target: &str) -> Result<String, Refusal> {
    ask(&format!("GET {target}")).judge(policy).map(|allowed| allowed.target().into())
}

#[test]
fn what_is_sent_is_canonical() {
    let policy = with(&[FULL]);
    for (target, expected) in [
        ("/a//b/./c", "/a/b/c"),
        ("/a/b;v=1/c", "/a/b/c"),
        ("/%61/b/c", "/a/b/c"),
        ("/pub/%2e%2e/secret", "/secret"),
        ("/pub/..;x/secret", "/secret"),
        ("/pub/..%3bx/secret", "/secret"),
        ("/a/b/..", "/a/"),
        ("/a/.", "/a/"),
        ("/a/..", "/"),
        ("//", "/"),
        ("/a/", "/a/"),
        ("/a%20b", "/a%20b"),
        ("/a%252F", "/a%252F"),
        ("/%c3%a9[|]%3f", "/%C3%A9%5B%7C%5D%3F"),
        ("/-._~!$&'()*+,=:@", "/-._~!$&'()*+,=:@"),
        ("/a/../b?x=/../%2f?&y", "/b?x=/../%2f?&y"),
        ("/a?", "/a?"),
        ("https://other.example/a/./b?c", "/a/b?c"),
        ("http://other.example?c=/d", "/?c=/d"),
    ] {
        assert_eq!(sent(&policy, target).unwrap(), expected);
    }
}

#[test]
fn bad_targets_are_refused_whatever_the_options() {
    let policy = with(&[&format!("{SLASHES}, enforcement: audit")]);
    let long = format!("/{}", "a".repeat(4096));
    assert!(sent(&policy, &long[..4096]).is_ok());
    for target in [
        "/..",
        "/a/../..",
        "/a%00",
        "/a;%0a",
        "/a%7f",
        "/a%zz",
        "/a%2",
        "/a%+1",
        "/a%2F..%2Fb",
        "/a/.%2fb",
        "/a/b%2f%2e%2e",
        "/a%2f..;x",
        "/a\\b",
        "/a/..%5cb",
        "/a#b",
        "/a?b#c",
        "/é",
        "/?é",
        "/a\tb",
        "/a b",
        "*",
        "a/b",
        "",
        &long,
    ] {
        assert_eq!(sent(&policy, target).unwrap_err().code(), "invalid_request_target", "{target}");
    }
}

#[test]
fn an_encoded_slash_needs_the_option_only_where_there_are_rules() {
    assert_eq!(sent(&with(&[SLASHES]), "/@scope%2fpkg").unwrap(), "/@scope%2fpkg");
    assert_eq!(sent(&with(&[SLASHES]), "/a/../@scope%2fpkg").unwrap(), "/@scope%2Fpkg");
    assert!(sent(&with(&[FULL]), "/@scope%2fpkg").unwrap_err().hint().contains("`allow_encoded_slash`"));
    for unruled in ["tls: terminate", "credential_signing: sigv4, signing_service: s3"] {
        assert_eq!(sent(&with(&[unruled]), "//a/../@scope%2fpkg").unwrap(), "//a/../@scope%2fpkg");
    }
    let one_segment = "allow_encoded_slash: true, rules: [{allow: {method: GET, path: '/@scope%2f*'}}]";
    check(&with(&[one_segment]), [(ask("GET /@scope%2Fpkg"), Pass), (ask("GET /@scope/pkg"), Denied)]);
}

proptest! {
    #[test]
    fn a_canonical_target_is_its_own_canonical_form(target in "(/|\\.|\\.\\.|%2e|%2f|%25|%3b|;|a|%|2F|\\?){0,10}") {
        let policy = with(&[SLASHES]);
        if let Ok(first) = sent(&policy, &format!("/{target}")) {
            let path = first.split('?').next().unwrap();
            prop_assert!(!path.contains("//") && !path.replace("%2F", "/").split('/').any(|part| part == ".."));
            prop_assert_eq!(sent(&policy, &first).unwrap(), first);
        }
    }
}
