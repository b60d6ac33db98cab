//! seccomp filters and user notification.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::check;

/// Installs a filter on this thread, and returns the descriptor on which its notifications arrive.
///
/// With `steady`, only a fatal signal interrupts a call once it has been received. That needs Linux 5.19.
pub fn install_filter(program: &[libc::sock_filter], steady: bool) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Without SPEC_ALLOW, kernels before 5.16 slow every filtered process with speculation barriers.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let flags = if steady { flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { flags };
    // SAFETY: the kernel only reads the program, and the new descriptor has no other owner.
    unsafe {
        let fd = check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Asks the kernel to hand the CPU straight between caller and supervisor. Needs Linux 6.6.
pub fn wake_synchronously(listener: BorrowedFd) -> io::Result<()> {
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: this request takes an integer.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) })
        .map(drop)
}

/// Whether a notification waits to be received.
pub fn is_pending(listener: BorrowedFd) -> io::Result<bool> {
    let mut state = [PollFd::new(&listener, PollFlags::IN)];
    loop {
        rustix::io::retry_on_intr(|| poll(&mut state, Some(&Timespec::default())))?;
        // The error means only that a signal interrupted the kernel's look.
        if !state[0].revents().contains(PollFlags::ERR) {
            return Ok(state[0].revents().contains(PollFlags::IN));
        }
    }
}

/// Takes the next notification. Blocks if there is none.
pub fn receive(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    let mut notification = MaybeUninit::<libc::seccomp_notif>::zeroed();
    // SAFETY: the request encodes the size of `seccomp_notif`, for which all zeros is a valid value.
    unsafe {
        check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, notification.as_mut_ptr()))?;
        Ok(notification.assume_init())
    }
}

/// Whether the caller still waits, and so whether what was read under its pid was its own.
pub fn is_waiting(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the request reads one `u64`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
}

pub fn respond(listener: BorrowedFd, response: libc::seccomp_notif_resp) -> io::Result<()> {
    // SAFETY: the request reads one `seccomp_notif_resp`.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) }).map(drop)
}
