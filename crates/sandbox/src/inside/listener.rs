//! A process in the command's group, which tells the supervisor what the terminal sends there.
//!
//! Init cannot join that group itself. Killed while in it, it would wait for ever for the group's number
//! to be freed, as process 1 outlasts every other number in its namespace.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libc::{SIGINT, SIGQUIT, SIGTTIN, SIGTTOU, c_int};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, setpgid, waitpid};
use rustix::thread::CapabilitySet;

use crate::channel::{Channel, Kind};
use crate::sys::{self, signal};

/// Lower numbers are delivered first, so it comes after all that the terminal has sent.
const FINISH: c_int = libc::SIGPWR;

pub struct Listener(pub Pid);

impl Listener {
    pub fn start(group: Pid, control: &Channel) -> io::Result<Listener> {
        let signals = signal::Set::of(&[SIGINT, SIGQUIT, SIGTTIN, SIGTTOU, FINISH]);
        signals.block();
        let listener = sys::process::fork(0, || listen(signals, control).map_or(1, |()| 0))?;
        let _ = setpgid(Some(listener), Some(group));
        Ok(Listener(listener))
    }

    /// Waits for it to report the last of them.
    pub fn finish(self) {
        if [FINISH, libc::SIGCONT].into_iter().all(|each| signal::kill(self.0.as_raw_pid(), each).is_ok()) {
            let _ = waitpid(Some(self.0), WaitOptions::UNTRACED);
        }
    }
}

fn listen(signals: signal::Set, control: &Channel) -> io::Result<()> {
    super::keep_capabilities(CapabilitySet::empty())?;
    sys::process::close_all_except(&mut [control.as_raw_fd()])?;
    let signals = signals.descriptor()?;
    loop {
        retry_on_intr(|| poll(&mut [PollFd::new(&signals, PollFlags::IN)], None))?;
        while let Ok(received) = signal::receive(signals.as_fd()) {
            if received.signal == FINISH {
                return Ok(());
            } else if received.from_kernel {
                control.send(Kind::FromTerminal, received.signal)?;
            }
        }
    }
}
