//! `outgate run`: plans the sandbox, starts it, serves its connections and reports at the end.

mod advise;
mod agents;
mod api;
mod control;
mod inspection;
mod learn;
mod missing;
mod plan;
mod publish;
pub mod report;
mod serve;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use outgate_advisor::Scope;
use outgate_audit::Audit;
use outgate_policy::Policy;
use outgate_proxy::{BLOCKING_THREADS, Gate};
use outgate_sandbox::{Namespaces, Outcome, Running};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::runtime::{Builder, Runtime};

use self::advise::Advisor;
use self::plan::Plan;
use self::publish::{Mapping, Published};
use self::serve::Server;
use crate::live::LivePolicy;
use crate::output::say;
use crate::runs::Registration;
use crate::{company, policies, runs, settings};

/// The status for `--fail-on-denial`: EX_NOPERM.
const DENIED: u8 = 77;
/// How long the store stays closed if nothing connects, so that a short command need not wait for it.
const UNHURRIED: Duration = Duration::from_millis(2);

#[derive(clap::Args, Default)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    #[command(flatten)]
    inspection: inspection::Flags,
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
    /// Let public destinations through, and add them to this policy file as proposed
    #[arg(long, value_name = "FILE")]
    learn: Option<PathBuf>,
    /// Hold a denied connection until its proposal is decided, for 60 seconds unless given
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, require_equals = true, default_missing_value = "60")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    ask: Option<u64>,
    /// Exit with 77 if the command succeeds although something was denied
    #[arg(long)]
    fail_on_denial: bool,
    /// Afterwards, name the --read and --write that would give the command the files it asked for
    #[arg(long)]
    trace_files: bool,
    #[command(flatten)]
    pub settings: settings::Flags,
    /// The files that the settings name, which the command must not change.
    #[arg(skip)]
    pub governing: Vec<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Flags {
    /// The name in each `--env`, and its value if it has one.
    fn variables(&self) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
        self.env.iter().map(|variable| {
            let mut parts = variable.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            (parts.next().unwrap_or_default(), parts.next())
        })
    }
}

pub fn run(flags: &Flags) -> Result<u8> {
    // A fault in the flags or the policy is reported first.
    let namespaces = Namespaces::create();
    let mut sources = flags.policy.read("run")?;
    sources.any_public = flags.learn.is_some().then_some(learn::RULE);
    let policy = sources.load()?;
    company::check_flags(sources.guardrails.as_ref(), || describe(flags, &policy))?;
    let egress =
        Arc::new(flags.policy.proxy.egress(flags.publish.iter().map(|mapping| mapping.host).collect())?);
    company::check_host_ports(&egress, &flags.policy.host_ports)?;
    let (mut plan, prepared) = Plan::new(flags, &policy)?;
    let view = &plan.sandbox.view;
    report::notes(&view.notes);
    agents::notes(flags, &policy).into_iter().for_each(say);
    let published = Published::bind(&flags.publish)?;

    let building = namespaces?.build(&plan.sandbox)?;
    let scope = Scope::new(&plan.workdir, &flags.policy.files);
    let (inspector, trust) = prepared.finish(&plan.state, &scope, &view.home)?;
    let command =
        flags.command.iter().take(32).map(|word| format!("{:.200}", word.to_string_lossy())).collect();
    let register = || {
        Registration::new(&plan.state, &plan.workdir, command)
            .with_context(|| format!("could not record the run in {}", plan.state.display()))
    };
    let environment = plan.environment(trust.variables);
    let (started, mut registration) =
        building.start(flags.command.clone(), environment, trust.files, register)?;

    // The command is starting, and its first connection waits for what follows.
    raise_descriptor_limit();
    runs::prune(&plan.state);
    let [own, named] = registration.count_unwritten();
    let mut audit = Audit::new(terminal_is_raw);
    audit.log_to("the run's own log".into(), registration.log(), own);
    if let Some((path, file)) = flags.log.as_ref().zip(plan.log.take()) {
        audit.log_to(format!("the log {}", path.display()), file, named);
    }
    let gate = Arc::new(Gate::new(policy, audit.into(), inspector, egress));
    let live = Arc::new(LivePolicy::new(gate.clone(), sources, view.writable_trees()));
    let start_advisor = {
        let (gate, live, state) = (gate.clone(), live.clone(), plan.state.clone());
        let (ask, learns) = (flags.ask.map(Duration::from_secs), flags.learn.is_some());
        move || Advisor::start(&gate, &live, &state, scope, ask, learns)
    };
    // A draft is written even if nothing connects.
    let mut advisor = flags.learn.as_ref().map(|_| start_advisor.clone()()).transpose()?;

    let runtime = runtime()?;
    let (job, git, trace, outcome) = runtime.block_on(async {
        let Running { mut job, capture, sockets, dns_udp, dns_tcp, git } = started.attach()?;
        let trace = capture.trace.clone();
        published.serve(&gate, &sockets)?;
        tokio::spawn(live.clone().watch());
        let serving = async {
            let first = tokio::select! {
                first = capture.next() => match first? {
                    None => return Ok(()),
                    first => first,
                },
                _ = dns_udp.readable() => None,
                () = tokio::time::sleep(UNHURRIED) => None,
            };
            // Another process may hold the store's lock, and signals must pass meanwhile.
            let advisor = match &mut advisor {
                Some(advisor) => advisor,
                none => none.insert(tokio::task::spawn_blocking(start_advisor).await??),
            };
            let control = registration.control.take();
            control.map(|listener| tokio::spawn(control::serve(listener, live.clone(), advisor.clone())));
            let server = Server::new(&gate, advisor, &flags.policy.host_ports);
            server.start(first, capture, dns_udp, dns_tcp).await?
        };
        let outcome = tokio::select! {
            outcome = job.wait() => outcome,
            Err(error) = serving => Err(error),
        };
        if outcome.is_ok()
            && job.unless_signalled(gate.relay.flush()).await.is_none_or(|flushed| flushed.is_err())
        {
            say("a server did not take all that the command had sent before it ended");
        }
        anyhow::Ok((job, git, trace, outcome))
    })?;
    // A lookup that is still waiting for its resolver is not waited for.
    runtime.shutdown_background();

    let advisor = advisor.as_ref();
    advisor.inspect(|advisor| advisor.session.finish());
    report::decisions(&gate.audit, advisor.map_or(0, |advisor| advisor.waiting()));
    report::changes(&live, &git);
    let outcome = outcome.context("lost hold of the sandbox, and ended it")?;
    if let Some((advisor, path)) = advisor.zip(flags.learn.as_ref()) {
        advisor.learned.iter().try_for_each(|learned| learned.write(path, &advisor.session.proposals()))?;
    }
    drop(registration);
    if let Outcome::Ended(status) = &outcome {
        let ending = missing::Ending { status: status.code(), was_denied: gate.audit.total("denied") > 0 };
        missing::report(flags, view, &plan.workdir, &trace.take(), ending);
    }
    match outcome {
        Outcome::Ended(status) => Ok(match job.finish(status) {
            0 if flags.fail_on_denial && gate.audit.total("denied") > 0 => DENIED,
            status => status,
        }),
        Outcome::NotExecuted(error) => Ok(report::not_executed(&flags.command[0], &error, view)),
    }
}

pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build()
}

/// Each tunnel takes two descriptors. A command that has started keeps the limit that it had.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// The input for `deny_flags`. The paths include the policy's.
fn describe(flags: &Flags, policy: &Policy) -> serde_json::Value {
    let (files, workdir) = (policy.filesystem(), crate::state::project().ok());
    let names = flags.variables().map(|(name, _)| name.to_string_lossy());
    let more = serde_json::json!({
        "secret": company::secrets(&flags.inspection.secrets),
        "ca": company::paths(&flags.inspection.authorities),
        "log": company::paths(&flags.log),
        "read": company::paths(flags.read.iter().chain(&files.read_only)),
        "write": company::paths(flags.write.iter().chain(&files.read_write).chain(workdir.iter().filter(|_| files.include_workdir))),
        "socket": company::paths(&flags.sockets),
        "ssh_agent": flags.ssh_agent,
        "env": names.collect::<Vec<_>>(),
        "publish": flags.publish.iter().map(|mapping| mapping.host).collect::<Vec<_>>(),
        "learn": flags.learn.is_some(),
        "ask": flags.ask.is_some(),
        "command": flags.command.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>(),
    });
    company::describe(&flags.policy, more)
}

/// Runs a command that does nothing, with the defaults.
pub fn trial() -> Result<()> {
    let flags = Flags { command: vec!["true".into()], ..Flags::default() };
    let (namespaces, policy) = (Namespaces::create()?, flags.policy.read("run")?.load()?);
    let (plan, prepared) = Plan::new(&flags, &policy)?;
    let building = namespaces.build(&plan.sandbox)?;
    let (_, trust) =
        prepared.finish(&plan.state, &Scope::new(&plan.workdir, &[]), &plan.sandbox.view.home)?;
    building.start(flags.command, plan.environment(trust.variables), trust.files, || anyhow::Ok(())).map(drop)
}

/// A full-screen program has the terminal, and a line written now would wreck its display.
fn terminal_is_raw() -> bool {
    tcgetattr(std::io::stderr()).is_ok_and(|terminal| !terminal.local_modes.contains(LocalModes::ICANON))
}
