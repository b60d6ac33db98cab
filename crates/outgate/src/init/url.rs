//! Reads URLs as people and package managers write them, and keeps their credentials out of what is shown.

use std::collections::HashMap;
use std::ffi::OsStr;

use outgate_policy::Destination;

use super::managers::ask;

/// What is shown in place of a token.
pub const HIDDEN: &str = "HIDDEN";
/// A segment of a path that is shorter than this is no token.
const MIN_TOKEN_BYTES: usize = 12;
/// How many hosts ssh is asked about.
const MAX_ALIASES: usize = 40;

/// Each URL in the text, without the user, the password and the query. People write those unescaped.
pub fn urls(text: &str) -> impl Iterator<Item = String> {
    text.match_indices("://").map(|(at, _)| {
        let scheme = &text[text[..at].trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..at];
        let rest = &text[at + 3..text.floor_char_boundary(at + 4096)];
        let mut rest = rest.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
        rest = rest.split("://").next().unwrap_or_default();
        let authority = rest.split('/').next().unwrap_or_default();
        // With a slash in the password, what comes before it has no dot or no valid port.
        let is_host = authority.contains('.')
            && authority.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok());
        let login = authority
            .rfind('@')
            .or_else(|| rest.find('@').filter(|at| !is_host && !rest[..*at].ends_with('/')));
        let rest = &rest[login.map_or(0, |at| at + 1)..];
        format!("{scheme}://{}", rest.split(|c| "'<>,|(){}?#\\".contains(c)).next().unwrap_or_default())
    })
}

/// The URL with [`HIDDEN`] for each long segment of its path that is not made of words and small numbers.
pub fn without_tokens(url: &str) -> String {
    let is_word = |part: &str| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_lower = letters.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        is_lower && letters.len() <= 14 && part.len() - letters.len() <= 4
    };
    let is_token =
        |segment: &str| segment.len() >= MIN_TOKEN_BYTES && !segment.split(['-', '_', '.']).all(is_word);
    // The scheme, nothing, and the host come first.
    let segments =
        url.split('/').enumerate().map(|(at, it)| if at > 2 && is_token(it) { HIDDEN } else { it });
    segments.collect::<Vec<_>>().join("/")
}

pub fn destination(url: &str) -> Option<Destination> {
    let url = urls(url).next()?;
    let (authority, port) = authority(&url)?;
    Destination::parse(authority, Some(port)).ok()
}

/// The host and any port as they are written, and the scheme's port.
fn authority(url: &str) -> Option<(&str, u16)> {
    let (scheme, rest) = url.split_once("://")?;
    let port = match scheme.to_ascii_lowercase().as_str() {
        "https" => 443,
        "http" => 80,
        "ssh" => 22,
        "git" => 9418,
        _ => return None,
    };
    let authority = rest.split('/').next()?;
    // npm writes `git+ssh://git@host:owner/name`.
    let has_path = port == 22 && Destination::parse(authority, Some(port)).is_err();
    Some((if has_path { authority.split(':').next()? } else { authority }, port))
}

/// A git remote as a URL. It may be written as ssh's `user@host:path`.
pub fn remote(written: &str) -> String {
    match written.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => written.into(),
        Some((login, rest)) if !login.contains('/') && !rest.starts_with(':') => format!("ssh://{login}"),
        _ => String::new(),
    }
}

/// Where the user's ssh settings lead each host, as written.
#[derive(Default)]
pub struct Aliases(HashMap<String, Option<Destination>>);

impl Aliases {
    pub fn destination(&mut self, url: &str) -> Option<Destination> {
        let (written, url) = (destination(url)?, urls(url).next()?);
        let (authority, port) = authority(&url)?;
        if port != 22 || self.0.len() == MAX_ALIASES && !self.0.contains_key(authority) {
            return Some(written);
        }
        self.0.entry(authority.into()).or_insert_with(|| configured(authority)).clone().or(Some(written))
    }
}

/// `ssh -G` prints the settings that it would connect with.
fn configured(authority: &str) -> Option<Destination> {
    let settings = ask("ssh", &["-G", "--", &format!("ssh://{authority}")].map(OsStr::new));
    let value = |key| settings.lines().find_map(|line| line.strip_prefix(key));
    Some(Destination { host: value("hostname ")?.parse().ok()?, port: value("port ")?.parse().ok()? })
}
