//! Proposals and decisions, in one SQLite file that all sandboxes and commands share.

mod decide;
mod record;
mod rows;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, TransactionBehavior};

pub use self::decide::{Decision, HistoryEntry};
pub use self::record::has_room;
pub(crate) use self::record::{Recorded, Report};
use crate::{Proposal, Scope};

const FILE: &str = "advisor.db";
/// The stored format, which is SQLite's `user_version`.
const FORMAT: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store {FILE} in outgate's state directory failed: {0}")]
    Database(rusqlite::Error),
    #[error("could not create the store {FILE} in outgate's state directory: {0}")]
    Create(io::Error),
    #[error("the store {FILE} has format {0}, and this outgate reads up to {FORMAT}. Upgrade outgate")]
    Newer(i64),
    #[error("there is no proposal {0}. `outgate advisor list` shows them")]
    Unknown(i64),
    /// The decision does not fit the proposal's status.
    #[error("{0}")]
    Refused(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        Error::Database(error)
    }
}

pub struct Store {
    connection: Connection,
    path: PathBuf,
    inode: u64,
}

impl Store {
    /// Opens the store in a state directory, if there is one.
    pub fn open(state: &Path) -> Result<Option<Store>, Error> {
        Store::open_within(state, BUSY_TIMEOUT)
    }

    /// `patience` is how long each operation waits for another process's lock.
    pub fn open_within(state: &Path, patience: Duration) -> Result<Option<Store>, Error> {
        let path = state.join(FILE);
        let Ok(file) = fs::metadata(&path) else { return Ok(None) };
        let connection = Connection::open_with_flags(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection.busy_timeout(patience)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            format @ ..FORMAT => Err(Error::Refused(format!(
                "{} is not a store of outgate's (format {format}). Move it away",
                path.display()
            ))),
            FORMAT => Ok(Some(Store { connection, path, inode: file.ino() })),
            newer => Err(Error::Newer(newer)),
        }
    }

    /// A new store is built under another name, so that nobody ever opens half of one.
    pub fn open_or_create(state: &Path) -> Result<Store, Error> {
        if let Some(store) = Store::open(state)? {
            return Ok(store);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(state).map_err(Error::Create)?;
        let directory = fs::File::open(state).map_err(Error::Create)?;
        directory.lock().map_err(Error::Create)?;
        if let Some(store) = Store::open(state)? {
            return Ok(store);
        }
        // SQLite would replay a removed store's log into the new one, approvals and all.
        for suffix in ["-wal", "-shm"] {
            let _ = fs::remove_file(state.join(FILE.to_owned() + suffix));
        }
        let draft = tempfile::NamedTempFile::new_in(state).map_err(Error::Create)?.into_temp_path();
        let connection = Connection::open(&draft)?;
        connection.execute_batch(&format!(
            "BEGIN; {} PRAGMA user_version = {FORMAT}; COMMIT;",
            include_str!("schema.sql")
        ))?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        drop(connection);
        draft.persist_noclobber(state.join(FILE)).map_err(|failed| Error::Create(failed.error))?;
        Store::open(state)?.ok_or_else(|| Error::Create(io::ErrorKind::NotFound.into()))
    }

    /// A number that changes when another connection has written. `None` if the file was removed or replaced.
    pub fn version(&self) -> Result<Option<i64>, Error> {
        if !fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            return Ok(None);
        }
        Ok(Some(self.connection.pragma_query_value(None, "data_version", |row| row.get(0))?))
    }

    /// Every project's proposals, oldest first.
    pub fn all(&self) -> Result<Vec<Proposal>, Error> {
        select(&self.connection, "1", [])
    }

    pub fn in_scope(&self, scope: &Scope) -> Result<Vec<Proposal>, Error> {
        select(&self.connection, "project = ? AND policies = ?", rows::scope_key(scope))
    }

    pub fn get(&self, id: i64) -> Result<Proposal, Error> {
        get(&self.connection, id)
    }

    /// How many denials got no proposal because too many were open, since the last decision in their scope.
    pub fn overflow(&self) -> Result<u64, Error> {
        let sum: Option<i64> = self
            .connection
            .query_row("SELECT sum(overflow) FROM scopes", [], |row| row.get(0))
            .optional()?
            .flatten();
        Ok(sum.unwrap_or(0) as u64)
    }

    /// A `durable` change survives a power cut. Every change survives the death of the process.
    fn write<T>(
        &mut self,
        durable: bool,
        change: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}

fn select(connection: &Connection, condition: &str, parameters: impl Params) -> Result<Vec<Proposal>, Error> {
    let query = format!(
        "SELECT p.*, project, policies FROM proposals p JOIN scopes s ON s.id = scope WHERE {condition} ORDER BY p.id"
    );
    Ok(connection.prepare(&query)?.query_map(parameters, rows::proposal)?.collect::<Result<_, _>>()?)
}

fn get(connection: &Connection, id: i64) -> Result<Proposal, Error> {
    select(connection, "p.id = ?", [id])?.pop().ok_or(Error::Unknown(id))
}
