//! The benchmark. Each measure takes its peers in turn, round after round, so that drift hits all alike.

mod chart;
mod client;
mod commands;
mod decision;
mod local;
mod memory;
mod requests;
mod rig;
mod serve;
mod table;

use std::io;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use outgate_lab::{Lab, Run};

pub use client::Load;
use rig::{Peer, Rig};
use table::{Row, Samples, Target};

const STARTS_PER_ROUND: &str = "40";
const CONNECTIONS_PER_ROUND: &str = "500";
const IDLE_TUNNELS: u32 = 400;

#[derive(Args)]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_enum)]
    measures: Vec<Measure>,
    /// How many turns each peer gets in each measure
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=50))]
    rounds: u8,
    /// Also draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// Start and run `true`
    Start,
    /// A new connection and a 1 KiB GET
    Connect,
    /// One stream, down and up
    Throughput,
    /// Inspected HTTPS requests from 16 clients
    Inspect,
    /// New connections and one stream through `outgate serve` and other proxies
    Serve,
    /// Builds, file reads and connections that stay inside
    Local,
    /// One decision of the policy engine
    Decision,
    /// Resident memory, idle and for each idle tunnel
    Memory,
    /// The commands that read policies, logs and the store
    Commands,
}

pub fn run(lab: Lab, options: &Options) -> io::Result<()> {
    let bench = Bench { rig: Rig::new(lab)?, rounds: options.rounds.into() };
    let measures = if options.measures.is_empty() { Measure::value_variants() } else { &options.measures };
    table::print_head(options.rounds);
    let mut all = Vec::new();
    for measure in measures {
        let rows = match measure {
            Measure::Start => bench.start(),
            Measure::Connect => bench.connect(),
            Measure::Throughput => bench.throughput(),
            Measure::Inspect => bench.inspect(),
            Measure::Serve => bench.serve(),
            Measure::Local => bench.local(),
            Measure::Decision => bench.decision(),
            Measure::Memory => bench.memory(),
            Measure::Commands => bench.commands(),
        };
        rows.iter().for_each(|row| println!("{row}"));
        all.extend(rows);
    }
    table::print_notes();
    options.chart.iter().try_for_each(|path| std::fs::write(path, chart::draw(&all)))
}

struct Bench {
    rig: Rig,
    rounds: usize,
}

const NETWORK_PEERS: [Peer; 3] = [Peer::Direct, Peer::Tinyproxy, Peer::Outgate];

impl Bench {
    fn start(&self) -> Vec<Row> {
        let row = |label: &str, target| {
            let samples = self.interleave(&[Peer::Direct, Peer::Bubblewrap, Peer::Outgate], |peer| {
                let mut timer = self.rig.client(Peer::Direct, &["time", STARTS_PER_ROUND, "--"]);
                numbers(timer.args(peer.wrapper()).arg("/bin/true"))
            });
            Row::new(label, "ms", &samples, 0.5, Peer::Bubblewrap, target)
        };
        let shell = |script: &str| _ = self.rig.lab.command("bash").args(["-ec", script]).run().success();
        let small = row("Start and run `true`, median", Target::AtMost(1.0));
        shell("mkdir -p tree/{1..10}/{1..10}/{1..10}; touch tree/{1..10}/{1..10}/{1..10}/{1..10}");
        let large = row("The same in a project of 10,000 files in 1,100 directories", Target::None);
        shell("rm -r tree");
        vec![small, large]
    }

    fn connect(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (by, host) in [("address", rig::ADDRESS), ("name", rig::NAME)] {
            for style in ["blocking", "non-blocking"] {
                let samples = self.interleave(&NETWORK_PEERS, |peer| {
                    numbers(&mut self.rig.client(peer, &["connect", host, CONNECTIONS_PER_ROUND, style]))
                });
                let row = |name, at, baseline, target| {
                    let label = format!("New connection by {by}, {style}, {name}");
                    Row::new(&label, "ms", &samples, at, baseline, target)
                };
                rows.push(row("median", 0.5, Peer::Direct, Target::AtMost(3.0)));
                rows.push(row("median", 0.5, Peer::Tinyproxy, Target::AtMost(1.0)));
                rows.push(row("p99", 0.99, Peer::Tinyproxy, Target::None));
            }
        }
        rows
    }

    fn throughput(&self) -> Vec<Row> {
        let row = |direction| {
            let samples = self.interleave(&NETWORK_PEERS, |peer| {
                numbers(&mut self.rig.client(peer, &[direction, rig::NAME]))
            });
            [(Peer::Direct, 0.75), (Peer::Tinyproxy, 3.0)].map(|(baseline, ratio)| {
                let label = format!("One stream, {direction}");
                Row::new(&label, "GB/s", &samples, 0.5, baseline, Target::AtLeast(ratio))
            })
        };
        ["download", "upload"].into_iter().flat_map(row).collect()
    }

    fn inspect(&self) -> Vec<Row> {
        let rows = |(name, flags)| {
            let samples = self.interleave(&[Peer::Direct, Peer::Nginx, Peer::Outgate], |peer| {
                vec![requests::per_second(&self.rig, peer, flags) / 1e3]
            });
            let label = format!("Inspected HTTPS, {name}");
            [(Peer::Direct, 0.4), (Peer::Nginx, 1.0)].map(|(baseline, ratio)| {
                Row::new(&label, "1000/s", &samples, 0.5, baseline, Target::AtLeast(ratio))
            })
        };
        requests::LOADS.into_iter().flat_map(rows).collect()
    }

    fn memory(&self) -> Vec<Row> {
        let idle = |field| {
            self.interleave(&[Peer::Bubblewrap, Peer::Tinyproxy, Peer::Outgate], |peer| {
                vec![memory::resident_kib(&self.rig, peer, field, 0).0 / 1024.0]
            })
        };
        let each = self.interleave(&[Peer::Tinyproxy, Peer::Outgate], |peer| {
            let (before, after) = memory::resident_kib(&self.rig, peer, "VmRSS:", IDLE_TUNNELS);
            vec![(after - before) / f64::from(IDLE_TUNNELS)]
        });
        let label = format!("Resident memory for each of {IDLE_TUNNELS} idle tunnels");
        vec![
            Row::new(
                "Resident memory, idle",
                "MiB",
                &idle("VmRSS:"),
                0.5,
                Peer::Outgate,
                Target::AtMost(9.5),
            ),
            Row::new(
                "Of that, not the pages of files",
                "MiB",
                &idle("RssAnon:"),
                0.5,
                Peer::Outgate,
                Target::None,
            ),
            Row::new(&label, "KiB", &each, 0.5, Peer::Outgate, Target::AtMost(4.0)),
        ]
    }

    /// Gives each peer one turn a round, starting from a different peer each time. A first round warms the
    /// caches and is not counted.
    fn interleave(&self, peers: &[Peer], turn: impl Fn(Peer) -> Vec<f64>) -> Samples {
        let mut samples = Samples::new();
        for round in 0..=self.rounds {
            for &peer in peers.iter().cycle().skip(round).take(peers.len()) {
                let values = turn(peer);
                if round > 0 {
                    samples.entry(peer).or_default().extend(values);
                }
            }
        }
        samples
    }
}

fn numbers(client: &mut std::process::Command) -> Vec<f64> {
    client
        .run()
        .success()
        .stdout
        .lines()
        .map(|line| line.parse().expect("the client prints numbers"))
        .collect()
}
