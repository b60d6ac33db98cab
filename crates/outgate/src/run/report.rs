//! What `run` tells the user before and after the command.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use outgate_audit::{Audit, inert};
use outgate_sandbox::{GitWatch, Note, View};

use crate::live::LivePolicy;
use crate::output::{count, err, say};
use crate::policies::which;

const MAX_LISTED: usize = 20;

pub fn notes(notes: &[Note]) {
    for note in notes {
        say(match note {
            Note::WorkdirWithheld(path) => format!(
                "the working directory {} is too broad to share unasked. Start in a project, or grant paths with --read and --write",
                path.display()
            ),
            Note::WorkdirNotGranted(path) => format!(
                "the policy's filesystem_policy does not grant the working directory {}. Add `include_workdir: true` or --write",
                path.display()
            ),
            Note::Missing(path) => format!("{} does not exist, so it is not granted", path.display()),
            Note::Private(path) => {
                format!("the sandbox has its own {}. Grant a path below it to share files", path.display())
            }
            Note::Unreadable(path) => format!(
                "the command runs unprivileged, and {} is not readable by others. Change its mode, or grant it with --write",
                path.display()
            ),
            Note::RepositoryAbove(path) => {
                format!(
                    "git will not find its repository from here. Start at the top, or add --write {}",
                    path.display()
                )
            }
            Note::RepositoryNotWritable(path) => {
                format!(
                    "git cannot commit in this worktree unless its repository is granted: --write {}",
                    path.display()
                )
            }
        });
    }
}

pub fn decisions(audit: &Audit, waiting: usize) {
    let (summary, losses) = audit.finish();
    err(summary);
    for (log, loss) in losses {
        say(format_args!("{log} lacks {}: {}", count(loss.items as usize, "record"), loss.cause));
    }
    if waiting > 0 {
        say(format_args!("`outgate advisor review` has {} to decide on", count(waiting, "proposal")));
    }
}

/// What changed during the run that governs the next one, or that git on the host would act on.
pub fn changes(live: &LivePolicy, git: &GitWatch) {
    for policy in live.unapplied() {
        say(format_args!(
            "the policy {} changed during the run. Read it before you use it again",
            policy.display()
        ));
    }
    let changes = git.changes();
    if !changes.paths.is_empty() {
        say("these changed during the run, and can make git run code. Read them before you run git there:");
        for path in changes.paths.iter().take(MAX_LISTED) {
            err(format_args!("  {}\n", inert(&path.to_string_lossy())));
        }
        if changes.paths.len() > MAX_LISTED {
            err(format_args!("  and {} more\n", changes.paths.len() - MAX_LISTED));
        }
    }
    if changes.cut_short {
        say("the writable directories were too large to search whole for new git repositories");
    }
}

/// Returns the exit status: 127 if the command was not found, else 126.
pub fn not_executed(program: &OsStr, error: &io::Error, view: &View) -> u8 {
    let name = program.display();
    if error.kind() != io::ErrorKind::NotFound {
        say(format_args!("could not run {name}: {error}"));
        return 126;
    }
    match which(Path::new(program)) {
        None => say(format_args!("{name}: command not found")),
        Some(path) if view.shows(&path) => {
            say(format_args!(
                "{name} is not found on the sandbox's PATH, or its interpreter is not granted with --read"
            ));
        }
        Some(path) => {
            let real = std::fs::canonicalize(&path).unwrap_or(path);
            say(format_args!("{name} is not found in the sandbox. Grant it with --read {}", real.display()));
        }
    }
    127
}
