//! Signal masks and signal descriptors.

use std::io;
use std::mem::{MaybeUninit, offset_of, size_of};
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use libc::{c_int, signalfd_siginfo};

use super::check;

#[derive(Clone, Copy)]
pub struct Set(libc::sigset_t);

impl Set {
    pub fn of(signals: &[c_int]) -> Set {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set before anything reads it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for &signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Set(set.assume_init())
        }
    }

    /// Blocks these signals in this thread, and returns the earlier mask.
    pub fn block(&self) -> Set {
        self.mask(libc::SIG_BLOCK)
    }

    pub fn unblock(&self) {
        self.mask(libc::SIG_UNBLOCK);
    }

    /// Makes this set the thread's whole mask.
    pub fn install(&self) {
        self.mask(libc::SIG_SETMASK);
    }

    fn mask(&self, how: c_int) -> Set {
        let mut earlier = Set::of(&[]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut earlier.0) };
        earlier
    }

    /// A non-blocking descriptor that delivers these signals, once they are blocked.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        // SAFETY: the set is initialised, and the new descriptor has no other owner.
        unsafe {
            let fd = check(libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(OwnedFd::from_raw_fd(fd as c_int))
        }
    }
}

pub struct Received {
    pub signal: c_int,
    /// The kernel sent it, as it does for keys pressed in a terminal.
    pub from_kernel: bool,
    pub sender: u32,
}

pub fn receive(descriptor: BorrowedFd) -> io::Result<Received> {
    let mut info = [0; size_of::<signalfd_siginfo>()];
    rustix::io::read(descriptor, &mut info)?;
    let field = |at: usize| i32::from_ne_bytes([info[at], info[at + 1], info[at + 2], info[at + 3]]);
    Ok(Received {
        signal: field(offset_of!(signalfd_siginfo, ssi_signo)),
        from_kernel: field(offset_of!(signalfd_siginfo, ssi_code)) == libc::SI_KERNEL,
        sender: field(offset_of!(signalfd_siginfo, ssi_pid)) as u32,
    })
}

/// Gives a signal its default action.
pub fn reset(signal: c_int) {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// `kill(2)`, for any signal number and any of its kinds of target.
pub fn kill(target: libc::pid_t, signal: c_int) -> io::Result<()> {
    // SAFETY: the call takes only integers.
    check(unsafe { libc::kill(target, signal) }).map(drop)
}
