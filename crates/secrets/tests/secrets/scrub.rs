use std::process::Command;

use base64::prelude::*;
use bytes::Bytes;
use proptest::prelude::*;

use crate::{AWKWARD, Run, VALUE, filled, head, mask, scrubbed};

#[test]
fn the_placeholder_comes_back_if_it_fits() {
    let run = Run::new(&[("A@a.example,same-length", VALUE), ("B@a.example", "other-value")]);
    let expected = format!("<{}, ***********>", run.placeholder("A"));
    assert_eq!(scrubbed(&run.keys(), &format!("<{VALUE}, other-value>")), expected);

    let keys = run.keys();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("git:{}", run.placeholder("A"))));
    let sent = filled(&keys, "authorization", &basic);
    assert_ne!(sent, basic);
    assert_eq!(scrubbed(&keys, &sent), basic);
}

#[test]
fn base64_is_masked_at_any_offset_without_having_been_sent() {
    let keys = Run::new(&[("A@a.example", AWKWARD)]).keys();
    for user in ["a:", "ab:", "abc:"] {
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let left = scrubbed(&keys, &engine.encode(format!("{user}{AWKWARD}"))).replace('*', "");
            assert!(left.len() <= engine.encode(user).len() + 1, "{left}");
        }
    }
}

#[test]
fn the_escapes_of_a_real_library_are_masked() {
    let script = "import json, sys, urllib.parse as u; v = sys.argv[1]
print(u.quote(v), u.quote(v, safe=''), u.quote_plus(v), sep='\\n')
print(json.dumps(v)[1:-1], json.dumps(v, ensure_ascii=False)[1:-1], sep='\\n')";
    let output = Command::new("python3").args(["-Xutf8", "-c", script, AWKWARD]).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.lines().count(), 5);
    let keys = Run::new(&[("A@a.example", AWKWARD)]).keys();
    let others = [r#"p\"a\\s\/s w+r&d=<\u00e9>:?#"#, r#"p\"a\\s/s w+r\u0026d=\u003cé\u003e:?#"#];
    for form in output.lines().chain(others) {
        assert_eq!(scrubbed(&keys, form), mask(form));
    }
}

#[test]
fn encoders_that_escape_other_characters_are_masked() {
    for (value, echo) in [
        ("abc8Q~d*e.f-123", "abc8Q%7Ed*e.f-123"), // URLSearchParams, Java's URLEncoder
        ("wJal/K7MD+bPx=", "wJal%2FK7MD+bPx="),   // Go's PathEscape
        ("wJal/K7MD+bPx=", "wJal/K7MD&#43;bPx="), // Go's html/template
        ("wJal/K7MD+bPx=", "wJal%252FK7MD%252BbPx%253D"), // A URL inside a URL
        ("wJal/K7MD+bPx=", r"wJal\\\/K7MD+bPx="), // JSON inside JSON
        ("it's<a>secret", "it&#x27;s&lt;a&gt;secret"), // Python's html.escape
        ("it's<a>secret", "it's&lt;a&gt;secret"), // XML text
        ("ghp_0123456789", "ghp%5F0123456789"),
    ] {
        assert_eq!(scrubbed(&Run::new(&[("A@a.example", value)]).keys(), echo), mask(echo));
    }
}

#[test]
fn headers_are_scrubbed() {
    let keys = Run::new(&[("A@a.example", "Mixed-Case-Value")]).keys();
    let sent = [("location", "/"), ("location", "/?k=Mixed-Case-Value"), ("x-Mixed-Case-Value", "1")];
    let mut headers = head("/", &sent).headers;
    keys.scrub_headers(&mut headers);
    assert_eq!(headers, head("/", &[("location", "/"), ("location", "/?k=****************")]).headers);
}

#[test]
fn only_the_start_of_a_value_is_held_and_nothing_else_is_copied() {
    let mut scrubber = Run::new(&[("A@a.example", VALUE)]).keys().scrubber();
    let event = Bytes::from("data: sk-live\n\n");
    let out = scrubber.push(event.clone());
    assert_eq!((out.as_ptr(), out.len()), (event.as_ptr(), event.len()));
    assert_eq!(scrubber.push("a sk-li".into()), "a ");
    assert_eq!(scrubber.push("p, sk-l".into()), "sk-lip, ");
    assert_eq!(scrubber.finish(), "sk-l");
    assert_eq!(scrubber.push("!".into()), "!");
}

proptest! {
    /// Two letters make values overlap themselves and each other.
    #[test]
    fn every_occurrence_is_masked_however_the_stream_is_cut(
        values in ["[xy]{8,10}", "[xy]{8,12}"],
        pieces in prop::collection::vec((0..2usize, 0..8usize, "[xy ]{0,3}"), 0..8),
        size in 1..30usize,
    ) {
        let text: String = pieces.iter().map(|(which, skip, gap)| [&values[*which][skip / 4..], gap].concat()).collect();
        let mut expected = text.clone().into_bytes();
        for value in &values {
            for at in (0..text.len()).filter(|&at| text[at..].starts_with(value)) {
                expected[at..][..value.len()].fill(b'*');
            }
        }
        let run = Run::new(&[("A@a.example", &values[0]), ("B@a.example", &values[1])]);
        let mut scrubber = run.keys().scrubber();
        let mut out: Vec<_> = text.as_bytes().chunks(size).map(|chunk| scrubber.push(chunk.to_vec().into())).collect();
        out.push(scrubber.finish());
        prop_assert_eq!(out.concat(), expected);
    }
}
