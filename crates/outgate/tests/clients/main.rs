//! Real programs inside the sandbox. `scripts/test` installs them.
#![cfg(feature = "full")]

mod aws;
mod databases;
mod everyday;
mod maven;
mod mcp;
mod node;
mod npm;
mod ssh;
#[path = "../support/mod.rs"]
mod support;
mod toolchains;
mod trust;
mod workday;

const NODE: &str = "/usr/bin/node";

/// The output of a command on the machine itself, outside any lab.
fn machine_says(script: &str) -> String {
    use support::Run;
    std::process::Command::new("sh").args(["-ec", script]).run().success().stdout.trim().into()
}
