//! Numbers that outlast the process that counts them.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap};

/// Counters that are the bytes of a new, empty `file`, so that even `SIGKILL` leaves their last values there.
///
/// The file must be in memory. On a disk, counting could wait for it, or fault when it is full.
pub fn lasting_counters<const N: usize>(mut file: File) -> io::Result<&'static [AtomicU64; N]> {
    let length = size_of::<[AtomicU64; N]>();
    file.write_all(&vec![0; length])?;
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, aligned to a page and never removed, and any bytes are valid counters.
    Ok(unsafe { &*mmap(std::ptr::null_mut(), length, protection, MapFlags::SHARED, &file, 0)?.cast() })
}
