//! Globs that cost nothing until they are used.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use globset::GlobBuilder;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

pub(crate) const MAX_GLOB_BYTES: usize = 1024;
pub(crate) const MAX_GLOB_BRACES: usize = 32;
pub(crate) const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];

#[derive(Debug)]
pub(crate) struct Glob {
    pattern: Box<str>,
    /// The length of the text before the first special character.
    literal: usize,
    rest: Rest,
    style: Style,
}

/// What follows the literal start. The usual shapes need no regular expression.
#[derive(Debug)]
enum Rest {
    Nothing,
    Anything,
    /// Anything without the separator.
    Segment,
    /// Literal text and lone stars, and perhaps a last segment that is `**`.
    Stars,
    /// Compiled at its first use. `None` if it does not compile.
    General(OnceLock<Option<Regex>>),
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Style {
    separator: u8,
    /// `*` crosses the separator.
    crosses: bool,
    /// What a pattern that cannot be read answers.
    if_broken: bool,
}

pub(crate) enum GlobError {
    TooLarge,
    Syntax(String),
}

impl Style {
    pub const PATH: Self = Self { separator: b'/', crosses: false, if_broken: false };
    pub const NAME: Self = Self { separator: b'.', ..Self::PATH };

    pub fn crossing(self, crosses: bool) -> Self {
        Self { crosses, ..self }
    }

    /// For a glob that restricts: if it is broken, it matches everything.
    pub fn restricting(self, restricts: bool) -> Self {
        Self { if_broken: restricts, ..self }
    }
}

impl Glob {
    pub fn check(pattern: &str) -> Result<(), GlobError> {
        if pattern.len() > MAX_GLOB_BYTES || pattern.matches('{').count() > MAX_GLOB_BRACES {
            return Err(GlobError::TooLarge);
        }
        check_syntax(pattern).map_err(|error| GlobError::Syntax(error.kind().to_string()))
    }

    pub fn new(pattern: &str, style: Style) -> Self {
        let literal = pattern.find(SPECIAL).unwrap_or(pattern.len());
        let (start, rest) = pattern.split_at(literal);
        let starts_segment = start.bytes().last().is_none_or(|last| last == style.separator);
        let rest = match rest {
            "" => Rest::Nothing,
            "**" if starts_segment => Rest::Anything,
            "*" | "**" if style.crosses => Rest::Anything,
            "*" | "**" => Rest::Segment,
            _ if is_only_stars(pattern, style.separator) => Rest::Stars,
            _ if check_syntax(pattern).is_err() => Rest::Broken,
            _ => Rest::General(OnceLock::new()),
        };
        Self { pattern: pattern.into(), literal, rest, style }
    }

    pub fn matches(&self, value: impl AsRef<[u8]>) -> bool {
        let value = value.as_ref();
        match (&self.rest, value.strip_prefix(&self.pattern.as_bytes()[..self.literal])) {
            (Rest::Broken, _) => self.style.if_broken,
            (_, None) => false,
            (Rest::Nothing, Some(rest)) => rest.is_empty(),
            (Rest::Anything, Some(_)) => true,
            (Rest::Segment, Some(rest)) => !rest.contains(&self.style.separator),
            (Rest::Stars, Some(_)) => self.matches_stars(value),
            (Rest::General(compiled), Some(_)) => match compiled.get_or_init(|| self.compile()) {
                Some(regex) => regex.is_match(&*self.with_slashes(value)),
                None => self.style.if_broken,
            },
        }
    }

    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// Whether it plainly matches all that `other` does. It may do so without that being plain.
    pub fn includes(&self, other: &Self) -> bool {
        let start = &other.pattern[..other.literal];
        match (&self.rest, &other.rest) {
            (Rest::Broken, _) | (_, Rest::Broken) => false,
            (_, Rest::Nothing) => self.matches(start),
            (Rest::Anything, _) => self.matches(start),
            _ => self.pattern == other.pattern && (self.style.crosses || !other.style.crosses),
        }
    }

    /// A literal start, and a glob for what follows it, if anything may. `None` if it matches nothing.
    pub fn split(&self) -> Option<(&str, Option<Self>)> {
        match self.rest {
            Rest::Nothing => Some((&self.pattern, None)),
            Rest::Broken => self.style.if_broken.then(|| ("", Some(Self::new("**", self.style)))),
            _ => {
                // What `**` means depends on the character before it.
                let cut = self.pattern.floor_char_boundary(self.literal.saturating_sub(1));
                Some((&self.pattern[..cut], Some(Self::new(&self.pattern[cut..], self.style))))
            }
        }
    }

    /// The regular expression, which reads text that has been through [`Glob::with_slashes`].
    pub fn regex(&self) -> Option<String> {
        let pattern = self.with_slashes(self.pattern.as_bytes());
        Some(parse(str::from_utf8(&pattern).ok()?, self.style.crosses).ok()?.regex().into())
    }

    fn matches_stars(&self, value: &[u8]) -> bool {
        let pattern = self.pattern.as_bytes();
        if self.style.crosses {
            return stars_match(pattern, value);
        }
        let is_separator = |byte: &u8| *byte == self.style.separator;
        let mut segments = value.split(is_separator);
        for wanted in pattern.split(is_separator) {
            match segments.next() {
                Some(_) if wanted == b"**" => return true,
                Some(segment) if stars_match(wanted, segment) => {}
                _ => return false,
            }
        }
        segments.next().is_none()
    }

    fn compile(&self) -> Option<Regex> {
        Regex::builder()
            .syntax(syntax())
            .configure(Regex::config().utf8_empty(false))
            .build(&self.regex()?)
            .ok()
    }

    /// The parser knows only `/` as a separator, so any other trades places with it.
    pub fn with_slashes<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let separator = self.style.separator;
        let trade = |&byte: &u8| match byte {
            b'/' => separator,
            _ if byte == separator => b'/',
            _ => byte,
        };
        if separator == b'/' { text.into() } else { text.iter().map(trade).collect() }
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        (&self.pattern, self.style) == (&other.pattern, other.style)
    }
}

impl Eq for Glob {}

impl Hash for Glob {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pattern, self.style).hash(state);
    }
}

pub(crate) fn syntax() -> syntax::Config {
    syntax::Config::new().utf8(false).dot_matches_new_line(true)
}

/// The glob that matches exactly this text.
pub(crate) fn literal_glob(text: &str) -> String {
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// The one text that a glob without wildcards matches.
pub(crate) fn unescape(pattern: &str) -> Option<String> {
    let mut text = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' => chars.next()?,
            _ if SPECIAL.contains(&c) => return None,
            _ => c,
        });
    }
    Some(text)
}

/// Whether the text fits a pattern in which a star stands for any bytes.
pub(crate) fn stars_match(pattern: &[u8], text: &[u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let (Some(head), Some(tail)) = (parts.next(), parts.next_back()) else { return pattern == text };
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    let after =
        |text: &'_ [u8], part: &[u8]| Some(text.windows(part.len()).position(|it| it == part)? + part.len());
    let mut parts = parts.filter(|part| !part.is_empty());
    between.and_then(|text| parts.try_fold(text, |text, part| Some(&text[after(text, part)?..]))).is_some()
}

fn is_only_stars(pattern: &str, separator: u8) -> bool {
    let start = pattern.strip_suffix("**").filter(|start| start.as_bytes().last() == Some(&separator));
    !start.unwrap_or(pattern).contains("**") && !pattern.contains(&SPECIAL[1..])
}

fn check_syntax(pattern: &str) -> Result<(), globset::Error> {
    if pattern.contains(['[', '{', '}', '\\']) { parse(pattern, false).map(drop) } else { Ok(()) }
}

fn parse(pattern: &str, crosses: bool) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern)
        .literal_separator(!crosses)
        .backslash_escape(true)
        .empty_alternates(true)
        .build()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn the_shortcuts_agree_with_the_regular_expression(
            pattern in "(a|b|é|/|[.]|[*]|[*]|/[*][*]|[.][*][*]){0,6}",
            values in prop::collection::vec("(a|b|é|/|[.]|\n){0,6}", 100),
            style in prop::sample::select(&[Style::PATH, Style::NAME]),
            crosses: bool,
        ) {
            let glob = Glob::new(&pattern, style.crossing(crosses));
            let regex = glob.compile().unwrap();
            let filled = ["", "a", "a/", ".b", "/a/b"].map(|text| pattern.replace('*', text));
            for value in values.iter().chain(&filled) {
                prop_assert_eq!(glob.matches(value), regex.is_match(&*glob.with_slashes(value.as_bytes())), "{:?}", value);
            }
        }
    }
}
