//! The command's privileges, environment, descriptors and life.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_command_has_namespaces_of_its_own_and_no_privileges() {
    let bed = Bed::new();
    let list = "cd /proc/self/ns; readlink user net mnt pid ipc uts";
    let (outside, inside) = (bed.script_outside(list), bed.script_inside(&[], list));
    assert_eq!(inside.success().stdout.lines().filter(|line| !outside.contains(line)).count(), 6);
    let status = bed.inside(&["cat", "/proc/self/status"]);
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        status.stdout_has(&format!("{set}:\t0000000000000000"));
    }
    status.stdout_has("NoNewPrivs:\t1").stdout_has("Seccomp:\t2").stdout_has("SigBlk:\t0000000000000000");
    bed.inside(&["grep", "-q", " /proc/sys ro,", "/proc/self/mountinfo"]).success();
}

#[test]
fn calls_that_could_undo_the_sandbox_are_refused() {
    let bed = Bed::new();
    let calls = ["unshare", "clone", "clone3", "io_uring", "keyctl", "vsock", "packet"];
    assert_eq!(
        bed.python(KERNELS[0], &[], "guards.py", &calls).success().stdout.replace('\n', " "),
        "unshare=EPERM clone=EPERM clone3=ENOSYS io_uring=ENOSYS keyctl=ENOSYS vsock=EAFNOSUPPORT packet=EAFNOSUPPORT "
    );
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
    let init = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.id())).unwrap();
    let environment = std::fs::read(format!("/proc/{}/environ", init.trim())).unwrap_or_default();
    assert!(!String::from_utf8_lossy(&environment).contains("hunter2"));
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
    let socket = std::os::fd::OwnedFd::from(bed.udp("127.0.0.1:7000"));
    bed.sandbox(&[], &["touch", "ran"])
        .stdin(socket)
        .stderr(std::process::Stdio::null())
        .start_as_is()
        .wait()
        .exits(125);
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
    let init = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.id())).unwrap();
    run.signal(Signal::KILL);
    run.wait().exits(137);
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", init.trim()));
    eventually("init to end", || state().ok().is_none_or(|state| state.contains(") Z ")).then_some(()));
}
