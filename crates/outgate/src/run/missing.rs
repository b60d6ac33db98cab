//! After a failure, names the flags that would give the command what it reached for.
//!
//! The command chose those paths and ports, so each is offered as a question of trust.

use std::collections::BTreeMap;
use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use outgate_sandbox::{Traced, View};

use super::Flags;
use crate::output::{err, say};

const MAX_LISTED: usize = 20;
/// Programs look in these out of habit, and do without.
const IGNORED: &[&str] = &["/proc", "/sys", "/dev", "/run", "/var/run", "/var/cache", "/var/lib/dpkg"];
/// Writing here would hand over the machine.
const SYSTEM: &[&str] = &["/usr", "/etc", "/boot"];

pub struct Ending {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub was_denied: bool,
}

pub fn report(flags: &Flags, view: &View, workdir: &Path, traced: &Traced, ending: Ending) {
    // A shell reports a signal as 128 and its number. git fails with 128 itself, and ssh with 255.
    let has_failed = matches!(ending.status, Some(1..=128 | 160..));
    let mut offers = Vec::new();
    if has_failed {
        let listening = std::cell::LazyCell::new(listening_ports);
        let ports = traced.ports.iter().filter(|port| {
            **port != 53 && !flags.policy.host_ports.contains(port) && listening.contains(port)
        });
        offers.extend(ports.map(|port| format!("--host-port {port}")));
        let is_hidden = |path: &&PathBuf| {
            let is_socket = fs::metadata(workdir.join(path)).is_ok_and(|file| file.file_type().is_socket());
            is_socket && !view.grants_socket(&workdir.join(path)) && !path.ends_with("nscd/socket")
        };
        offers.extend(
            traced.sockets.iter().filter(is_hidden).map(|path| offer("--socket", &workdir.join(path))),
        );
        offers.extend(
            (traced.used_ssh && !flags.ssh_agent && !ending.was_denied)
                .then(|| "--ssh-agent, since your ssh keys stay outside".to_owned()),
        );
    }
    let named = flags.command[1..]
        .iter()
        .filter(|word| has_failed && word.len() < 4096)
        .map(|word| (workdir.join(word), false));
    offers.extend(files(
        view,
        workdir,
        named.chain(traced.files.iter().map(|(path, is_write)| (path.clone(), *is_write))),
    ));
    if !offers.is_empty() {
        say("the command reached for these, which are not granted. Add a flag only if it should have that:");
        offers.iter().take(MAX_LISTED).for_each(|offer| err(format_args!("  {offer}\n")));
        if offers.len() > MAX_LISTED {
            err(format_args!("  and {} more\n", offers.len() - MAX_LISTED));
        }
    } else if flags.trace_files {
        say("the command asked for no file that a grant would change");
    } else if has_failed && !ending.was_denied && std::io::stderr().is_terminal() {
        say("if a file was missing or read-only, --trace-files names the --read or --write to add");
    }
}

fn files(view: &View, workdir: &Path, asked: impl Iterator<Item = (PathBuf, bool)>) -> Vec<String> {
    let mut wanted = BTreeMap::new();
    for (path, is_write) in asked.filter(|(path, _)| !IGNORED.iter().any(|tree| path.starts_with(tree))) {
        // A new file takes its directory.
        let existing =
            path.canonicalize().ok().or_else(|| path.parent().filter(|_| is_write)?.canonicalize().ok());
        let Some(real) = existing.filter(|real| {
            (real.is_file() || real.is_dir()) && !workdir.starts_with(real) && !view.home.starts_with(real)
        }) else {
            continue;
        };
        // The private home has dot files of its own, and the user's hold credentials.
        let is_dot_file = real
            .strip_prefix(&view.home)
            .is_ok_and(|below| below.as_os_str().as_encoded_bytes().starts_with(b"."));
        let is_lacking = match view.shows(&real) {
            true if SYSTEM.iter().any(|tree| real.starts_with(tree)) => false,
            true => is_write && !view.is_writable(&real) && !(path.is_dir() && real.is_dir()),
            false => {
                !is_dot_file
                    && real.parent().is_some_and(|parent| parent.parent().is_some())
                    && real != Path::new("/var/tmp")
            }
        };
        if is_lacking {
            *wanted.entry(real).or_insert(false) |= is_write;
        }
    }
    let is_covered = |path: &Path, is_write: bool| {
        path.ancestors().skip(1).any(|above| wanted.get(above).is_some_and(|writes| *writes >= is_write))
    };
    let outermost = wanted.iter().filter(|(path, is_write)| !is_covered(path, **is_write));
    outermost.map(|(path, is_write)| offer(if *is_write { "--write" } else { "--read" }, path)).collect()
}

fn offer(flag: &str, path: &Path) -> String {
    format!("{flag} {}", crate::output::shell_word(&path.to_string_lossy()))
}

/// The TCP ports that something listens on, on the host.
fn listening_ports() -> Vec<u16> {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
