//! Safe wrappers for the system calls that `rustix` lacks. The product's only `unsafe`.

pub mod counters;
pub mod notify;
pub mod process;
pub mod signal;

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::{MaybeUninit, size_of};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Registers a descriptor with the current Tokio runtime.
pub fn watch(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the result owns the descriptor, and this crate never swaps it through `get_mut`.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

fn check(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// The kernel's Landlock version, or 0 if it has none.
pub fn landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    let result = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    result.max(0) as i32
}

/// Sets `MOUNT_ATTR_*` flags on a mount, and stops it from sharing mount events with the host.
pub fn set_mount_attributes(
    mount: BorrowedFd,
    attributes: u64,
    recursive: bool,
    idmap: Option<BorrowedFd>,
) -> io::Result<()> {
    let attr = libc::mount_attr {
        attr_set: attributes | idmap.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: idmap.map_or(0, |fd| fd.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let size = size_of::<libc::mount_attr>();
    // SAFETY: the path and `attr` outlive the call, and `size` is that of `attr`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &attr, size)
    })?;
    Ok(())
}

/// Makes a listening socket discard every packet, so that whoever connects to it waits.
pub fn drop_all_packets(socket: BorrowedFd) -> io::Result<()> {
    let mut drop = [libc::sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: 0 }];
    let program = libc::sock_fprog { len: 1, filter: drop.as_mut_ptr() };
    let size = size_of::<libc::sock_fprog>() as u32;
    let (level, name) = (libc::SOL_SOCKET, libc::SO_ATTACH_FILTER);
    // SAFETY: `program` and the instruction it points to outlive the call.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const program).cast(), size) })?;
    Ok(())
}

/// The phases of a TCP socket that matter to a `connect`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TcpState {
    Closed,
    Connecting,
    Other,
}

/// The socket's state, or `None` if it is not a TCP socket.
pub fn tcp_state(socket: BorrowedFd) -> Option<TcpState> {
    let (mut state, mut size) = (0u8, 1);
    // SAFETY: the kernel writes at most `size` bytes, and the state is the first byte of `tcp_info`.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut state).cast(),
            &mut size,
        )
    })
    .ok()?;
    Some(match state {
        7 => TcpState::Closed,
        2 | 3 => TcpState::Connecting,
        _ => TcpState::Other,
    })
}

/// Connects to a socket address of any family, given as its bytes.
pub fn connect_raw(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies exactly `address.len()` bytes and needs no alignment.
    check(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) })?;
    Ok(())
}

/// The name and home directory of a user, from the system's user database.
pub fn user(uid: u32) -> Option<(String, PathBuf)> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = [0; 4096];
    let mut found = std::ptr::null_mut();
    // SAFETY: the buffers outlive the call. If `found` is set, it points to `entry`, whose strings
    // are terminated and lie in `strings`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        let entry = found.as_ref()?;
        let name = CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned();
        Some((name, OsStr::from_bytes(CStr::from_ptr(entry.pw_dir).to_bytes()).into()))
    }
}
