//! What only a person may write.

use std::time::SystemTime;

use ipnet::IpNet;
use rusqlite::{Connection, params};

use super::{Error, Store, get, rows};
use crate::{Proposal, Reach, Status};

#[derive(Clone, Debug)]
pub enum Decision {
    /// The first step: public addresses.
    Approve,
    /// The second step: only these ranges.
    Pin(Vec<IpNet>),
    /// The second step: the endpoint becomes the user's own.
    Declare,
    Reject(String),
    Revoke,
}

pub struct HistoryEntry {
    pub time: SystemTime,
    pub who: String,
    pub action: String,
    pub detail: String,
}

impl Store {
    /// Decides on all of the proposals, or on none. The second step takes one proposal at a time.
    pub fn decide(&mut self, ids: &[i64], decision: &Decision, who: &str) -> Result<Vec<Proposal>, Error> {
        if ids.len() > 1 && matches!(decision, Decision::Pin(_) | Decision::Declare) {
            return Err(Error::Refused("the second approval is given to one proposal at a time".into()));
        }
        self.write_for_good(|connection| {
            let decide = |&id: &i64| {
                let mut proposal = get(connection, id)?;
                if let Some((action, detail)) = apply(&mut proposal, decision).map_err(Error::Refused)? {
                    rows::update(connection, &proposal)?;
                    connection.execute(
                        "INSERT INTO decisions (proposal, time, who, action, detail) VALUES (?, ?, ?, ?, ?)",
                        params![id, rows::millis(SystemTime::now()), who, action, detail],
                    )?;
                    clear_overflow(connection, id)?;
                }
                Ok(proposal)
            };
            ids.iter().map(decide).collect()
        })
    }

    /// Deletes proposals that grant nothing, with their history. They can be proposed again, under a new id.
    pub fn forget(&mut self, ids: &[i64]) -> Result<(), Error> {
        self.write_for_good(|connection| {
            for &id in ids {
                if get(connection, id)?.reach.is_some() {
                    return Err(Error::Refused(format!("proposal {id} is approved. Revoke it first")));
                }
                clear_overflow(connection, id)?;
                rows::delete(connection, id)?;
            }
            Ok(())
        })
    }

    /// SQLite drops the rest of a damaged write-ahead log without a word, which could undo a revocation. So the
    /// change moves on to the main file, and the log is emptied. If that fails, the log still has it.
    fn write_for_good<T>(
        &mut self,
        change: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = self.write(true, change)?;
        let _ = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        Ok(result)
    }

    /// Who decided what about a proposal, oldest first.
    pub fn history(&self, id: i64) -> Result<Vec<HistoryEntry>, Error> {
        let mut query = self
            .connection
            .prepare("SELECT time, who, action, detail FROM decisions WHERE proposal = ? ORDER BY id")?;
        let entries = query.query_map([id], |row| {
            Ok(HistoryEntry {
                time: rows::time(row.get(0)?),
                who: row.get(1)?,
                action: row.get(2)?,
                detail: row.get(3)?,
            })
        })?;
        Ok(entries.collect::<Result<_, _>>()?)
    }
}

fn clear_overflow(connection: &Connection, id: i64) -> rusqlite::Result<usize> {
    connection
        .execute("UPDATE scopes SET overflow = 0 WHERE id = (SELECT scope FROM proposals WHERE id = ?)", [id])
}

/// Returns the action and its detail for the history, unless nothing changed.
fn apply(proposal: &mut Proposal, decision: &Decision) -> Result<Option<(&'static str, String)>, String> {
    let (id, addresses) = (proposal.id, joined(&proposal.addresses));
    let (action, detail, reach) = match (decision, proposal.status) {
        (Decision::Approve, Status::Approved) => return Ok(None),
        (Decision::Approve, Status::NeedsAddress) => {
            return Err(format!(
                "proposal {id} has its first approval, and was refused at the private address {addresses}. \
                 To allow that, add --allow-ips CIDR or --declare; `outgate advisor show {id}` explains both"
            ));
        }
        (Decision::Approve, _) => ("approved", String::new(), Some(Reach::Public)),
        (Decision::Pin(_) | Decision::Declare, Status::Pending | Status::Rejected) => {
            return Err(format!(
                "proposal {id} needs its first approval before the second: outgate advisor approve {id}"
            ));
        }
        (Decision::Pin(_) | Decision::Declare, _) if proposal.addresses.is_empty() => {
            return Err(format!(
                "proposal {id} has not been refused at a private address, so there is none to approve. Let the program try again"
            ));
        }
        (Decision::Pin(ranges), _) if ranges.is_empty() => return Err("there is no address to pin".into()),
        (Decision::Pin(ranges), _) => ("pinned", joined(ranges), Some(Reach::Pinned(ranges.clone()))),
        (Decision::Declare, _) => ("declared", format!("seen at {addresses}"), Some(Reach::Declared)),
        (Decision::Reject(reason), _) => ("rejected", reason.clone(), None),
        (Decision::Revoke, _) if proposal.reach.is_none() => {
            return Err(format!("proposal {id} has no approval to revoke"));
        }
        (Decision::Revoke, _) => ("revoked", "its approval was revoked".into(), None),
    };
    if let Some(fault) = reach.as_ref().and_then(|reach| proposal.wish.fault(reach)) {
        return Err(format!("proposal {id} would not apply: {fault}"));
    }
    if matches!(reach, None | Some(Reach::Public)) {
        proposal.addresses.clear();
    }
    (proposal.status, proposal.reason) = match reach {
        Some(_) => (Status::Approved, String::new()),
        None => (Status::Rejected, detail.clone()),
    };
    proposal.reach = reach;
    Ok(Some((action, detail)))
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
