//! Inspected connections, through the real binary. `scripts/test` installs what the feature `full` needs.

mod ambiguous;
mod certificates;
#[cfg(feature = "full")]
mod full;
mod refusals;
mod reuse;
#[path = "../support/mod.rs"]
mod support;

use support::*;

const HOST: &str = "api.example.com";
const IP: &str = "10.0.1.42";
const EVERYTHING: &str = "protocol: rest, access: full";

/// A bed in which [`HOST`] resolves, and has an endpoint with these keys.
fn bed(keys: &str) -> Bed {
    let bed = Bed::new();
    bed.dns().set(HOST, &[IP]);
    bed.add_address(IP);
    write_policy(&bed, keys);
    bed
}

fn write_policy(bed: &Bed, keys: &str) {
    bed.policy(&[rule("api", ANY_PROGRAM, &[&format!("host: {HOST}, ports: [80, 82, 442, 443], {keys}")])]);
}

/// Gives the running sandboxes an endpoint with other keys.
fn reload(bed: &Bed, keys: &str) {
    write_policy(bed, keys);
    bed.outgate(&["reload"]).run().success().stdout_has("in force");
}

/// Runs curl in a sandbox. Its arguments are split at spaces.
#[track_caller]
fn curl(bed: &Bed, flags: &[&str], arguments: &str) -> Outcome {
    bed.sandbox(flags, &[CURL, "-sS"]).args(arguments.split(' ')).run()
}

/// Sends each request on a connection of its own, over TLS if the port is 443, and returns the whole replies.
#[track_caller]
fn send_raw(bed: &Bed, port: &str, requests: &[impl AsRef<[u8]>]) -> Vec<String> {
    let server_name = if port == "443" { HOST } else { "-" };
    let files =
        requests.iter().enumerate().map(|(number, bytes)| bed.write(format!("request{number}"), bytes));
    let sent =
        bed.sandbox(&[], &[PYTHON, bed.program("raw_http.py"), HOST, port, server_name]).args(files).run();
    let replies: Vec<_> =
        sent.success().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies.len(), requests.len());
    replies
}

fn paths(server: &Server) -> Vec<String> {
    server.requests().into_iter().map(|request| request.path).collect()
}
