//! `outgate advisor`: what a person does with proposals.

mod export;
mod outcome;
mod review;
mod show;

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use ipnet::IpNet;
use outgate_advisor::{Decision, Error, Proposal, Scope, Status, Store};
use outgate_audit::inert;
use outgate_policy::{Policy, parse_allowed_ip};

use self::outcome::{Exports, caveats, outcome};
use crate::output::{count, out, say};
use crate::policies::Sources;
use crate::runs::{self, Request, Run};
use crate::state;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the proposals of every project, oldest first
    #[command(after_help = "Example:\n  outgate advisor list --json")]
    List {
        /// Print an array of objects
        #[arg(long)]
        json: bool,
    },
    /// Show a proposal, the rule that it adds, and who decided what
    #[command(after_help = "Example:\n  outgate advisor show 7")]
    Show { id: i64 },
    /// Let a proposal reach public addresses, or with a flag, as a second step, private ones
    #[command(
        after_help = "Examples:\n  outgate advisor approve 7\n  outgate advisor approve 7 --allow-ips 10.0.1.0/24"
    )]
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
        /// Second step: admit only these addresses
        #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_allowed_ip)]
        allow_ips: Vec<IpNet>,
        /// Second step: adopt the endpoint as your own, wherever its name points
        #[arg(long, conflicts_with = "allow_ips")]
        declare: bool,
    },
    /// Turn proposals down
    #[command(after_help = "Example:\n  outgate advisor reject 7 --reason 'use the mirror'")]
    Reject {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
        /// Why, for the agent to read
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Take approvals back, and close the connections that relied on them
    #[command(after_help = "Example:\n  outgate advisor revoke 7")]
    Revoke {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
    },
    /// Delete proposals that grant nothing
    #[command(after_help = "Example:\n  outgate advisor forget --all")]
    Forget {
        #[arg(required_unless_present = "all", value_name = "ID")]
        ids: Vec<i64>,
        /// All that are pending for the project in this directory
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
    /// Decide on proposals as they come, in a full-screen view
    #[command(after_help = "Example:\n  outgate advisor review")]
    Review,
    /// Print a policy with its approvals added
    #[command(after_help = "Example:\n  outgate advisor export --policy policy.yaml")]
    Export(export::Flags),
}

pub fn advisor(command: &Command) -> Result<u8> {
    if env::var_os("OUTGATE_SANDBOX").is_some() {
        say(
            "proposals are decided outside the sandbox. From here, propose a rule at http://policy.local/v1/proposals",
        );
        return Ok(1);
    }
    act(command, &state::directory()?).map(|()| 0).or_else(|error| {
        say(format_args!("{error:#}"));
        Ok(1)
    })
}

fn act(command: &Command, state: &Path) -> Result<()> {
    let store = Store::open(state)?;
    let (ids, decision) = match command {
        Command::List { json } => return show::list(store.as_ref(), *json),
        Command::Show { id } => return show::one(&store.ok_or(Error::Unknown(*id))?, *id),
        Command::Review => return review::review(state),
        Command::Export(flags) => return export::export(store.as_ref(), flags),
        Command::Approve { ids, declare: true, .. } => (ids.clone(), Decision::Declare),
        Command::Approve { ids, allow_ips, .. } if !allow_ips.is_empty() => {
            (ids.clone(), Decision::Pin(allow_ips.clone()))
        }
        Command::Approve { ids, .. } => (ids.clone(), Decision::Approve),
        Command::Revoke { ids } => (ids.clone(), Decision::Revoke),
        Command::Reject { ids, reason } => (ids.clone(), Decision::Reject(reason.clone())),
        Command::Forget { ids, all } => {
            let ids = if *all { pending_here(store.as_ref())? } else { ids.clone() };
            store.ok_or(Error::Unknown(ids[0]))?.forget(&ids)?;
            out(format_args!("Forgot {}.\n", count(ids.len(), "proposal")));
            return Ok(());
        }
    };
    let mut store = store.ok_or(Error::Unknown(ids[0]))?;
    let mut exports = Exports::default();
    for after in decide(&mut store, state, &ids, &decision)? {
        out(format_args!("{}\n", inert(&outcome(&after))));
        if after.reach.is_some() {
            out(show::rule(&after.rule()));
        }
        caveats(&after, &mut exports).iter().for_each(say);
    }
    Ok(())
}

/// What a scope's files say now.
fn policy_of(scope: &Scope) -> Option<Policy> {
    let files: Vec<_> = scope.policies.iter().filter(|path| path.is_file()).cloned().collect();
    Sources::read(&files, &[]).ok()?.compile().policy
}

fn all(store: Option<&Store>) -> Result<Vec<Proposal>, Error> {
    store.map_or(Ok(Vec::new()), Store::all)
}

/// Every proposal but the pending ones that their policy files have come to allow.
fn listed(store: Option<&Store>) -> Result<Vec<Proposal>, Error> {
    let (mut proposals, mut policies) = (all(store)?, HashMap::new());
    proposals.retain(|proposal| {
        proposal.status != Status::Pending || {
            let policy = policies.entry(proposal.scope.clone()).or_insert_with_key(policy_of);
            !policy.as_ref().is_some_and(|policy| proposal.is_moot(policy))
        }
    });
    Ok(proposals)
}

fn pending_here(store: Option<&Store>) -> Result<Vec<i64>> {
    let (all, project) = (all(store)?, state::project()?);
    let pending =
        all.iter().filter(|proposal| proposal.status == Status::Pending && proposal.scope.project == project);
    match pending.map(|proposal| proposal.id).collect::<Vec<_>>() {
        none if none.is_empty() => bail!("the project in this directory has no pending proposal"),
        ids => Ok(ids),
    }
}

/// Records a decision, and returns once running sandboxes have it in force. One that is stopped, and so
/// does not answer, carries no traffic either.
fn decide(store: &mut Store, state: &Path, ids: &[i64], decision: &Decision) -> Result<Vec<Proposal>, Error> {
    let name = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|variable| env::var(variable).ok());
    let who = format!("{} (uid {})", name.as_deref().unwrap_or("-"), rustix::process::getuid().as_raw());
    let mut policies = HashMap::new();
    for proposal in ids.iter().filter(|_| matches!(decision, Decision::Approve)).map(|&id| store.get(id)) {
        let Proposal { id, wish, scope, .. } = proposal?;
        if policies
            .entry(scope)
            .or_insert_with_key(policy_of)
            .as_ref()
            .is_some_and(|policy| wish.is_outdated(policy))
        {
            let reason = format!(
                "proposal {id} would bypass the request rules that {} has gained since. Let the program try again, and approve the new proposal",
                wish.to
            );
            return Err(Error::Refused(reason));
        }
    }
    let decided = store.decide(ids, decision, &who)?;
    let is_affected = |run: &Run| {
        let project = run.describe().map(|description| PathBuf::from(description.project));
        run.is_running() && decided.iter().any(|proposal| Some(&proposal.scope.project) == project.as_ref())
    };
    runs::all(state)
        .iter()
        .filter(|run| is_affected(run))
        .for_each(|run| _ = run.ask(&Request::Sync, Duration::from_secs(1)));
    Ok(decided)
}
