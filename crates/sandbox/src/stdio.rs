//! The three descriptors that the command inherits.

use std::fs;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use rustix::fs::{FileType, Gid, Mode, OFlags, Stat, Uid, fchmod, fchown, fcntl_getfl, fstat};
use rustix::net::{AddressFamily, SocketType, getpeername, sockopt};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::isatty;

use crate::Account;
use crate::error::{During, Error, Step};

pub fn all() -> [BorrowedFd<'static>; 3] {
    [stdin(), stdout(), stderr()]
}

/// Refuses descriptors that lead further than their own data: a directory opens the host's files,
/// and any socket but a connected Unix stream can be pointed at something else on the host.
pub fn check() -> Result<(), Error> {
    for (fd, name) in all().into_iter().zip(["standard input", "standard output", "standard error"]) {
        let leads_out = match kind(fd).during(Step::Supervise)? {
            FileType::Directory => true,
            FileType::Socket => {
                sockopt::socket_domain(fd) != Ok(AddressFamily::UNIX)
                    || sockopt::socket_type(fd) == Ok(SocketType::DGRAM)
                    || getpeername(fd).is_err()
            }
            _ => false,
        };
        if leads_out {
            return Err(Error::Stdio(name));
        }
    }
    Ok(())
}

pub fn kind(fd: BorrowedFd) -> rustix::io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(fd)?.st_mode))
}

/// Whether the descriptor was opened for reading and for writing.
pub fn mode(fd: BorrowedFd) -> rustix::io::Result<(bool, bool)> {
    let mode = fcntl_getfl(fd)? & OFlags::RWMODE;
    Ok((mode != OFlags::WRONLY, mode != OFlags::RDONLY))
}

/// The host path of what a descriptor has open.
pub fn path(fd: BorrowedFd) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd))).ok()?;
    let same = |a: Stat, b: Stat| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino);
    same(rustix::fs::stat(&path).ok()?, fstat(fd).ok()?).then_some(path)
}

/// The device of the terminal that the command inherits.
pub fn terminal() -> Option<PathBuf> {
    all().into_iter().find(|fd| isatty(fd)).and_then(path)
}

/// Root's pipes and terminal, lent to the command's user so that `/dev/stdout` opens inside.
pub struct Loan(Vec<(BorrowedFd<'static>, Stat)>);

impl Loan {
    pub fn to(account: &Account) -> Loan {
        let is_pipe = |fd| kind(fd) == Ok(FileType::Fifo) && path(fd).is_none();
        let is_pty = |fd| path(fd).is_some_and(|path| path.starts_with("/dev/pts"));
        let lent = all().into_iter().filter(|&fd| account.is_root && (is_pipe(fd) || is_pty(fd)));
        let mut lent: Vec<_> = lent.filter_map(|fd| Some((fd, fstat(fd).ok()?))).collect();
        // What another run has borrowed is for that run to return.
        lent.retain(|(_, before)| before.st_uid != account.host.uid);
        for (fd, _) in &lent {
            let _ = fchown(fd, Some(Uid::from_raw(account.host.uid)), None);
        }
        Loan(lent)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for (fd, before) in &self.0 {
            let _ = fchown(fd, Some(Uid::from_raw(before.st_uid)), Some(Gid::from_raw(before.st_gid)));
            let _ = fchmod(fd, Mode::from_raw_mode(before.st_mode));
        }
    }
}
