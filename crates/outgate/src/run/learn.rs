//! `--learn`: drafts a policy from the destinations that no rule covered.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use outgate_advisor::{Proposal, Reach, Status, Wish, merge, replace_file};
use outgate_audit::Actor;
use outgate_policy::{Destination, Grant};

use crate::output::{count, say};
use crate::policies::read_file;

/// The name of the grant that lets public destinations through.
pub const RULE: &str = "--learn";
const MAX_RULES: usize = 1000;
const HEADER: &str = "\
# Drafted by outgate. The sandboxed program chose these hosts, so read them before you use this file.
# `advisor_proposed` keeps an endpoint off private addresses.
version: 1
";

pub fn is_by(grant: &Grant) -> bool {
    grant.source() == RULE
}

/// The rules so far, and whether there were more than fit.
#[derive(Default)]
pub struct Learned(Mutex<(Vec<Wish>, bool)>);

impl Learned {
    pub fn add(&self, actor: &Actor, to: &Destination) {
        let (wishes, is_full) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match Wish::of(actor, to, Vec::new()).filter(|wish| !wishes.contains(wish)) {
            Some(_) if wishes.len() == MAX_RULES => *is_full = true,
            wish => wishes.extend(wish),
        }
    }

    /// Adds the rules to the file, but for those that were rejected. Call it once nothing runs inside.
    pub fn write(&self, path: &Path, proposals: &[Proposal]) -> Result<()> {
        let (wishes, is_full) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for rejected in proposals.iter().filter(|proposal| proposal.status == Status::Rejected) {
            for wish in wishes.extract_if(.., |wish| wish.to == rejected.wish.to) {
                say(format_args!(
                    "{} was asked for, and is not drafted, since proposal {} was rejected",
                    wish.to, rejected.id
                ));
            }
        }
        replace_file(path, &draft(path, wishes)?)
            .with_context(|| format!("could not write the draft {}", path.display()))?;
        say(format_args!(
            "drafted {} in {}, marked as proposed",
            count(wishes.len(), "rule"),
            path.display()
        ));
        if *is_full {
            say("there were more destinations than one run drafts");
        }
        Ok(())
    }
}

/// What the file holds, with these rules added.
pub fn draft(path: &Path, wishes: &[Wish]) -> Result<String> {
    let rules: Vec<_> = wishes.iter().map(|wish| wish.rule(&Reach::Public)).collect();
    let merged = || -> Result<String> {
        anyhow::ensure!(path.is_file(), "it is not a regular file");
        let text = String::from_utf8(read_file(path)?)?;
        Ok(merge(if text.trim().is_empty() { HEADER } else { &text }, &rules)?)
    };
    merged().with_context(|| format!("--learn cannot add to {}", path.display()))
}
