//! The code that runs inside the new namespaces: the sandbox's init, and the command up to `exec`.

mod init;
mod landlock;
mod listener;
mod mounts;
pub(crate) mod network;
mod seccomp;
pub(crate) mod trees;

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{
    DumpableBehavior, Gid, Pid, Signal, Uid, set_dumpable_behavior, set_parent_process_death_signal, setpgid,
    setsid,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use self::init::Init;
use self::mounts::Builder;
use self::network::Network;
use self::trees::Trees;
use crate::channel::{Channel, Kind};
use crate::error::{During, Error, Step};
use crate::job::{Placement, Signals};
use crate::launch::Sandbox;
use crate::orders;
use crate::sys::{self, signal};

/// Init's ends of what joins it to the supervisor.
pub(crate) struct Links {
    pub control: Channel,
    pub sockets: Channel,
    pub orders: PipeReader,
}

/// What the command's process takes along from init.
struct Inheritance<'a> {
    sandbox: &'a Sandbox,
    command: orders::Command,
    links: &'a Links,
    network: &'a Network,
    /// The signal mask that outgate was started with.
    signal_mask: signal::Set,
    placement: Placement,
}

/// The body of process 1. When it ends, the kernel ends everything else inside.
///
/// `namespaces` are those that it has yet to make.
pub(crate) fn main(links: &Links, namespaces: libc::c_int) -> i32 {
    let result = confine(links, namespaces).and_then(|init| init.serve().during(Step::Supervise));
    result.map_or_else(|error| links.control.send_error(&error).map_or(1, |()| 125), |()| 0)
}

/// The order of these steps is the security argument. Any failure ends the run before the command starts.
fn confine(links: &Links, namespaces: libc::c_int) -> Result<Init<'_>, Error> {
    let Links { control, sockets, orders } = links;

    // Nothing of the supervisor's stays: no secret in the environment or the arguments, no open file.
    sys::process::close_all_except(&mut [control.as_raw_fd(), sockets.as_raw_fd(), orders.as_raw_fd()])
        .during(Step::Supervise)?;
    sys::process::wipe_environment();
    sys::process::wipe_arguments().during(Step::Supervise)?;
    unshare(namespaces & !libc::CLONE_NEWNS)?;
    network::prepare()?;
    // No later `exec` gains a capability. Init keeps those that it has, for now.
    sys::process::empty_bounding_set().during(Step::Privileges)?;
    rustix::thread::set_no_new_privs(true).during(Step::Privileges)?;

    // The supervisor sends this once it has mapped the ids, and knows that it will be able to inspect us.
    let (sandbox, placement): (Sandbox, Placement) = orders::receive(orders).during(Step::Supervise)?;
    // Planning may have set off an automounter.
    unshare(namespaces & libc::CLONE_NEWNS)?;
    let signal_mask = Signals::for_command(placement != Placement::NoTerminal).block();
    let trees = receive_descriptors(control).during(Step::Supervise)?;
    if sandbox.account.is_root {
        leave_root(&sandbox).during(Step::IdMap)?;
    }
    // A change of user clears both of these, so they come after it. Should the supervisor have died
    // already, `Ready` cannot be sent and the command never starts.
    set_parent_process_death_signal(Some(Signal::KILL)).during(Step::Supervise)?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable).during(Step::Supervise)?;

    let network = Network::listen(&sandbox.host_ports).during(Step::Network)?;
    let mut root = Builder::enter(&sandbox, trees)?;
    let command: orders::Command = orders::receive(orders).during(Step::Supervise)?;
    let (copies, files): (Vec<_>, Vec<_>) =
        command.files.iter().map(|_| root.new_file()).collect::<io::Result<_>>().during(Step::Mount)?;
    control.send_descriptors(Kind::Files, 0, &files).during(Step::Supervise)?;
    drop(files);
    for (at, copy) in command.files.iter().map(Path::new).zip(copies) {
        root.show(copy, at).during_for(Step::Mount, at)?;
    }
    let root = root.finish().during(Step::Mount)?;

    // Init keeps the one capability that it needs to restore mounts. The command gets none.
    keep_capabilities(CapabilitySet::SYS_ADMIN).during(Step::Privileges)?;

    let signals = signal::Set::of(&[libc::SIGCHLD]);
    signals.block();
    let signals = signals.descriptor().during(Step::Supervise)?;
    let inherited =
        Inheritance { sandbox: &sandbox, command, links, network: &network, signal_mask, placement };
    let command = start_command(&inherited).during(Step::Supervise)?;
    Ok(Init {
        control,
        sockets,
        root,
        _network: network,
        signals,
        command,
        has_terminal: placement != Placement::NoTerminal,
    })
}

fn unshare(namespaces: libc::c_int) -> Result<(), Error> {
    if namespaces == 0 {
        return Ok(());
    }
    match sys::process::unshare(namespaces) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error).during(Step::Privileges),
        result => result.during(Step::Namespaces),
    }
}

/// Puts the pipes for the command's output in place, and returns the trees to mount.
fn receive_descriptors(control: &Channel) -> io::Result<Trees> {
    let mut trees = Trees::default();
    loop {
        let mut message = control.receive()?;
        match (message.kind, message.descriptors.pop()) {
            (Kind::Go, _) => return Ok(trees),
            (Kind::Tree, Some(tree)) => trees.push(tree),
            (Kind::Output, Some(pipe)) if message.value == 1 => rustix::stdio::dup2_stdout(pipe)?,
            (Kind::Output, Some(pipe)) => rustix::stdio::dup2_stderr(pipe)?,
            _ => return Err(rustix::io::Errno::MFILE.into()),
        }
    }
}

fn start_command(inherited: &Inheritance) -> io::Result<Pid> {
    if inherited.placement == Placement::NoTerminal {
        // To run a script, `execvp` copies the list of arguments to the stack.
        let stack_bytes = (1 << 20) + inherited.command.words.len() * size_of::<usize>();
        return sys::process::vfork(stack_bytes, &|| run_command(inherited));
    }
    // A terminal can stop the command before its `exec`, and init must be awake to report that.
    let command = sys::process::fork(0, || run_command(inherited))?;
    let _ = setpgid(Some(command), Some(command));
    // What stops the user's job must not stop init.
    let _ = setpgid(None, None);
    Ok(command)
}

fn run_command(inherited: &Inheritance) -> i32 {
    let Inheritance { command, links: Links { control, orders, .. }, network, .. } = inherited;
    let ready = confine_command(inherited).and_then(|listener| {
        let descriptors: Vec<_> = [listener.as_fd()].into_iter().chain(network.for_supervisor()).collect();
        let orders::Go = orders::receive(orders).during(Step::Supervise)?;
        control.send_descriptors(Kind::Ready, 0, &descriptors).during(Step::Supervise)
    });
    if let Err(error) = ready {
        let _ = control.send_error(&error);
        return 125;
    }
    inherited.signal_mask.install();
    let error =
        Command::new(&command.words[0]).args(&command.words[1..]).envs(command.environment.iter()).exec();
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
