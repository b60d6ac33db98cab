//! Makes the sandbox behave as one job of the user's shell: signals, stopping and the exit status.
//!
//! The command has a process group of its own, so that it cannot signal the host's processes. The
//! supervisor passes what the terminal sends to either group on to the other.

mod terminal;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use self::terminal::Terminal;
use crate::channel::{AsyncChannel, Kind};
use crate::stdio::Loan;
use crate::sys::{self, signal};
use crate::view::Placeholders;

const FORWARDED: [c_int; 7] =
    [SIGHUP, SIGINT, SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];
const JOB_CONTROL: [c_int; 5] = [SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, libc::SIGWINCH];

pub enum Outcome {
    Ended(ExitStatus),
    /// The command could not be executed.
    NotExecuted(io::Error),
}

/// Where the command stands towards the terminal when it starts.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Placement {
    NoTerminal,
    Background,
    Foreground,
}

/// The sandbox's init. Dropping it ends everything inside.
pub(crate) struct InitProcess(pub Pid);

impl Drop for InitProcess {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
        let _ = waitpid(Some(self.0), WaitOptions::empty());
        // Nothing else would give the terminal back after a start that failed.
        Terminal::open().map(|terminal| terminal.take_back());
    }
}

/// The signals that are meant for the command, and the terminal that may send them.
pub(crate) struct Signals {
    descriptor: OwnedFd,
    original_mask: signal::Set,
    terminal: Option<Terminal>,
}

impl Signals {
    pub fn take() -> io::Result<Signals> {
        let terminal = Terminal::open();
        let set = Signals::for_command(terminal.is_some());
        Ok(Signals { original_mask: set.block(), descriptor: set.descriptor()?, terminal })
    }

    pub fn for_command(has_terminal: bool) -> signal::Set {
        let job_control = if has_terminal { &JOB_CONTROL[..] } else { &[] };
        signal::Set::of(&[&FORWARDED, job_control].concat())
    }

    pub fn placement(&self) -> Placement {
        match &self.terminal {
            None => Placement::NoTerminal,
            Some(terminal) if terminal.should_lend() => Placement::Foreground,
            Some(_) => Placement::Background,
        }
    }
}

pub struct Job {
    control: AsyncChannel,
    signals: AsyncFd<OwnedFd>,
    original_mask: signal::Set,
    terminal: Option<Terminal>,
    _init: InitProcess,
    _placeholders: Placeholders,
    loan: Loan,
}

impl Job {
    pub(crate) fn new(
        init: InitProcess,
        control: AsyncChannel,
        signals: Signals,
        loan: Loan,
        placeholders: Placeholders,
    ) -> io::Result<Job> {
        Ok(Job {
            control,
            signals: sys::watch(signals.descriptor, Interest::READABLE)?,
            original_mask: signals.original_mask,
            terminal: signals.terminal,
            _init: init,
            _placeholders: placeholders,
            loan,
        })
    }

    /// Passes on signals until the command, and with it everything inside, has ended.
    pub async fn wait(&mut self) -> io::Result<Outcome> {
        loop {
            // If passing a signal on fails, init has just ended, and its last message is next.
            let _ = tokio::select! {
                message = self.control.receive() => match message? {
                    message if message.kind == Kind::Stopped => self.stopped(message.value),
                    message if message.kind == Kind::FromTerminal => self.pass_outward(message.value),
                    message if message.kind == Kind::Ended => return self.end(ExitStatus::from_raw(message.value)),
                    message if message.kind == Kind::NotExecuted => {
                        self.terminal.as_ref().map(Terminal::take_back);
                        return Ok(Outcome::NotExecuted(io::Error::from_raw_os_error(message.value)));
                    }
                    message => return Err(io::Error::other(message.into_error())),
                },
                received = self.next_signal() => self.pass_inward(&received?),
            };
        }
    }

    /// Leaves out the signals that outgate sends to its own process group.
    async fn next_signal(&self) -> io::Result<signal::Received> {
        loop {
            let received =
                self.signals.async_io(Interest::READABLE, |fd| signal::receive(fd.as_fd())).await?;
            if received.sender != std::process::id() {
                return Ok(received);
            }
        }
    }

    /// After the command has ended, lets the user cut `work` short with a signal such as Ctrl-C.
    pub async fn unless_signalled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        // Those that are pending were meant for the command.
        while signal::receive(self.signals.as_fd()).is_ok() {}
        let ending = async {
            while self.next_signal().await.is_ok_and(|received| JOB_CONTROL.contains(&received.signal)) {}
        };
        tokio::select! {
            biased;
            result = work => Some(result),
            () = ending => None,
        }
    }

    fn pass_inward(&self, received: &signal::Received) -> io::Result<()> {
        match (received.signal, &self.terminal) {
            // Another process of the user's job, such as a pager, wants the terminal.
            (SIGTTIN | SIGTTOU, Some(terminal)) if received.from_kernel && terminal.take_back() => {
                signal::kill(0, SIGCONT)
            }
            (SIGCONT, Some(terminal)) if terminal.should_lend() => self.control.send(Kind::Resume, 1),
            (SIGCONT, _) => Ok(()),
            (signal, Some(_)) if received.from_kernel => self.control.send(Kind::SignalGroup, signal),
            (signal, _) => self.control.send(Kind::Signal, signal),
        }
    }

    fn pass_outward(&self, cause: c_int) -> io::Result<()> {
        match (cause, &self.terminal) {
            (SIGTTIN | SIGTTOU, Some(terminal)) if terminal.is_ours() => self.control.send(Kind::Resume, 1),
            (SIGINT | SIGQUIT, Some(_)) => signal::kill(0, cause),
            _ => Ok(()),
        }
    }

    /// The command has stopped, so the rest of the job does, until the shell continues it.
    fn stopped(&self, cause: c_int) -> io::Result<()> {
        let Some(terminal) = &self.terminal else { return Ok(()) };
        let wants_terminal = [SIGTTIN, SIGTTOU].contains(&cause);
        if wants_terminal && (terminal.is_ours() || terminal.is_lent()) {
            return self.control.send(Kind::Resume, terminal.is_ours().into());
        }
        // Nothing inside may go on reading the terminal while the user is back at the shell.
        self.control.send(Kind::SignalAll, SIGSTOP)?;
        let (was_lent, cause) = (terminal.take_back(), if cause == SIGSTOP { SIGTSTP } else { cause });
        let set = signal::Set::of(&[cause]);
        signal::kill(0, cause)?;
        set.unblock();
        set.block();
        if wants_terminal && !terminal.is_ours() {
            // A job that has lost its shell cannot stop, and would be back here at once.
            std::thread::sleep(Duration::from_millis(100));
        }
        let lend = terminal.should_lend() || terminal.is_ours() && (was_lent || wants_terminal);
        self.control.send(Kind::Resume, lend.into())
    }

    /// Leaves the terminal usable, and the command's output written.
    fn end(&mut self, status: ExitStatus) -> io::Result<Outcome> {
        // Shells restore the settings after a job that a signal ended, but they see outgate exit.
        if let Some(terminal) =
            self.terminal.as_ref().filter(|terminal| terminal.take_back() && status.signal().is_some())
        {
            terminal.restore_settings();
        }
        let unwritten = |error| io::Error::other(format!("could not write the command's output: {error}"));
        self.loan.drain().map_err(unwritten)?;
        Ok(Outcome::Ended(status))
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
