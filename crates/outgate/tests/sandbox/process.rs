//! The command's privileges, environment, descriptors and life.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn init_of(outgate: &Running) -> Pid {
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", outgate.id())).unwrap();
    Pid::from_raw(children.trim().parse().unwrap()).unwrap()
}

#[test]
fn the_command_has_namespaces_of_its_own_and_no_privileges() {
    let bed = Bed::new();
    let list = "cd /proc/self/ns; readlink user net mnt pid ipc uts";
    let (outside, inside) = (bed.script_outside(list), bed.script_inside(&[], list));
    assert_eq!(inside.success().stdout.lines().filter(|line| !outside.contains(line)).count(), 6);
    for kernel in KERNELS {
        let status =
            bed.sandbox(&[], &["cat", "/proc/self/status"]).env("OUTGATE_LANDLOCK_ABI", kernel).run();
        for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
            status.stdout_has(&format!("{set}:\t0000000000000000"));
        }
        status.stdout_has("NoNewPrivs:\t1").stdout_has("Seccomp:\t2").stdout_has("SigBlk:\t0000000000000000");
    }
}

#[test]
fn init_keeps_one_capability_and_is_closed_to_the_command() {
    let bed = Bed::new();
    let private = ["read:/proc/1/mem", "read:/proc/1/environ", "read:/proc/1/fd", "read:/proc/1/root"];
    for kernel in KERNELS {
        assert_eq!(bed.python(kernel, &[], "guards.py", &private).stdout, "read=EACCES\n".repeat(4));
    }
    // The files of a process that cannot be dumped are not its user's.
    bed.script_inside(&[], "test ! -O /proc/1/mem; test -O /proc/$$/mem").success();
    bed.inside(&["cat", "/proc/1/status"]).stdout_has("CapPrm:\t0000000000200000");
    let arguments = bed.script_inside(&["--env", "WORD=hunter2"], "tr -d '\\0' < /proc/1/cmdline");
    assert_eq!(arguments.success().stdout, bed.binary().to_str().unwrap());
}

#[test]
fn no_signal_reaches_the_hosts_processes() {
    let bed = Bed::new();
    let neighbour = bed.command("cat").start();
    for kernel in KERNELS {
        let by_id = bed.python(kernel, &[], "guards.py", &[&format!("signal:{}", neighbour.id())]);
        assert_eq!(by_id.stdout, "signal=ESRCH\n");
        let by_group = "outgate run -- sh -c 'kill -KILL 0' || echo survived $?";
        let mut session = bed.command("setsid");
        session.args(["--wait", "sh", "-c", by_group]).env("OUTGATE_LANDLOCK_ABI", kernel);
        assert_eq!(session.run().stdout, "survived 137\n");
    }
    // From version 6, Landlock puts init out of reach too.
    let to_init = if outgate_sandbox::Kernel::detect().landlock >= 6 { "EPERM" } else { "ok" };
    assert_eq!(bed.python(KERNELS[0], &[], "guards.py", &["signal:1"]).stdout, format!("signal={to_init}\n"));
}

#[test]
fn the_command_may_use_the_cores_that_outgate_may() {
    let (bed, show) = (Bed::new(), "grep Cpus_allowed_list /proc/self/status");
    let all = bed.script_outside(show);
    assert_eq!(bed.script_outside(&format!("outgate run -- {show}")), all);
    let first = all.split(|c: char| !c.is_ascii_digit()).find(|core| !core.is_empty()).unwrap();
    let pinned = bed.script_outside(&format!("taskset --cpu-list {first} outgate run -- {show}"));
    assert_eq!(pinned, format!("Cpus_allowed_list:\t{first}\n"));
}

#[test]
fn the_environment_is_cut_also_in_init() {
    let bed = Bed::new();
    let flags = ["--env", "PASSED", "--env", "SET=a=b"];
    let mut run = bed.sandbox(&flags, &["sh", "-c", "env; cat /proc/1/environ; read go"]);
    let mut run = run
        .envs([("TOKEN", "hunter2"), ("PASSED", "yes"), ("HTTPS_PROXY", "http://u:hunter2@proxy")])
        .start();
    run.read_line();
    // Only root may look.
    match std::fs::read(format!("/proc/{}/environ", init_of(&run))) {
        Ok(environment) => assert!(!String::from_utf8_lossy(&environment).contains("hunter2")),
        Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied),
    }
    run.send_line("");
    let outcome = run.finish();
    outcome
        .stdout_has("PASSED=yes\n")
        .stdout_has("SET=a=b\n")
        .stdout_has("TERM=xterm\n")
        .stdout_has("OPENSHELL_SANDBOX=1\n");
    assert!(
        !outcome.stdout.contains("hunter2") && !outcome.stdout.to_lowercase().contains("proxy"),
        "{outcome}"
    );
}

#[test]
fn only_the_three_standard_descriptors_are_inherited() {
    let bed = Bed::new();
    let listed = bed.script_outside(
        "outgate run --log ../log --publish 3000 -- sh -c 'ls /proc/$$/fd; :' 7< /etc/passwd 9< /",
    );
    assert_eq!(listed, "0\n1\n2\n");
}

#[test]
fn a_directory_or_network_socket_as_input_is_refused() {
    let bed = Bed::new();
    bed.command("sh").args(["-c", "outgate run -- true < /"]).run().exits(125).stderr_has("standard input");
    bed.echo("127.0.0.1:7000");
    let sockets: [OwnedFd; 3] = [
        bed.connect(Side::Host, "127.0.0.1:7000").unwrap().into(),
        UnixDatagram::pair().unwrap().0.into(),
        socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap(),
    ];
    for socket in sockets {
        bed.sandbox(&[], &["touch", "ran"])
            .stdin(socket)
            .stderr(Stdio::null())
            .start_as_is()
            .wait()
            .exits(125);
    }
    assert!(!bed.project().join("ran").exists());
}

#[test]
fn numeric_run_as_ids_are_seen_inside() {
    let bed = Bed::new();
    bed.write(POLICY, "version: 1\nprocess: {run_as_user: '4321', run_as_group: '8765'}\n");
    assert_eq!(
        bed.script_inside(&[], "id -u; id -g; whoami; touch own").success().stdout,
        "4321\n8765\nlab\n"
    );
}

#[test]
fn the_exit_status_is_the_commands() {
    let bed = Bed::new();
    let run = bed.sandbox(&[], &["sh", "-c", "echo hi; exit 7"]).start().wait();
    assert_eq!((run.exits(7).stdout.as_str(), run.stderr.as_str()), ("hi\n", ""));
    bed.script_inside(&[], "kill -KILL $$").exits(137);
    bed.inside(&["no-such-command"]).exits(127).stderr_has("no-such-command: command not found");
    bed.write("text", "");
    bed.inside(&["./text"]).exits(126).stderr_has("Permission denied");
    bed.outgate(&["run"]).run().exits(125).stderr_has("<COMMAND>");
}

#[test]
fn signals_to_outgate_reach_the_command() {
    let bed = Bed::new();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let script = "trap 'exit 9' TERM INT HUP; echo ready; sleep 60 & wait";
        let mut run = bed.sandbox(&[], &["sh", "-c", script]).start();
        run.read_line();
        run.signal(signal);
        run.wait().exits(9);
    }
}

#[test]
fn nothing_inside_outlives_outgate_or_the_command() {
    let bed = Bed::new();
    // The output is a pipe, so each run is over only when every process that holds it is.
    bed.script_inside(&[], "setsid sleep 600 &").success();
    let mut run = bed.sandbox(&[], &["sh", "-c", "setsid sleep 600 & echo ready; sleep 600"]).start();
    run.read_line();
    let init = init_of(&run);
    let state = || std::fs::read_to_string(format!("/proc/{init}/stat"));
    // Stopped, init cannot notice for itself that outgate is gone.
    kill_process(init, Signal::STOP).unwrap();
    eventually("init to stop", || state().unwrap().contains(") T ").then_some(()));
    run.signal(Signal::KILL);
    run.wait().exits(137);
    eventually("init to end", || state().ok().is_none_or(|state| state.contains(") Z ")).then_some(()));
}
