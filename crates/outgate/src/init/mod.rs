//! `outgate init`: a first policy for the project in the working directory.
//!
//! A project's files are not the user's word, so a host is declared only if the user says so.

mod find;
mod managers;
mod url;

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use outgate_advisor::document;
use outgate_audit::inert;
use outgate_policy::{Class, Host, classify};
use serde_json::json;

use self::find::{Found, Purpose};
use crate::output::{count, err, out, say, shell_word};
use crate::{settings, state};

/// A project with more hosts than this is not one that a short policy can describe.
const MAX_HOSTS: usize = 40;

#[derive(clap::Args)]
pub struct Flags {
    /// Where to write the policy; - is standard output. An existing file is never replaced
    #[arg(short, long, value_name = "FILE", default_value = "outgate.yaml")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Declare,
    Propose,
}

pub fn init(flags: &Flags) -> Result<u8> {
    let (project, to_stdout) = (state::project()?, flags.output.as_os_str() == "-");
    if !to_stdout && flags.output.symlink_metadata().is_ok() {
        say(format_args!(
            "{} exists already. Name another file with --output, or print with --output -",
            flags.output.display()
        ));
        return Ok(1);
    }
    let mut found = find::in_project(&project);
    let mirrors = managers::add_registries(&project, &mut found);
    let mut chosen = Vec::new();
    for host in usable(found) {
        chosen.extend(choose(&host)?.map(|choice| (host, choice)));
    }
    let policy = policy(&chosen);
    if to_stdout {
        out(policy);
        return Ok(0);
    }
    let written = File::create_new(&flags.output).and_then(|mut file| file.write_all(policy.as_bytes()));
    written.with_context(|| format!("could not write {}", flags.output.display()))?;
    let proposed = chosen.iter().filter(|(_, choice)| *choice == Choice::Propose).count();
    out(inert(&format!(
        "Wrote {}: {}, {proposed} of them proposed.",
        flags.output.display(),
        count(chosen.len(), "host")
    )));
    out(next_steps(&project, &flags.output, &mirrors));
    if mirrors.iter().any(|(_, value)| value.contains(url::HIDDEN)) {
        out(format_args!(
            "\n{} stands for a part of a mirror's URL that may be a token. The command can read whatever you put there.\n",
            url::HIDDEN
        ));
    }
    Ok(0)
}

/// Leaves out, with a word, what no rule could allow.
fn usable(mut found: Vec<Found>) -> Vec<Found> {
    found.retain(|Found { to, source, .. }| {
        if to.host.is_local() {
            say(format_args!(
                "{to} ({source}) is on this machine, which takes --host-port {} instead of a rule",
                to.port
            ));
        }
        !to.host.is_local()
            && !matches!(to.host, Host::Ip(ip) if matches!(classify(ip, &[]), Class::Forbidden(_)))
    });
    if found.len() > MAX_HOSTS {
        say(format_args!("the project names {} hosts, and only the first {MAX_HOSTS} are used", found.len()));
        found.truncate(MAX_HOSTS);
    }
    found
}

fn choose(Found { to, source, .. }: &Found) -> Result<Option<Choice>> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(Some(Choice::Propose));
    }
    loop {
        err(format_args!(
            "{to} (from {source})\n  [d]eclare (may be private), [p]ropose (public only) or [s]kip? [p] "
        ));
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            bail!("there was no answer, so nothing was written");
        }
        match answer.trim().to_lowercase().as_str() {
            "d" | "declare" => return Ok(Some(Choice::Declare)),
            "" | "p" | "propose" => return Ok(Some(Choice::Propose)),
            "s" | "skip" => return Ok(None),
            _ => {}
        }
    }
}

fn policy(chosen: &[(Found, Choice)]) -> String {
    let mut text = String::from(
        "# What a sandbox for this project may reach. The project directory is writable.\n\
         # A declared host may resolve to a private address. One with `advisor_proposed` may not,\n\
         # until you approve that in `outgate advisor review`.\n\
         version: 1\n",
    );
    if chosen.is_empty() {
        return text
            + "# No hosts were chosen. `outgate advisor review` shows those that a run asks for.\nnetwork_policies: {}\n";
    }
    text += "network_policies:\n";
    let git = managers::trusted_program("git")
        .and_then(|path| path.canonicalize().ok())
        .unwrap_or_else(|| "/usr/bin/git".into());
    let rules = [
        (Purpose::Git, "git", git.to_string_lossy(), "git, and the helpers and ssh that it starts."),
        (
            Purpose::Packages,
            "packages",
            "/**".into(),
            "Every program, since package managers are scripts that run other scripts.",
        ),
    ];
    for (purpose, key, program, why) in rules {
        let hosts: Vec<_> = chosen.iter().filter(|(found, _)| found.purpose == purpose).collect();
        if hosts.is_empty() {
            continue;
        }
        let _ = writeln!(text, "  {key}:\n    endpoints:");
        for (Found { to, source, .. }, choice) in hosts {
            let mark = if *choice == Choice::Propose { ", advisor_proposed: true" } else { "" };
            let _ = writeln!(text, "      - {{ host: \"{}\", port: {}{mark} }} # {source}", to.host, to.port);
        }
        let _ = write!(text, "    # {why}\n    binaries:\n      - {}", document(&json!({"path": program})));
    }
    text
}

/// The sandbox has a home of its own, so it learns of the user's mirrors through flags.
fn next_steps(project: &Path, policy: &Path, mirrors: &[managers::Mirror]) -> String {
    let mut section = json!({"policy": policy.to_string_lossy()});
    let mut flags = format!("--policy {}", shell_word(&policy.to_string_lossy()));
    for (flag, value) in mirrors {
        let _ = write!(flags, " --{flag} {}", shell_word(value));
        let earlier = section[flag].as_array().cloned().unwrap_or_default();
        section[flag] = earlier.into_iter().chain([json!(value)]).collect();
    }
    let settings = document(&json!({"projects": {project.to_string_lossy(): section}}));
    format!(
        "\n\nRun a command with it:\n\n  outgate run {flags} -- COMMAND\n\nTo leave the flags out in this directory, add this to {}:\n\n{}",
        inert(&settings::user_file().to_string_lossy()),
        settings.lines().map(|line| format!("  {line}\n")).collect::<String>()
    )
}
