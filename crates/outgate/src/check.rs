//! `outgate check`: loads each file by itself and shows what is wrong or risky in it.

use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use outgate_audit::inert;
use outgate_policy::{Diagnostic, Loaded, Policy};
use serde_json::{Value, json};

use crate::output::{count, out, out_json};
use crate::policies::Sources;

#[derive(clap::Args)]
pub struct Flags {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// The policy files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn check(flags: &Flags) -> u8 {
    let (mut results, mut all_load) = (Vec::new(), true);
    for file in &flags.files {
        let (name, loaded) = (file.to_string_lossy(), load(file));
        all_load &= loaded.as_ref().is_ok_and(|loaded| loaded.policy.is_some());
        match loaded {
            _ if flags.json => results.push(to_json(&name, &loaded)),
            Ok(loaded) => print(&name, &loaded),
            Err(error) => out(format_args!("error: {}\n", inert(&format!("{error:#}")))),
        }
    }
    if flags.json {
        out_json(&results.into());
    }
    u8::from(!all_load)
}

fn load(file: &PathBuf) -> Result<Loaded> {
    let mut sources = Sources::read(slice::from_ref(file), &[])?;
    sources.warns_of_risks = true;
    Ok(sources.compile())
}

fn print(name: &str, loaded: &Loaded) {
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
    out(format_args!("{}: {}\n", inert(name), parts.join(", ")));
}

fn to_json(name: &str, loaded: &Result<Loaded>) -> Value {
    let entry = |is_error: bool, message: &str, diagnostic: Option<&Diagnostic>| {
        let location = diagnostic.and_then(Diagnostic::location);
        json!({
            "level": if is_error { "error" } else { "warning" },
            "message": message,
            "fix": diagnostic.map(Diagnostic::fix),
            "line": location.map(|(_, line, _)| line),
            "column": location.map(|(.., column)| column),
        })
    };
    let diagnostics: Vec<_> = match loaded {
        Ok(loaded) => {
            loaded.diagnostics.iter().map(|it| entry(it.is_error(), it.message(), Some(it))).collect()
        }
        Err(error) => vec![entry(true, &format!("{error:#}"), None)],
    };
    let policy = loaded.as_ref().ok().and_then(|loaded| loaded.policy.as_ref());
    json!({
        "file": name,
        "ok": policy.is_some(),
        "rules": policy.map(Policy::rule_count),
        "endpoints": policy.map(Policy::endpoint_count),
        "diagnostics": diagnostics,
    })
}
