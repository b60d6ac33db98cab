//! The `outgate` command: flags, wiring and what people read. Decisions are made in `outgate-policy`.

#![forbid(unsafe_code)]

mod advisor;
mod check;
mod company;
mod diff;
mod doctor;
mod explain;
mod init;
mod live;
mod log;
mod manual;
mod output;
mod policies;
mod presets;
mod reload;
mod replay;
mod run;
mod runs;
mod schema;
mod serve;
mod settings;
mod state;
mod test;
mod trial;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::settings::Settings;

/// What `run` exits with when outgate itself fails, as `env` does.
const RUN_FAILED: u8 = 125;
const USAGE: u8 = 2;

/// Run an untrusted program in a sandbox whose only way out is a policy.
#[derive(Parser)]
#[command(name = "outgate", version, args_override_self = true)]
#[command(
    after_help = "Example:\n  outgate init\n  outgate run --policy outgate.yaml --preset claude -- claude"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command in the sandbox
    #[command(
        after_help = "Example:\n  outgate run --policy policy.yaml -- curl https://mcp.corp.example.com:8443/"
    )]
    Run(Box<run::Flags>),
    /// Write a first policy for the project in the working directory
    #[command(after_help = "Example:\n  outgate init")]
    Init(init::Flags),
    /// Say whether a connection would be allowed, by which rule, and what would fix it if not
    #[command(
        after_help = "Example:\n  outgate explain --policy policy.yaml --binary curl mcp.corp.example.com:8443"
    )]
    Explain(explain::Flags),
    /// Show the errors, warnings and risks in policy files
    #[command(after_help = "Example:\n  outgate check policy.yaml")]
    Check(check::Flags),
    /// Hold a policy to a list of expected decisions, offline
    #[command(after_help = "Example:\n  outgate test --policy policy.yaml cases.yaml")]
    Test(test::Flags),
    /// Say what a change of policy makes reachable, and what it no longer does
    #[command(after_help = "Example:\n  outgate diff --fail-on-widen policy.yaml new.yaml")]
    Diff(diff::Flags),
    /// Show which recorded decisions a policy would change, and which of its rules were never used
    #[command(after_help = "Example:\n  outgate replay --policy new.yaml decisions.jsonl")]
    Replay(replay::Flags),
    /// Print a JSON Schema of the policy format, for editors
    #[command(after_help = "Example:\n  outgate schema > outgate.schema.json")]
    Schema(schema::Flags),
    /// List the built-in policies, or print one
    #[command(after_help = "Example:\n  outgate preset github > policy.yaml")]
    Preset(presets::Flags),
    /// Decide on the rules that denials have proposed
    #[command(subcommand, after_help = "Example:\n  outgate advisor review")]
    Advisor(advisor::Command),
    /// Show a run's decisions
    #[command(after_help = "Example:\n  outgate log --follow --denied")]
    Log(log::Flags),
    /// Have running sandboxes read their policy files again, and show what changed
    #[command(after_help = "Example:\n  outgate reload")]
    Reload(reload::Flags),
    /// Enforce a policy as a standalone HTTP proxy, where no sandbox can run
    #[command(
        after_help = "Example:\n  outgate serve --policy policy.yaml --listen 127.0.0.1:3128 --ignore-binaries"
    )]
    Serve(Box<serve::Flags>),
    /// Say what this machine lacks to run a sandbox, and how to fix it
    #[command(after_help = "Example:\n  outgate doctor")]
    Doctor(doctor::Flags),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  outgate completions bash > outgate.bash")]
    Completions(manual::Flags),
    /// Print the manual page
    #[command(after_help = "Example:\n  outgate man > outgate.1")]
    Man,
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == outgate_guardrails::WORKER_ARGUMENT) {
        return ExitCode::from(u8::from(outgate_guardrails::work().is_err()));
    }
    let is_run = std::env::args_os().nth(1).is_some_and(|command| command == "run");
    let failure = if is_run { RUN_FAILED } else { USAGE };
    let cli = match Cli::try_parse().map_err(output::without_secret) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { failure } else { 0 });
        }
    };
    let result = with_settings(cli.command).and_then(|command| match &command {
        Command::Run(flags) => run::run(flags),
        Command::Explain(flags) => explain::explain(flags),
        Command::Check(flags) => Ok(check::check(flags)),
        Command::Test(flags) => test::test(flags),
        Command::Diff(flags) => diff::diff(flags),
        Command::Replay(flags) => replay::replay(flags),
        Command::Schema(flags) => Ok(schema::schema(flags)),
        Command::Preset(flags) => presets::preset(flags),
        Command::Advisor(command) => advisor::advisor(command),
        Command::Log(flags) => log::log(flags),
        Command::Reload(flags) => reload::reload(flags),
        Command::Serve(flags) => serve::serve(flags),
        Command::Doctor(flags) => doctor::doctor(flags),
        Command::Init(flags) => init::init(flags),
        Command::Completions(flags) => Ok(manual::completions(flags, Cli::command())),
        Command::Man => manual::man(built(Cli::command())),
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        if let Some(fix) = error.downcast_ref().and_then(doctor::fix) {
            output::err(format_args!("The command was not run.\n\n{fix}\n"));
        }
        failure
    }))
}

/// Parses the command line again, with what the settings add ahead of it.
fn with_settings(mut command: Command) -> Result<Command> {
    let (name, flags, program) = match &command {
        Command::Run(flags) => ("run", &flags.settings, Some(Path::new(&flags.command[0]))),
        Command::Explain(flags) => ("explain", &flags.settings, flags.binaries.last().map(AsRef::as_ref)),
        _ => return Ok(command),
    };
    let definition = |name| {
        built(Cli::command().find_subcommand(name).cloned().unwrap_or_default().disable_help_flag(true))
    };
    let settings = Settings::load(flags, program, || (definition("run"), definition(name)))?;
    if !settings.arguments.is_empty() {
        let mut arguments: Vec<_> = std::env::args_os().collect();
        arguments.splice(2..2, settings.arguments);
        command = Cli::try_parse_from(arguments).map_err(settings::first_line)?.command;
    }
    if let Command::Run(flags) = &mut command {
        flags.governing = settings.governing;
    }
    Ok(command)
}

/// A command's flags are defined only once it is built, so that a start pays for one command alone.
fn built(mut command: clap::Command) -> clap::Command {
    command.build();
    command
}
