//! `outgate advisor export`: approvals as policy, each with its origin.

use std::path::PathBuf;

use anyhow::{Context, Result};
use outgate_advisor::{Proposal, Scope, Store, merge, replace_file};

use super::outcome::Exports;
use crate::output::{count, out, say};
use crate::policies::read_file;
use crate::state;

#[derive(clap::Args)]
pub struct Flags {
    /// The policy files that the sandbox ran with. The approvals are added to the last
    #[arg(long = "policy", value_name = "FILE")]
    policies: Vec<PathBuf>,
    /// Change that file, instead of printing it
    #[arg(long, requires = "policies")]
    write: bool,
    /// The directory that the sandbox ran in, if not this one
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

pub fn export(store: Option<&Store>, flags: &Flags) -> Result<()> {
    let mut scope = Scope::new(&state::project()?, &flags.policies);
    if let Some(project) = &flags.project {
        scope.project =
            project.canonicalize().with_context(|| format!("could not find {}", project.display()))?;
    }
    let all = super::all(store)?;
    let (here, elsewhere): (Vec<_>, Vec<_>) =
        all.iter().filter(|proposal| proposal.reach.is_some()).partition(|proposal| proposal.scope == scope);
    let mut exports = Exports::default();
    all.iter()
        .filter(|proposal| proposal.scope == scope)
        .flat_map(|proposal| exports.superseded(proposal))
        .for_each(say);
    if here.is_empty() && !elsewhere.is_empty() {
        say(format_args!(
            "this directory has no approvals with these policy files. `outgate advisor show {}` names another set",
            elsewhere[0].id
        ));
    }
    let rules: Vec<_> = here.into_iter().map(Proposal::rule).collect();
    let Some(path) = flags.policies.last() else {
        out(merge("", &rules)?);
        return Ok(());
    };
    let merged = || -> Result<String> { Ok(merge(&String::from_utf8(read_file(path)?)?, &rules)?) };
    let merged = merged().with_context(|| format!("could not add to {}", path.display()))?;
    if flags.write {
        replace_file(path, &merged).with_context(|| format!("could not write {}", path.display()))?;
        say(format_args!("{} now holds {}", path.display(), count(rules.len(), "approval")));
    } else {
        out(merged);
    }
    Ok(())
}
