//! What people read: each distinct denial once, with its hint, and a summary at the end.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use outgate_policy::Destination;

use crate::writer::Writer;
use crate::{Event, Verdict, inert};

/// How many distinct lines are shown. The rest are only counted, so a flood cannot fill the screen.
const MAX_DISTINCT: usize = 100;
/// How many the summary repeats.
const MAX_SUMMARISED: usize = 10;

pub struct Console {
    hold: fn() -> bool,
    stderr: Writer<Event>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// From program, destination and reason to a place in `distinct`.
    seen: HashMap<(String, Destination, String), usize>,
    distinct: Vec<Repeated>,
    denied: u64,
    failed: u64,
}

struct Repeated {
    first: Event,
    count: u64,
    was_held: bool,
}

impl Console {
    pub fn new(hold: fn() -> bool) -> Console {
        let stderr = Writer::new(std::io::stderr(), |event, line| line.extend(with_hint(event).bytes()));
        Console { hold, stderr, tally: Mutex::default() }
    }

    pub fn show(&self, event: &Event) {
        let tally = &mut *self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        match event.verdict {
            Verdict::Denied { .. } => tally.denied += 1,
            _ => tally.failed += 1,
        }
        let key = (event.actor.program().into(), event.to.clone(), event.reason().unwrap_or_default().into());
        if let Some(&place) = tally.seen.get(&key) {
            tally.distinct[place].count += 1;
        } else if tally.distinct.len() < MAX_DISTINCT {
            let was_held = (self.hold)();
            if !was_held {
                // The line must be out before the caller learns of the refusal and prints its own.
                self.stderr.send_promptly(event.clone());
            }
            tally.seen.insert(key, tally.distinct.len());
            tally.distinct.push(Repeated { first: event.clone(), count: 1, was_held });
        }
    }

    pub fn finish(&self, allowed: u64) -> Summary {
        self.stderr.finish();
        Summary {
            allowed,
            tally: std::mem::take(&mut self.tally.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}

fn with_hint(event: &Event) -> String {
    match event.hint() {
        Some(hint) => format!("{event}\n  hint: {}\n", inert(hint)),
        None => format!("{event}\n"),
    }
}

/// The lines that were held back, and the totals. It is empty if every connection succeeded.
pub struct Summary {
    allowed: u64,
    tally: Tally,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { distinct, denied, failed, .. } = &self.tally;
        if distinct.is_empty() {
            return Ok(());
        }
        for held in distinct.iter().filter(|repeated| repeated.was_held) {
            f.write_str(&with_hint(&held.first))?;
        }
        write!(f, "outgate: {} allowed, {denied} denied", self.allowed)?;
        writeln!(f, "{}", if *failed > 0 { format!(", {failed} failed") } else { String::new() })?;
        let mut frequent: Vec<_> = distinct.iter().collect();
        frequent.sort_by_key(|repeated| std::cmp::Reverse(repeated.count));
        frequent.truncate(MAX_SUMMARISED);
        for Repeated { first, count, .. } in &frequent {
            let (action, program) = (first.action().to_lowercase(), inert(&first.actor.program()));
            writeln!(f, "{count:>6} × {action} {program} -> {}", first.to)?;
        }
        match denied + failed - frequent.iter().map(|repeated| repeated.count).sum::<u64>() {
            0 => Ok(()),
            others => writeln!(f, "{others:>6} others; --log FILE records each one"),
        }
    }
}
