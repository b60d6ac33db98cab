//! All of the lab's `unsafe`: entering namespaces, and running the keeper ahead of `main`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::fs::{FileType, Gid, Uid};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::UnshareFlags;

/// Lets any program that links the lab, a test binary included, be started again as the keeper.
// SAFETY: the loader calls each entry of `.init_array` as a C function, once libc is ready. This one takes
// no arguments, and relies on nothing that Rust's own start-up code sets.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = crate::keeper::take_over_if_asked;

#[derive(Clone, Copy)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

/// How a new process gets into the lab.
pub struct Entrance {
    /// Joined in order, so a user namespace comes first.
    pub namespaces: Vec<Arc<OwnedFd>>,
    /// Whom root becomes afterwards.
    pub user: Option<User>,
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only unsharing the descriptor table is unsound, and that is ruled out above.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

pub fn enter_before_exec(command: &mut Command, entrance: Entrance) {
    // SAFETY: `enter` makes only system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(move || entrance.enter()) };
}

impl Entrance {
    fn enter(&self) -> io::Result<()> {
        // Tests that were started in the background, or under nohup, would pass on that these are ignored.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]
        {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // Joining a mount namespace moves to its root, so the working directory is found again by name.
        let mut directory = [0u8; libc::PATH_MAX as usize];
        // SAFETY: the pointer and length describe `directory`.
        if unsafe { libc::getcwd(directory.as_mut_ptr().cast(), directory.len()) }.is_null() {
            return Err(io::Error::last_os_error());
        }
        for namespace in &self.namespaces {
            rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
        }
        let directory =
            std::ffi::CStr::from_bytes_until_nul(&directory).map_err(|_| io::ErrorKind::InvalidData)?;
        rustix::process::chdir(directory)?;
        self.user.map_or(Ok(()), User::assume)
    }
}

impl User {
    fn assume(self) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        // Only its owner can open a pipe again as `/dev/stdout`.
        for stream in [stdin(), stdout(), stderr()] {
            if FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode) == FileType::Fifo {
                rustix::fs::fchown(stream, Some(uid), Some(gid))?;
            }
        }
        rustix::thread::set_thread_groups(&[])?;
        rustix::thread::set_thread_res_gid(gid, gid, gid)?;
        Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
    }
}
