//! What a sandbox may write: new proposals and their counts. Nothing here grants anything.

use std::time::SystemTime;

use outgate_policy::Policy;
use rusqlite::{Connection, params};
use serde_json::Value;

use super::{Error, Store, get, rows, select};
use crate::{Proposal, Reach, Scope, Sighting, Status, Wish, risk};

/// How many proposals of one scope may wait for a person. Earlier ones stay; later denials are counted.
const MAX_OPEN: usize = 100;
/// How many of those may be under one domain, so that a flood there leaves room for the rest.
const MAX_OPEN_IN_DOMAIN: usize = 25;
const MAX_ADDRESSES: usize = 16;

/// Some denials of one kind, or a proposal that the agent made itself.
pub struct Report {
    pub sighting: Sighting,
    pub count: u64,
    pub first_seen: SystemTime,
    pub last_seen: SystemTime,
    pub command: String,
    pub rule_name: String,
    pub intent: String,
}

impl Report {
    pub fn new(sighting: Sighting, command: String) -> Report {
        let now = SystemTime::now();
        Report {
            sighting,
            count: 0,
            first_seen: now,
            last_seen: now,
            command,
            rule_name: String::new(),
            intent: String::new(),
        }
    }
}

/// What became of a report.
#[derive(Default)]
pub struct Recorded {
    /// The proposals that it counts towards. Empty if there was no room.
    pub ids: Vec<i64>,
    /// It has given a person something new to decide.
    pub is_news: bool,
}

impl Store {
    /// `dropped` counts the denials that did not even fit into the batch.
    pub fn record(
        &mut self,
        scope: &Scope,
        policy: &Policy,
        reports: &[Report],
        dropped: i64,
    ) -> Result<Vec<Recorded>, Error> {
        self.write(false, |connection| {
            let key = rows::scope_key(scope);
            connection
                .execute("INSERT OR IGNORE INTO scopes (project, policies) VALUES (?, ?)", key.clone())?;
            let id = connection.query_row(
                "SELECT id FROM scopes WHERE project = ? AND policies = ?",
                key,
                |row| row.get(0),
            )?;
            let mut known = select(connection, "scope = ?", [id])?;
            if reports.iter().any(|report| !has_room(&known, &report.sighting.wish)) {
                known
                    .extract_if(.., |known| known.is_moot(policy))
                    .try_for_each(|moot| rows::delete(connection, moot.id))?;
            }
            let mut batch = Batch { connection, scope: id, policy, known, overflow: dropped };
            let recorded = reports.iter().map(|report| batch.record(report)).collect::<Result<_, _>>()?;
            connection.execute(
                "UPDATE scopes SET overflow = overflow + ?1 WHERE id = ?2 AND ?1 > 0",
                [batch.overflow, id],
            )?;
            Ok(recorded)
        })
    }
}

struct Batch<'a> {
    connection: &'a Connection,
    scope: i64,
    policy: &'a Policy,
    known: Vec<Proposal>,
    overflow: i64,
}

impl Batch<'_> {
    fn record(&mut self, report: &Report) -> Result<Recorded, Error> {
        let Sighting { wish, approved_for, .. } = &report.sighting;
        let places = |wanted: &dyn Fn(&Proposal) -> bool| -> Vec<usize> {
            self.known.iter().enumerate().filter(|(_, known)| wanted(known)).map(|(place, _)| place).collect()
        };
        // The approval that matched may be for one of the caller's ancestors.
        let mut found = places(&|known| {
            let is_listed =
                approved_for.as_ref().is_some_and(|binaries| binaries.contains(&known.wish.binary));
            known.reach.is_some() && known.wish.to == wish.to && is_listed
        });
        if found.is_empty() {
            found = places(&|known| known.wish == *wish);
        }
        let mut recorded = Recorded::default();
        if found.is_empty() {
            // The user has approved such an endpoint once, so a flood must not keep it from its second step.
            let is_spared = approved_for.is_some()
                && self.known.iter().filter(|known| known.status.is_open()).count() < 2 * MAX_OPEN;
            if !is_spared && !has_room(&self.known, wish) {
                self.overflow += report.count as i64;
            } else if wish.fault(&Reach::Public).is_none() {
                found.push(self.known.len());
                self.known.push(self.insert(report)?);
                recorded.is_news = true;
            }
        }
        for place in found {
            let proposal = &mut self.known[place];
            let before = proposal.status;
            count(proposal, report);
            if proposal.status != before {
                proposal.risks = risk::risks(&proposal.wish, self.policy, &proposal.addresses);
            }
            rows::update(self.connection, proposal)?;
            recorded.is_news |= proposal.status != before;
            recorded.ids.push(proposal.id);
        }
        Ok(recorded)
    }

    fn insert(&self, report: &Report) -> Result<Proposal, Error> {
        let wish = &report.sighting.wish;
        let (restrictions, risks) =
            (Value::from(wish.restrictions.clone()), rows::list(&risk::risks(wish, self.policy, &[])));
        self.connection.execute(
            "INSERT INTO proposals (scope, host, port, binary, restrictions, status, first_seen, last_seen, risks, command, rule_name, intent)
             VALUES (?1, ?2, ?3, ?4, ?5, 'pending', ?6, ?6, ?7, ?8, '', '')",
            params![self.scope, wish.to.host.to_string(), wish.to.port, wish.binary, restrictions.to_string(), rows::millis(report.first_seen), risks, report.command],
        )?;
        get(self.connection, self.connection.last_insert_rowid())
    }
}

fn count(proposal: &mut Proposal, report: &Report) {
    proposal.count += report.count;
    proposal.last_seen = proposal.last_seen.max(report.last_seen);
    if proposal.rule_name.is_empty() {
        (proposal.rule_name, proposal.intent) = (report.rule_name.clone(), report.intent.clone());
    }
    let Sighting { private, approved_for, .. } = &report.sighting;
    // A denial from just before the second approval may arrive just after it.
    let private = private.filter(|ip| match &proposal.reach {
        Some(Reach::Declared) => false,
        Some(Reach::Pinned(ranges)) => {
            !ranges.iter().any(|range| range.contains(ip)) || !proposal.addresses.contains(ip)
        }
        _ => true,
    });
    let has_first_approval = proposal.reach.is_some() || approved_for.is_some();
    if proposal.status == Status::Rejected {
        return;
    }
    if let Some(ip) = private.filter(|ip| !proposal.addresses.contains(ip)) {
        proposal.addresses.drain(..proposal.addresses.len().saturating_sub(MAX_ADDRESSES - 1));
        proposal.addresses.push(ip);
    }
    if has_first_approval && private.is_some() {
        proposal.status = Status::NeedsAddress;
    } else if !has_first_approval && report.count > 0 {
        // The proposed endpoint that stood for the first approval may have left the policy.
        proposal.status = Status::Pending;
    }
}

/// Whether a scope with these proposals can take one more.
pub fn has_room(known: &[Proposal], wish: &Wish) -> bool {
    let open = || known.iter().filter(|known| known.status.is_open());
    let domain = |wish: &Wish| risk::domain(&wish.to.host.to_string()).to_owned();
    let own = domain(wish);
    open().count() < MAX_OPEN
        && open().filter(|known| domain(&known.wish) == own).count() < MAX_OPEN_IN_DOMAIN
}
