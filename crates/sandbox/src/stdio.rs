//! The three descriptors that the command inherits.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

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
    is_same(rustix::fs::stat(&path).ok()?, fstat(fd).ok()?).then_some(path)
}

/// The device of the terminal that the command inherits.
pub fn terminal() -> Option<PathBuf> {
    all().into_iter().find(|fd| isatty(fd)).and_then(path)
}

/// Lets the command open `/dev/stdout` when root started it. Root's pipes and terminal are lent to the
/// command's user, and output to a file of root's passes through a pipe.
#[derive(Default)]
pub struct Loan {
    lent: Vec<(BorrowedFd<'static>, Stat)>,
    /// For standard output and error, the pipe that takes its place.
    pipes: [Option<PipeWriter>; 2],
    outlets: Vec<(PipeReader, File)>,
    copiers: Vec<JoinHandle<io::Result<u64>>>,
}

impl Loan {
    pub fn to(account: &Account) -> io::Result<Loan> {
        let mut loan = Loan::default();
        if !account.is_root {
            return Ok(loan);
        }
        let user = Some(Uid::from_raw(account.host.uid));
        for fd in all() {
            let (before, path) = (fstat(fd)?, path(fd));
            let is_shared = path.map_or(kind(fd)? == FileType::Fifo, |path| path.starts_with("/dev/pts"));
            // What another run has borrowed is for that run to return.
            if is_shared && before.st_uid != account.host.uid && fchown(fd, user, None).is_ok() {
                loan.lent.push((fd, before));
            }
        }
        let is_one_file = is_same(fstat(stdout())?, fstat(stderr())?);
        for (place, fd) in [stdout(), stderr()].into_iter().enumerate() {
            loan.pipes[place] = match &loan.pipes[0] {
                Some(pipe) if is_one_file => Some(pipe.try_clone()?),
                _ if kind(fd)? == FileType::RegularFile => {
                    let (reader, writer) = io::pipe()?;
                    fchown(&writer, user, None)?;
                    loan.outlets.push((reader, fd.try_clone_to_owned()?.into()));
                    Some(writer)
                }
                _ => None,
            };
        }
        Ok(loan)
    }

    /// The pipes, each with the number of the descriptor whose place it takes in the sandbox.
    pub fn pipes(&self) -> impl Iterator<Item = (RawFd, BorrowedFd<'_>)> {
        (1..).zip(&self.pipes).filter_map(|(number, pipe)| Some((number, pipe.as_ref()?.as_fd())))
    }

    /// Once the sandbox has them, starts emptying them.
    pub fn relay(&mut self) -> io::Result<()> {
        self.pipes = [None, None];
        for (mut pipe, mut file) in self.outlets.drain(..) {
            // Plain reads and writes, as `splice` would race with the supervisor's own use of the file's position.
            let copy = move || io::copy(&mut (&mut pipe as &mut dyn io::Read), &mut file);
            self.copiers.push(thread::Builder::new().spawn(copy)?);
        }
        Ok(())
    }

    /// Once nothing runs inside, waits for the last of its output to be written.
    pub fn drain(&mut self) -> io::Result<()> {
        self.copiers.drain(..).filter_map(|copier| copier.join().ok()).try_for_each(|copied| copied.map(drop))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for (fd, before) in &self.lent {
            let _ = fchown(fd, Some(Uid::from_raw(before.st_uid)), Some(Gid::from_raw(before.st_gid)));
            let _ = fchmod(fd, Mode::from_raw_mode(before.st_mode));
        }
    }
}

fn is_same(a: Stat, b: Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}
