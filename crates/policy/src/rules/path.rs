//! Globs over canonical request paths.

use super::Effect;
use super::matcher::any;
use crate::glob::{Glob, Style};
use crate::request::{Target, escaped_byte, push_encoded, without_last_slash};

/// An endpoint's `path`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Selector {
    /// The number of characters other than `*`.
    pub specificity: usize,
    pub exact: Vec<Glob>,
    /// In lower case, and without a last slash.
    pub loose: Vec<Glob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Selects {
    No,
    /// A server might take the request for one that the endpoint covers. The endpoint restricts it, but does
    /// not allow it.
    Loosely,
    Yes,
}

impl Selector {
    /// `None` for a pattern that selects every path.
    pub fn new(written: &str) -> Option<Self> {
        if matches!(written, "**" | "/**") {
            return None;
        }
        let globs = |pattern: &str, style: Style| {
            let patterns = [Some(pattern), pattern.strip_suffix("/**")].into_iter().flatten();
            patterns.map(|pattern| Glob::new(pattern, style.crossing(true))).collect()
        };
        let pattern = canonical_pattern(written);
        Some(Self {
            specificity: written.chars().filter(|c| *c != '*').count(),
            exact: globs(&pattern, Style::PATH),
            loose: globs(&without_last_slash(&pattern).to_ascii_lowercase(), Style::PATH.restricting(true)),
        })
    }

    pub fn selects(&self, target: &Target) -> Selects {
        if any(&self.exact, target.path()) {
            return Selects::Yes;
        }
        let resembles = |path: &str| any(&self.loose, path.to_ascii_lowercase());
        if target.readings().any(resembles) { Selects::Loosely } else { Selects::No }
    }
}

/// The `path` of an allow or deny rule.
pub(crate) fn rule_path(effect: Effect, written: &str) -> Glob {
    let pattern = canonical_pattern(written);
    match effect {
        Effect::Allow => Glob::new(&pattern, Style::PATH),
        Effect::Deny => Glob::new(without_last_slash(&pattern), Style::PATH.restricting(true)),
    }
}

/// Spells a pattern's literal characters as a canonical path spells them, so that `/café` matches `/caf%C3%A9`.
fn canonical_pattern(written: &str) -> String {
    let mut pattern = String::with_capacity(written.len());
    let mut rest = written.as_bytes();
    while !rest.is_empty() {
        let syntax = match rest {
            [b'*' | b'?' | b'{' | b'}' | b',', ..] | [b'\\'] => 1,
            [b'[', class @ ..] => {
                // A class may start with `]`.
                let first = if matches!(class, [b'!' | b'^', ..]) { 3 } else { 2 };
                rest.iter()
                    .skip(first)
                    .position(|byte| *byte == b']')
                    .map_or(rest.len(), |end| first + end + 1)
            }
            _ => 0,
        };
        let length = match rest {
            _ if syntax > 0 => {
                pattern.push_str(&String::from_utf8_lossy(&rest[..syntax]));
                syntax
            }
            [b'%', high, low, ..] if let Some(byte) = escaped_byte(*high, *low) => {
                push_encoded_literal(&mut pattern, byte);
                3
            }
            _ => {
                let length = if rest[0] == b'\\' { 2 } else { 1 };
                match rest[length - 1] {
                    b'/' => pattern.push('/'),
                    byte => push_encoded_literal(&mut pattern, byte),
                }
                length
            }
        };
        rest = &rest[length..];
    }
    pattern
}

fn push_encoded_literal(pattern: &mut String, byte: u8) {
    if matches!(byte, b'*' | b',') {
        pattern.push('\\');
    }
    push_encoded(pattern, byte);
}
