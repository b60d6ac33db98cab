//! `outgate check`: loads each file by itself and shows what is wrong with it.

use std::path::PathBuf;
use std::slice;

use outgate_audit::inert;

use crate::output::{count, out};
use crate::policies::Sources;

#[derive(clap::Args)]
pub struct Flags {
    /// The policy files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn check(flags: &Flags) -> u8 {
    u8::from(flags.files.iter().filter(|file| !loads(file)).count() > 0)
}

fn loads(file: &PathBuf) -> bool {
    let loaded = match Sources::read(slice::from_ref(file), &[]) {
        Ok(sources) => sources.compile(),
        Err(error) => {
            out(format_args!("error: {}\n", inert(&format!("{error:#}"))));
            return false;
        }
    };
    loaded.diagnostics.iter().for_each(|diagnostic| out(format_args!("{diagnostic}\n\n")));
    let errors = loaded.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let mut parts = match &loaded.policy {
        Some(policy) => {
            vec!["ok".into(), count(policy.rule_count(), "rule"), count(policy.endpoint_count(), "endpoint")]
        }
        None => vec![count(errors, "error")],
    };
    parts.extend(
        Some(loaded.diagnostics.len() - errors)
            .filter(|&warnings| warnings > 0)
            .map(|warnings| count(warnings, "warning")),
    );
    out(format_args!("{}: {}\n", inert(&file.to_string_lossy()), parts.join(", ")));
    loaded.policy.is_some()
}
