//! The advisor, the agent's API and reloading, through the real binary.

mod api;
mod export;
mod learn;
mod proposals;
mod reload;
mod review;
mod steps;
mod store;
#[path = "../support/mod.rs"]
mod support;

use support::*;

const PUBLIC: &str = "93.184.216.34";
const PRIVATE: &str = "10.0.1.42";

/// A bed with a web server for `public.example.com` and one for `private.example.com`.
fn bed() -> Bed {
    let bed = Bed::new();
    for (name, ip) in [("public.example.com", PUBLIC), ("private.example.com", PRIVATE)] {
        bed.http(&format!("{ip}:80"));
        bed.dns().set(name, &[ip]);
    }
    bed
}
