//! Writes lines on a thread of its own, which starts with the first of them.

use std::io::{self, Write};
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// How many items may wait. Further ones are counted as lost.
const MAX_QUEUED: usize = 65_536;
/// A write holds whole lines, so that runs which share a file do not mix them.
const ITEMS_PER_WRITE: usize = 64;
/// How long to gather items after a write, so that a busy sender need not wake the thread for each.
const GATHER: Duration = Duration::from_millis(5);

/// How long [`Writer::send_promptly`] waits for an output that is stuck.
const PATIENCE: Duration = Duration::from_millis(10);

/// How long [`Writer::finish`] does.
const LAST_PATIENCE: Duration = Duration::from_secs(5);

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
    /// Counts the items that have been sent and not written, for whoever looks after this process is killed.
    unwritten: Option<&'static AtomicU64>,
}

struct State<T> {
    queue: Vec<T>,
    /// Here until the thread takes it.
    output: Option<Box<dyn Write + Send>>,
    has_thread: bool,
    /// How many items the thread has taken and not yet dealt with.
    taken: usize,
    is_idle: bool,
    /// A sender waits for the queue to be written.
    is_awaited: bool,
    is_finished: bool,
    loss: Option<Loss>,
}

impl<T> State<T> {
    fn left(&self) -> usize {
        self.queue.len() + self.taken
    }

    fn lose(&mut self, items: usize, cause: io::Error) {
        self.loss.get_or_insert(Loss { items: 0, cause }).items += items as u64;
    }
}

impl<T: Send + 'static> Writer<T> {
    pub fn new(
        output: impl Write + Send + 'static,
        format: Format<T>,
        unwritten: Option<&'static AtomicU64>,
    ) -> Writer<T> {
        let output: Option<Box<dyn Write + Send>> = Some(Box::new(output));
        let state = State {
            queue: Vec::new(),
            output,
            has_thread: false,
            taken: 0,
            is_idle: false,
            is_awaited: false,
            is_finished: false,
            loss: None,
        };
        Writer {
            shared: Arc::new(Shared { state: Mutex::new(state), wake: Condvar::new(), unwritten }),
            format,
        }
    }

    pub fn send(&self, item: T) {
        self.shared.unwritten.map(|count| count.fetch_add(1, Relaxed));
        let mut state = self.shared.lock();
        if state.queue.len() == MAX_QUEUED {
            return state.lose(1, io::Error::other("writing could not keep up"));
        }
        state.queue.push(item);
        if !state.has_thread {
            let (shared, format) = (self.shared.clone(), self.format);
            state.has_thread = thread::Builder::new().spawn(move || shared.run(format)).is_ok();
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

    /// Waits for all to be written, as long as that makes progress.
    pub fn finish(&self) -> Option<Loss> {
        let mut state = self.shared.lock();
        state.is_finished = true;
        if !state.has_thread {
            drop(state);
            self.shared.run(self.format);
            return self.shared.lock().loss.take();
        }
        self.shared.wake.notify_all();
        while let left @ 1.. = state.left() {
            let waited =
                self.shared.wake.wait_timeout_while(state, LAST_PATIENCE, |state| state.left() == left);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if state.left() == left {
                state.lose(left, io::Error::other("it stopped taking them"));
                break;
            }
        }
        state.loss.take()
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
                let written = output.write_all(&lines);
                is_torn = written.is_err();
                self.settle(items.len(), written);
            }
            drop(
                self.wake
                    .wait_timeout_while(self.lock(), GATHER, |state| !state.is_finished && !state.is_awaited),
            );
        }
    }

    fn settle(&self, items: usize, written: io::Result<()>) {
        let mut state = self.lock();
        state.taken -= items;
        match written {
            Ok(()) => _ = self.unwritten.map(|count| count.fetch_sub(items as u64, Relaxed)),
            Err(error) => state.lose(items, error),
        }
        if state.is_finished {
            self.wake.notify_all();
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
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.taken = state.queue.len();
        Some(mem::take(&mut state.queue)).filter(|batch| !batch.is_empty())
    }
}
