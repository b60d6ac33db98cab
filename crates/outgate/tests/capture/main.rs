//! How captured connections behave: `connect`, the relay, program identity and host ports.

mod connect;
mod identity;
mod ports;
mod relay;
#[path = "../support/mod.rs"]
mod support;

use support::*;

const HOST: &str = "app.example.com";
const ALLOW: [&str; 2] = ["--allow", "app.example.com:7000"];

/// A bed in which [`HOST`] is at 10.0.1.42.
fn bed() -> Bed {
    let bed = Bed::new();
    bed.dns().set(HOST, &["10.0.1.42"]);
    bed
}

/// Runs a case of `sockets.py` against port 7000 of [`HOST`], which is allowed.
#[track_caller]
fn client(bed: &Bed, kernel: &str, case: &[&str]) -> Outcome {
    bed.python(kernel, &ALLOW, "sockets.py", &[&case[..1], &[HOST, "7000"], &case[1..]].concat())
}
