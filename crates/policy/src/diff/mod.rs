//! Compares two policies by what they allow.
//!
//! Hosts, programs, addresses and each part of a request fall into classes that no rule of either policy can tell
//! apart. One example of each combination goes through the real matcher on both sides, so a change comes with its
//! proof. Combinations that only unchanged rules touch are skipped. Where the examples cannot cover everything, the
//! new policy counts as no wider only if it just drops allow rules and adds deny rules.

mod calls;
mod connections;
mod example;
mod facts;
mod files;
mod hosts;
mod live;
mod programs;
mod requests;
mod search;
mod split;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use example::{Example, Outcome};
pub use files::Baseline;

use crate::policy::Policy;
use connections::Comparison;

const OLD: usize = 0;
const NEW: usize = 1;

pub struct Diff {
    /// New private reach first, then in the order of [`Kind`].
    pub changes: Vec<Change>,
    /// No narrowing can have gone unseen. A widening never does: it is at least a [`Kind::MayBeWider`].
    pub is_complete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Wider,
    /// Nothing new was found, and it could not be ruled out.
    MayBeWider,
    Narrower,
    /// It has no bearing on what can be reached.
    Other,
}

/// Its text comes from the policies, and is not inert.
#[derive(Clone, Debug)]
pub struct Change {
    pub kind: Kind,
    /// What is gained or lost. For [`Kind::MayBeWider`], why that is not known.
    pub what: String,
    /// The host pattern and port, for a change to the network.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub programs: Vec<String>,
    /// Classes of address, each perhaps with a range.
    pub addresses: BTreeSet<String>,
    /// The connection itself is gained or lost, and not just something about it.
    is_connection: bool,
    /// That is so at a private address.
    pub is_private: bool,
    /// The file or directory, for a change to those.
    pub path: Option<PathBuf>,
    pub example: Option<Example>,
}

impl Diff {
    /// Guardrails play no part. The machine is taken to have no public subnet of its own.
    pub fn new(old: &Policy, new: &Policy, baseline: &Baseline) -> Self {
        let policies = [old, new];
        let mut comparison = Comparison::new(policies);
        let (places, doubts) = hosts::places(policies, &comparison.meanings, &mut comparison.sorter);
        places.iter().for_each(|place| comparison.compare(place));
        let is_complete = comparison.is_complete && doubts.is_empty();
        let mut changes = comparison.changes;
        changes.extend(doubts.into_iter().chain(files::compare(policies, baseline)));
        changes.sort_by_key(|change| (!change.is_new_private_reach(), change.kind));
        example::confirm(policies, &mut changes);
        Self { changes, is_complete }
    }

    /// Whether the new policy is proved to allow nothing that the old one does not.
    pub fn is_no_wider(&self) -> bool {
        self.changes.iter().all(|change| change.kind >= Kind::Narrower)
    }
}

impl Change {
    pub fn is_new_private_reach(&self) -> bool {
        self.kind == Kind::Wider && self.is_private
    }

    fn new(kind: Kind, what: &str) -> Self {
        Self {
            kind,
            what: what.into(),
            host: None,
            port: None,
            programs: Vec::new(),
            addresses: BTreeSet::new(),
            is_connection: false,
            is_private: false,
            path: None,
            example: None,
        }
    }

    fn at(kind: Kind, host: &str, port: u16, what: &str) -> Self {
        Self { host: Some(host.into()), port: Some(port), ..Self::new(kind, what) }
    }
}
