//! `outgate reload`: has running sandboxes read their policy files again.

use std::time::Duration;

use anyhow::Result;

use crate::output::{out, say};
use crate::runs::{self, Request, Run};
use crate::state;

#[derive(clap::Args)]
pub struct Flags {
    /// A run's id, or outgate's process id. Without it, the runs in this directory, or else the only one
    run: Option<String>,
    /// Show the difference, and apply nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn reload(flags: &Flags) -> Result<u8> {
    let running = runs::all(&state::directory()?).into_iter().filter(Run::is_running).collect();
    let runs = runs::select(running, flags.run.as_deref())?;
    if runs.is_empty() {
        say("no sandbox is running");
        return Ok(1);
    }
    if runs.len() > 1 && !runs[0].is_here() {
        say(
            "several sandboxes are running, and none in this directory. Name one; `outgate log --list` shows them",
        );
        return Ok(1);
    }
    let mut status = 0;
    for run in &runs {
        if runs.len() > 1 {
            out(format_args!("Run {}:\n", run.id));
        }
        match run.ask(&Request::Reload { dry_run: flags.dry_run }, Duration::from_secs(30)) {
            Ok(reply) => {
                out(&reply.text);
                status |= u8::from(!reply.is_ok);
            }
            Err(error) => {
                say(format_args!(
                    "run {} did not answer ({error}), so nothing was reloaded. If it is stopped, continue it first",
                    run.id
                ));
                status = 1;
            }
        }
    }
    Ok(status)
}
