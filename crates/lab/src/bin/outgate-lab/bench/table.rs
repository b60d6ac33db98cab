//! The benchmark's Markdown table.

use std::collections::BTreeMap;
use std::fmt;

use super::rig::Peer;

pub type Samples = BTreeMap<Peer, Vec<f64>>;

/// What outgate's ratio to the baseline should be.
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub struct Row {
    pub label: String,
    /// More is better.
    is_rate: bool,
    values: BTreeMap<Peer, f64>,
    pub baseline: Peer,
    target: Target,
}

impl Row {
    /// A row that shows one quantile of each peer's samples.
    pub fn new(label: &str, unit: &str, samples: &Samples, at: f64, baseline: Peer, target: Target) -> Self {
        let values = samples.iter().map(|(&peer, values)| (peer, quantile(values, at))).collect();
        Self { label: format!("{label} ({unit})"), is_rate: unit.ends_with("/s"), values, baseline, target }
    }

    /// With no other peer, the target is for outgate's own value.
    fn ratio(&self) -> Option<f64> {
        (self.baseline != Peer::Outgate).then(|| self.values[&Peer::Outgate] / self.values[&self.baseline])
    }

    /// The ratio of a row with a target, turned so that less is better.
    pub fn cost(&self) -> Option<f64> {
        self.is_met().and(self.ratio()).map(|ratio| if self.is_rate { ratio.recip() } else { ratio })
    }

    pub fn is_met(&self) -> Option<bool> {
        let value = self.ratio().unwrap_or(self.values[&Peer::Outgate]);
        match self.target {
            Target::AtMost(limit) => Some(value <= limit),
            Target::AtLeast(limit) => Some(value >= limit),
            Target::None => None,
        }
    }

    /// Shows what each peer adds to this one's value.
    pub fn above(mut self, floor: Peer) -> Self {
        let floor = self.values.remove(&floor).expect("that peer was measured");
        self.values.values_mut().for_each(|value| *value -= floor);
        self
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "| {} |", self.label)?;
        for peer in Peer::ALL {
            match self.values.get(&peer) {
                Some(value) => write!(f, " {value:.*} |", if *value < 1.0 { 3 } else { 2 })?,
                None => write!(f, " |")?,
            }
        }
        let (ratio, times) = self
            .ratio()
            .map_or((String::new(), ""), |ratio| (format!(" {ratio:.2}× {}", self.baseline.name()), "×"));
        write!(f, "{ratio} |")?;
        let verdict = if self.is_met() == Some(true) { "met" } else { "**missed**" };
        match self.target {
            Target::AtMost(limit) => write!(f, " ≤ {limit}{times}, {verdict} |"),
            Target::AtLeast(limit) => write!(f, " ≥ {limit}{times}, {verdict} |"),
            Target::None => write!(f, " |"),
        }
    }
}

pub fn print_head(rounds: u8) {
    let system = rustix::system::uname();
    let (release, machine) = (system.release().to_string_lossy(), system.machine().to_string_lossy());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("Linux {release} on {machine}, {cores} cores, {rounds} interleaved rounds.\n");
    println!("| Measure | {} | Ratio | Target |", Peer::ALL.map(Peer::name).join(" | "));
    println!("|---|{}---|---|", "--:|".repeat(Peer::ALL.len()));
}

pub fn print_notes() {
    println!(
        "\nThe server is nginx across a veth pair; uploads go to a sink that only reads. A new connection includes \
        a 1 KiB GET.\nEach proxy is asked for a CONNECT tunnel. Memory is the sum of the resident sets of a peer's \
        own processes.\nInspected HTTPS is a 1 KiB GET by h2load on open connections; the nginx column is a second \
        nginx that terminates TLS,\nverifies the server and logs. In the `serve` rows, direct is always by address."
    );
}

/// The nearest-rank quantile.
fn quantile(values: &[f64], at: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(at * sorted.len() as f64).ceil() as usize - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_quantiles_their_ratio_and_the_verdict() {
        let samples =
            Samples::from([(Peer::Direct, vec![9.0, 1.0, 2.0]), (Peer::Outgate, vec![5.0, 9.0, 3.0])]);
        let row = |at| Row::new("Time", "ms", &samples, at, Peer::Direct, Target::AtMost(2.0)).to_string();
        assert_eq!(row(0.5), "| Time (ms) | 2.00 | | | | | 5.00 | 2.50× direct | ≤ 2×, **missed** |");
        assert_eq!(row(0.99), "| Time (ms) | 9.00 | | | | | 9.00 | 1.00× direct | ≤ 2×, met |");
    }
}
