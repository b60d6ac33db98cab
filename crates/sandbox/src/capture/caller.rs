//! Who is calling: the executables of a process and its ancestors.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags, StatVfsMountFlags, fstatvfs};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::stamp::Stamp;
use crate::sys;

const MAX_ANCESTORS: usize = 64;

pub struct Caller {
    /// The process id on the host.
    pub pid: u32,
    /// The caller's executable, then its ancestors'. Empty if the caller cannot be identified.
    pub lineage: Vec<Program>,
}

pub struct Program {
    /// The path inside the sandbox.
    pub path: PathBuf,
    pub device: u64,
    pub inode: u64,
    /// The sandbox has the means to write or replace the file.
    pub alterable: bool,
    /// The file was made, written, moved or removed since the run began.
    pub changed: bool,
}

pub struct Process {
    pub handle: OwnedFd,
    thread: u32,
}

impl Process {
    pub fn of_thread(thread: Pid) -> io::Result<Process> {
        let id = thread.as_raw_pid() as u32;
        // Before Linux 6.9 only a process's first thread has a pidfd.
        let handle = pidfd_open(thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)).or_else(|_| {
            let process = Pid::from_raw(family_from_status(id)?.0 as i32).ok_or(io::ErrorKind::NotFound)?;
            io::Result::Ok(pidfd_open(process, PidfdFlags::empty())?)
        })?;
        Ok(Process { handle, thread: id })
    }

    /// The process id and the parent's.
    fn family(&self) -> io::Result<(u32, u32)> {
        sys::process::pidfd_family(self.handle.as_fd()).or_else(|_| family_from_status(self.thread))
    }
}

fn family_from_status(thread: u32) -> io::Result<(u32, u32)> {
    // The process chooses its name, but the kernel escapes any line break in it.
    let status = fs::read(format!("/proc/{thread}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.split('\n').find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    field("Tgid:").zip(field("PPid:")).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Whether outgate started this process, or one of its ancestors.
pub fn is_descendant(process: Pid) -> bool {
    let parent = |&child: &u32| Some(family_from_status(child).ok()?.1);
    let ancestors = std::iter::successors(parent(&(process.as_raw_pid() as u32)), parent);
    ancestors.take(MAX_ANCESTORS).any(|ancestor| ancestor == std::process::id())
}

/// Makes any failure but a want of descriptors `None`.
fn known<T>(result: io::Result<T>) -> Result<Option<T>, Errno> {
    match result.as_ref().err().and_then(Errno::from_io_error) {
        Some(error @ (Errno::MFILE | Errno::NFILE)) => Err(error),
        _ => Ok(result.ok()),
    }
}

pub struct Identifier {
    pub init: u32,
    /// The command's uid on the host.
    pub user: u32,
    pub since: Stamp,
}

impl Identifier {
    /// Fails only for want of descriptors, which says nothing about the caller.
    pub fn identify(&self, process: &Process) -> Result<Caller, Errno> {
        let (Some((pid, mut parent)), Some(own)) =
            (known(process.family())?, known(self.program(process.thread))?)
        else {
            return Ok(Caller { pid: process.thread, lineage: Vec::new() });
        };
        let mut lineage = vec![own];
        for _ in 0..MAX_ANCESTORS {
            let Some(ancestor) = Pid::from_raw(parent as i32).filter(|_| parent != self.init) else { break };
            let Some(ancestor) = known(Process::of_thread(ancestor))? else { break };
            lineage.extend(known(self.program(parent))?);
            // Read after the executable, this also shows that the id still meant the same process.
            let Some((_, next)) = known(ancestor.family())? else { break };
            parent = next;
        }
        Ok(Caller { pid, lineage })
    }

    /// The path and the metadata come from one descriptor, so an `exec` cannot come between them.
    fn program(&self, pid: u32) -> io::Result<Program> {
        let file = File::from(rustix::fs::open(
            format!("/proc/{pid}/exe"),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        let mut path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let metadata = file.metadata()?;
        // A program that the host has upgraded since it started keeps its name.
        if let Some(name) =
            path.as_os_str().as_bytes().strip_suffix(b" (deleted)").filter(|_| metadata.nlink() == 0)
        {
            path = OsStr::from_bytes(name).into();
        }
        // The user's own file on a read-only mount may have a hard link on a writable one.
        let alterable =
            metadata.uid() == self.user || !fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        let changed = Stamp::of(&metadata) >= self.since;
        Ok(Program { path, device: metadata.dev(), inode: metadata.ino(), alterable, changed })
    }
}
