//! The hosts that a project's own files name. Nothing of the project's is run.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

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
    for path in requirements(project) {
        lines(&path, &[""]).for_each(|line| add_urls(&mut found, &line, "requirements"));
    }
    found
}

pub fn requirements(project: &Path) -> Vec<PathBuf> {
    let entries =
        [project.into(), project.join("requirements")].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let is_wanted = |path: &PathBuf| {
        let name = path.strip_prefix(project).unwrap_or(path).to_string_lossy();
        name.contains("requirements") && name.ends_with(".txt")
    };
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(is_wanted).take(50).collect();
    paths.sort();
    paths
}

pub fn add_urls(found: &mut Vec<Found>, text: &str, source: &'static str) {
    urls(text).for_each(|url| add(found, destination(&url), Purpose::Packages, source));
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
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    lines.flat_map(move |line| {
        let line = String::from_utf8_lossy(&line);
        // JSON may be all on one line.
        let text = if is_json { line.replace(",\"", "\n\"").replace("{\"", "\n\"") } else { line.into() };
        let lines = text
            .lines()
            .filter_map(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).split(" #").next());
        let wanted =
            lines.filter(|line| !line.starts_with('#') && keys.iter().any(|key| line.starts_with(key)));
        wanted.map(|line| line.trim_end().to_owned()).collect::<Vec<_>>()
    })
}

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

fn destination(url: &str) -> Option<Destination> {
    let url = urls(url).next()?;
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
