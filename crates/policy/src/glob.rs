//! Path globs that cost nothing until they are used.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};

pub(crate) const MAX_GLOB_BYTES: usize = 1024;
pub(crate) const MAX_GLOB_BRACES: usize = 32;
pub(crate) const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];

/// A glob over a path that starts with `/`. The two usual shapes need no regular expression.
#[derive(Debug)]
pub(crate) enum Glob {
    /// `/**`
    Everything,
    /// `/name*`, held without its star.
    Stem(Box<str>),
    /// Anything else, compiled at its first use.
    General(Box<str>, OnceLock<Option<GlobSet>>),
}

pub(crate) enum GlobError {
    TooLarge,
    Syntax(String),
}

impl Glob {
    pub fn check(pattern: &str) -> Result<(), GlobError> {
        if pattern.len() > MAX_GLOB_BYTES || pattern.matches('{').count() > MAX_GLOB_BRACES {
            return Err(GlobError::TooLarge);
        }
        if pattern.contains(['[', '{', '}', '\\']) {
            parse(pattern).map_err(|error| GlobError::Syntax(error.kind().to_string()))?;
        }
        Ok(())
    }

    /// A pattern that fails [`Glob::check`] matches nothing.
    pub fn new(pattern: &str) -> Self {
        match pattern.strip_suffix('*') {
            Some("/*") => Self::Everything,
            Some(stem) if !stem.contains(SPECIAL) => Self::Stem(stem.into()),
            _ => Self::General(pattern.into(), OnceLock::new()),
        }
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        match self {
            Self::Everything => path.starts_with(b"/"),
            Self::Stem(stem) => path.strip_prefix(stem.as_bytes()).is_some_and(|rest| !rest.contains(&b'/')),
            Self::General(pattern, compiled) => compiled
                .get_or_init(|| GlobSet::new([parse(pattern).ok()?]).ok())
                .as_ref()
                .is_some_and(|set| set.is_match(OsStr::from_bytes(path))),
        }
    }
}

/// The glob that matches exactly this text.
pub fn literal_glob(text: &str) -> String {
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

fn parse(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).empty_alternates(true).build()
}
