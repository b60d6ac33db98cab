//! Reviewing policies like code: `test`, `diff`, `replay`, the risks in `check`, and `schema`.

mod check;
mod diff;
mod limits;
mod replay;
mod scale;
#[path = "../support/mod.rs"]
mod support;
mod test;

use serde_json::Value;
use support::{Bed, Outcome};

fn outgate(bed: &Bed, arguments: &str) -> Outcome {
    use support::Run;
    bed.outgate(&arguments.split(' ').collect::<Vec<_>>()).run()
}

#[track_caller]
fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}"))
}
