//! Started by root, the command is an unprivileged user who can still work in root's project.
#![cfg(feature = "full")]

mod support;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use support::*;

/// A project that belongs to root, on a file system that has idmapped mounts.
struct Roots {
    bed: Bed,
    _directory: tempfile::TempDir,
    project: PathBuf,
}

impl Roots {
    fn new() -> Roots {
        let directory = tempfile::tempdir_in("/var/tmp").unwrap();
        let project = directory.path().join("project");
        fs::create_dir(&project).unwrap();
        fs::set_permissions(&project, Permissions::from_mode(0o700)).unwrap();
        Roots { bed: Bed::new(), _directory: directory, project }
    }

    fn run(&self, kernel: &str, flags: &[&str], script: &str) -> Outcome {
        fs::copy(self.bed.project().join(self.bed.program("guards.py")), self.project.join("guards.py"))
            .unwrap();
        let mut run = self.bed.root_command(self.bed.binary());
        run.arg("run").args(flags).args(["--", "sh", "-ec", script]);
        run.current_dir(&self.project).env("OUTGATE_LANDLOCK_ABI", kernel).run()
    }

    /// Runs a script as root on the lab's host.
    fn shell(&self, script: &str) -> Outcome {
        self.bed.root_command("sh").args(["-ec", script]).current_dir(&self.project).run()
    }
}

#[test]
fn roots_files_are_out_of_reach_but_the_project_is_writable() {
    let root = Roots::new();
    let shared = root.project.with_file_name("shared");
    fs::create_dir(&shared).unwrap();
    fs::write(shared.join("secret"), "secret").unwrap();
    fs::set_permissions(shared.join("secret"), Permissions::from_mode(0o640)).unwrap();
    let script =
        "id -u; id -G; touch made ~/made; echo piped > /dev/stdout; cat ../shared/secret || echo unreadable";
    assert_eq!(
        root.run(KERNELS[0], &["--read", "../shared"], script).success().stdout,
        "1000\n1000\npiped\nunreadable\n"
    );
    assert_eq!(fs::metadata(root.project.join("made")).unwrap().uid(), 0);
}

#[test]
fn no_setuid_file_can_be_left_for_root() {
    let root = Roots::new();
    let script = format!("touch a; chmod u+s a || chmod g+s a || {PYTHON} guards.py setuid:b; chmod 755 a");
    assert_eq!(root.run(KERNELS[0], &[], &script).success().stdout, "setuid=EPERM\n");

    // Each call that takes a mode, and the arguments before it. With no path or descriptor, none can do anything.
    let calls = [
        (libc::SYS_fchmod, "-1"),
        (libc::SYS_fchmodat, "-1,0"),
        (452, "-1,0"), // fchmodat2
        (libc::SYS_openat, "-1,0,0"),
        (libc::SYS_mknodat, "-1,0"),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, "0"),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, "0,0"),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, "0"),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, "0"),
    ];
    let tries = calls.map(|(call, before)| format!("call:{call},{before},{}", libc::S_ISGID)).join(" ");
    let outcome =
        root.run(KERNELS[0], &[], &format!("{PYTHON} guards.py {tries} call:{}", libc::SYS_openat2));
    assert_eq!(outcome.stdout, "call=EPERM\n".repeat(calls.len()) + "call=ENOSYS\n");
}

#[test]
fn roots_groups_and_a_device_in_the_project_give_nothing() {
    let root = Roots::new();
    let script = "mknod -m 666 null c 1 3
        setpriv --groups 0 outgate run -- sh -c 'id -G; cat null || echo closed'";
    assert_eq!(root.shell(script).success().stdout, "1000\nclosed\n");
}

#[test]
fn what_the_host_mounts_later_stays_outside() {
    let root = Roots::new();
    let script =
        "mkdir ../shared; mount -t tmpfs --make-shared tmpfs ../shared; mkdir ../shared/late; mkfifo go
        outgate run --read ../shared -- sh -c 'echo > go; cat go; ls ../shared/late; echo looked' &
        cat go; mount -t tmpfs tmpfs ../shared/late; touch ../shared/late/secret; echo > go; wait
        umount -R ../shared";
    assert_eq!(root.shell(script).success().stdout, "\n\nlooked\n");
}

#[test]
fn the_main_job_and_sockets_work() {
    let root = Roots::new();
    root.bed.https("10.0.1.42:8443");
    root.bed.dns().set("mcp.example.com", &["10.0.1.42"]);
    let socket = root.bed.home().join("agent.sock");
    root.bed.unix(&socket, |mut stream| {
        let _request = std::io::Read::read(&mut stream, &mut [0; 1024])?;
        let peer = rustix::net::sockopt::socket_peercred(&stream)?.uid.as_raw();
        write!(stream, "HTTP/1.0 200 OK\r\n\r\npeer {peer}\n")
    });
    let socket = socket.to_str().unwrap();
    for kernel in KERNELS {
        let script = format!(
            "curl -sS https://mcp.example.com:8443; curl -sS --unix-socket {socket} x; {PYTHON} guards.py own:/tmp/s"
        );
        let outcome = root.run(kernel, &["--allow", "mcp.example.com:8443", "--socket", socket], &script);
        assert_eq!(outcome.allowed(), "hello from 10.0.1.42:8443\npeer 0\nown=ok\n");
    }
}

#[test]
fn a_program_of_roots_that_the_user_may_write_stops_matching_once_it_changes() {
    let bed = Bed::new();
    bed.http("10.0.1.42:80");
    bed.root_command("install").args(["-m", "777", CURL, "fetch"]).run().success();
    bed.policy(&[rule("app", "~/project/fetch", &["host: 10.0.1.42, port: 80"])]);
    let outcome = bed.script_inside(&[], "./fetch -sS 10.0.1.42; echo >> fetch; ./fetch -sS 10.0.1.42");
    outcome.stdout_has("hello").denied("10.0.1.42:80", "policy").reason_has("has changed");
}

#[test]
fn output_to_a_file_of_roots_can_be_reopened() {
    let root = Roots::new();
    let run = "outgate run -- sh -c 'echo one; echo two > /dev/stderr; echo three > /dev/stdout' > out 2>&1; cat out";
    assert_eq!(root.shell(run).success().stdout, "one\ntwo\nthree\n");
}
