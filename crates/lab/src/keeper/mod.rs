//! The keeper: a single-threaded process that owns a lab's namespaces.
//!
//! A process with threads can't enter a user namespace, so it asks the keeper for sockets and mounts.
//! When the channel between them closes, for whatever reason, the keeper clears the lab away.

mod channel;
mod inside;

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

use crate::sys::User;
use crate::{Side, Step, lock};

/// Set in the environment of a process that is to be a keeper.
const MARKER: &str = "OUTGATE_LAB_KEEPER";

#[derive(Serialize, Deserialize)]
pub enum Order {
    Socket {
        side: Side,
        family: u16,
        kind: u32,
    },
    /// Mounts a file or directory on `target`, which is created if it is missing.
    Bind {
        source: PathBuf,
        target: PathBuf,
    },
    /// Shows the files of the directory `layer` among those of the directory `target`.
    Merge {
        layer: PathBuf,
        target: PathBuf,
    },
}

/// The keeper's first message. With it come the host's and the world's network namespace, the mount and
/// IPC namespaces and, without root, the user namespace.
#[derive(Serialize, Deserialize)]
struct Ready {
    scratch: PathBuf,
    uid: u32,
    gid: u32,
}

pub struct Keeper {
    process: Child,
    channel: Mutex<UnixStream>,
    namespaces: Vec<Arc<OwnedFd>>,
    user: User,
}

pub extern "C" fn take_over_if_asked() {
    if std::env::var_os(MARKER).is_some() {
        std::process::exit(inside::keep(rustix::stdio::stdin()).is_err().into());
    }
}

impl Keeper {
    /// Starts a keeper, and returns it with the lab's scratch directory.
    pub fn start() -> io::Result<(Self, PathBuf)> {
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        // In a process group of its own, it outlasts a Ctrl-C and cleans up.
        let mut process = Command::new("/proc/self/exe")
            .arg0("outgate-lab-keeper")
            .env(MARKER, "1")
            .stdin(theirs)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .step("start the keeper")?;
        let (Ready { scratch, uid, gid }, namespaces) =
            answer(&ours).inspect_err(|_| drop(process.wait()))?;
        let namespaces = namespaces.into_iter().map(Arc::new).collect();
        Ok((Self { process, channel: Mutex::new(ours.into()), namespaces, user: User { uid, gid } }, scratch))
    }

    pub fn user(&self) -> User {
        self.user
    }

    pub fn has_root(&self) -> bool {
        self.user_namespace().is_none()
    }

    pub fn network(&self, side: Side) -> &Arc<OwnedFd> {
        &self.namespaces[side as usize]
    }

    /// What a process joins, in this order, to be on one side.
    pub fn namespaces(&self, side: Side) -> Vec<Arc<OwnedFd>> {
        let shared = &self.namespaces[2..4];
        self.user_namespace().into_iter().chain([self.network(side)]).chain(shared).cloned().collect()
    }

    /// A new socket on one side. This process has full rights over it, as root or as the owner of the user
    /// namespace.
    pub fn socket(&self, side: Side, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        let mut descriptors =
            self.order(&Order::Socket { side, family: family.as_raw(), kind: kind.as_raw() })?;
        descriptors.pop().ok_or_else(|| io::Error::other("no socket arrived"))
    }

    pub fn order(&self, order: &Order) -> io::Result<Vec<OwnedFd>> {
        let channel = lock(&self.channel);
        channel::send(&*channel, order, &[])?;
        answer::<()>(&*channel).map(|((), descriptors)| descriptors)
    }

    fn user_namespace(&self) -> Option<&Arc<OwnedFd>> {
        self.namespaces.get(4)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = lock(&self.channel).shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

fn answer<T: for<'a> Deserialize<'a>>(channel: impl std::os::fd::AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let (result, descriptors): (Result<T, String>, _) = channel::receive(channel)?;
    Ok((result.map_err(io::Error::other)?, descriptors))
}
