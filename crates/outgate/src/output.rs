//! Printing that survives a closed pipe, and keeps other people's text inert.

use std::fmt::Display;
use std::io::{self, Write};

use outgate_audit::inert;

pub fn out(text: impl Display) {
    let _ = io::stdout().write_all(text.to_string().as_bytes());
}

pub fn err(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// One line from outgate, on standard error.
pub fn say(text: impl Display) {
    err(format_args!("outgate: {}\n", inert(&text.to_string())));
}

/// A count with its noun, such as `1 rule` or `2 rules`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
