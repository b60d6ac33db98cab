//! Colour on standard error, if that is a terminal and `NO_COLOR` is not set.

use std::fmt::Display;

use anstream::{AutoStream, ColorChoice};

pub enum Colour {
    Red = 31,
    Yellow = 33,
}

pub fn paint(colour: Colour, text: impl Display) -> String {
    match AutoStream::choice(&std::io::stderr()) {
        ColorChoice::Never => text.to_string(),
        _ => format!("\x1b[{}m{text}\x1b[0m", colour as u8),
    }
}
