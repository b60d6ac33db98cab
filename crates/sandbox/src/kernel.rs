//! What the running kernel offers.

use crate::sys;

/// The kernel features that change how a sandbox is built.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Kernel {
    /// The Landlock version in use; 0 if there is none.
    pub landlock: i32,
}

impl Kernel {
    /// `OUTGATE_LANDLOCK_ABI` lowers the version, to rehearse an older kernel.
    pub fn detect() -> Kernel {
        let limit = std::env::var("OUTGATE_LANDLOCK_ABI").ok().and_then(|text| text.parse().ok());
        Kernel { landlock: sys::landlock_abi().min(limit.unwrap_or(i32::MAX)) }
    }

    /// Version 1 fails every rename between directories with `EXDEV`, which breaks compilers.
    pub fn landlock_allows_renames(self) -> bool {
        self.landlock >= 2
    }

    pub(crate) fn landlock_stops_truncation(self) -> bool {
        self.landlock >= 3
    }

    pub(crate) fn landlock_scopes_signals(self) -> bool {
        self.landlock >= 6
    }

    /// Otherwise the supervisor makes every `connect` itself, and Unix datagram sockets are refused.
    pub fn landlock_guards_sockets(self) -> bool {
        self.landlock >= 9
    }
}
