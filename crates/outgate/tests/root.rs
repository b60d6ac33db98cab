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
fn output_to_a_file_of_roots_can_be_reopened() {
    let root = Roots::new();
    let run = "outgate run -- sh -c 'echo one; echo two > /dev/stderr; echo three > /dev/stdout' > out 2>&1; cat out";
    let outcome = root.bed.root_command("sh").args(["-c", run]).current_dir(&root.project).run();
    assert_eq!(outcome.success().stdout, "one\ntwo\nthree\n");
}
