//! The record that each run keeps in the state directory, through which other commands find it.
//!
//! `ID.json` describes the run and is locked while it lasts. `ID.log` and the older `ID.old` hold its
//! decisions, and `ID.sock` takes requests. A file in memory counts what its logs lack, in case it is killed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use outgate_sandbox::lasting_counters;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

/// How many finished runs are kept. Older ones go once there are twice as many.
const KEPT: usize = 50;
/// The size at which a log is set aside, in place of the one set aside before.
const LOG_BYTES: u64 = 2 << 20;
const EXTENSIONS: [&str; 4] = ["sock", "old", "log", "json"];

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub pid: u32,
    /// Milliseconds since the epoch.
    pub started: u64,
    pub project: String,
    pub command: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Put the store's approvals in force now.
    Sync,
    Reload {
        dry_run: bool,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub is_ok: bool,
    /// Lines for the user, already inert.
    pub text: String,
}

pub struct Run {
    pub id: String,
    directory: PathBuf,
}

/// This process's run.
pub struct Registration {
    pub run: Run,
    pub control: Option<UnixListener>,
    _lock: File,
}

impl Registration {
    pub fn new(state: &Path, project: &Path, command: Vec<String>) -> io::Result<Registration> {
        let (pid, started) =
            (std::process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
        let run = Run { id: format!("{started}-{pid}"), directory: state.join("runs") };
        DirBuilder::new().recursive(true).mode(0o700).create(&run.directory)?;
        let mut lock = File::create_new(run.path("json"))?;
        lock.lock()?;
        lock.write_all(&serde_json::to_vec(&Description {
            pid,
            started,
            project: project.display().to_string(),
            command,
        })?)?;
        let control = Some(run.at_socket(UnixListener::bind)?);
        Ok(Registration { run, control, _lock: lock })
    }

    /// Counters for the run's own log and for `--log`, if this machine has a place for them.
    pub fn count_unwritten(&self) -> [Option<&'static AtomicU64>; 2] {
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(self.run.counters());
        file.and_then(lasting_counters).map_or([None; 2], |counters| counters.each_ref().map(Some))
    }

    pub fn log(&self) -> BoundedLog {
        BoundedLog { current: self.run.path("log"), old: self.run.path("old"), file: None, size: 0 }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = [self.run.counters(), self.run.path("sock")].map(fs::remove_file);
    }
}

/// Removes the records of old runs.
pub fn prune(state: &Path) {
    let runs = all(state);
    if runs.len() > 2 * KEPT {
        for old in runs.iter().filter(|run| !run.is_running()).rev().skip(KEPT) {
            let _ = fs::remove_file(old.counters());
            EXTENSIONS.iter().for_each(|extension| _ = fs::remove_file(old.path(extension)));
        }
    }
}

/// Every run on record, oldest first.
pub fn all(state: &Path) -> Vec<Run> {
    let directory = state.join("runs");
    let names = fs::read_dir(&directory)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut ids: Vec<_> = names.filter_map(|name| Some(name.strip_suffix(".json")?.to_owned())).collect();
    ids.sort_unstable();
    ids.into_iter().map(|id| Run { id, directory: directory.clone() }).collect()
}

/// The runs that a word of the user's names: by id, or by outgate's process id. With none, those of this
/// project, or failing that all.
pub fn select(mut runs: Vec<Run>, word: Option<&str>) -> Result<Vec<Run>> {
    if let Some(word) = word {
        runs.retain(|run| run.id == word || run.id.rsplit('-').next() == Some(word));
        if runs.is_empty() {
            bail!("there is no such run as {word}. `outgate log --list` shows them");
        }
        return Ok(runs);
    }
    let (here, elsewhere): (Vec<_>, Vec<_>) = runs.into_iter().partition(Run::is_here);
    Ok(if here.is_empty() { elsewhere } else { here })
}

impl Run {
    pub fn path(&self, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", self.id))
    }

    fn counters(&self) -> PathBuf {
        format!("/dev/shm/outgate-{}-{}", geteuid().as_raw(), self.id).into()
    }

    /// A run that ends by itself removes its socket.
    pub fn was_killed(&self) -> bool {
        !self.is_running() && self.path("sock").exists()
    }

    /// How many records a killed run's own log and its `--log` lack, unless the machine has restarted since.
    pub fn unwritten(&self) -> Option<[u64; 2]> {
        // Anyone can make a file there, and nobody can replace the user's.
        fs::symlink_metadata(self.counters()).ok().filter(|file| file.uid() == geteuid().as_raw())?;
        match fs::read(self.counters()).ok()?.as_chunks() {
            (&[own, named], []) => Some([own, named].map(u64::from_ne_bytes)),
            _ => None,
        }
    }

    pub fn describe(&self) -> Option<Description> {
        serde_json::from_slice(&fs::read(self.path("json")).ok()?).ok()
    }

    pub fn is_here(&self) -> bool {
        self.describe()
            .zip(crate::state::project().ok())
            .is_some_and(|(run, here)| run.project == here.display().to_string())
    }

    pub fn is_running(&self) -> bool {
        File::open(self.path("json")).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// The run speaks first, so that one which is stopped finds no stale request when it continues.
    pub fn ask(&self, request: &Request, patience: Duration) -> io::Result<Reply> {
        let mut stream = self.at_socket(UnixStream::connect)?;
        stream.set_read_timeout(Some(patience.min(Duration::from_secs(3))))?;
        stream.read_exact(&mut [0])?;
        stream.set_read_timeout(Some(patience))?;
        writeln!(stream, "{}", serde_json::to_string(request)?)?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// A socket's path is limited to 108 bytes, and the state directory's is not.
    fn at_socket<T>(&self, act: fn(String) -> io::Result<T>) -> io::Result<T> {
        let directory = File::open(&self.directory)?;
        act(format!("/proc/self/fd/{}/{}.sock", directory.as_raw_fd(), self.id))
    }
}

pub fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.min(253_402_300_799_000))
}

pub struct BoundedLog {
    current: PathBuf,
    old: PathBuf,
    file: Option<File>,
    size: u64,
}

impl Write for BoundedLog {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if self.size >= LOG_BYTES {
            (self.file, self.size) = (None, 0);
            // ext4 takes a rename over a file as the sign to write the new one out at once.
            let _ = fs::remove_file(&self.old);
            fs::rename(&self.current, &self.old)?;
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create(&self.current)?),
        };
        self.size += lines.len() as u64;
        file.write_all(lines).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
