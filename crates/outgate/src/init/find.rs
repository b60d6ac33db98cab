//! The hosts that a project's own files name. Nothing of the project's is run.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use outgate_policy::Destination;

use super::managers;
use super::url::{Aliases, destination, remote, urls};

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
    let (mut found, mut aliases) = (Vec::new(), Aliases::default());
    let remotes =
        managers::ask("git", &["-C".as_ref(), project.as_os_str(), "remote".as_ref(), "-v".as_ref()]);
    for url in remotes.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        add(&mut found, aliases.destination(&remote(url)), Purpose::Git, "git remotes");
    }
    for line in lines(&project.join(".gitmodules"), &["url"]) {
        let url = remote(line.split_once('=').unwrap_or_default().1.trim());
        add(&mut found, aliases.destination(&url), Purpose::Git, ".gitmodules");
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
