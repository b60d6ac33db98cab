//! Keeps a secret's command away from what the sandbox can write. The command runs on the host, again and again.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::command::Command;

const QUOTES: [char; 2] = ['\'', '"'];
const SEPARATORS: &str = " \t\n'\";|&()<>=`,:";

impl Command {
    /// Takes exposed paths out of the environment. Fails with an exposed path that the command names.
    pub fn keep_from(&mut self, is_exposed: &dyn Fn(&Path) -> bool) -> Result<(), PathBuf> {
        self.environment.retain_mut(|(name, value)| {
            let is_search = name == "PATH";
            let is_safe = |part: &PathBuf| if part.is_absolute() { !is_exposed(part) } else { !is_search };
            let kept: Vec<_> = env::split_paths(value).filter(is_safe).collect();
            *value = env::join_paths(&kept).unwrap_or_default();
            is_search || !kept.is_empty()
        });
        self.paths().into_iter().find(|path| is_exposed(path)).map_or(Ok(()), Err)
    }

    /// Its paths, but for the programs that it finds on `PATH`.
    pub fn spelt_paths(&self) -> Vec<PathBuf> {
        Command { line: self.line.clone(), environment: Vec::new() }.paths()
    }

    /// What the words of the line could mean as paths, and the interpreters of those that are scripts.
    fn paths(&self) -> Vec<PathBuf> {
        let mut paths = self.paths_in(&self.line);
        let first_lines: Vec<_> = paths.iter().filter_map(|path| interpreter_line(path)).collect();
        paths.extend(first_lines.iter().flat_map(|line| self.paths_in(line)));
        paths
    }

    fn paths_in(&self, line: &str) -> Vec<PathBuf> {
        let quoted = line.split(QUOTES).skip(1).step_by(2);
        let unquoted = line.replace(QUOTES, "");
        let words = unquoted.split(|c| SEPARATORS.contains(c)).chain(quoted).filter(|word| !word.is_empty());
        words.filter_map(|word| self.locate(Path::new(&expand(word)))).collect()
    }

    fn locate(&self, word: &Path) -> Option<PathBuf> {
        if word.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Some(Path::new("/").join(word));
        }
        let (_, search) = self.environment.iter().find(|(name, _)| name == "PATH")?;
        env::split_paths(search)
            .map(|directory| directory.join(word))
            .find(|path| path.symlink_metadata().is_ok())
    }
}

/// Expands `~`, `$NAME` or `${NAME}` at the start of a word.
fn expand(word: &str) -> OsString {
    let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    let name = if first == "~" { Some("HOME") } else { first.strip_prefix('$') };
    let value = name.and_then(|name| env::var_os(name.trim_matches(['{', '}'])));
    [value.as_deref().unwrap_or(first.as_ref()), OsStr::new(rest)].into_iter().collect()
}

fn interpreter_line(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(Some(script).filter(|path| path.is_file())?).ok()?.take(256).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(start.strip_prefix(b"#!")?).lines().next()?.into())
}
