//! Notes which paths the command asks for, so that a missing grant can be named. It enforces nothing.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use libc::c_long;

use super::call::Call;
use crate::sys;

const MAX_PATHS: usize = 200_000;
const PAGE: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) enum Use {
    Reads,
    Writes,
    /// The flags that follow the path say which.
    Opens,
}

/// Each call, the position of its path, and what it does there. A path in second place follows its directory.
pub(crate) const TRACED: &[(c_long, usize, Use)] = &[
    (libc::SYS_openat, 1, Use::Opens),
    (libc::SYS_newfstatat, 1, Use::Reads),
    (libc::SYS_statx, 1, Use::Reads),
    (libc::SYS_faccessat, 1, Use::Reads),
    (libc::SYS_faccessat2, 1, Use::Reads),
    (libc::SYS_execve, 0, Use::Reads),
    (libc::SYS_chdir, 0, Use::Reads),
    (libc::SYS_mkdirat, 1, Use::Writes),
    (libc::SYS_unlinkat, 1, Use::Writes),
    (libc::SYS_renameat, 1, Use::Writes),
    (libc::SYS_renameat2, 1, Use::Writes),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 0, Use::Opens),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, 0, Use::Reads),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 0, Use::Reads),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, 0, Use::Writes),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, 0, Use::Writes),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, 0, Use::Writes),
];

/// What the command reached for inside, whether or not it was there.
#[derive(Default)]
pub struct Trace(Mutex<Traced>);

#[derive(Default)]
pub struct Traced {
    /// Each path, and whether it was to be written. Empty unless files are traced.
    pub files: BTreeMap<PathBuf, bool>,
    /// The first few ports of its own loopback, and Unix sockets, that it connected to.
    pub ports: Vec<u16>,
    pub sockets: Vec<PathBuf>,
    pub used_ssh: bool,
}

impl Trace {
    pub fn take(&self) -> Traced {
        self.with(std::mem::take)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Traced) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn note_connect(&self, address: &super::call::Address) {
        fn add<T: PartialEq>(list: &mut Vec<T>, item: Option<T>) {
            let new = item.filter(|item| list.len() < 32 && !list.contains(item));
            list.extend(new);
        }
        self.with(|traced| {
            add(&mut traced.ports, address.ip().filter(|to| to.ip().is_loopback()).map(|to| to.port()));
            add(&mut traced.sockets, address.unix_path().map(PathBuf::from));
        });
    }

    pub(super) fn note_caller(&self, caller: &super::Caller) {
        if caller.lineage.first().is_some_and(|program| program.path.ends_with("ssh")) {
            self.with(|traced| traced.used_ssh = true);
        }
    }

    pub(super) fn note_file(&self, call: &Call) -> Option<()> {
        let &(_, position, usage) = TRACED.iter().find(|(number, ..)| *number == call.number())?;
        let is_write = match usage {
            Use::Opens => {
                call.argument(position + 1) as i32 & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) != 0
            }
            usage => matches!(usage, Use::Writes),
        };
        let path = read_path(call, call.argument(position))?;
        let directory = Some(call.argument(0) as i32).filter(|&fd| position == 1 && fd != libc::AT_FDCWD);
        let base = directory.map_or("cwd".into(), |fd| format!("fd/{fd}"));
        let path = if path.is_absolute() {
            path
        } else {
            fs::read_link(format!("/proc/{}/{base}", call.thread())).ok()?.join(path)
        };
        self.with(|traced| {
            (traced.files.len() < MAX_PATHS).then(|| *traced.files.entry(path).or_default() |= is_write)
        })
    }
}

/// The page after the string's may not exist, so it is read only if need be.
fn read_path(call: &Call, address: u64) -> Option<PathBuf> {
    let mut bytes = Vec::new();
    for length in [PAGE - address % PAGE, PAGE] {
        let start = bytes.len();
        bytes.resize(start + length as usize, 0);
        sys::process::read_memory(call.thread(), address.checked_add(start as u64)?, &mut bytes[start..])
            .ok()?;
        if let Some(end) = bytes.iter().position(|&byte| byte == 0) {
            return (end > 0).then(|| OsStr::from_bytes(&bytes[..end]).into());
        }
    }
    None
}
