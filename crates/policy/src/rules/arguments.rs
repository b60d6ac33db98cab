//! Matches one argument of an MCP tool call.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Effect;
use super::matcher::any;
use crate::glob::{Glob, Style};
use crate::request::member;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Argument {
    /// The keys that lead to it, joined by dots.
    pub name: Box<str>,
    /// In lower case for a deny rule.
    pub globs: Vec<Glob>,
}

impl Argument {
    pub fn new<'p>(effect: Effect, name: &str, patterns: impl Iterator<Item = &'p str>) -> Self {
        let glob = |pattern: &str| match effect {
            Effect::Allow => Glob::new(pattern, Style::PATH),
            Effect::Deny => Glob::new(&tidy(pattern), Style::PATH.crossing(true).restricting(true)),
        };
        Self { name: name.into(), globs: patterns.map(glob).collect() }
    }

    pub fn matches(&self, effect: Effect, arguments: &Value) -> bool {
        self.matches_at(effect, arguments, Some(&self.name))
    }

    /// `below` is what is left of the name.
    fn matches_at(&self, effect: Effect, value: &Value, below: Option<&str>) -> bool {
        let in_doubt = effect == Effect::Deny;
        match (value, below) {
            (Value::Array(items), _) if !items.is_empty() => {
                effect.holds_for(items, |item| self.matches_at(effect, item, below))
            }
            (Value::Object(object), Some(name)) => {
                let (key, below) = name.split_once('.').map_or((name, None), |(key, rest)| (key, Some(rest)));
                let is_also_flat = below.is_some() && !matches!(member(object, name), Ok(None));
                match member(object, key) {
                    Ok(Some(value)) if !is_also_flat => self.matches_at(effect, value, below),
                    _ => in_doubt,
                }
            }
            (Value::String(text), None) if !may_climb(text) => self.fits(effect, text),
            (Value::Number(number), None) if !number.is_f64() => self.fits(effect, &number.to_string()),
            (Value::Bool(flag), None) => self.fits(effect, &flag.to_string()),
            _ => in_doubt,
        }
    }

    fn fits(&self, effect: Effect, text: &str) -> bool {
        match effect {
            Effect::Allow => any(&self.globs, text),
            Effect::Deny => {
                let decoded = tidy(&percent_decode_str(text).decode_utf8_lossy());
                [text.to_lowercase(), tidy(text), decoded].iter().any(|reading| any(&self.globs, reading))
            }
        }
    }
}

/// Whether the text, taken as a path or a URL, could lead out of the place where it starts.
pub(crate) fn may_climb(text: &str) -> bool {
    // URL parsers drop tabs and line breaks.
    let mut bytes: Vec<u8> = percent_decode_str(text).collect();
    bytes.retain(|byte| !b"\t\r\n".contains(byte));
    bytes.contains(&0) || bytes.split(|byte| b"/\\?#;".contains(byte)).any(|part| part.trim_ascii() == b"..")
}

/// Drops what a server may well ignore: letter case, space at the ends, `.` segments and spare slashes.
fn tidy(text: &str) -> String {
    let text = text.trim().to_lowercase();
    let segments: Vec<&str> = text.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    format!("{}{}", if text.starts_with('/') { "/" } else { "" }, segments.join("/"))
}
