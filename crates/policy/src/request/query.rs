//! The parameters of a query, as servers may read them.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// What follows the `?`.
#[derive(Clone, Copy)]
pub(crate) struct Query<'t>(pub &'t str);

type Value<'t> = Cow<'t, [u8]>;

impl<'t> Query<'t> {
    /// The decoded values of a parameter.
    pub fn values(self, name: &str) -> impl Iterator<Item = Value<'t>> {
        named(self.0.split('&'), name)
    }

    /// The further ones that a server sees if it splits at `;` too.
    pub fn values_after_semicolons(self, name: &str) -> impl Iterator<Item = Value<'t>> {
        named(self.0.split('&').flat_map(|pair| pair.split(';').skip(1)), name)
    }

    /// Every value that either kind of server sees. Some come twice.
    pub fn possible_values(self, name: &str) -> impl Iterator<Item = Value<'t>> {
        self.values(name).chain(named(self.0.split(['&', ';']), name))
    }

    pub fn may_have(self, name: &str) -> bool {
        !self.0.is_empty() && self.possible_values(name).next().is_some()
    }
}

fn named<'t>(pairs: impl Iterator<Item = &'t str>, wanted: &str) -> impl Iterator<Item = Value<'t>> {
    pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .filter(move |(name, _)| *decode(name) == *wanted.as_bytes())
        .map(|(_, value)| decode(value))
}

fn decode(text: &str) -> Value<'_> {
    if text.contains('+') {
        percent_decode_str(&text.replace('+', " ")).collect()
    } else {
        percent_decode_str(text).into()
    }
}
