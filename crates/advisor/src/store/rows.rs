//! Between a proposal and its row.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use outgate_policy::Destination;
use rusqlite::types::Type;
use rusqlite::{Connection, Error, Result, Row, params};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Proposal, Reach, Scope, Status, Wish};

pub fn scope_key(scope: &Scope) -> (&[u8], Vec<u8>) {
    let policies = scope.policies.iter().flat_map(|path| [path.as_os_str().as_bytes(), &[0]].concat());
    (scope.project.as_os_str().as_bytes(), policies.collect())
}

pub fn proposal(row: &Row) -> Result<Proposal> {
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    let policies: Vec<u8> = row.get("policies")?;
    let policies = policies.split(|&byte| byte == 0).filter(|bytes| !bytes.is_empty()).map(path).collect();
    let to = Destination { host: parse(&row.get::<_, String>("host")?)?, port: row.get("port")? };
    let status: String = row.get("status")?;
    let reach = match row.get::<_, Option<String>>("reach")?.as_deref() {
        Some("public") => Some(Reach::Public),
        Some("declared") => Some(Reach::Declared),
        // An empty list would restrict nothing.
        Some("pinned") => {
            Some(parsed_list(row, "allowed_ips")?).filter(|ranges| !ranges.is_empty()).map(Reach::Pinned)
        }
        _ => None,
    };
    Ok(Proposal {
        id: row.get("id")?,
        scope: Scope { project: path(&row.get::<_, Vec<u8>>("project")?), policies },
        wish: Wish { to, binary: row.get("binary")?, restrictions: json(row, "restrictions")? },
        status: Status::ALL
            .into_iter()
            .find(|known| known.as_str() == status)
            .ok_or_else(|| damaged(&status))?,
        reach,
        addresses: parsed_list(row, "addresses")?,
        count: row.get::<_, i64>("count")? as u64,
        first_seen: time(row.get("first_seen")?),
        last_seen: time(row.get("last_seen")?),
        risks: json(row, "risks")?,
        reason: row.get("reason")?,
        command: row.get("command")?,
        rule_name: row.get("rule_name")?,
        intent: row.get("intent")?,
    })
}

/// Writes back all that can change.
pub fn update(connection: &Connection, proposal: &Proposal) -> Result<()> {
    let (reach, ranges) = match &proposal.reach {
        None => (None, &[][..]),
        Some(Reach::Public) => (Some("public"), &[][..]),
        Some(Reach::Declared) => (Some("declared"), &[][..]),
        Some(Reach::Pinned(ranges)) => (Some("pinned"), &ranges[..]),
    };
    let Proposal { id, status, addresses, count, last_seen, reason, rule_name, intent, risks, .. } = proposal;
    connection.execute(
        "UPDATE proposals SET status = ?, reach = ?, allowed_ips = ?, addresses = ?, count = ?, last_seen = ?, reason = ?,
                rule_name = ?, intent = ?, risks = ? WHERE id = ?",
        params![status.as_str(), reach, list(ranges), list(addresses), *count as i64, millis(*last_seen), reason, rule_name, intent, list(risks), id],
    )?;
    Ok(())
}

/// With its history.
pub fn delete(connection: &Connection, id: i64) -> Result<()> {
    connection.execute("DELETE FROM decisions WHERE proposal = ?", [id])?;
    connection.execute("DELETE FROM proposals WHERE id = ?", [id]).map(drop)
}

pub fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Value>().to_string()
}

pub fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

pub fn time(millis: i64) -> SystemTime {
    // Within what a four-digit year can show.
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, 253_402_300_799_000) as u64)
}

fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    let text: String = row.get(column)?;
    serde_json::from_str(&text).map_err(|_| damaged(&text))
}

fn parsed_list<T: FromStr>(row: &Row, column: &str) -> Result<Vec<T>> {
    json::<Vec<String>>(row, column)?.iter().map(|text| parse(text)).collect()
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| damaged(text))
}

fn damaged(text: &str) -> Error {
    Error::FromSqlConversionFailure(0, Type::Text, format!("damaged value {text:.100?}").into())
}
