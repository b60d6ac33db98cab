//! `outgate serve`, what deploys it, and `run` on CI runners. `scripts/test` installs what the feature `full` needs.

mod admin;
mod drain;
mod fail_on_denial;
#[cfg(feature = "full")]
mod full;
mod inspection;
mod limits;
mod proxy;
mod reload;
mod requests;
mod start;
#[path = "../support/mod.rs"]
mod support;
mod tokens;

use std::time::{Duration, Instant};

use proxy::*;
use rustix::process::Signal;
use support::*;

const HOST: &str = "api.example.com";
const IP: &str = "10.0.1.42";
const HELLO: &str = "hello from 10.0.1.42:443\n";
const TOKEN: &str = "a-token-that-is-long-enough";
/// Where [`bed`] has a server that sends back what it gets.
const ECHO: &str = "api.example.com:7";

/// A bed in which [`HOST`] is private, and declared with these further keys on ports 80 and 443.
fn bed(keys: &str) -> Bed {
    let bed = Bed::new();
    bed.dns().set(HOST, &[IP]);
    bed.echo(&format!("{IP}:7"));
    let web = format!("host: {HOST}, ports: [80, 443], {keys}");
    bed.policy(&[rule("api", ANY_PROGRAM, &[&web, &format!("host: {HOST}, port: 7")])]);
    bed
}

/// A policy file that declares one endpoint.
fn policy_with(endpoint: &str) -> String {
    format!("version: 1\nnetwork_policies:\n{}", rule("only", ANY_PROGRAM, &[endpoint]))
}
