//! Secrets through the real binary. Every run is also searched for the value.

mod echoes;
mod places;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod unseen;

use std::process::Command;

use support::*;

const HOST: &str = "api.example.com";
const IP: &str = "10.0.1.42";
/// Every value in these tests holds [`MARK`], which no encoding but base64 alters.
const VALUE: &str = "tok/MARK0123456789abcdefghijklmnopq+=";
const MARK: &str = "MARK0123456789";
const BEARER: &str = r#"curl -sS -H "Authorization: Bearer $TOKEN""#;

/// A bed with an HTTPS server for [`HOST`].
fn bed() -> (Bed, Server) {
    let bed = Bed::new();
    bed.dns().set(HOST, &[IP]);
    let server = bed.https(&format!("{IP}:443"));
    (bed, server)
}

/// A sandbox that may reach [`HOST`], with `$TOKEN` bound to it.
fn sandbox(bed: &Bed, options: &str, flags: &[&str], command: &[&str]) -> Command {
    let secret = format!("TOKEN@{HOST}{options}");
    let mut outgate = bed.sandbox(&[&["--allow", HOST, "--secret", &secret], flags].concat(), command);
    outgate.env("TOKEN", VALUE);
    outgate
}

#[track_caller]
fn run(bed: &Bed, options: &str, flags: &[&str], script: &str) -> Outcome {
    unseen(bed, sandbox(bed, options, flags, &["sh", "-ec", script]).run())
}

/// Asserts that no value is in the output, the project, the logs, the store or the sandbox's home.
#[track_caller]
fn unseen(bed: &Bed, outcome: Outcome) -> Outcome {
    assert!(!outcome.stdout.contains(MARK) && !outcome.stderr.contains(MARK), "{outcome}");
    let found = bed.command("grep").args(["-rl", MARK, "."]).arg(bed.state()).run();
    found.exits(1);
    outcome
}

#[track_caller]
fn last(server: &Server) -> outgate_lab::Request {
    server.requests().pop().expect("a request has reached the server")
}

#[track_caller]
fn last_bearer(server: &Server) -> String {
    last(server).header("authorization").unwrap().strip_prefix("Bearer ").unwrap().into()
}
