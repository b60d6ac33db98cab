//! A moment, in the clock that the kernel stamps files with.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{MemfdFlags, memfd_create};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(i64, i64);

impl Stamp {
    /// File times lag the system clock by up to a tick, so the moment is read off a file. Changing
    /// one whose time was just read also makes Linux 6.13 and later stamp it exactly.
    pub fn now() -> io::Result<Stamp> {
        let file = File::from(memfd_create("stamp", MemfdFlags::CLOEXEC)?);
        file.set_permissions(file.metadata()?.permissions())?;
        Ok(Stamp::of(&file.metadata()?))
    }

    /// When the file last changed. Unlike the modification time, no program can set this.
    pub fn of(file: &Metadata) -> Stamp {
        Stamp(file.ctime(), file.ctime_nsec())
    }
}
