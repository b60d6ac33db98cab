//! A failure names the flag that mends it, and that flag does.

use outgate_lab::Response;

use crate::support::*;

/// The flags that a run offers.
fn offered(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|line| line.starts_with("  --")).flat_map(str::split_whitespace).collect()
}

#[track_caller]
fn is_mended_by(bed: &Bed, flags: &[&str], command: &[&str], expected: &[&str]) {
    let failed = bed.sandbox(flags, command).run();
    assert_eq!(offered(failed.failure()), expected, "{failed}");
    assert_eq!(offered(bed.sandbox(expected, command).run().success()), [""; 0]);
}

#[test]
fn a_file_on_the_command_line() {
    let bed = Bed::new();
    let notes = real_path(bed.write("../shared/notes.txt", "text"));
    is_mended_by(&bed, &[], &["cat", &notes], &["--read", &notes]);
}

#[test]
fn files_that_a_program_opens_by_itself() {
    let bed = Bed::new();
    let input = bed.write("../shared/input", "text").display().to_string();
    let output = bed.mkdir("../shared/output").canonicalize().unwrap().display().to_string();
    let input = real_path(input);
    bed.write("build.sh", format!("cat {input} /no/such/file; echo > {output}/made"));
    is_mended_by(&bed, &["--trace-files"], &["sh", "build.sh"], &["--read", &input, "--write", &output]);
}

#[test]
fn credentials_in_the_home_are_never_offered() {
    let bed = Bed::new();
    let key = real_path(bed.write("../.ssh/key", "text"));
    let outcome = bed.sandbox(&["--trace-files"], &["cat", &key]).run();
    assert_eq!(offered(outcome.exits(1)), [""; 0]);
}

#[test]
fn a_port_or_a_socket_of_the_host() {
    let bed = Bed::new();
    bed.http("127.0.0.1:8080");
    is_mended_by(&bed, &[], &[CURL, "-sS", "http://localhost:8080"], &["--host-port", "8080"]);
    assert_eq!(offered(bed.curl("http://localhost:8081").failure()), [""; 0]);

    let socket = bed.home().join("sockets/api").display().to_string();
    bed.unix_http_with(&socket, |_| Response::ok(""));
    is_mended_by(&bed, &[], &[CURL, "-sS", "--unix-socket", &socket, "http://api/"], &["--socket", &socket]);
}

#[test]
fn a_name_that_the_command_chose_stays_one_inert_word() {
    let bed = Bed::new();
    let name = real_path(bed.write("../shared/a b'$(c)\x1b[2J", ""));
    let outcome = bed.inside(&["test", "-e", &name]);
    assert!(outcome.stderr.contains(r"/shared/a b'\''$(c)") && !outcome.stderr.contains('\x1b'), "{outcome}");
}
