//! Upstream proxies and guardrails, through the real binary. `scripts/test` installs what the feature `full`
//! needs.

mod guardrails;
mod limits;
mod loading;
mod names;
#[cfg(feature = "full")]
mod opa;
mod proxy;
#[cfg(feature = "full")]
mod squid;
#[path = "../support/mod.rs"]
mod support;
mod upstream;

use std::process::Command;

use support::*;

const HOST: &str = "api.example.com";
const PUBLIC: &str = "93.184.216.34";
const PRIVATE: &str = "10.0.1.42";

/// A bed whose policy has these endpoints, for every program, and in which [`HOST`] is [`PUBLIC`].
fn bed(endpoints: &[&str]) -> Bed {
    let bed = Bed::new();
    bed.dns().set(HOST, &[PUBLIC]);
    bed.policy(&[rule("company", ANY_PROGRAM, endpoints)]);
    bed
}

fn hello(ip: &str, port: u16) -> String {
    format!("hello from {ip}:{port}\n")
}

/// Starts `outgate serve` with the bed's policy. Fetch through it with [`served`].
fn serve(bed: &Bed, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Running {
    let mut serve =
        bed.outgate(&["serve", "--policy", POLICY, "--ignore-binaries", "--listen", "127.0.0.1:8080"]);
    let serve = adjust(&mut serve).start();
    eventually("serve to listen", || bed.connect(Side::Host, "127.0.0.1:8080").ok());
    serve
}

fn served(bed: &Bed, url: &str) -> Outcome {
    bed.command(CURL).args(["-sS", "--proxy", "127.0.0.1:8080", url]).run()
}

/// Writes a file of `package outgate`, and returns its name.
fn rego<'a>(bed: &Bed, name: &'a str, rules: &str) -> &'a str {
    bed.write(name, format!("package outgate\n{rules}\n"));
    name
}

/// Copies a shipped example into the project, and returns its name.
fn example<'a>(bed: &Bed, name: &'a str) -> &'a str {
    let path = format!("{}/../../examples/guardrails/{name}", env!("CARGO_MANIFEST_DIR"));
    bed.write(name, std::fs::read(path).unwrap());
    name
}

/// `outgate explain --json` with the bed's policy and these words.
#[track_caller]
fn explain(bed: &Bed, words: &str) -> Record {
    let outcome = bed.outgate(&["explain", "--json", "--policy", POLICY]).args(words.split(' ')).run();
    assert!(outcome.code() < 2, "{outcome}");
    Record::parse(&outcome.stdout)
}
