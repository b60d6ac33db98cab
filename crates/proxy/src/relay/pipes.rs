//! Moves bulk data with `splice`, which passes references to pages instead of copying them.

use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::{Broken, write_with};
use crate::lock;

const PIPE_BYTES: usize = 1 << 20;
/// Pipes count against a quota that all the user's processes share. Without one, a stream is copied.
const MAX_PIPES: usize = 8;

pub struct Pipes {
    /// Empty pipes, as their read and write ends.
    idle: Mutex<Vec<(OwnedFd, OwnedFd)>>,
    available: Semaphore,
}

impl Default for Pipes {
    fn default() -> Pipes {
        Pipes { idle: Mutex::default(), available: Semaphore::new(MAX_PIPES) }
    }
}

impl Pipes {
    /// Moves what `from` has ready. Waiting, the end of the stream and urgent data are left to `read`.
    pub(super) async fn splice(
        &self,
        from: &TcpStream,
        to: &TcpStream,
        count: &AtomicU64,
    ) -> Result<(), Broken> {
        let Ok(_permit) = self.available.try_acquire() else { return Ok(()) };
        let Some((output, input)) = lock(&self.idle).pop().or_else(new_pipe) else { return Ok(()) };
        loop {
            let mut held = match splice(from, None, &input, None, PIPE_BYTES, SpliceFlags::NONBLOCK) {
                Ok(0) | Err(Errno::AGAIN) => break,
                result => result.map_err(|_| Broken::Source)?,
            };
            while held > 0 {
                let sent =
                    write_with(to, || splice(&output, None, to, None, held, SpliceFlags::NONBLOCK)).await;
                let sent = sent.map_err(|_| Broken::Sink)?;
                count.fetch_add(sent as u64, Relaxed);
                held -= sent;
            }
            tokio::task::yield_now().await;
        }
        lock(&self.idle).push((output, input));
        Ok(())
    }
}

fn new_pipe() -> Option<(OwnedFd, OwnedFd)> {
    let (output, input) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
    let _ = fcntl_setpipe_size(&input, PIPE_BYTES);
    Some((output, input))
}
