//! The kinds of text that globs are matched against, each as a small automaton over tokens.

use std::sync::LazyLock;

use crate::request::push_encoded;

pub(super) const ENCODED_SLASH: &[u8] = b"%2F";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    /// A request's canonical path.
    Path,
    /// The same, where it may hold `%2F`.
    EncodedPath,
    /// The path of an executable.
    File,
    /// A host name, from its last byte to its first.
    ReversedHost,
    /// A GraphQL name.
    Name,
    /// A GraphQL name, or nothing.
    OptionalName,
    /// A JSON-RPC method.
    Method,
    /// An MCP tool.
    Tool,
    Bytes,
}

/// Where a text stands, as far as its language cares.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub after: After,
    /// It has something that an option must allow: an encoded slash, or an odd character in a tool's name.
    pub is_unusual: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum After {
    #[default]
    Nothing,
    Separator,
    EncodedSlash,
    Dot,
    TwoDots,
    Text,
}

impl Position {
    pub const COUNT: usize = 2 * (After::Text as usize + 1);

    pub fn number(self) -> usize {
        2 * self.after as usize + usize::from(self.is_unusual)
    }
}

/// Every byte, with those first that make the most readable examples.
static BYTES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut bytes: Vec<u8> = (0..=u8::MAX).collect();
    bytes.sort_by_key(|byte| match byte {
        b'x' => 0,
        b'a'..=b'z' => 1,
        _ if byte.is_ascii_alphanumeric() => 2,
        b'-' | b'_' | b'.' | b'/' => 3,
        b' '..=b'~' => 4,
        _ => 5,
    });
    bytes.into_iter().map(|byte| vec![byte]).collect()
});

static PATH: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let spelt = |token: &Vec<u8>| {
        let mut text = String::new();
        push_encoded(&mut text, token[0]);
        text.into_bytes()
    };
    let is_kept = |token: &&Vec<u8>| !token[0].is_ascii_control() && !b";\\".contains(&token[0]);
    [b"/".to_vec()].into_iter().chain(BYTES.iter().filter(is_kept).map(spelt)).collect()
});

impl Language {
    pub(super) fn tokens(self) -> &'static [Vec<u8>] {
        if matches!(self, Self::Path | Self::EncodedPath) { &PATH } else { &BYTES }
    }

    /// Tokens of one kind move a [`Position`] alike. `None` if the language lacks the token.
    pub(super) fn kind(self, token: &[u8]) -> Option<u8> {
        let byte = token[0];
        let is_word = byte.is_ascii_alphanumeric() || byte == b'_';
        match self {
            Self::Path if token == ENCODED_SLASH => None,
            Self::EncodedPath if token == ENCODED_SLASH => Some(b'%'),
            Self::Path | Self::EncodedPath | Self::File if matches!(byte, b'/' | b'.') => Some(byte),
            Self::Path | Self::EncodedPath | Self::File => (byte != 0).then_some(b'x'),
            Self::ReversedHost if byte == b'.' => Some(byte),
            Self::ReversedHost => ((is_word || byte == b'-') && !byte.is_ascii_uppercase()).then_some(b'x'),
            Self::Name | Self::OptionalName if byte.is_ascii_digit() => Some(b'0'),
            Self::Name | Self::OptionalName => is_word.then_some(b'x'),
            Self::Method | Self::Tool if byte.is_ascii_control() => None,
            Self::Method if byte == b' ' => Some(byte),
            Self::Tool if !is_word && !b".-".contains(&byte) => Some(b'!'),
            Self::Method | Self::Tool | Self::Bytes => Some(b'x'),
        }
    }

    /// `None` if no text of the language goes on so.
    pub(super) fn step(self, from: Position, kind: u8) -> Option<Position> {
        use After::*;
        let is_path = matches!(self, Self::Path | Self::EncodedPath | Self::File);
        let after = match (from.after, kind) {
            (Nothing | Text | EncodedSlash, b'/') => Separator,
            (_, b'/') => return None,
            (Nothing, _) if is_path => return None,
            (Dot | TwoDots, b'%') => return None,
            (_, b'%') => EncodedSlash,
            (Separator | EncodedSlash, b'.') if is_path => Dot,
            (Dot, b'.') => TwoDots,
            (_, b'.') if is_path => Text,
            (Nothing | Separator, b'.') | (Nothing, b'0' | b' ') => return None,
            (_, b'.' | b' ') => Separator,
            _ => Text,
        };
        Some(Position { after, is_unusual: from.is_unusual || matches!(kind, b'%' | b'!') })
    }

    pub(super) fn accepts(self, position: Position) -> bool {
        match position.after {
            After::Text => true,
            After::Nothing => matches!(self, Self::OptionalName | Self::Bytes),
            After::Separator | After::EncodedSlash => matches!(self, Self::Path | Self::EncodedPath),
            After::Dot | After::TwoDots => false,
        }
    }
}
