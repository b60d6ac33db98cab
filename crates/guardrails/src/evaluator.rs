//! Puts questions to the worker process, and replaces one that has overrun its limits.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::source::Source;
use crate::worker::{Loaded, MEMORY_MIB, WORKER_ARGUMENT};

/// These count the worker's processor time, so that a busy machine causes no denials.
const QUESTION_LIMIT: Duration = Duration::from_millis(100);
const LOAD_LIMIT: Duration = Duration::from_secs(5);
/// How many times its limit a worker may take by the clock.
const CLOCK_FACTOR: u32 = 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// Other connections wait for an answer, so a host that has cost a worker is denied unasked for this long.
const COOL_DOWN: Duration = Duration::from_secs(5);

pub struct Evaluator {
    sources: Vec<Source>,
    defined: Vec<String>,
    worker: Option<Worker>,
    /// By client and host.
    failures: HashMap<String, (Instant, String)>,
}

impl Evaluator {
    pub fn start(sources: Vec<Source>) -> Result<Evaluator, Error> {
        let (worker, defined) = Worker::start(&sources)?;
        Ok(Evaluator { sources, defined, worker: Some(worker), failures: HashMap::new() })
    }

    pub fn objection(&mut self, rule: &str, input: &Value) -> Option<String> {
        self.defined.iter().find(|defined| *defined == rule)?;
        let subject = format!("{} {}", input["client"], input["host"]);
        self.failures.retain(|_, (at, _)| at.elapsed() < COOL_DOWN);
        if let Some((_, failure)) = self.failures.get(&subject) {
            return Some(failure.clone());
        }
        self.ask(rule, input).unwrap_or_else(|error| {
            let failure = format!("a guardrail failed: {error}");
            self.failures.insert(subject, (Instant::now(), failure.clone()));
            Some(failure)
        })
    }

    fn ask(&mut self, rule: &str, input: &Value) -> io::Result<Option<String>> {
        // A worker that has something to say between questions has been ended from outside.
        let mut worker = match self.worker.take().filter(|worker| !worker.is_readable(Duration::ZERO)) {
            Some(worker) => worker,
            None => Worker::start(&self.sources).map_err(io::Error::other)?.0,
        };
        let answer = worker.ask(&(rule, input), QUESTION_LIMIT)?;
        self.worker = Some(worker);
        Ok(answer)
    }
}

struct Worker {
    process: Child,
    channel: BufReader<UnixStream>,
}

impl Worker {
    fn start(sources: &[Source]) -> Result<(Worker, Vec<String>), Error> {
        let mut worker = Worker::spawn().map_err(Error::Worker)?;
        match worker.ask::<Loaded>(&sources, LOAD_LIMIT).map_err(Error::Worker)? {
            Ok(defined) => Ok((worker, defined)),
            Err((place, message)) => Err(Error::Invalid { path: (&sources[place].path).into(), message }),
        }
    }

    fn spawn() -> io::Result<Worker> {
        let (near, far) = UnixStream::pair()?;
        near.set_write_timeout(Some(LOAD_LIMIT))?;
        let process = Command::new("/proc/self/exe")
            .arg0("outgate")
            .arg(WORKER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(far.try_clone()?))
            .stdout(OwnedFd::from(far))
            .stderr(Stdio::null())
            // The terminal's signals are for the command.
            .process_group(0)
            .spawn()?;
        Ok(Worker { process, channel: BufReader::new(near) })
    }

    fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize, limit: Duration) -> io::Result<T> {
        self.channel.get_mut().write_all((serde_json::to_string(question)? + "\n").as_bytes())?;
        self.wait(limit)?;
        let mut answer = String::new();
        if self.channel.read_line(&mut answer).unwrap_or(0) == 0 {
            return Err(io::Error::other(format!("it needs more than {MEMORY_MIB} MiB, or has crashed")));
        }
        Ok(serde_json::from_str(&answer)?)
    }

    /// Looks are counted, and not time, since outgate may be suspended meanwhile.
    fn wait(&self, limit: Duration) -> io::Result<()> {
        let mut at_first_look = None;
        for _ in 0..(limit * CLOCK_FACTOR).as_millis() / LOOK_INTERVAL.as_millis() {
            if self.is_readable(LOOK_INTERVAL) {
                return Ok(());
            }
            let used = self.processor_time().unwrap_or_default();
            if used.saturating_sub(*at_first_look.get_or_insert(used)) >= limit {
                break;
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, format!("it takes longer than {limit:?}")))
    }

    fn is_readable(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).unwrap_or_default();
        poll(&mut [PollFd::new(self.channel.get_ref(), PollFlags::IN)], Some(&patience)) == Ok(1)
    }

    fn processor_time(&self) -> Option<Duration> {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id())).ok()?;
        // The fields utime and stime.
        let times = status.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        Some(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
