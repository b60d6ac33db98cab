//! Which grant may reach which address.

mod addresses;
mod declared;
mod leaks;
#[path = "../support/mod.rs"]
mod support;
mod table;

use support::{ANY_PROGRAM, Bed, CURL, Denials, PYTHON, Run, Server, rule};

const NAME: &str = "app.example.com";
const PUBLIC: &str = "93.184.216.34";
const PRIVATE: &str = "10.0.1.42";
const LOOPBACK: &str = "127.0.0.1";
const LINK_LOCAL: &str = "169.254.77.7";

const DECLARED: &str = "host: app.example.com, port: 80";
const WILDCARD: &str = "host: '*.example.com', port: 80";
const PROPOSED: &str = "host: app.example.com, port: 80, advisor_proposed: true";

fn listing(endpoint: &str, allowed_ips: &str) -> String {
    format!("{endpoint}, allowed_ips: [{allowed_ips}]")
}

/// A bed whose policy has one rule, for curl.
fn bed_with(endpoints: &[&str]) -> Bed {
    let bed = Bed::new();
    bed.policy(&[rule("only", CURL, endpoints)]);
    bed
}

fn site(bed: &Bed, name: &str, ip: &str) -> Server {
    bed.dns().set(name, &[ip]);
    bed.http(&port_80(ip))
}

fn port_80(ip: &str) -> String {
    if ip.contains(':') { format!("[{ip}]:80") } else { format!("{ip}:80") }
}

fn hello(ip: &str) -> String {
    format!("hello from {}\n", port_80(ip))
}
