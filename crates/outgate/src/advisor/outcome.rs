//! What the user is told after a decision.

use std::collections::HashMap;
use std::path::PathBuf;

use ipnet::IpNet;
use outgate_advisor::{GUARDRAIL, Proposal, Reach, exported_keys};
use outgate_policy::{Class, classify};

use super::show;
use crate::policies::read_file;

pub fn outcome(proposal: &Proposal) -> String {
    let (id, binary, to) = (proposal.id, &proposal.wish.binary, &proposal.wish.to);
    match &proposal.reach {
        None => format!("Proposal {id} is rejected: {binary} may not reach {to} through it."),
        Some(Reach::Public) => {
            format!("Proposal {id} is approved: {binary} may reach {to} at public addresses.")
        }
        Some(Reach::Pinned(ranges)) => {
            format!("Proposal {id} is approved: {binary} may reach {to} at {} only.", show::joined(ranges))
        }
        Some(Reach::Declared) => {
            format!(
                "Proposal {id} is declared: {binary} may reach {to} at any address; it was seen at {}.",
                show::joined(&proposal.addresses)
            )
        }
    }
}

/// Why a decision may not have the effect that the user expects.
pub fn caveats(after: &Proposal, exports: &mut Exports) -> Vec<String> {
    let mut caveats = Vec::new();
    if let Some(Reach::Pinned(ranges)) = &after.reach {
        // A range admits a private address only if it is private from end to end.
        let is_private = |range: &&IpNet| {
            [range.network(), range.broadcast()].iter().all(|ip| classify(*ip, &[]) == Class::Private)
        };
        let admits = |ip: &&_| {
            ranges
                .iter()
                .filter(|range| is_private(range) || range.prefix_len() == range.max_prefix_len())
                .any(|range| range.contains(*ip))
        };
        caveats.extend(
            after
                .addresses
                .iter()
                .filter(|ip| !admits(ip))
                .map(|ip| format!("{ip} stays refused, since no wholly private range of these holds it")),
        );
    }
    let objects = |risk: &&String| match (risk.strip_prefix(GUARDRAIL), &after.reach) {
        (Some(rest), Some(Reach::Declared)) => rest.starts_with(" if declared"),
        (Some(rest), Some(Reach::Pinned(_))) => rest.starts_with(" if pinned"),
        (Some(rest), Some(Reach::Public)) => rest.starts_with(':'),
        _ => false,
    };
    caveats.extend(after.risks.iter().filter(objects).cloned());
    caveats.extend(exports.superseded(after));
    caveats
}

/// The names of the exported rules in each policy file, which is read once.
#[derive(Default)]
pub struct Exports(HashMap<PathBuf, Vec<String>>);

impl Exports {
    /// The rules that a proposal was exported as, and that say more than it does now.
    pub fn superseded(&mut self, proposal: &Proposal) -> Vec<String> {
        let (stem, current) = (proposal.wish.key_stem(), proposal.reach.as_ref().map(|_| proposal.rule().0));
        let mut found = Vec::new();
        for path in proposal.scope.policies.iter().filter(|path| path.is_file()) {
            let keys = self.0.entry(path.clone()).or_insert_with(|| {
                exported_keys(&String::from_utf8_lossy(&read_file(path).unwrap_or_default()))
            });
            for key in keys.iter().filter(|&key| key.starts_with(&stem) && Some(key) != current.as_ref()) {
                found.push(format!(
                    "{} still holds the exported rule {key}. Remove it there too",
                    path.display()
                ));
            }
        }
        found
    }
}
