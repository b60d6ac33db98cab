//! The one event that every decision produces, and the places where it goes.
//!
//! A stuck terminal or disk does not stop connections: writing happens on other threads, and what they
//! cannot keep up with is counted.

#![forbid(unsafe_code)]

mod colour;
mod console;
mod event;
mod ocsf;
mod text;
mod writer;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use colour::{Colour, paint};
use console::Console;
pub use console::Summary;
pub use event::{Actor, Event, Request, Rule, Verdict};
use outgate_policy::Engine;
pub use text::inert;
pub use writer::Loss;
use writer::Writer;

const ACTIONS: [&str; 4] = ["allowed", "failed", "audited", "denied"];
const ENGINES: [Engine; 4] = [Engine::Ssrf, Engine::Policy, Engine::L7, Engine::Rego];
const MAX_RECENT_DENIALS: usize = 100;

pub struct Audit {
    console: Console,
    logs: Vec<(String, Writer<Arc<Event>>)>,
    /// By action, then by engine.
    totals: [[AtomicU64; ENGINES.len()]; ACTIONS.len()],
    recent_denials: Mutex<VecDeque<Arc<Event>>>,
}

impl Audit {
    /// While `hold` says so, lines for people wait for the summary instead of going to standard error.
    pub fn new(hold: fn() -> bool) -> Audit {
        Audit {
            console: Console::new(hold),
            logs: Vec::new(),
            totals: Default::default(),
            recent_denials: Mutex::default(),
        }
    }

    /// Sends every event to `output` as a line of OCSF JSON. Each write is of whole lines. `unwritten`
    /// counts the events that it lacks, at every moment.
    pub fn log_to(
        &mut self,
        name: String,
        output: impl Write + Send + 'static,
        unwritten: Option<&'static AtomicU64>,
    ) {
        self.logs.push((name, Writer::new(output, |event, line| ocsf::write(event, line), unwritten)));
    }

    pub fn record(&self, event: Event) {
        let event = Arc::new(event);
        let action = match event.verdict {
            Verdict::Allowed => 0,
            Verdict::Failed { .. } => 1,
            Verdict::Audited { .. } => 2,
            Verdict::Denied { .. } => 3,
        };
        self.totals[action][event.engine() as usize].fetch_add(1, Ordering::Relaxed);
        if action != 0 {
            self.console.show(&event);
        }
        if let Verdict::Denied { .. } = event.verdict {
            let mut recent = lock(&self.recent_denials);
            recent.truncate(MAX_RECENT_DENIALS - 1);
            recent.push_front(event.clone());
        }
        self.logs.iter().for_each(|(_, log)| log.send(event.clone()));
    }

    /// A line of outgate's own for the user. Like a denial, it waits while the terminal is taken.
    pub fn say(&self, text: &str) {
        self.console.say(text);
    }

    /// Shows denials that have been folded once more, for a process that runs for long.
    pub fn forget_repeats(&self) {
        self.console.forget_repeats();
    }

    /// How many events there have been, by action and engine.
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
        let rows = ACTIONS.into_iter().zip(&self.totals);
        rows.flat_map(|(action, row)| {
            ENGINES
                .iter()
                .zip(row)
                .map(move |(engine, count)| (action, engine.as_str(), count.load(Ordering::Relaxed)))
        })
    }

    pub fn total(&self, action: &str) -> u64 {
        self.totals().filter(|(own, ..)| *own == action).map(|(.., count)| count).sum()
    }

    /// How many records the logs lack so far.
    pub fn lost(&self) -> u64 {
        self.logs.iter().map(|(_, log)| log.lost()).sum()
    }

    /// The latest denials, newest first, in OpenShell's shorthand and with their hints.
    pub fn recent_denials(&self, count: usize) -> Vec<String> {
        lock(&self.recent_denials).iter().take(count).map(|event| event.shorthand()).collect()
    }

    /// Waits until everything recorded has been written. Also returns what each log lacks.
    pub fn finish(&self) -> (Summary, Vec<(&str, Loss)>) {
        let losses =
            self.logs.iter().filter_map(|(name, log)| Some((name.as_str(), log.finish()?))).collect();
        (self.console.finish(ACTIONS.map(|action| self.total(action))), losses)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
