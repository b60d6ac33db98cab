//! The hosts that a project's own files name. Nothing of the project's is run.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use outgate_policy::Destination;

use super::managers;

/// How much of each file is read.
const MAX_BYTES: u64 = 64 << 20;

/// For each file, how the lines start that say where something is fetched from. Other lines have URLs
/// too, of home pages and sponsors.
const FILES: &[(&str, &[&str])] = &[
    ("package-lock.json", &["\"resolved\""]),
    ("npm-shrinkwrap.json", &["\"resolved\""]),
    ("yarn.lock", &["resolved ", "resolution:"]),
    ("pnpm-lock.yaml", &["resolution:", "tarball:"]),
    ("bun.lock", &["\""]),
    (".npmrc", &["registry", "@"]),
    (".yarnrc.yml", &["npmRegistryServer"]),
    ("uv.lock", &["source", "sdist", "{ url", "wheels"]),
    ("poetry.lock", &["url"]),
    ("pylock.toml", &["index", "url", "sdist", "wheels", "{ "]),
    ("Pipfile.lock", &["\"url\"", "\"git\""]),
    ("requirements.txt", &[""]),
    ("Cargo.lock", &["source = \"git+", "source = \"sparse+"]),
    (".cargo/config.toml", managers::CARGO_KEYS),
    ("Gemfile.lock", &["remote:"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Git,
    Packages,
}

pub struct Found {
    pub to: Destination,
    pub purpose: Purpose,
    /// Where it was first seen. Never text of the project's.
    pub source: &'static str,
}

pub fn in_project(project: &Path) -> Vec<Found> {
    let mut found = Vec::new();
    let remotes =
        managers::ask("git", &["-C".as_ref(), project.as_os_str(), "remote".as_ref(), "-v".as_ref()]);
    for url in remotes.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        add(&mut found, remote(url), Purpose::Git, "git remotes");
    }
    for line in lines(&project.join(".gitmodules"), &["url"]) {
        add(
            &mut found,
            line.split_once('=').and_then(|(_, url)| remote(url.trim())),
            Purpose::Git,
            ".gitmodules",
        );
    }
    for (name, keys) in FILES {
        lines(&project.join(name), keys).for_each(|line| add_urls(&mut found, &line, name));
    }
    found
}

pub fn add_urls(found: &mut Vec<Found>, text: &str, source: &'static str) {
    urls(text).for_each(|url| add(found, destination(url), Purpose::Packages, source));
}

fn add(found: &mut Vec<Found>, to: Option<Destination>, purpose: Purpose, source: &'static str) {
    // A lock file names a host thousands of times, and a hostile one may name thousands of hosts.
    let is_new = |to: &Destination| {
        found.len() < 1000 && !found.iter().any(|known| (&known.to, known.purpose) == (to, purpose))
    };
    let new = to.filter(is_new);
    found.extend(new.map(|to| Found { to, purpose, source }));
}

/// The lines of a regular file that start with one of `keys`, without their comments.
pub fn lines(path: &Path, keys: &'static [&str]) -> impl Iterator<Item = String> + use<> {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    let lines = file
        .into_iter()
        .flat_map(|file| BufReader::new(file.take(MAX_BYTES)).split(b'\n').map_while(Result::ok));
    lines.filter_map(move |line| {
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t']).split(" #").next()?;
        (!line.starts_with('#') && keys.iter().any(|key| line.starts_with(key)))
            .then(|| line.trim_end().to_owned())
    })
}

pub fn urls(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").map(|(at, _)| {
        let start = text[..at].trim_end_matches(|c: char| c.is_ascii_alphabetic()).len();
        let length = text[at..].find(|c: char| c.is_whitespace() || "\"'<>,|(){}".contains(c));
        &text[start..length.map_or(text.len(), |length| at + length)]
    })
}

/// Only the host and port are kept, so a password in the URL goes no further.
fn destination(url: &str) -> Option<Destination> {
    let (scheme, rest) = url.split_once("://")?;
    let port = match scheme.to_ascii_lowercase().as_str() {
        "https" => 443,
        "http" => 80,
        "ssh" => 22,
        "git" => 9418,
        _ => return None,
    };
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    // npm writes `git+ssh://git@host:owner/name`.
    let without_path =
        || Destination::parse(authority.split(':').next().filter(|_| port == 22)?, Some(port)).ok();
    Destination::parse(authority, Some(port)).ok().or_else(without_path)
}

/// A URL, or ssh's `user@host:path`.
fn remote(url: &str) -> Option<Destination> {
    match url.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => destination(url),
        Some((login, rest)) if !login.contains('/') && !rest.starts_with(':') => {
            destination(&format!("ssh://{login}"))
        }
        _ => None,
    }
}
