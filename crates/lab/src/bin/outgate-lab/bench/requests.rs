//! How many small HTTPS requests a peer carries, as h2load counts them.

use outgate_lab::Run;

use super::rig::{Peer, Rig};

/// Each load's name, and its flags for h2load.
pub const LOADS: [(&str, &str); 3] = [
    ("16 HTTP/1.1 clients", "--h1 --clients=16"),
    ("16 HTTP/2 clients", "--clients=16"),
    ("16 HTTP/2 streams of one client", "--max-concurrent-streams=16"),
];
/// Enough for the handshakes not to count.
const REQUESTS: u32 = 96_000;

/// Panics unless every request succeeds.
pub fn per_second(rig: &Rig, peer: Peer, flags: &str) -> f64 {
    let report = rig.h2load(peer, &format!("{flags} --requests={REQUESTS}")).run();
    report.success().stdout_has(&format!("status codes: {REQUESTS} 2xx"));
    report.stdout_has(&format!("{REQUESTS} succeeded"));
    let rate =
        report.stdout.split_once(" req/s").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    rate.expect("h2load prints its rate")
}
