//! The files in `/etc` that differ inside.

use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::resolve::resolve;
use super::{Entry, View};
use crate::Account;
use crate::inside::network::{HOST_NAME, RESOLVER};

/// How deep ssh itself follows `Include`.
const MAX_INCLUDE_DEPTH: usize = 16;

impl View {
    pub(super) fn replace_etc(&mut self, account: &Account) {
        let (name, ids) = (&account.name, account.inside);
        let user = format!("{name}:x:{}:{}::{}:/bin/sh", ids.uid, ids.gid, self.home.display());
        let files = [
            // No search domains: they apply outside, where the real lookup happens.
            ("/etc/resolv.conf", format!("nameserver {}\nsearch .\n", RESOLVER.ip())),
            ("/etc/hosts", format!("127.0.0.1 localhost\n127.0.1.1 {HOST_NAME}\n::1 localhost\n")),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
            ("/etc/passwd", with_entry("/etc/passwd", &user)),
            ("/etc/group", with_entry("/etc/group", &format!("{name}:x:{}:", ids.gid))),
        ];
        for (path, text) in files {
            if fs::symlink_metadata(path).is_ok_and(|file| !file.is_dir()) {
                self.entries.insert(path, Entry::File(text.into()));
            }
        }
        self.copy_ssh_includes(&fs::read("/etc/ssh/ssh_config").unwrap_or_default(), 0);
    }

    /// ssh rejects an included file that is neither root's nor the user's, and inside root's are nobody's.
    fn copy_ssh_includes(&mut self, config: &[u8], depth: usize) {
        for line in String::from_utf8_lossy(config).lines() {
            let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
            if depth == MAX_INCLUDE_DEPTH
                || !words.next().is_some_and(|word| word.eq_ignore_ascii_case("include"))
            {
                continue;
            }
            for found in words.flat_map(expand).filter_map(|path| resolve(&path).ok()) {
                // The mode keeps root from copying in what the command could not read.
                let is_public = std::os::unix::fs::MetadataExt::mode(&found.metadata) & 0o004 != 0;
                if is_public && found.metadata.is_file() && self.shows_real(&found.real) {
                    let Ok(text) = fs::read(&found.real) else { continue };
                    self.entries.insert(found.real, Entry::File(text.clone()));
                    self.copy_ssh_includes(&text, depth + 1);
                }
            }
        }
    }
}

/// The files that an ssh `Include` names. Only the last part of it may be a pattern.
fn expand(pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new("/etc/ssh").join(pattern);
    let (Some(directory), Some(name)) = (pattern.parent(), pattern.file_name()) else { return Vec::new() };
    let files: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().collect();
    let Some(Ok(glob)) = files.first().map(|_| Glob::new(&name.to_string_lossy())) else { return Vec::new() };
    let glob = glob.compile_matcher();
    files.iter().filter(|file| glob.is_match(file.file_name())).map(fs::DirEntry::path).collect()
}

/// The host's user or group table, with `entry` in place of any that has its name or id.
fn with_entry(table: &str, entry: &str) -> String {
    fn key(line: &str) -> (Option<&str>, Option<&str>) {
        let mut fields = line.split(':');
        (fields.next(), fields.nth(1))
    }
    let (name, id) = key(entry);
    let table = fs::read_to_string(table).unwrap_or_default();
    let others = table.lines().filter(|line| key(line).0 != name && key(line).1 != id);
    others.chain([entry, ""]).collect::<Vec<_>>().join("\n")
}
