//! The system call filter.

use libc::*;

use crate::support::*;

/// What a call that outgate lets through fails with, under `restrict.py marked-calls`.
const PASSES: &str = "EDOM";

/// Asserts the error of each call, given as its number and arguments. An outer filter keeps them all from the
/// kernel, whose own refusals would hide a missing rule.
#[track_caller]
fn assert_answers(kernel: &str, cases: &[(c_long, &[c_int], &str)]) {
    let bed = Bed::new();
    let calls = cases.iter().map(|(call, arguments, _)| {
        arguments.iter().fold(format!("call:{call}"), |text, argument| format!("{text},{argument}"))
    });
    let mut run = bed.command(PYTHON);
    run.args([bed.program("restrict.py"), "marked-calls"]).arg(bed.binary());
    run.args(["run", "--", PYTHON, bed.program("guards.py")]).args(calls);
    let outcome = run.env("OUTGATE_LANDLOCK_ABI", kernel).run();
    assert_eq!(outcome.success().stdout.lines().count(), cases.len());
    for ((call, arguments, error), line) in cases.iter().zip(outcome.stdout.lines()) {
        assert_eq!(line, format!("call={error}"), "call {call} with {arguments:?}");
    }
}

#[test]
fn calls_that_could_undo_the_sandbox_are_refused() {
    let (set_filter, listener) =
        (SECCOMP_SET_MODE_FILTER as c_int, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int);
    assert_answers(
        KERNELS[0],
        &[
            (SYS_unshare, &[CLONE_NEWUSER | CLONE_FS], "EPERM"),
            (SYS_unshare, &[CLONE_FS], PASSES),
            (SYS_clone, &[CLONE_NEWUSER | SIGCHLD], "EPERM"),
            (SYS_clone, &[SIGCHLD], PASSES),
            (SYS_clone3, &[], "ENOSYS"),
            (SYS_setns, &[], "EPERM"),
            (SYS_io_uring_setup, &[], "ENOSYS"),
            (SYS_io_uring_enter, &[], "ENOSYS"),
            (SYS_io_uring_register, &[], "ENOSYS"),
            (SYS_keyctl, &[], "ENOSYS"),
            (SYS_add_key, &[], "ENOSYS"),
            (SYS_request_key, &[], "ENOSYS"),
            (SYS_userfaultfd, &[], "ENOSYS"),
            (SYS_bpf, &[], "EPERM"),
            (SYS_perf_event_open, &[], "EPERM"),
            (SYS_syslog, &[], "EPERM"),
            (SYS_seccomp, &[set_filter, listener], "EBUSY"),
            (SYS_seccomp, &[set_filter, 0], PASSES),
            (SYS_prlimit64, &[1], "EPERM"),
            (SYS_prlimit64, &[0], PASSES),
            (SYS_ioctl, &[0, TIOCSTI as c_int], "EPERM"),
            (SYS_ioctl, &[0, TIOCLINUX as c_int], "EPERM"),
            (SYS_ioctl, &[0, TIOCSETD as c_int], "EPERM"),
            (SYS_ioctl, &[0, TIOCGWINSZ as c_int], PASSES),
            // The x32 ABI has the same calls under other numbers.
            (SYS_getpid | 0x4000_0000, &[], "ENOSYS"),
        ],
    );
}

#[test]
fn only_sockets_that_the_namespace_contains_can_be_made() {
    for call in [SYS_socket, SYS_socketpair] {
        assert_answers(
            KERNELS[1],
            &[
                (call, &[AF_VSOCK, SOCK_STREAM], "EAFNOSUPPORT"),
                (call, &[AF_PACKET, SOCK_RAW], "EAFNOSUPPORT"),
                (call, &[AF_INET, SOCK_STREAM, IPPROTO_MPTCP], "EPROTONOSUPPORT"),
                (call, &[AF_INET6, SOCK_STREAM, IPPROTO_MPTCP], "EPROTONOSUPPORT"),
                (call, &[AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC], "EACCES"),
                (call, &[AF_UNIX, SOCK_RAW], "EACCES"),
                (call, &[AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC], PASSES),
                (call, &[AF_INET6, SOCK_DGRAM], PASSES),
                (call, &[AF_NETLINK, SOCK_RAW], PASSES),
            ],
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_call_ends_the_process() {
    let bed = Bed::new();
    // A kernel without such calls faults before any filter runs.
    let outside = bed.command(PYTHON).args([bed.program("guards.py"), "i386"]).run();
    let signal = if outside.status.success() { SIGSYS } else { SIGSEGV };
    bed.python(KERNELS[0], &[], "guards.py", &["i386"]).exits(128 + signal);
}
