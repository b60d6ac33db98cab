//! Makes the sandbox behave as one job of the user's shell: signals, stopping and the exit status.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, test_kill_process_group, waitpid};
use rustix::termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::channel::{AsyncChannel, Kind};
use crate::stdio::Loan;
use crate::sys::{self, signal};

const FORWARDED: [c_int; 7] =
    [SIGHUP, SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];
const JOB_CONTROL: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

pub enum Outcome {
    Ended(ExitStatus),
    /// The command could not be executed.
    NotExecuted(io::Error),
}

/// The sandbox's init. Dropping it ends everything inside.
pub(crate) struct InitProcess(pub Pid);

impl Drop for InitProcess {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
        let _ = waitpid(Some(self.0), WaitOptions::empty());
    }
}

/// The signals that are meant for the command, and the terminal that may send them.
pub(crate) struct Signals {
    descriptor: OwnedFd,
    pub original_mask: signal::Set,
    terminal: Option<Terminal>,
}

struct Terminal {
    device: File,
    settings: Termios,
}

impl Signals {
    pub fn take() -> io::Result<Signals> {
        let device = File::open("/dev/tty").ok();
        let terminal =
            device.and_then(|device| Some(Terminal { settings: tcgetattr(&device).ok()?, device }));
        let job_control = if terminal.is_some() { &JOB_CONTROL[..] } else { &[] };
        let set = signal::Set::of(&[&FORWARDED, job_control].concat());
        signal::reset(libc::SIGCHLD);
        Ok(Signals { original_mask: set.block(), descriptor: set.descriptor()?, terminal })
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }
}

pub struct Job {
    control: AsyncChannel,
    signals: AsyncFd<OwnedFd>,
    original_mask: signal::Set,
    terminal: Option<Terminal>,
    _init: InitProcess,
    _loan: Loan,
}

impl Job {
    pub(crate) fn new(
        init: InitProcess,
        control: AsyncChannel,
        signals: Signals,
        loan: Loan,
    ) -> io::Result<Job> {
        Ok(Job {
            control,
            signals: sys::watch(signals.descriptor, Interest::READABLE)?,
            original_mask: signals.original_mask,
            terminal: signals.terminal,
            _init: init,
            _loan: loan,
        })
    }

    /// Passes on signals until the command, and with it everything inside, has ended.
    pub async fn wait(&self) -> io::Result<Outcome> {
        loop {
            tokio::select! {
                message = self.control.receive() => {
                    let message = message?;
                    match message.kind {
                        Kind::Stopped => self.stop(message.value)?,
                        Kind::Ended => return Ok(self.end(ExitStatus::from_raw(message.value))),
                        Kind::NotExecuted => return Ok(Outcome::NotExecuted(io::Error::from_raw_os_error(message.value))),
                        _ => return Err(io::Error::other(message.into_error())),
                    }
                }
                received = self.signals.async_io(Interest::READABLE, |fd| signal::receive(fd.as_fd())) => {
                    let received = received?;
                    // The terminal signals the command itself, but a hang-up goes to the session's leader alone.
                    if !received.from_kernel || self.terminal.is_none() || received.signal == SIGHUP {
                        let _ = self.control.send(Kind::Signal, received.signal);
                    }
                }
            }
        }
    }

    /// After the command has ended, lets the user cut `work` short with a signal such as Ctrl-C.
    pub async fn unless_signalled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let receive = |fd: &OwnedFd| signal::receive(fd.as_fd());
        // Those that are pending were meant for the command.
        while receive(self.signals.get_ref()).is_ok() {}
        tokio::select! {
            biased;
            result = work => Some(result),
            _ = self.signals.async_io(Interest::READABLE, receive) => None,
        }
    }

    /// The command has stopped, so the rest of the job does, until the shell continues it.
    fn stop(&self, cause: c_int) -> io::Result<()> {
        if self.terminal.is_none() {
            return Ok(());
        }
        let (control, cause) = (&self.control, if cause == SIGSTOP { SIGTSTP } else { cause });
        // Nothing inside may go on reading the terminal while the user is back at the shell.
        control.send(Kind::SignalAll, SIGSTOP)?;
        let set = signal::Set::of(&[cause]);
        signal::kill(0, cause)?;
        set.unblock();
        set.block();
        control.send(Kind::SignalAll, SIGCONT)
    }

    /// Leaves the terminal usable.
    fn end(&self, status: ExitStatus) -> Outcome {
        if let (Some(terminal), Some(own)) = (&self.terminal, Pid::from_raw(sys::process::group_of(0))) {
            // A shell inside cannot hand the terminal back, since our group has no number there.
            if tcgetpgrp(&terminal.device)
                .is_ok_and(|group| test_kill_process_group(group) == Err(rustix::io::Errno::SRCH))
            {
                let _ = tcsetpgrp(&terminal.device, own);
            }
            // Shells do this for a job that a signal ended, but they see outgate exit.
            if status.signal().is_some() && tcgetpgrp(&terminal.device) == Ok(own) && isatty(io::stdout()) {
                let _ = tcsetattr(&terminal.device, OptionalActions::Now, &terminal.settings);
            }
        }
        Outcome::Ended(status)
    }

    /// Waits for the sandbox to be gone, and returns the status to exit with.
    ///
    /// After Ctrl-C, outgate dies of the signal instead, which is how a shell knows to abandon a loop.
    pub fn finish(self, status: ExitStatus) -> u8 {
        let (interrupted, mask) =
            (self.terminal.is_some() && status.signal() == Some(SIGINT), self.original_mask);
        drop(self);
        if interrupted {
            let _ = kill_process(rustix::process::getpid(), Signal::INT);
            mask.install();
        }
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(125) as u8
    }
}
