//! The system call filter: it reports `connect` to the supervisor and refuses what could undo the sandbox.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int,
    c_long, sock_filter,
};

use crate::capture::TRACED;
use crate::launch::Sandbox;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
/// Numbers from here up belong to the x32 ABI.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;
const SYS_FCHMODAT2: c_long = 452;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;

const fn fail(errno: c_int) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Calls that appear not to exist, which makes programs fall back to others.
const ABSENT: &[c_long] = &[
    // Its flags are in memory, out of a filter's sight.
    libc::SYS_clone3,
    // io_uring connects without calling `connect`.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // The session keyring is the user's.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // It could stall the supervisor's read of an address.
    libc::SYS_userfaultfd,
];

const REFUSED: &[c_long] = &[libc::SYS_setns, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_syslog];

/// Calls that take a file mode, with its position.
const TAKE_A_MODE: &[(c_long, u32)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    (libc::SYS_openat, 3),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];

pub fn filter(sandbox: &Sandbox) -> Vec<sock_filter> {
    let denied = fail(libc::EPERM);
    let new_user = if_any(0, libc::CLONE_NEWUSER as u32, denied);
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD].map(|request| equal(request as u32, answer(denied)));

    let mut calls = vec![
        (libc::SYS_ioctl, [argument(1), typing.concat()].concat()),
        (libc::SYS_connect, answer(NOTIFY)),
        (libc::SYS_socket, sockets(sandbox)),
        (libc::SYS_socketpair, sockets(sandbox)),
        (libc::SYS_clone, new_user.clone()),
        (libc::SYS_unshare, new_user),
        // A listener of the command's would answer its `connect`. The kernel refuses one only while ours is open.
        (libc::SYS_seccomp, if_any(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32, fail(libc::EBUSY))),
        // Init has the command's ids, and without descriptors it could not restore a mount.
        (libc::SYS_prlimit64, [argument(0), equal(1, answer(denied))].concat()),
    ];
    calls.extend(ABSENT.iter().map(|&call| (call, answer(fail(libc::ENOSYS)))));
    calls.extend(REFUSED.iter().map(|&call| (call, answer(denied))));
    // Through an idmapped mount the command's files are root's, so a setuid one would be root's too.
    if sandbox.account.is_root {
        let set_id = libc::S_ISUID | libc::S_ISGID;
        calls.extend(TAKE_A_MODE.iter().map(|&(call, position)| (call, if_any(position, set_id, denied))));
        calls.push((libc::SYS_openat2, answer(fail(libc::ENOSYS))));
    }

    let foreign = answer(libc::SECCOMP_RET_KILL_PROCESS);
    let mut program = [load(4), vec![jump(BPF_JEQ, ARCHITECTURE, 1, 0)], foreign, load(0)].concat();
    program.extend(when(BPF_JGE, FOREIGN_NUMBERS, answer(fail(libc::ENOSYS))));
    let traced = if sandbox.trace_files { TRACED } else { &[] };
    calls.extend(traced.iter().map(|&(call, ..)| (call, answer(NOTIFY))));
    for (call, mut body) in calls {
        // More than a bare answer may let the call through.
        if body.len() > 1 {
            let is_traced = traced.iter().any(|(number, ..)| *number == call);
            body.extend(answer(if is_traced { NOTIFY } else { ALLOW }));
        }
        program.extend(equal(call as u32, body));
    }
    program.extend(answer(ALLOW));
    program
}

/// Only the families that a network namespace contains. vsock, for one, ignores it.
fn sockets(sandbox: &Sandbox) -> Vec<sock_filter> {
    let unix = match sandbox.kernel.landlock_guards_sockets() {
        true => answer(ALLOW),
        // A datagram socket can reach a socket of the host with `sendto`. SOCK_RAW is one too.
        false => {
            let connected =
                [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| equal(kind as u32, answer(ALLOW)));
            let kind = vec![statement(BPF_ALU | BPF_AND | BPF_K, 0xf)];
            [argument(1), kind, connected.concat(), answer(fail(libc::EACCES))].concat()
        }
    };
    // Callers of Multipath TCP fall back to TCP, which can be captured.
    let no_mptcp = equal(libc::IPPROTO_MPTCP as u32, answer(fail(libc::EPROTONOSUPPORT)));
    let inet = [argument(2), no_mptcp, answer(ALLOW)].concat();
    [
        argument(0),
        equal(libc::AF_UNIX as u32, unix),
        equal(libc::AF_INET as u32, inet.clone()),
        equal(libc::AF_INET6 as u32, inet),
        equal(libc::AF_NETLINK as u32, answer(ALLOW)),
        answer(fail(libc::EAFNOSUPPORT)),
    ]
    .concat()
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | test | BPF_K, k) }
}

/// Loads a word of `struct seccomp_data`.
fn load(offset: u32) -> Vec<sock_filter> {
    vec![statement(BPF_LD | BPF_W | BPF_ABS, offset)]
}

/// Loads the low half of an argument. The kernel ignores the high half of all that are tested here.
fn argument(position: u32) -> Vec<sock_filter> {
    load(16 + 8 * position)
}

fn answer(action: u32) -> Vec<sock_filter> {
    vec![statement(BPF_RET | BPF_K, action)]
}

/// Runs `body`, which must end in an answer, if the loaded word passes the test.
fn when(test: u32, value: u32, body: Vec<sock_filter>) -> Vec<sock_filter> {
    [vec![jump(test, value, 0, body.len() as u8)], body].concat()
}

fn equal(value: u32, body: Vec<sock_filter>) -> Vec<sock_filter> {
    when(BPF_JEQ, value, body)
}

/// Answers if an argument has any of these bits.
fn if_any(position: u32, bits: u32, action: u32) -> Vec<sock_filter> {
    [argument(position), when(BPF_JSET, bits, answer(action))].concat()
}
