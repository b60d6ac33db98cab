//! The controlling terminal, which the supervisor lends to the sandbox's process group.

use std::fs::File;
use std::io;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process_group};
use rustix::termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

use crate::capture::is_descendant;
use crate::sys;

pub struct Terminal {
    device: File,
    settings: Termios,
}

impl Terminal {
    pub fn open() -> Option<Terminal> {
        let device = File::open("/dev/tty").ok()?;
        Some(Terminal { settings: tcgetattr(&device).ok()?, device })
    }

    /// Whether outgate's own process group is in the foreground.
    pub fn is_ours(&self) -> bool {
        tcgetpgrp(&self.device).is_ok_and(|group| Some(group) == own_group())
    }

    /// In a pipeline, a pager may need the terminal, so the command gets it only when it tries to use it.
    pub fn should_lend(&self) -> bool {
        self.is_ours() && isatty(io::stdin()) && isatty(io::stdout())
    }

    /// Whether a group inside this sandbox, or one that has ended, is in the foreground.
    pub fn is_lent(&self) -> bool {
        tcgetpgrp(&self.device)
            .is_ok_and(|group| test_kill_process_group(group) == Err(Errno::SRCH) || is_descendant(group))
    }

    /// Returns whether it had been lent.
    pub fn take_back(&self) -> bool {
        self.is_lent() && own_group().is_some_and(|own| tcsetpgrp(&self.device, own).is_ok())
    }

    pub fn restore_settings(&self) {
        let _ = tcsetattr(&self.device, OptionalActions::Now, &self.settings);
    }
}

fn own_group() -> Option<Pid> {
    Pid::from_raw(sys::process::group_of(0))
}
