//! Who the command runs as, on the host and inside.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, kill_process, waitpid};
use serde::{Deserialize, Serialize};

use crate::error::{During, Error, Step};
use crate::sys;

/// Host ids for a command started by root, in order of preference. The first lies above the ranges
/// that distributions hand out, so it shares nothing with a real account.
const UNPRIVILEGED: [u32; 2] = [2_147_352_575, 65_534];

/// What root is called inside, where nobody is root.
const ROOT_INSIDE: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Ids {
    pub uid: u32,
    pub gid: u32,
}

impl Ids {
    pub fn current() -> Ids {
        Ids { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    pub fn owner(file: &fs::Metadata) -> Ids {
        Ids { uid: file.uid(), gid: file.gid() }
    }
}

/// The user who started outgate, and the identity that the command gets.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub(crate) host: Ids,
    pub(crate) inside: Ids,
    pub(crate) name: String,
    /// The user's real home directory.
    #[serde(skip)]
    pub home: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) listed_home: Option<PathBuf>,
    /// outgate runs as the machine's root, and not merely as uid 0 of a rootless container.
    pub is_root: bool,
}

impl Account {
    pub fn current() -> Result<Account, Error> {
        let me = Ids::current();
        let entry = sys::user(me.uid);
        let home = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        let listed_home = entry.as_ref().map(|(_, home)| home.clone());
        let home = home.or_else(|| listed_home.clone());
        let is_root = is_machine_root(me.uid).during(Step::Account)?;
        let host = match is_root {
            true => Ids { uid: unprivileged("uid_map", me.uid)?, gid: unprivileged("gid_map", me.gid)? },
            false => me,
        };
        let not_root = |id| if id == 0 { ROOT_INSIDE } else { id };
        let name = entry.filter(|_| me.uid != 0).map_or_else(|| "sandbox".into(), |(name, _)| name);
        Ok(Account {
            host,
            inside: Ids { uid: not_root(me.uid), gid: not_root(me.gid) },
            name,
            home,
            listed_home,
            is_root,
        })
    }

    /// Sets the ids that the command sees. Its rights on the host stay the same.
    pub fn appear_as(&mut self, uid: Option<u32>, gid: Option<u32>) {
        self.inside = Ids { uid: uid.unwrap_or(self.inside.uid), gid: gid.unwrap_or(self.inside.gid) };
    }

    /// Maps the ids of a new user namespace.
    pub(crate) fn map(&self, pid: Pid) -> io::Result<()> {
        if !self.is_root {
            fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
        }
        write_maps(pid, self.inside, self.host)
    }

    /// A user namespace for idmapped mounts, through which `owner`'s files are the command's.
    pub(crate) fn idmap_from(&self, owner: Ids) -> io::Result<OwnedFd> {
        let (wait, hold) = rustix::pipe::pipe()?;
        let pid = sys::process::fork(libc::CLONE_NEWUSER, || {
            let _ = sys::process::close_all_except(&mut [std::os::fd::AsRawFd::as_raw_fd(&wait)]);
            rustix::io::read(&wait, &mut [0]).map_or(1, |_| 0)
        })?;
        let namespace =
            write_maps(pid, owner, self.host).and_then(|()| File::open(format!("/proc/{pid}/ns/user")));
        kill_process(pid, Signal::KILL)?;
        waitpid(Some(pid), WaitOptions::empty())?;
        drop(hold);
        Ok(namespace?.into())
    }
}

fn write_maps(pid: Pid, inside: Ids, outside: Ids) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/uid_map"), format!("{} {} 1", inside.uid, outside.uid))?;
    fs::write(format!("/proc/{pid}/gid_map"), format!("{} {} 1", inside.gid, outside.gid))
}

/// The machine's root owns `/proc`, whatever a user namespace calls it. Where it has no id at all,
/// `/proc` belongs to the overflow id.
fn is_machine_root(uid: u32) -> io::Result<bool> {
    const OVERFLOW: u32 = 65_534;
    Ok(uid != OVERFLOW && fs::metadata("/proc/sys")?.uid() == uid)
}

fn unprivileged(map: &str, own: u32) -> Result<u32, Error> {
    let map = fs::read_to_string(format!("/proc/self/{map}")).during(Step::Account)?;
    let numbers: Vec<u64> = map.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    let exists = |id: u32| numbers.chunks_exact(3).any(|row| (row[0]..row[0] + row[2]).contains(&id.into()));
    let found = UNPRIVILEGED.into_iter().find(|&id| id != own && exists(id));
    found.ok_or_else(|| io::Error::other("this user namespace maps none")).during(Step::Account)
}
