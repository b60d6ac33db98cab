//! The one event that every decision produces, and the places where it goes.
//!
//! A stuck terminal or disk does not stop connections: writing happens on other threads, and what they
//! cannot keep up with is counted.

#![forbid(unsafe_code)]

mod console;
mod event;
mod ocsf;
mod text;
mod writer;

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};

pub use console::Summary;
pub use event::{Actor, Event, Rule, Verdict};
pub use text::inert;

use console::Console;
pub use writer::Loss;
use writer::Writer;

pub struct Audit {
    console: Console,
    log: Option<Writer<Event>>,
    allowed: AtomicU64,
}

impl Audit {
    /// While `hold` says so, lines for people wait for the summary instead of going to standard error.
    pub fn new(log: Option<File>, hold: fn() -> bool) -> Audit {
        let log = log.map(|file| Writer::new(file, ocsf::write));
        Audit { console: Console::new(hold), log, allowed: AtomicU64::new(0) }
    }

    pub fn record(&self, event: Event) {
        match event.verdict {
            Verdict::Allowed => drop(self.allowed.fetch_add(1, Ordering::Relaxed)),
            _ => self.console.show(&event),
        }
        if let Some(log) = &self.log {
            log.send(event);
        }
    }

    /// Waits until everything recorded has been written. Also returns what the log lacks.
    pub fn finish(&self) -> (Summary, Option<Loss>) {
        let loss = self.log.as_ref().and_then(Writer::finish);
        (self.console.finish(self.allowed.load(Ordering::Relaxed)), loss)
    }
}
