//! Tests with Node, nginx, git, gRPC and a WebSocket library.

mod grpc;
mod nginx;
mod streams;
mod transfers;
mod upgrades;
mod versions;

use crate::support::*;
use crate::*;

const NODE: &str = "/usr/bin/node";

/// The larger figure if `OUTGATE_LONG_TESTS` is set, which makes these tests take minutes.
fn scaled(short: u64, long: u64) -> u64 {
    if std::env::var_os("OUTGATE_LONG_TESTS").is_some() { long } else { short }
}

fn write_identity(bed: &Bed) {
    let identity = bed.ca().issue(HOST);
    bed.write("certificate.pem", identity.certificate_pem());
    bed.write("key.pem", identity.key_pem());
}

/// Starts a server in the world, with a certificate for [`HOST`], and waits until it prints `ready`.
fn start_server(bed: &Bed, command: &[&str]) -> Running {
    write_identity(bed);
    let mut server = bed.command_in(Side::World, command[0]).args(&command[1..]).start();
    assert_eq!(server.read_line(), "ready");
    server
}

fn site(bed: &Bed) -> Running {
    bed.program("site_upgrade.mjs");
    start_server(bed, &[NODE, bed.program("site.mjs")])
}

/// A client's version of HTTP, and a port of the [`site`].
#[derive(Clone, Copy, Debug)]
struct Mix {
    client: u8,
    port: u16,
}

impl Mix {
    fn all() -> impl Iterator<Item = Mix> {
        [1, 2].into_iter().flat_map(|client| [80, 82, 442, 443].map(|port| Mix { client, port }))
    }

    /// Those in which a connection's first request can stream its body. Without TLS, only a failed request shows
    /// that a server speaks HTTP/2 alone.
    fn streaming() -> impl Iterator<Item = Mix> {
        Mix::all().filter(|mix| (mix.client, mix.port) != (1, 82))
    }

    fn server(self) -> u8 {
        if self.port % 10 == 2 { 2 } else { 1 }
    }

    fn is_tls(self) -> bool {
        self.port > 100
    }

    fn url(self, path: &str) -> String {
        format!("{}://{HOST}:{}{path}", if self.is_tls() { "https" } else { "http" }, self.port)
    }

    /// curl's arguments for this path.
    fn curl(self, path: &str) -> String {
        let version = match self.client {
            1 => "--http1.1",
            _ if self.is_tls() => "--http2",
            _ => "--http2-prior-knowledge",
        };
        format!("{version} {}", self.url(path))
    }

    /// Node's client in a sandbox, streaming its input.
    fn node(self, bed: &Bed, method: &str, path: &str) -> std::process::Command {
        let version = self.client.to_string();
        bed.sandbox(&[], &[NODE, bed.program("node_client.mjs"), &version, method, &self.url(path)])
    }
}
