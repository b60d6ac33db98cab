//! `outgate run`: plans the sandbox, starts it, serves its connections and reports at the end.

mod plan;
mod publish;
mod report;
mod serve;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use outgate_audit::Audit;
use outgate_proxy::Gate;
use outgate_sandbox::{Outcome, Running};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{LocalModes, tcgetattr};

use self::plan::Plan;
use self::publish::{Mapping, Published};
use crate::output::say;
use crate::policies;

#[derive(clap::Args, Default)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    /// Let the command read this file or directory
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the command read and write this file or directory
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let the command connect to this Unix socket of the host
    #[arg(long = "socket", value_name = "PATH")]
    sockets: Vec<PathBuf>,
    /// Let the command use the ssh-agent in $SSH_AUTH_SOCK
    #[arg(long)]
    ssh_agent: bool,
    /// Pass on an environment variable, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Offer a port of the sandbox on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<Mapping>,
    /// Append one OCSF JSON record for each decision to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(flags: &Flags) -> Result<u8> {
    let policy = flags.policy.load()?;
    let mut plan = Plan::new(flags, &policy)?;
    report::notes(&plan.view.notes);
    let published = Published::bind(&flags.publish)?;
    let started = plan.start(flags, &policy)?;

    // Each tunnel takes two descriptors. The command keeps the limit that it would have had.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let gate = Arc::new(Gate::new(policy, Audit::new(plan.log.take(), terminal_is_raw)));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(64).build()?;
    let (job, git, outcome) = runtime.block_on(async {
        let Running { job, capture, sockets, dns_udp, dns_tcp, git } = started.attach()?;
        published.serve(&gate, &sockets)?;
        let mut serving = serve::start(&gate, capture, dns_udp, dns_tcp);
        let outcome = tokio::select! {
            outcome = job.wait() => outcome,
            Ok(Err(error)) = &mut serving => Err(error),
        };
        if outcome.is_ok()
            && job.unless_signalled(gate.relay.flush()).await.is_none_or(|flushed| flushed.is_err())
        {
            say("a server did not take all that the command had sent before it ended");
        }
        anyhow::Ok((job, git, outcome))
    })?;
    // A lookup that is still waiting for its resolver is not waited for.
    runtime.shutdown_background();

    report::decisions(&gate.audit, flags.log.as_deref());
    report::changes(&plan, &git);
    match outcome.context("lost hold of the sandbox, and ended it")? {
        Outcome::Ended(status) => Ok(job.finish(status)),
        Outcome::NotExecuted(error) => Ok(report::not_executed(&flags.command[0], &error, &plan.view)),
    }
}

/// Runs a command that does nothing, with the defaults.
pub fn trial() -> Result<()> {
    let flags = Flags { command: vec!["true".into()], ..Flags::default() };
    let policy = flags.policy.load()?;
    drop(Plan::new(&flags, &policy)?.start(&flags, &policy)?);
    Ok(())
}

/// A full-screen program has the terminal, and a line written now would wreck its display.
fn terminal_is_raw() -> bool {
    tcgetattr(std::io::stderr()).is_ok_and(|terminal| !terminal.local_modes.contains(LocalModes::ICANON))
}
