//! Writes lines on a thread of its own, which starts with the first of them.

use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How many items may wait. Further ones are counted as lost.
const MAX_QUEUED: usize = 65_536;
/// A write holds whole lines, so that runs which share a file do not mix them.
const ITEMS_PER_WRITE: usize = 64;
/// How long to gather items after a write, so that a busy sender need not wake the thread for each.
const GATHER: Duration = Duration::from_millis(5);

/// How long [`Writer::send_promptly`] waits for an output that is stuck.
const PATIENCE: Duration = Duration::from_millis(10);

/// What could not be written.
#[derive(Debug)]
pub struct Loss {
    pub items: u64,
    pub cause: io::Error,
}

type Format<T> = fn(&T, &mut Vec<u8>);

pub struct Writer<T> {
    shared: Arc<Shared<T>>,
    format: Format<T>,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    wake: Condvar,
}

struct State<T> {
    queue: Vec<T>,
    /// Here until the thread takes it.
    output: Option<Box<dyn Write + Send>>,
    thread: Option<JoinHandle<()>>,
    is_idle: bool,
    /// A sender waits for the queue to be written.
    is_awaited: bool,
    is_finished: bool,
    loss: Option<Loss>,
}

impl<T> State<T> {
    fn lose(&mut self, items: usize, cause: io::Error) {
        self.loss.get_or_insert(Loss { items: 0, cause }).items += items as u64;
    }
}

impl<T: Send + 'static> Writer<T> {
    pub fn new(output: impl Write + Send + 'static, format: Format<T>) -> Writer<T> {
        let output: Option<Box<dyn Write + Send>> = Some(Box::new(output));
        let state = State {
            queue: Vec::new(),
            output,
            thread: None,
            is_idle: false,
            is_awaited: false,
            is_finished: false,
            loss: None,
        };
        Writer { shared: Arc::new(Shared { state: Mutex::new(state), wake: Condvar::new() }), format }
    }

    pub fn send(&self, item: T) {
        let mut state = self.shared.lock();
        if state.queue.len() == MAX_QUEUED {
            return state.lose(1, io::Error::other("writing could not keep up"));
        }
        state.queue.push(item);
        if state.thread.is_none() {
            let (shared, format) = (self.shared.clone(), self.format);
            state.thread = thread::Builder::new().spawn(move || shared.run(format)).ok();
        }
        if mem::take(&mut state.is_idle) {
            self.shared.wake.notify_one();
        }
    }

    /// Returns once the item is written, unless that takes long.
    pub fn send_promptly(&self, item: T) {
        self.send(item);
        let mut state = self.shared.lock();
        state.is_awaited = !state.is_idle;
        self.shared.wake.notify_all();
        drop(self.shared.wake.wait_timeout_while(state, PATIENCE, |state| state.is_awaited));
    }

    pub fn lost(&self) -> u64 {
        self.shared.lock().loss.as_ref().map_or(0, |loss| loss.items)
    }

    pub fn finish(&self) -> Option<Loss> {
        let thread = {
            let mut state = self.shared.lock();
            state.is_finished = true;
            state.thread.take()
        };
        self.shared.wake.notify_one();
        match thread {
            Some(thread) => drop(thread.join()),
            None => self.shared.run(self.format),
        }
        self.shared.lock().loss.take()
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, format: Format<T>) {
        let Some(mut output) = self.lock().output.take() else { return };
        let (mut lines, mut is_torn) = (Vec::new(), false);
        while let Some(batch) = self.next_batch() {
            for items in batch.chunks(ITEMS_PER_WRITE) {
                // A failed write may have left half a line, which must not swallow the next.
                lines.clear();
                lines.extend(is_torn.then_some(b'\n'));
                items.iter().for_each(|item| format(item, &mut lines));
                is_torn =
                    output.write_all(&lines).map_err(|error| self.lock().lose(items.len(), error)).is_err();
            }
            drop(
                self.wake
                    .wait_timeout_while(self.lock(), GATHER, |state| !state.is_finished && !state.is_awaited),
            );
        }
    }

    fn next_batch(&self) -> Option<Vec<T>> {
        let waited = self.wake.wait_while(self.lock(), |state| {
            state.is_idle = state.queue.is_empty() && !state.is_finished;
            if state.is_idle && mem::take(&mut state.is_awaited) {
                self.wake.notify_all();
            }
            state.is_idle
        });
        Some(mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).queue))
            .filter(|batch| !batch.is_empty())
    }
}
