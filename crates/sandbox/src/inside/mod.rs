//! The code that runs inside the new namespaces: the sandbox's init, and the command up to `exec`.

mod init;
mod landlock;
pub(crate) mod mounts;
pub(crate) mod network;
mod seccomp;

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{
    DumpableBehavior, Gid, Pid, Signal, Uid, set_dumpable_behavior, set_parent_process_death_signal, setpgid,
    setsid,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use self::init::Init;
use self::mounts::{Root, Trees};
use self::network::Network;
use crate::channel::{Channel, Kind};
use crate::error::{During, Error, Step};
use crate::job::Placement;
use crate::launch::Sandbox;
use crate::stdio::Loan;
use crate::sys::{self, signal};

/// What init takes along from the supervisor.
pub(crate) struct Inheritance<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub control: &'a Channel,
    pub sockets: &'a Channel,
    pub trees: &'a Trees,
    /// The signal mask that outgate was started with, which the command gets.
    pub signal_mask: signal::Set,
    pub placement: Placement,
    pub loan: &'a Loan,
}

/// The body of process 1. When it ends, the kernel ends everything else inside.
pub(crate) fn main(inherited: &Inheritance) -> i32 {
    let result = confine(inherited).and_then(|init| init.serve().during(Step::Supervise));
    result.map_or_else(|error| inherited.control.send_error(&error).map_or(1, |()| 125), |()| 0)
}

/// The order of these steps is the security argument. Any failure ends the run before the command starts.
fn confine<'a>(inherited: &'a Inheritance) -> Result<Init<'a>, Error> {
    let Inheritance { sandbox, control, sockets, trees, .. } = inherited;

    // Nothing of the supervisor's stays: no secret in the environment or the arguments, no open file.
    sys::process::wipe_environment();
    sys::process::wipe_arguments().during(Step::Supervise)?;
    inherited.loan.redirect().during(Step::Supervise)?;
    let mut keep: Vec<_> = trees.descriptors().chain([control.as_raw_fd(), sockets.as_raw_fd()]).collect();
    sys::process::close_all_except(&mut keep).during(Step::Supervise)?;

    // The supervisor maps the ids once it knows that it will be able to inspect us.
    control.receive().during(Step::IdMap)?;
    if sandbox.account.is_root {
        leave_root(sandbox).during(Step::IdMap)?;
    }
    // A change of user clears both of these, so they come after it. Should the supervisor have died
    // already, `Ready` cannot be sent and the command never starts.
    set_parent_process_death_signal(Some(Signal::KILL)).during(Step::Supervise)?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable).during(Step::Supervise)?;

    let network = Network::create(sandbox.host_ports)?;
    let root = Root::enter(sandbox, trees)?;

    // Init keeps the one capability that it needs to restore mounts. The command gets none.
    sys::process::empty_bounding_set().during(Step::Privileges)?;
    keep_capabilities(CapabilitySet::SYS_ADMIN).during(Step::Privileges)?;
    rustix::thread::set_no_new_privs(true).during(Step::Privileges)?;

    let signals =
        signal::Set::of(&[libc::SIGCHLD, libc::SIGINT, libc::SIGQUIT, libc::SIGTTIN, libc::SIGTTOU]);
    signals.block();
    let signals = signals.descriptor().during(Step::Supervise)?;
    let command = sys::process::fork(0, || run_command(inherited, &network)).during(Step::Supervise)?;
    // In the command's process group, init hears what the terminal sends there.
    if inherited.placement != Placement::NoTerminal {
        let _ = setpgid(Some(command), Some(command));
        let _ = setpgid(None, Some(command));
    }
    Ok(Init { control, sockets, root, _network: network, signals, command })
}

fn run_command(inherited: &Inheritance, network: &Network) -> i32 {
    let Inheritance { sandbox, control, .. } = inherited;
    let ready = confine_command(inherited).and_then(|listener| {
        let descriptors: Vec<_> = [listener.as_fd()].into_iter().chain(network.for_supervisor()).collect();
        control.send_descriptors(Kind::Ready, &descriptors).during(Step::Supervise)
    });
    if let Err(error) = ready {
        let _ = control.send_error(&error);
        return 125;
    }
    inherited.signal_mask.install();
    let error = Command::new(sandbox.program).args(sandbox.arguments).envs(sandbox.environment.iter()).exec();
    let _ = control.send(Kind::NotExecuted, error.raw_os_error().unwrap_or(libc::EINVAL));
    126
}

/// Returns the descriptor on which the supervisor hears of each `connect`.
fn confine_command(inherited: &Inheritance) -> Result<OwnedFd, Error> {
    let sandbox = inherited.sandbox;
    keep_capabilities(CapabilitySet::empty()).during(Step::Privileges)?;
    match inherited.placement {
        Placement::NoTerminal => setsid().map(drop).during(Step::Supervise)?,
        _ => setpgid(None, None).during(Step::Supervise)?,
    }
    if inherited.placement == Placement::Foreground {
        init::give_terminal(rustix::process::getpid()).during(Step::Supervise)?;
    }
    std::env::set_current_dir(&sandbox.view.workdir).during_for(Step::Mount, &sandbox.view.workdir)?;
    landlock::restrict(sandbox).during(Step::Landlock)?;
    sys::notify::install_filter(&seccomp::filter(sandbox), sandbox.kernel.landlock_guards_sockets())
        .during(Step::Seccomp)
}

fn leave_root(sandbox: &Sandbox) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(sandbox.account.inside.uid), Gid::from_raw(sandbox.account.inside.gid));
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
}

fn keep_capabilities(set: CapabilitySet) -> rustix::io::Result<()> {
    let sets = CapabilitySets { effective: set, permitted: set, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None::<Pid>, sets)
}
