//! The policy engine by itself: one rule match and one address check, in a small policy and a large one.

use std::hint::black_box;
use std::time::Instant;

use outgate_policy::{AsWritten, Destination, Executable, Integrity, Loader, Policy};

use super::Bench;
use super::rig::Peer;
use super::table::{Row, Target};

const SIZES: [usize; 2] = [10, 10_000];
const DECISIONS: usize = 200_000;

impl Bench {
    pub(super) fn decision(&self) -> Vec<Row> {
        let policies = SIZES.map(Subject::new);
        // The two sizes take turns, so that their ratio is free of drift.
        let turns =
            self.interleave(&[Peer::Outgate], |_| policies.iter().map(Subject::microseconds).collect());
        let row = |label: &str, unit, value: &dyn Fn(&[f64]) -> f64, limit| {
            let samples = [(Peer::Outgate, turns[&Peer::Outgate].chunks(SIZES.len()).map(value).collect())];
            Row::new(label, unit, &samples.into(), 0.5, Peer::Outgate, Target::AtMost(limit))
        };
        let [small, large] = SIZES;
        vec![
            row(&format!("One decision, {small} endpoints"), "µs", &|turn| turn[0], 1.0),
            row(&format!("One decision, {large} endpoints"), "µs", &|turn| turn[1], 1.0),
            row(
                &format!("One decision, {large} endpoints against {small}"),
                "times",
                &|turn| turn[1] / turn[0],
                2.0,
            ),
        ]
    }
}

struct Subject {
    policy: Policy,
    /// One destination for each endpoint.
    hosts: Vec<Destination>,
}

impl Subject {
    /// Every other endpoint is a wildcard.
    fn new(size: usize) -> Self {
        let host = |n: usize, first| {
            format!("{}.team{n}.example.com", if n.is_multiple_of(2) { first } else { "api" })
        };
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
        let hosts: Vec<_> = (0..size)
            .map(|n| Destination::parse(&host(n, "www"), Some(443)).expect("it is a name"))
            .collect();
        Self { policy, hosts }
    }

    /// The decisions visit all the endpoints in turn.
    fn microseconds(&self) -> f64 {
        let Self { policy, hosts } = self;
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
}
