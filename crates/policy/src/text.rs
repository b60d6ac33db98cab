//! Puts untrusted text into messages: inert on a terminal, and of bounded length.

use std::fmt::Display;
use std::path::Path;

/// Escapes whatever does not print, and cuts the result to `limit` bytes, ellipsis included.
pub(crate) fn inert(text: &str, limit: usize) -> String {
    if text.len() <= limit && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\'' | '"' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
        if shown.len() > limit {
            shown.truncate(shown.floor_char_boundary(limit.saturating_sub(3)));
            shown.push_str("...");
            break;
        }
    }
    shown
}

pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", inert(text, 100))
}

pub(crate) fn quoted_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

/// Joins the first `limit` items with commas, and counts the rest.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(limit).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The option that `word` is most likely a misspelling of. Case, `_` and `-` make no difference.
pub(crate) fn nearest<'o>(word: &str, options: impl IntoIterator<Item = &'o str>) -> Option<&'o str> {
    if word.len() > 64 {
        return None;
    }
    let fold = |text: &str| text.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let word = fold(word);
    options
        .into_iter()
        .map(|option| (strsim::osa_distance(&word, &fold(option)), option))
        .filter(|(distance, option)| *distance <= (option.len().max(word.chars().count()) + 1) / 3)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, option)| option)
}
