//! What process 1 does while the command runs: reap, pass on signals, and make sockets.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, wait};

use super::listener::Listener;
use super::mounts::Root;
use super::network::{self, Network};
use crate::channel::{Channel, Kind};
use crate::sys::process::group_of;
use crate::sys::signal;

/// The target of `kill` that means everything else in this PID namespace.
const EVERYONE: libc::pid_t = -1;
/// How often to look for a protected file that the host has removed, as `git checkout` does before it writes.
const LOOK_AGAIN: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

pub struct Init<'a> {
    pub control: &'a Channel,
    pub sockets: &'a Channel,
    pub root: Root,
    pub _network: Network,
    pub signals: OwnedFd,
    pub command: Pid,
    pub has_terminal: bool,
}

impl Init<'_> {
    pub fn serve(self) -> io::Result<()> {
        // A pipe must report its end when the command closes it, not when init does.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        let mut listener =
            self.has_terminal.then(|| Listener::start(self.command, self.control)).transpose()?;
        let mut is_one_missing = false;
        loop {
            let mut events = [
                PollFd::new(&self.signals, PollFlags::IN),
                PollFd::new(self.control, PollFlags::IN),
                PollFd::new(self.sockets, PollFlags::IN),
                PollFd::new(&self.root.changes, PollFlags::PRI),
            ];
            retry_on_intr(|| poll(&mut events, is_one_missing.then_some(&LOOK_AGAIN)))?;
            let [child, control, sockets, mounts] = events.map(|event| !event.revents().is_empty());
            if mounts || is_one_missing {
                is_one_missing = self.root.restore()?;
            }
            if child && self.reap(&mut listener)? {
                return Ok(());
            }
            if control {
                self.obey()?;
            }
            if sockets {
                let made = network::tcp_sockets(self.sockets.receive()?.value);
                // Too many descriptors may be in flight. An answer without any says so.
                self.sockets
                    .send_descriptors(Kind::Sockets, 0, &made)
                    .or_else(|_| self.sockets.send(Kind::Sockets, 0))?;
            }
        }
    }

    /// Returns whether the command has ended.
    fn reap(&self, listener: &mut Option<Listener>) -> io::Result<bool> {
        while signal::receive(self.signals.as_fd()).is_ok() {}
        while let Some((pid, status)) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
            listener.take_if(|listener| listener.0 == pid && !status.stopped());
            if pid != self.command {
                continue;
            }
            if let Some(signal) = status.stopping_signal() {
                self.control.send(Kind::Stopped, signal)?;
                continue;
            }
            listener.take().into_iter().for_each(Listener::finish);
            // The supervisor examines the writable trees next, so nothing may still be writing.
            while signal::kill(EVERYONE, libc::SIGKILL).is_ok()
                && !matches!(wait(WaitOptions::empty()), Err(Errno::CHILD))
            {}
            self.control.send(Kind::Ended, status.as_raw())?;
            return Ok(true);
        }
        Ok(false)
    }

    fn obey(&self) -> io::Result<()> {
        let message = self.control.receive()?;
        let (command, group) = (self.command.as_raw_pid(), group_of(self.command.as_raw_pid()));
        let _ = match message.kind {
            Kind::SignalAll => signal::kill(EVERYONE, message.value),
            Kind::SignalGroup if group > 1 => signal::kill(-group, message.value),
            Kind::Resume => {
                let _ = Pid::from_raw(group.max(0)).filter(|_| message.value == 1).map(give_terminal);
                signal::kill(EVERYONE, libc::SIGCONT)
            }
            _ => signal::kill(command, message.value),
        };
        Ok(())
    }
}

/// SIGTTOU is blocked, so this works from the background.
pub fn give_terminal(group: Pid) -> io::Result<()> {
    Ok(rustix::termios::tcsetpgrp(File::open("/dev/tty")?, group)?)
}
