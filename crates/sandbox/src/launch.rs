//! The supervisor's half of starting a sandbox.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::capture::{Capture, InnerSockets, Surroundings};
use crate::channel::{Channel, Kind};
use crate::error::{During, Error, Step};
use crate::inside::mounts::Trees;
use crate::inside::network::{RESOLVER, WAITING_PORT};
use crate::inside::{self, Inheritance};
use crate::job::{InitProcess, Job, Signals};
use crate::stamp::Stamp;
use crate::view::Placeholders;
use crate::{Account, Environment, GitWatch, Kernel, View, stdio, sys};

const NAMESPACES: libc::c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS;

/// A command, and everything that it will be given.
pub struct Sandbox<'a> {
    pub program: &'a OsStr,
    pub arguments: &'a [OsString],
    pub environment: &'a Environment,
    pub account: &'a Account,
    pub view: &'a View,
    pub kernel: Kernel,
    /// Apply Landlock even where it breaks renames.
    pub require_landlock: bool,
    /// Ports on the sandbox's loopback whose connections are captured too.
    pub host_ports: &'a [u16],
    /// Report each path that the command asks for to [`Capture::trace`].
    pub trace_files: bool,
}

/// A confined command. Its connections wait until [`Started::attach`].
pub struct Started {
    init: InitProcess,
    signals: Signals,
    loan: stdio::Loan,
    placeholders: Placeholders,
    control: Channel,
    sockets: Channel,
    descriptors: [OwnedFd; 4],
    surroundings: Surroundings,
    git: GitWatch,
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

impl Sandbox<'_> {
    /// Returns once the command is confined. Call it before starting any thread.
    pub fn start(&self) -> Result<Started, Error> {
        if let Some(&port) =
            self.host_ports.iter().find(|port| [WAITING_PORT, RESOLVER.port()].contains(port))
        {
            return Err(Error::ReservedPort(port));
        }
        if self.kernel.landlock < 1 {
            return Err(io::Error::other("this kernel does not offer it")).during(Step::Landlock);
        }
        stdio::check()?;
        let signals = Signals::take().during(Step::Supervise)?;
        let trees = Trees::open(self.view, self.account)?;
        let mut loan = stdio::Loan::to(self.account).during(Step::Supervise)?;
        let placeholders = Placeholders::of(self.view).during(Step::Home)?;
        let since = Stamp::now().during(Step::Supervise)?;
        let git = GitWatch::new(self.view, self.account, since);
        let (control, inner_control) = Channel::pair().during(Step::Supervise)?;
        let (sockets, inner_sockets) = Channel::pair().during(Step::Supervise)?;
        let inherited = Inheritance {
            sandbox: self,
            control: &inner_control,
            sockets: &inner_sockets,
            trees: &trees,
            signal_mask: signals.original_mask,
            placement: signals.placement(),
            loan: &loan,
        };
        let init = InitProcess(
            sys::process::fork(NAMESPACES, || inside::main(&inherited)).during(Step::Namespaces)?,
        );

        self.account.map(init.0).during(Step::IdMap)?;
        can_inspect(init.0, &inner_control).during(Step::Inspect)?;
        control.send(Kind::Go, 0).during(Step::Supervise)?;
        drop((inner_control, inner_sockets, trees));

        loan.relay().during(Step::Supervise)?;
        let surroundings = Surroundings::new(self, init.0, since);
        let ready = control.receive().during(Step::Supervise)?;
        if ready.kind != Kind::Ready {
            return Err(ready.into_error());
        }
        let descriptors =
            ready.descriptors.try_into().map_err(|_| rustix::io::Errno::MFILE).during(Step::Supervise)?;
        Ok(Started { init, signals, loan, placeholders, control, sockets, descriptors, surroundings, git })
    }
}

/// Capture takes sockets from processes and reads their memory. Yama or a container may forbid that.
fn can_inspect(init: Pid, inherited: &Channel) -> io::Result<()> {
    pidfd_getfd(pidfd_open(init, PidfdFlags::empty())?, inherited.as_raw_fd(), PidfdGetfdFlags::empty())?;
    sys::process::read_memory(init, Step::ALL.as_ptr() as u64, &mut [0])
}

impl Started {
    /// Registers the sandbox with the current Tokio runtime.
    pub fn attach(self) -> io::Result<Running> {
        let [notifications, dns_udp, dns_tcp, socket_list] = self.descriptors;
        let (dns_udp, dns_tcp) = (UdpSocket::from(dns_udp), TcpListener::from(dns_tcp));
        dns_udp.set_nonblocking(true)?;
        dns_tcp.set_nonblocking(true)?;
        let sockets = Arc::new(InnerSockets::new(self.sockets.into_async()?));
        Ok(Running {
            capture: Capture::new(notifications, socket_list, self.surroundings, sockets.clone())?,
            job: Job::new(self.init, self.control.into_async()?, self.signals, self.loan, self.placeholders)?,
            sockets,
            dns_udp: tokio::net::UdpSocket::from_std(dns_udp)?,
            dns_tcp: tokio::net::TcpListener::from_std(dns_tcp)?,
            git: self.git,
        })
    }
}
