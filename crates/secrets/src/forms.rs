//! The spellings in which a server may send a value back.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use memchr::memmem::Finder;

use crate::encode::{self, Escape, json, percent};

const MASK: u8 = b'*';

/// Every way in which outgate writes a value, then those of common libraries.
const ESCAPES: &[Escape] = &[
    encode::verbatim,
    encode::component,
    encode::segment,
    json,
    encode::xml,
    |text| percent(text.as_bytes(), b"/"),     // Python's quote
    |text| percent(text.as_bytes(), b"!'()*"), // JavaScript's encodeURIComponent
    |text| encode::component(text).replace("%20", "+"),
    |text| lower_case_escapes(&encode::component(text)),
    |text| unicode(&json(text), |c| !c.is_ascii(), false), // Python
    |text| unicode(&json(text).replace('/', "\\/"), |c| !c.is_ascii(), false), // PHP
    |text| unicode(&json(text), |c| "<>&".contains(c), false), // Go
    |text| unicode(&json(text), |c| "<>&='".contains(c), false), // Gson
    |text| unicode(&text.replace('\\', "\\\\"), |c| !c.is_ascii() || "<>&'\"+`".contains(c), true), // .NET
];

/// Bytes to find, and as many to put in their place.
pub struct Form {
    pub finder: Finder<'static>,
    pub replacement: Box<[u8]>,
}

impl Form {
    /// The stand-in is used if it has the right length.
    pub fn new(secret: &[u8], stand_in: &[u8]) -> Self {
        let replacement =
            if stand_in.len() == secret.len() { stand_in.into() } else { vec![MASK; secret.len()] };
        Self { finder: Finder::new(secret).into_owned(), replacement: replacement.into() }
    }
}

/// A token of letters and digits has about four forms, since escapes leave it alone.
pub fn of(value: &str, placeholder: &str) -> Arc<[Form]> {
    let escaped = |text: &str| ESCAPES.iter().map(|escape| escape(text)).collect::<BTreeSet<_>>();
    let encoded: BTreeSet<_> = base64_cores(value).flat_map(|core| escaped(&core)).collect();
    let masked = encoded.iter().map(|form| Form::new(form.as_bytes(), b""));
    let plain = escaped(value).into_iter().map(|form| Form::new(form.as_bytes(), placeholder.as_bytes()));
    masked.chain(plain).collect()
}

/// The base64 characters that depend on the value alone, for each offset at which it can lie in longer
/// text. These find it in Basic credentials whatever the user name, also those of an earlier request.
fn base64_cores(value: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |offset: usize| {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        let core = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD]
            .map(|engine| engine.encode(&bytes)[core.clone()].into())
    })
}

fn lower_case_escapes(encoded: &str) -> String {
    let mut out = encoded.to_owned();
    for (at, _) in encoded.match_indices('%') {
        out[at + 1..at + 3].make_ascii_lowercase();
    }
    out
}

/// Writes the chosen characters as JSON's `\uXXXX`.
fn unicode(text: &str, is_chosen: fn(char) -> bool, upper_case: bool) -> String {
    let mut out = String::new();
    for c in text.chars() {
        if !is_chosen(c) {
            out.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = if upper_case { write!(out, "\\u{unit:04X}") } else { write!(out, "\\u{unit:04x}") };
        }
    }
    out
}
