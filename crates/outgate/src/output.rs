//! Printing that survives a closed pipe, and keeps other people's text inert.

use std::fmt::Display;
use std::io::{self, Write};

use clap::error::{ContextKind, ContextValue};
use outgate_audit::inert;

pub fn out(text: impl Display) {
    let _ = io::stdout().write_all(text.to_string().as_bytes());
}

/// One JSON document on standard output.
pub fn out_json(value: &serde_json::Value) {
    out(json_text(&format!("{value:#}\n")));
}

pub fn err(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// One line from outgate, on standard error.
pub fn say(text: impl Display) {
    err(format_args!("outgate: {}\n", inert(&text.to_string())));
}

/// Text as one inert word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=:@,".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", inert(text).replace('\'', r"'\''")) }
}

/// A count with its noun, such as `1 rule` or `2 rules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Columns that line up, with every cell inert.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)]
        .into_iter()
        .chain(rows.iter().map(|row| row.each_ref().map(|cell| inert(cell))))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// JSON with all but ASCII escaped, since a terminal acts on some characters that JSON leaves as they are.
pub fn json_text(json: &str) -> String {
    let escape =
        |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    if json.bytes().all(|byte| byte < 0x7f) {
        json.to_owned()
    } else {
        json.encode_utf16().map(escape).collect()
    }
}

/// Keeps an error from quoting a `--secret`, which may hold the value by mistake or a password in its command.
pub fn without_secret(mut error: clap::Error) -> clap::Error {
    if error.get(ContextKind::InvalidArg).is_some_and(|flag| flag.to_string().starts_with("--secret "))
        && error.kind() == clap::error::ErrorKind::ValueValidation
    {
        error.insert(ContextKind::InvalidValue, ContextValue::String("...".into()));
    }
    error
}
