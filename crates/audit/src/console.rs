//! What people read: each distinct denial once, with its hint, and a summary at the end.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use outgate_policy::Destination;

use crate::writer::Writer;
use crate::{Colour, Event, inert, lock, paint};

/// How many distinct lines are shown. The rest are only counted, so a flood cannot fill the screen.
const MAX_DISTINCT: usize = 100;
/// How many the summary repeats.
const MAX_SUMMARISED: usize = 10;
const MAX_HELD: usize = 2 * MAX_DISTINCT;

pub struct Console {
    hold: fn() -> bool,
    stderr: Writer<String>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// From program, destination, and reason with hint, to a place in `distinct`.
    seen: HashMap<(String, Destination, String), usize>,
    /// The first event of each kind, and how many there were.
    distinct: Vec<(Arc<Event>, u64)>,
    held: Vec<String>,
}

impl Console {
    pub fn new(hold: fn() -> bool) -> Console {
        let stderr = Writer::new(std::io::stderr(), |text: &String, line| line.extend(text.bytes()), None);
        Console { hold, stderr, tally: Mutex::default() }
    }

    pub fn show(&self, event: &Arc<Event>) {
        let tally = &mut *lock(&self.tally);
        let why = [event.reason(), event.hint()].map(Option::unwrap_or_default).concat();
        let key = (event.actor.program().into(), event.to.clone(), why);
        if let Some(&place) = tally.seen.get(&key) {
            tally.distinct[place].1 += 1;
        } else if tally.distinct.len() < MAX_DISTINCT {
            let hint = event.hint().map(|hint| format!("  hint: {}\n", inert(hint)));
            let line = paint(if event.action() == "DENIED" { Colour::Red } else { Colour::Yellow }, event);
            self.print(tally, format!("{line}\n{}", hint.unwrap_or_default()));
            tally.seen.insert(key, tally.distinct.len());
            tally.distinct.push((event.clone(), 1));
        }
    }

    pub fn say(&self, text: &str) {
        self.print(&mut lock(&self.tally), text.to_owned());
    }

    pub fn forget_repeats(&self) {
        *lock(&self.tally) = Tally::default();
    }

    fn print(&self, tally: &mut Tally, text: String) {
        if !(self.hold)() {
            // A denial must be out before the caller learns of it and prints its own.
            self.stderr.send_promptly(text);
        } else if tally.held.len() < MAX_HELD {
            tally.held.push(text);
        }
    }

    pub fn finish(&self, totals: [u64; 4]) -> Summary {
        self.stderr.finish();
        Summary { totals, tally: std::mem::take(&mut lock(&self.tally)) }
    }
}

/// The lines that were held back, and the totals. It is empty if there was nothing to remark on.
pub struct Summary {
    /// Allowed, failed, audited and denied.
    totals: [u64; 4],
    tally: Tally,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Tally { distinct, held, .. }, [allowed, failed, audited, denied]) = (&self.tally, &self.totals);
        held.iter().try_for_each(|text| f.write_str(text))?;
        if distinct.is_empty() {
            return Ok(());
        }
        write!(f, "outgate: {allowed} allowed, {denied} denied")?;
        for (count, word) in
            [(audited, "audited"), (failed, "failed")].into_iter().filter(|(count, _)| **count > 0)
        {
            write!(f, ", {count} {word}")?;
        }
        writeln!(f)?;
        let mut frequent: Vec<_> = distinct.iter().collect();
        frequent.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        frequent.truncate(MAX_SUMMARISED);
        for (first, count) in &frequent {
            let (action, program) = (first.action().to_lowercase(), inert(&first.actor.program()));
            writeln!(f, "{count:>6} × {action} {program} -> {}", first.subject())?;
        }
        match denied + audited + failed - frequent.iter().map(|(_, count)| count).sum::<u64>() {
            0 => Ok(()),
            others => writeln!(f, "{others:>6} others, which are in the log"),
        }
    }
}
