//! The supervisor's half of starting a sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::thread::{
    CpuSet, SecureComputingMode, sched_getaffinity, sched_getcpu, sched_setaffinity, secure_computing_mode,
};
use serde::{Deserialize, Serialize};

use crate::capture::{Capture, InnerSockets, Surroundings};
use crate::channel::{Channel, Kind, Message};
use crate::error::{During, Error, Step};
use crate::inside::network::{RESOLVER, WAITING_PORT};
use crate::inside::trees::Trees;
use crate::inside::{self, Links};
use crate::job::{InitProcess, Job, Signals};
use crate::orders::{self, Command};
use crate::stamp::Stamp;
use crate::view::Placeholders;
use crate::{Account, Environment, GitWatch, Kernel, View, stdio, sys};

const INIT_NAMESPACES: libc::c_int = libc::CLONE_NEWUSER | libc::CLONE_NEWPID;
/// These take most of a millisecond, and init can make them while the supervisor goes on.
const OTHER_NAMESPACES: libc::c_int =
    libc::CLONE_NEWNET | libc::CLONE_NEWNS | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS;

/// What a command is confined to.
#[derive(Serialize, Deserialize)]
pub struct Sandbox {
    pub account: Account,
    pub view: View,
    pub kernel: Kernel,
    /// Apply Landlock even where it breaks renames.
    pub require_landlock: bool,
    /// Ports on the sandbox's loopback whose connections are captured too.
    pub host_ports: Vec<u16>,
    /// Report each path that the command asks for to [`Capture::trace`].
    pub trace_files: bool,
}

/// New namespaces, in which init waits to hear what to build.
pub struct Namespaces {
    init: InitProcess,
    control: Channel,
    sockets: Channel,
    orders: PipeWriter,
    /// A descriptor that init has open.
    inner: RawFd,
}

/// A sandbox that init is building.
pub struct Building<'a> {
    sandbox: &'a Sandbox,
    held: Held,
}

/// A confined command. Its connections wait until [`Started::attach`].
pub struct Started {
    held: Held,
    descriptors: [OwnedFd; 4],
    surroundings: Surroundings,
    git: GitWatch,
}

/// What is given back when the sandbox ends, in this order.
struct Held {
    namespaces: Namespaces,
    signals: Signals,
    loan: stdio::Loan,
    placeholders: Placeholders,
}

/// The handles of a running sandbox.
pub struct Running {
    pub job: Job,
    pub capture: Capture,
    pub sockets: Arc<InnerSockets>,
    /// Where the sandbox's DNS queries arrive.
    pub dns_udp: tokio::net::UdpSocket,
    pub dns_tcp: tokio::net::TcpListener,
    pub git: GitWatch,
}

impl Namespaces {
    /// Call it before starting any thread, and before reading any secret.
    pub fn create() -> Result<Namespaces, Error> {
        sys::signal::reset(libc::SIGCHLD);
        let (control, inner_control) = Channel::pair().during(Step::Supervise)?;
        let (sockets, inner_sockets) = Channel::pair().during(Step::Supervise)?;
        let (inner_orders, orders) = io::pipe().during(Step::Supervise)?;
        let links = Links { control: inner_control, sockets: inner_sockets, orders: inner_orders };
        // The narrowest profile for a container allows one `clone` with all of them, and no `unshare`.
        let is_filtered = secure_computing_mode() != Ok(SecureComputingMode::Disabled);
        let (at_once, later) = if is_filtered { (OTHER_NAMESPACES, 0) } else { (0, OTHER_NAMESPACES) };
        let init = sys::process::fork(INIT_NAMESPACES | at_once, || inside::main(&links, later))
            .during(Step::Namespaces)?;
        let init = InitProcess(init);
        if !is_filtered {
            move_to_another_core(init.0).during(Step::Supervise)?;
        }
        Ok(Namespaces { init, control, sockets, orders, inner: links.control.as_raw_fd() })
    }

    /// Sets init to work, and does not wait for it. Call it before starting any thread.
    pub fn build(self, sandbox: &Sandbox) -> Result<Building<'_>, Error> {
        let Sandbox { account, view, host_ports, kernel, .. } = sandbox;
        if let Some(&port) = host_ports.iter().find(|port| [WAITING_PORT, RESOLVER.port()].contains(port)) {
            return Err(Error::ReservedPort(port));
        }
        if kernel.landlock < 1 {
            return Err(io::Error::other("this kernel does not offer it")).during(Step::Landlock);
        }
        stdio::check()?;
        let signals = Signals::take().during(Step::Supervise)?;
        let trees = Trees::open(view, account)?;
        let loan = stdio::Loan::to(account).during(Step::Supervise)?;
        let placeholders = Placeholders::of(view).during(Step::Home)?;
        let mut held = Held { namespaces: self, signals, loan, placeholders };

        let Namespaces { init, control, orders, inner, .. } = &held.namespaces;
        let blame = |error| held.namespaces.blame(error);
        account.map(init.0).during(Step::IdMap).map_err(blame)?;
        can_inspect(init.0, *inner).during(Step::Inspect).map_err(blame)?;
        let pass = |kind, number, fd: BorrowedFd| control.send_descriptors(kind, number, &[fd]);
        orders::send(orders, &(sandbox, held.signals.placement()))
            .and_then(|()| held.loan.pipes().try_for_each(|(number, pipe)| pass(Kind::Output, number, pipe)))
            .and_then(|()| trees.descriptors().try_for_each(|tree| pass(Kind::Tree, 0, tree)))
            .and_then(|()| control.send(Kind::Go, 0))
            .during(Step::Supervise)
            .map_err(blame)?;
        held.loan.relay().during(Step::Supervise)?;
        Ok(Building { sandbox, held })
    }

    /// Waits for init's next message, and returns its descriptors.
    fn expect(&self, kind: Kind) -> Result<Vec<OwnedFd>, Error> {
        loop {
            match self.control.receive().during(Step::Supervise)? {
                message if message.kind == kind => return Ok(message.descriptors),
                // The command has the terminal already, and takes the signal as soon as it starts.
                message if message.kind == Kind::FromTerminal => _ = sys::signal::kill(0, message.value),
                message => return Err(message.into_error()),
            }
        }
    }

    /// A step fails here if init has given up, and then init's own reason is the one to report.
    fn blame(&self, error: Error) -> Error {
        let failure = self.control.try_receive().filter(|message| message.kind == Kind::Failed);
        failure.map_or(error, Message::into_error)
    }
}

/// The scheduler often queues a new process behind its parent, and leaves it there while another core idles.
fn move_to_another_core(process: Pid) -> io::Result<()> {
    let Ok(allowed) = sched_getaffinity(None) else { return Ok(()) };
    let (mut others, mut any) = (allowed, CpuSet::new());
    others.unset(sched_getcpu());
    if sched_setaffinity(Some(process), &others).is_ok() {
        // A list of cores would stay as it is when the cgroup is given more, so it is set only if there was one.
        (0..CpuSet::MAX_CPU).for_each(|core| any.set(core));
        sched_setaffinity(Some(process), &any)?;
        if sched_getaffinity(Some(process))? != allowed {
            sched_setaffinity(Some(process), &allowed)?;
        }
    }
    Ok(())
}

/// Capture takes sockets from processes and reads their memory. Yama or a container may forbid that.
fn can_inspect(init: Pid, descriptor: RawFd) -> io::Result<()> {
    pidfd_getfd(pidfd_open(init, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?;
    sys::process::read_memory(init, Step::ALL.as_ptr() as u64, &mut [0])
}

impl Building<'_> {
    /// Returns once the command is confined, and `last` has succeeded, which runs while init works.
    ///
    /// `files` are shown read-only, in place of the host's or at new paths, which must hold no link. One in
    /// the home leaves an empty file there.
    pub fn start<T, E: From<Error>>(
        self,
        words: Vec<OsString>,
        environment: Environment,
        mut files: Vec<(PathBuf, Vec<u8>)>,
        last: impl FnOnce() -> Result<T, E>,
    ) -> Result<(Started, T), E> {
        let Building { sandbox, held } = self;
        let (view, namespaces) = (&sandbox.view, &held.namespaces);
        let blame = |error| namespaces.blame(error);
        // Nothing can be made in a directory of the host's.
        files.retain(|(path, _)| !view.is_on_host(path) || path.exists());
        let command =
            Command { words, environment, files: files.iter().map(|(path, _)| path.into()).collect() };
        orders::send(&namespaces.orders, &command).during(Step::Supervise).map_err(blame)?;

        let since = Stamp::now().during(Step::Supervise)?;
        let git = GitWatch::new(view, &sandbox.account, since);
        let surroundings = Surroundings::new(sandbox, namespaces.init.0, since);
        let mut empty = namespaces.expect(Kind::Files)?.into_iter().map(File::from);
        for (path, contents) in files {
            let file = empty.next().ok_or_else(|| Errno::MFILE.into());
            file.and_then(|mut file| file.write_all(&contents)).during_for(Step::Mount, &path)?;
        }
        let result = last()?;
        orders::send(&namespaces.orders, &orders::Go).during(Step::Supervise).map_err(blame)?;
        let descriptors = namespaces.expect(Kind::Ready)?.try_into().map_err(|_| Errno::MFILE);
        Ok((Started { descriptors: descriptors.during(Step::Supervise)?, held, surroundings, git }, result))
    }
}

impl Started {
    /// Registers the sandbox with the current Tokio runtime.
    pub fn attach(self) -> io::Result<Running> {
        let Held { namespaces: Namespaces { init, control, sockets, .. }, signals, loan, placeholders } =
            self.held;
        let [notifications, dns_udp, dns_tcp, socket_list] = self.descriptors;
        let (dns_udp, dns_tcp) = (UdpSocket::from(dns_udp), TcpListener::from(dns_tcp));
        dns_udp.set_nonblocking(true)?;
        dns_tcp.set_nonblocking(true)?;
        let sockets = Arc::new(InnerSockets::new(sockets.into_async()?));
        Ok(Running {
            capture: Capture::new(notifications, socket_list, self.surroundings, sockets.clone())?,
            job: Job::new(init, control.into_async()?, signals, loan, placeholders)?,
            sockets,
            dns_udp: tokio::net::UdpSocket::from_std(dns_udp)?,
            dns_tcp: tokio::net::TcpListener::from_std(dns_tcp)?,
            git: self.git,
        })
    }
}
