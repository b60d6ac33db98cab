//! Spaces that YAML takes for text. They come with what is pasted from a web page or a chat.

use crate::diagnostic::{Report, Span};

const FIX: &str = "retype it as an ordinary space, or delete it";

/// A space that stands where YAML needs an ordinary one or none.
pub struct OddSpace {
    /// Counted from 1.
    pub line: usize,
    /// Such as `a non-breaking space (U+00A0)`.
    pub name: String,
    start: usize,
}

/// The first odd space that is in an indentation or beside punctuation, outside comments. It may be in quotes,
/// so this only explains a file that does not load.
pub fn odd_space(source: &str) -> Option<OddSpace> {
    let mut next = 0;
    source.split_inclusive('\n').zip(1..).find_map(|(text, line)| {
        let start = next;
        next += text.len();
        let code = text.split(" #").next().filter(|code| !code.starts_with('#'))?;
        let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || ":-,[]{}#".contains(c));
        let (at, space) = code.char_indices().find(|&(at, c)| {
            is_odd(c) && (is_edge(code[..at].chars().next_back()) || is_edge(code[at..].chars().nth(1)))
        })?;
        Some(OddSpace { line, name: name(space), start: start + at })
    })
}

/// Names the likely cause of a file's errors.
pub(super) fn explain_errors(source: &str, report: &mut Report) {
    if let Some(OddSpace { line, name, start }) = report.has_errors().then(|| odd_space(source)).flatten() {
        let span =
            Span { start: start as u32, end: source.ceil_char_boundary(start + 1) as u32, line: line as u32 };
        report.cause(span, format!("YAML takes {name} for text, not for a space"), FIX);
    }
}

/// At the end of a value without quotes, one would keep a rule from matching.
pub(super) fn check_ends(value: &str, span: Span, report: &mut Report) {
    if let Some(space) = value.chars().take(1).chain(value.chars().next_back()).find(|&c| is_odd(c)) {
        report.error(span, format!("this text starts or ends with {}", name(space)), FIX);
    }
}

fn is_odd(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')
}

fn name(space: char) -> String {
    let kind =
        if matches!(space, '\u{a0}' | '\u{2007}' | '\u{202f}') { "a non-breaking" } else { "an unusual" };
    format!("{kind} space (U+{:04X})", u32::from(space))
}
