//! Making, ending and looking into processes.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::process::Pid;

use super::check;

/// Runs `child` in a copy of this process with the new namespaces in `flags`, and exits with its result.
///
/// The process must have one thread, so that the copy holds no lock that another thread took.
pub fn fork(flags: libc::c_int, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: without a stack or CLONE_VM this is `fork`. The child never returns from here.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags | libc::SIGCHLD, 0usize, 0usize, 0usize, 0usize)
    })?;
    match Pid::from_raw(pid as i32) {
        Some(pid) => Ok(pid),
        None => exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125)),
    }
}

/// Runs `child`, which must `exec` or return, in a new process that borrows this one's memory until then.
///
/// That saves copying the memory, but this process waits meanwhile. It must have one thread.
pub fn vfork(stack_bytes: usize, mut child: &dyn Fn() -> i32) -> io::Result<Pid> {
    extern "C" fn start(child: *mut libc::c_void) -> libc::c_int {
        // SAFETY: it is the pointer below, and the frame that it leads into is suspended.
        let child = unsafe { *child.cast::<&dyn Fn() -> i32>() };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125)
    }
    let mut stack = Vec::<u128>::with_capacity(stack_bytes / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack is aligned, and outlives the child's use of it. Only one of the two processes runs
    // at a time, and no signal handler runs in the child but for a fault.
    let pid = check(unsafe { libc::clone(start, top, flags, (&raw mut child).cast()) })?;
    Pid::from_raw(pid as i32).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Moves this process into the new namespaces in `flags`.
pub fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes only an integer, and without CLONE_FILES every descriptor stays as it is.
    check(unsafe { libc::unshare(flags & !libc::CLONE_FILES) }).map(drop)
}

/// Ends the process without running destructors or exit handlers.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` is always safe to call.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor from 3 up that is not in `keep`.
///
/// Only for a child of [`fork`], which never drops the values that own the others.
pub fn close_all_except(keep: &mut [RawFd]) -> io::Result<()> {
    keep.sort_unstable();
    let mut first = 3;
    for next in keep.iter().map(|&fd| fd as u32).chain([u32::MAX]) {
        if next > first {
            // SAFETY: see above; nothing uses or closes these descriptors again.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

/// Overwrites this process's environment, including the copy that `/proc` shows.
///
/// Only for a child of [`fork`], which has one thread.
pub fn wipe_environment() {
    unsafe extern "C" {
        static mut environ: *mut *mut libc::c_char;
    }
    // SAFETY: `environ` is a null-terminated array of writable C strings, and no other thread exists.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            std::ptr::write_bytes(*entry, 0, libc::strlen(*entry));
            entry = entry.add(1);
        }
        libc::clearenv();
    }
}

/// Overwrites this process's arguments after the first, which `/proc` shows to everyone.
///
/// Only for a child of [`fork`], which has one thread.
pub fn wipe_arguments() -> io::Result<()> {
    // Fields 48 and 49 say where they lie. The second field is the name, which may hold anything.
    let stat = std::fs::read("/proc/self/stat")?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(45).map(str::parse);
    let (Some(Ok(start @ 1..)), Some(Ok(end))) = (fields.next(), fields.next()) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let start = std::ptr::with_exposed_provenance_mut::<u8>(start);
    // SAFETY: the kernel put the arguments in this writable range, and nothing holds a reference to them.
    let arguments = unsafe { std::slice::from_raw_parts_mut(start, end - start.addr()) };
    arguments.iter_mut().skip_while(|byte| **byte != 0).for_each(|byte| *byte = 0);
    Ok(())
}

/// Empties the capability bounding set, so that no later `exec` can gain a capability.
pub fn empty_bounding_set() -> io::Result<()> {
    for capability in 0usize.. {
        // SAFETY: this `prctl` takes only integers.
        match check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize) }) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && capability > 0 => break,
            result => result?,
        };
    }
    Ok(())
}

/// Fills `buffer` from another process's memory.
pub fn read_memory(pid: Pid, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: `local` describes `buffer`. The kernel checks `remote` against the other process.
    let read = check(unsafe { libc::process_vm_readv(pid.as_raw_pid(), &local, 1, &remote, 1, 0) } as i64)?;
    if read as usize == buffer.len() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
}

/// The process id and parent id behind a pidfd. Needs Linux 6.13.
pub fn pidfd_family(pidfd: BorrowedFd) -> io::Result<(u32, u32)> {
    let mut info = MaybeUninit::<libc::pidfd_info>::zeroed();
    // SAFETY: the request encodes the size of `pidfd_info`, for which all zeros is a valid value.
    let info = unsafe {
        check(libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, info.as_mut_ptr()))?;
        info.assume_init()
    };
    Ok((info.tgid, info.ppid))
}

/// A process's group: 0 if it lies outside this PID namespace, -1 if the process is gone.
pub fn group_of(pid: libc::pid_t) -> libc::pid_t {
    // SAFETY: the call takes only an integer.
    unsafe { libc::getpgid(pid) }
}
