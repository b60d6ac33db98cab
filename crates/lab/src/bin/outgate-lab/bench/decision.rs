//! The policy engine by itself: one rule match and one address check, in a small policy and a large one.

use std::hint::black_box;
use std::time::Instant;

use outgate_policy::{AsWritten, Destination, Executable, Integrity, Loader};

use super::Bench;
use super::rig::Peer;
use super::table::{Row, Target};

const DECISIONS: usize = 200_000;

impl Bench {
    pub(super) fn decision(&self) -> Vec<Row> {
        let row = |size| {
            let samples = self.interleave(&[Peer::Outgate], |_| vec![microseconds(size)]);
            Row::new(
                &format!("One decision, {size} endpoints"),
                "µs",
                &samples,
                0.5,
                Peer::Outgate,
                Target::AtMost(1.0),
            )
        };
        vec![row(10), row(10_000)]
    }
}

/// Every other endpoint is a wildcard. The decisions visit them all in turn.
fn microseconds(size: usize) -> f64 {
    let host =
        |n: usize, first| format!("{}.team{n}.example.com", if n.is_multiple_of(2) { first } else { "api" });
    let rule = |n| {
        format!(
            "  r{n}: {{endpoints: [{{host: '{}', port: 443}}], binaries: [path: /usr/bin/curl]}}\n",
            host(n, "*")
        )
    };
    let text = "version: 1\nnetwork_policies:\n".to_owned() + &(0..size).map(rule).collect::<String>();
    let mut loader = Loader::new(&AsWritten);
    loader.add_file("policy.yaml", text.as_bytes());
    let policy = loader.finish().policy.expect("the policy loads");
    let hosts: Vec<_> =
        (0..size).map(|n| Destination::parse(&host(n, "www"), Some(443)).expect("it is a name")).collect();
    let lineage = ["/usr/bin/curl", "/usr/bin/bash"]
        .map(|path| Executable { path: path.into(), integrity: Integrity::Fixed });
    let started = Instant::now();
    for to in hosts.iter().cycle().take(DECISIONS) {
        let vetted = policy
            .permit(to, Some(&lineage))
            .and_then(|permit| permit.vet(&[[93, 184, 216, 34].into()], &[]));
        assert!(black_box(vetted).is_ok());
    }
    started.elapsed().as_secs_f64() * 1e6 / DECISIONS as f64
}
