//! The hosts that an endpoint or a middleware names.

use std::fmt;

use crate::glob::stars_match;
use crate::host::{Host, HostError, Name, normalise};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HostPattern {
    Exact(Host),
    Wildcard(Wildcard),
    /// Every name and address, as for an endpoint without `host`.
    Any,
}

/// A name with `*` in it. It matches names label by label, and never an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Wildcard(Box<str>);

impl HostPattern {
    /// Reads the host of a grant, where a wildcard may not span a top-level domain.
    pub fn for_grant(text: &str) -> Result<Self, HostError> {
        match Self::parse(text)? {
            Self::Wildcard(wildcard) if wildcard.0.split('.').count() < 3 => Err(HostError::BroadWildcard),
            pattern => Ok(pattern),
        }
    }

    /// Reads a host that a middleware selects. That grants nothing, so it may be as wide as it likes.
    pub fn for_middleware(text: &str) -> Result<Self, HostError> {
        if matches!(text, "*" | "**") { Ok(Self::Any) } else { Self::parse(text) }
    }

    fn parse(text: &str) -> Result<Self, HostError> {
        if !text.contains('*') {
            return text.parse().map(Self::Exact);
        }
        let pattern = normalise(text)?;
        let (first, rest) = pattern.split_once('.').unwrap_or((&pattern, ""));
        if (first != "**" && first.contains("**"))
            || rest.split('.').any(|label| label != "*" && label.contains('*'))
        {
            return Err(HostError::Wildcard);
        }
        // Punycode moves the characters of a label around, so a star inside one has no meaning.
        if !text.is_ascii() && first.starts_with("xn--") && first.contains('*') {
            return Err(HostError::International);
        }
        Ok(Self::Wildcard(Wildcard(pattern.into())))
    }

    pub fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (Self::Exact(exact), _) => exact == host,
            (Self::Wildcard(wildcard), Host::Name(name)) => wildcard.matches(name),
            (Self::Wildcard(_), Host::Ip(_)) => false,
        }
    }

    /// One host that the pattern matches.
    pub fn example(&self) -> Option<Host> {
        match self {
            Self::Exact(host) => Some(host.clone()),
            Self::Wildcard(wildcard) => wildcard.0.replace('*', "x").parse().ok(),
            Self::Any => "x.invalid".parse().ok(),
        }
    }
}

impl Wildcard {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The labels after the last star. Every matching name ends in them.
    pub fn suffix(&self) -> &str {
        let tail = self.0.rsplit('*').next().unwrap_or_default();
        tail.split_once('.').map_or("", |(_, suffix)| suffix)
    }

    /// The text before the first star, and after the last.
    pub fn affixes(&self) -> (&str, &str) {
        (self.0.split('*').next().unwrap_or_default(), self.0.rsplit('*').next().unwrap_or_default())
    }

    /// Whether it plainly matches every name that `other` does.
    pub fn contains(&self, other: &Self) -> bool {
        // Only a star matches a star, so the other's pattern can stand in for its names.
        self.matches_labels(&other.0) && (self.0.starts_with("**.") || !other.0.starts_with("**."))
    }

    /// Whether it was written to match addresses, as `10.0.0.*` is.
    pub fn is_numeric(&self) -> bool {
        self.0.bytes().any(|b| b.is_ascii_digit())
            && self.0.bytes().all(|b| matches!(b, b'0'..=b'9' | b'.' | b'*'))
    }

    pub fn matches(&self, name: &Name) -> bool {
        self.matches_labels(name.as_str())
    }

    fn matches_labels(&self, name: &str) -> bool {
        let mut labels = name.as_bytes().rsplit(|&byte| byte == b'.');
        for pattern in self.0.as_bytes().rsplit(|&byte| byte == b'.') {
            match labels.next() {
                Some(_) if pattern == b"**" => return true,
                Some(label) if stars_match(pattern, label) => {}
                _ => return false,
            }
        }
        labels.next().is_none()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Wildcard(wildcard) => wildcard.0.fmt(f),
            Self::Any => f.write_str("any host"),
        }
    }
}
