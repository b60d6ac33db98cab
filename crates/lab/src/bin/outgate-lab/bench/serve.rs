//! `outgate serve` beside other standalone proxies. None of them keeps a log.

use outgate_lab::{Run, Side, eventually};

use super::rig::{self, Peer};
use super::table::{Row, Target};
use super::{Bench, CONNECTIONS_PER_ROUND, numbers};

const PROXIES: [(Peer, &str); 3] =
    [(Peer::Tinyproxy, rig::PROXY), (Peer::Squid, "127.0.0.1:8889"), (Peer::Outgate, "127.0.0.1:3128")];

impl Bench {
    pub(super) fn serve(&self) -> Vec<Row> {
        let lab = &self.rig.lab;
        let settings = lab.write("../squid.conf", include_str!("squid.conf"));
        let _proxies = [
            lab.command("squid").args(["-N", "-f"]).arg(settings).start(),
            lab.command("outgate").args(["serve", "--policy", "policy.yaml", "--ignore-binaries"]).start(),
        ];
        for (peer, address) in PROXIES {
            eventually(peer.name(), || lab.connect(Side::Host, address).ok());
        }
        let measure = |load: &[&str]| {
            self.interleave(&[Peer::Direct, Peer::Tinyproxy, Peer::Squid, Peer::Outgate], |peer| {
                let proxy =
                    PROXIES.iter().find(|(own, _)| *own == peer).map(|(_, at)| format!("--proxy={at}"));
                // The direct client is spared the lookup, so that a proxy's own counts as time that it adds.
                let spared = |&word| if word == rig::NAME && proxy.is_none() { rig::ADDRESS } else { word };
                let load: Vec<_> = load.iter().map(spared).collect();
                numbers(self.rig.client(Peer::Direct, &load).args(proxy))
            })
        };
        let mut rows = Vec::new();
        for (by, host) in [("address", rig::ADDRESS), ("name", rig::NAME)] {
            let samples = measure(&["connect", host, CONNECTIONS_PER_ROUND, "blocking"]);
            let row = |name, at, target| {
                Row::new(
                    &format!("`serve`: new connection by {by}, {name}"),
                    "ms",
                    &samples,
                    at,
                    Peer::Tinyproxy,
                    target,
                )
            };
            rows.extend([row("median", 0.5, Target::None), row("p99", 0.99, Target::None)]);
            rows.push(row("added to the median", 0.5, Target::AtMost(0.5)).above(Peer::Direct));
        }
        for direction in ["download", "upload"] {
            let (label, samples) =
                (format!("`serve`: one stream, {direction}"), measure(&[direction, rig::NAME]));
            rows.push(Row::new(&label, "GB/s", &samples, 0.5, Peer::Tinyproxy, Target::AtLeast(3.0)));
        }
        rows
    }
}
