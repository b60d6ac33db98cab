//! The escapes of URLs, JSON and XML.

use std::fmt::Write;

/// How a value is written into the text around it.
pub type Escape = fn(&str) -> String;

pub fn verbatim(text: &str) -> String {
    text.into()
}

/// For a query or a form.
pub fn component(text: &str) -> String {
    percent(text.as_bytes(), b"")
}

/// For one segment of a path, where servers expect `:` and `@` as they are.
pub fn segment(text: &str) -> String {
    percent(text.as_bytes(), b":@")
}

/// Escapes every byte but the unreserved ones and those in `keep`.
pub fn percent(bytes: &[u8], keep: &[u8]) -> String {
    let mut out = String::with_capacity(bytes.len());
    for &byte in bytes {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || keep.contains(&byte) {
            out.push(byte.into());
        } else {
            let _ = write!(out, "%{byte:02X}");
        }
    }
    out
}

/// A `%` that begins no escape stands for itself.
pub fn unpercent(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut out = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => out.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            None => out.extend(["%", piece].concat().bytes()),
        }
    }
    out
}

/// For the inside of a string. A value holds no control characters.
pub fn json(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

pub fn xml(text: &str) -> String {
    let markup = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    markup.replace('"', "&quot;").replace('\'', "&#39;")
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
