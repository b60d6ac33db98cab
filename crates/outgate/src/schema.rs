//! `outgate schema`: a JSON Schema for editors.

use outgate_policy::{cases_schema, policy_schema};

use crate::output::out_json;

#[derive(clap::Args)]
pub struct Flags {
    /// Print the schema of `outgate test`'s cases instead
    #[arg(long)]
    cases: bool,
}

pub fn schema(flags: &Flags) -> u8 {
    out_json(&if flags.cases { cases_schema() } else { policy_schema() });
    0
}
