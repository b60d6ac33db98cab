//! A sealed network for tests, the demo and the benchmark. It needs no root and has no route out.
//!
//! ```text
//!   host (where outgate runs)                world (where test servers run)
//!   127.0.0.1, ::1                           172.30.0.1: gateway and resolver
//!   172.30.0.2, fd77::2  <----- veth ----->  any address that a server asks for
//! ```
//!
//! Commands see the machine's files, except that `/run` is empty and that the resolver settings, the user
//! database and the CA bundle in `/etc` are the lab's. They run as an unprivileged user named `lab`.
//!
//! ```
//! use outgate_lab::{Lab, Run};
//!
//! let lab = Lab::new();
//! let server = lab.https("10.0.1.42:8443");
//! lab.dns().set("mcp.example.com", &["10.0.1.42"]);
//!
//! let curl = lab.command("curl").arg("https://mcp.example.com:8443/tools").run();
//!
//! assert_eq!(curl.success().stdout, "hello from 10.0.1.42:8443\n");
//! assert_eq!(server.requests()[0].path, "/tools");
//! assert!(lab.dns().was_asked("mcp.example.com"));
//! ```
//!
//! This is test equipment, so methods panic on failure, naming the step. A lab takes milliseconds to make
//! and any number can exist at once. Its processes, servers and files go when it is dropped, or when the
//! process that made it dies.

mod ca;
mod dns;
mod files;
mod http;
mod keeper;
mod netlink;
mod network;
mod process;
mod server;
mod sys;

use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use ca::{Ca, Identity};
pub use dns::{Query, Record, RecordType, Resolver};
pub use files::CA_BUNDLE;
pub use http::{Request, Response};
pub use network::{GATEWAY, HOST_ADDRESS, HOST_ADDRESS_V6, Side};
pub use process::{Outcome, Run, Running, TIME_LIMIT, eventually};
pub use server::Server;

use keeper::Keeper;
use sys::{Entrance, User};

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// One sealed network, with its own resolver, CA, user and scratch directories.
pub struct Lab {
    keeper: Keeper,
    scratch: PathBuf,
    resolver: Resolver,
    ca: Arc<Ca>,
    servers: Mutex<Vec<Server>>,
}

impl Lab {
    /// Makes a lab, and panics if this machine can't hold one.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Self {
        Self::try_new().or_panic("make the lab")
    }

    /// Makes a lab, or says why its namespaces or network could not be made.
    pub fn try_new() -> io::Result<Self> {
        let (keeper, scratch) = Keeper::start()?;
        network::wire(&keeper).step("join the host to the world")?;
        let lab = Self {
            keeper,
            scratch,
            resolver: Resolver::default(),
            ca: Ca::new("outgate lab CA").into(),
            servers: Mutex::default(),
        };
        lab.furnish();
        lab.resolver.serve(&lab);
        Ok(lab)
    }

    /// The resolver that the host's `/etc/resolv.conf` names.
    pub fn dns(&self) -> &Resolver {
        &self.resolver
    }

    /// The CA behind every HTTPS server here. Commands trust it, and no other, through [`CA_BUNDLE`].
    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    /// The uid that commands run as. It is never 0.
    pub fn uid(&self) -> u32 {
        self.keeper.user().uid
    }

    /// The gid that commands run as.
    pub fn gid(&self) -> u32 {
        self.keeper.user().gid
    }

    /// Whether real root made this lab. If not, the lab is in a user namespace that maps only its own user,
    /// and root's files appear there as nobody's.
    pub fn has_root(&self) -> bool {
        self.keeper.has_root()
    }

    /// A command that runs on the host, as the lab's user, in [`Lab::project`], with a fixed environment.
    /// Start it with a method of [`Run`], which sets a time limit. Its pid is valid in the calling process.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.command_in(Side::Host, program)
    }

    /// Like [`Lab::command`], on either side. In the world, the lab's user may listen on any port.
    pub fn command_in(&self, side: Side, program: impl AsRef<OsStr>) -> Command {
        self.command_as(self.has_root().then(|| self.keeper.user()), side, program.as_ref())
    }

    /// Like [`Lab::command`], as real root. Panics unless [`Lab::has_root`].
    #[track_caller]
    pub fn root_command(&self, program: impl AsRef<OsStr>) -> Command {
        assert!(self.has_root(), "this needs real root; scripts/test runs such tests through sudo");
        let mut command = self.command_as(None, Side::Host, program.as_ref());
        command.env("USER", "root").env("LOGNAME", "root");
        command
    }

    /// The `PATH` that commands get: [`Lab::install`]'s directory, then the system's.
    pub fn path(&self) -> String {
        format!("{}:{SYSTEM_PATH}", self.tools().join("bin").display())
    }

    fn command_as(&self, user: Option<User>, side: Side, program: &OsStr) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.project())
            .env_clear()
            .env("PATH", self.path())
            .env("HOME", self.home())
            .env("XDG_STATE_HOME", self.state())
            .envs([("USER", files::USER_NAME), ("LOGNAME", files::USER_NAME)])
            .envs([("SHELL", "/bin/sh"), ("LANG", "C.UTF-8"), ("TERM", "xterm")])
            .envs(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, CA_BUNDLE)));
        sys::enter_before_exec(&mut command, Entrance { namespaces: self.keeper.namespaces(side), user });
        command
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.resolver.stop();
        lock(&self.servers).iter().for_each(Server::stop);
    }
}

/// Locks a mutex, also after a handler has panicked while holding it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names the step that an error came from.
trait Step<T> {
    fn step(self, what: impl Display) -> io::Result<T>;
    #[track_caller]
    fn or_panic(self, what: impl Display) -> T;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("could not {what}: {error}")))
    }

    fn or_panic(self, what: impl Display) -> T {
        match self.step(what) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}
