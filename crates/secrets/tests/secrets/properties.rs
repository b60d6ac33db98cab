//! Randomised tests of specs, filling and scrubbing. `PROPTEST_CASES` makes them run longer.

use base64::prelude::*;
use outgate_secrets::{Keys, Spec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{Run, filled, head};

/// Starts and ends with no space, and holds nothing of the text that the tests put around it.
const VALUES: &str = r#"[a-f0-9/+=~%&\\"é-][a-f0-9 /+=~*%&\\"'<>:@#;é😀._-]{7,24}[a-f0-9/=%&\\]"#;

const SPECS: &[&str] = &[
    "TOKEN@a.example",
    "T_1@a.example:8443,prefix=xoxb-,same-length,file=/run/hunter2",
    "T@[2001:db8::1]:443,http,in=query+path,header=X-Key,ttl=60,command=print hunter2",
    "T=hunter2@10.0.0.1",
];
const FRAGMENTS: &[&str] = &[
    "",
    "@",
    ",",
    "=",
    ":",
    "+",
    "*",
    "[",
    "]",
    ".",
    " ",
    "\n",
    "\0",
    "é",
    "~/",
    ",ttl=",
    ",command=",
    "hunter2",
    "4294967296",
];

/// One character as some encoder of URLs, JSON or XML writes it.
fn escaped(c: char, style: u8) -> String {
    let (text, code) = (c.to_string(), u32::from(c));
    match (style, c) {
        _ if c.is_ascii_alphanumeric() => text,
        (0, _) => text.bytes().map(|byte| format!("%{byte:02X}")).collect(),
        (1, _) => text.bytes().map(|byte| format!("%{byte:02x}")).collect(),
        (2, _) => text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
        (3, _) => format!("&#{code};"),
        (4, _) => format!("&#x{code:X};"),
        (5, '"' | '\\' | '/') => format!("\\{c}"),
        (5, ' ') => "+".into(),
        (5, '&') => "&amp;".into(),
        (5, '\'') => "&apos;".into(),
        _ => text,
    }
}

fn scrubbed_in_pieces(keys: &Keys, text: &str, size: usize) -> String {
    let mut scrubber = keys.scrubber();
    let mut out: Vec<_> =
        text.as_bytes().chunks(size).map(|part| scrubber.push(part.to_vec().into())).collect();
    out.push(scrubber.finish());
    String::from_utf8_lossy(&out.concat()).into()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn a_mutated_spec_binds_what_it_says_and_is_never_quoted(
        spec in select(SPECS),
        edits in vec((any::<Index>(), 0..4usize, select(FRAGMENTS)), 0..4),
    ) {
        let mut text: Vec<char> = spec.chars().collect();
        for (place, removed, fragment) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + removed), fragment.chars());
        }
        let text = String::from_iter(text);
        match text.parse::<Spec>() {
            Err(error) => prop_assert!(!error.to_string().contains("hunter")),
            Ok(spec) => {
                prop_assert_eq!(text.split('@').next(), Some(spec.name()));
                prop_assert!(!spec.name().is_empty() && !spec.name().contains(['=', '\0']));
                prop_assert!(!spec.host().to_string().contains('*') && spec.port() != Some(0));
                prop_assert!(spec.files().all(|path| path.is_absolute()));
            }
        }
    }

    #[test]
    fn a_value_is_masked_in_any_mix_of_escapes_however_the_stream_is_cut(
        value in VALUES,
        styles in vec(0..8u8, 26),
        size in 1..80usize,
    ) {
        let echo: String = value.chars().zip(styles).map(|(c, style)| escaped(c, style)).collect();
        let run = Run::new(&[("A@a.example", &value)]);
        let replacement =
            if echo.len() == run.placeholder("A").len() { run.placeholder("A").into() } else { "*".repeat(echo.len()) };
        let out = scrubbed_in_pieces(&run.keys(), &format!("({echo}) ({echo}"), size);
        // A shorter reading may lie inside, as where `\\` starts the echo.
        let hidden = |text: &str| text.replace(|c| !"() ".contains(c), "*");
        prop_assert!(
            out == format!("({replacement}) ({replacement}")
                || value.starts_with(['\\', '/', '"']) && hidden(&out) == format!("({0}) ({0}", hidden(&replacement)),
            "{echo} became {out}"
        );
    }

    #[test]
    fn text_with_only_part_of_a_value_passes_unchanged(value in VALUES, place in any::<Index>(), size in 1..40usize) {
        let mut text: Vec<char> = value.chars().collect();
        let middle = 3 + place.index(text.len() - 6);
        text[middle] = '!';
        let text = format!("({})", String::from_iter(text));
        prop_assert_eq!(scrubbed_in_pieces(&Run::new(&[("A@a.example", &value)]).keys(), &text, size), text);
    }

    /// What outgate writes, a server may send back as it is.
    #[test]
    fn whatever_is_filled_in_is_scrubbed_again(value in VALUES, user in "[g-z]{0,3}", size in 1..40usize) {
        let run = Run::new(&[("A@a.example,in=path+query+body+websocket", &value)]);
        let (keys, placeholder) = (run.keys(), run.placeholder("A"));
        let mut request = head(&format!("/({placeholder})?({placeholder})"), &[]);
        keys.fill_head(&mut request).unwrap();
        prop_assert_eq!(request.uri.to_string().matches(['/', '?']).count(), 2);
        let mut sent = vec![request.uri.path()[1..].to_owned(), request.uri.query().unwrap().into()];
        let text = format!("({placeholder})");
        sent.extend([filled(&keys, "x-api-key", &text), keys.fill_message(false, &text).unwrap()]);
        for kind in ["application/json", "text/xml", "application/x-www-form-urlencoded", "text/plain"] {
            let headers = head("/", &[("content-type", kind)]).headers;
            sent.push(String::from_utf8(keys.fill_body(false, &headers, text.as_bytes()).unwrap()).unwrap());
        }
        for text in sent {
            let out = scrubbed_in_pieces(&keys, &text, size);
            let is_hidden = |c: char| "(*)".contains(c) || placeholder.contains(c);
            prop_assert!(out.chars().all(is_hidden) && out.len() == text.len(), "{text} became {out}");
        }
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{placeholder}")));
        let sent = filled(&keys, "authorization", &basic);
        prop_assert_eq!(BASE64_STANDARD.decode(&sent[6..]).unwrap(), format!("{user}:{value}").into_bytes());
        let out = scrubbed_in_pieces(&keys, &sent, size);
        prop_assert!(out == basic || out.trim_end_matches('*') == "Basic ", "{sent} became {out}");
    }
}
