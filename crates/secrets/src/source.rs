//! Where a value comes from, and keeping it current.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::oneshot;

use crate::command::Command;
use crate::spec::Origin;
use crate::value::{History, Value};
use crate::{Problem, lock};

/// How long a command's failure stands, so that the sandbox cannot make it run without pause.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// File times are coarse. A file that changed this recently can change again and keep them.
const SETTLES_AFTER: Duration = Duration::from_secs(2);

pub struct Source {
    origin: Option<Origin>,
    state: Mutex<State>,
    /// Held while the command runs.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    history: History,
    /// The file as it was last read, once it has settled.
    stamp: Option<Stamp>,
    /// When the command last finished.
    finished: Duration,
    failure: Option<Problem>,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    file: (u64, u64),
    changed: Duration,
}

impl Source {
    pub fn load(name: &str, origin: Option<Origin>) -> Result<Self, Problem> {
        let (value, stamp) = match &origin {
            None => (Value::new(env::var_os(name).ok_or(Problem::Unset)?.into_vec())?, None),
            Some(Origin::File(path)) => read(path)?,
            Some(Origin::Command { command, .. }) => (command.run()?, None),
        };
        let state = State { history: History::new(value), stamp, finished: now(), failure: None };
        Ok(Self { origin, state: state.into(), turn: Arc::default() })
    }

    /// The values as last seen.
    pub fn known(&self) -> History {
        lock(&self.state).history.clone()
    }

    /// The values as they are now. One that is out of date is never returned as current.
    pub async fn current(self: &Arc<Self>) -> Result<History, Problem> {
        match &self.origin {
            Some(Origin::File(path)) => self.follow(path),
            Some(Origin::Command { command, ttl: Some(ttl) }) => self.renew(command, *ttl).await,
            _ => Ok(self.known()),
        }
    }

    fn follow(&self, path: &Path) -> Result<History, Problem> {
        let stamp = Stamp::of(&fs::metadata(path).map_err(unreadable)?);
        let mut state = lock(&self.state);
        if state.stamp != Some(stamp) {
            let (value, stamp) = read(path)?;
            state.history.replace(value);
            state.stamp = stamp;
        }
        Ok(state.history.clone())
    }

    async fn renew(self: &Arc<Self>, command: &Command, ttl: Duration) -> Result<History, Problem> {
        if let Some(outcome) = self.standing(ttl) {
            return outcome;
        }
        let turn = self.turn.clone().lock_owned().await;
        if let Some(outcome) = self.standing(ttl) {
            return outcome;
        }
        // The thread keeps the turn and records the outcome, even if this request is dropped.
        let (source, command) = (self.clone(), command.clone());
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            let _ = sender.send(source.record(command.run()));
            drop(turn);
        };
        thread::Builder::new().spawn(work).map_err(|error| Problem::Spawn(error.into()))?;
        receiver.await.map_err(|error| Problem::Spawn(io::Error::other(error).into()))?
    }

    /// The outcome of the command's last run, unless it is time for another.
    fn standing(&self, ttl: Duration) -> Option<Result<History, Problem>> {
        let state = lock(&self.state);
        let lasts = if state.failure.is_some() { RETRY_AFTER } else { ttl };
        (now() < state.finished + lasts).then(|| state.outcome())
    }

    fn record(&self, value: Result<Value, Problem>) -> Result<History, Problem> {
        let mut state = lock(&self.state);
        state.failure = value.map(|value| state.history.replace(value)).err();
        state.finished = now();
        state.outcome()
    }
}

impl State {
    fn outcome(&self) -> Result<History, Problem> {
        self.failure.clone().map_or_else(|| Ok(self.history.clone()), Err)
    }
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self { file: (metadata.dev(), metadata.ino()), changed }
    }

    fn has_settled(&self) -> bool {
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > self.changed + SETTLES_AFTER)
    }
}

fn read(path: &Path) -> Result<(Value, Option<Stamp>), Problem> {
    // Opening a FIFO would otherwise block.
    let file = fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    let file = file.map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(unreadable(io::Error::other("it is not a regular file")));
    }
    let stamp = Some(Stamp::of(&metadata)).filter(Stamp::has_settled);
    let mut bytes = Vec::new();
    file.take(Value::READ_LIMIT as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok((Value::from_line(bytes)?, stamp))
}

fn unreadable(error: io::Error) -> Problem {
    Problem::File(error.into())
}

/// Unlike `Instant`, this clock runs on while the machine sleeps, as a token's life does.
fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}
