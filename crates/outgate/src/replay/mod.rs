//! `outgate replay`: which recorded decisions a candidate policy would change.

mod cause;
mod record;
mod tally;

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use outgate_audit::inert;
use outgate_policy::{Grant, Policy};
use serde_json::{Value, json};

use crate::output::{count, out, out_json};
use crate::policies;
use crate::trial::{Decision, Judge};
use tally::{Replayed, Row, Tally, Totals};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    /// Apply every rule to every program, as `serve --ignore-binaries` does
    #[arg(long)]
    ignore_binaries: bool,
    /// Exit with 1 unless every record is known to keep its decision
    #[arg(long)]
    fail_on_change: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// What `run --log` or `log --json` wrote, or - for standard input
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
}

/// Endpoints of one rule that no record matched.
struct Unused<'g> {
    endpoints: &'g [Grant],
    is_whole_rule: bool,
}

pub fn replay(flags: &Flags) -> Result<u8> {
    let mut sources = flags.policy.read("explain")?;
    sources.ignores_binaries = flags.ignore_binaries;
    let judge = Judge::offline(&flags.policy, &sources)?;
    let mut tally = Tally::new(&judge);
    for log in &flags.logs {
        read(log, &mut tally).with_context(|| format!("could not read the log {}", log.display()))?;
    }
    let replayed = tally.finish();
    let Totals { unchanged, changed, undecided, outside, damaged, .. } = replayed.totals;
    ensure!(
        unchanged + changed + undecided + outside > 0 || damaged == 0,
        "none of the {} is a record. Give what `run --log` or `log --json` wrote",
        count(damaged, "line")
    );
    let unused = unused(&judge.policy, &replayed.unused);
    if flags.json {
        out_json(&to_json(&replayed, &unused))
    } else {
        out(report(&replayed, &unused))
    }
    Ok(u8::from(flags.fail_on_change && (changed + undecided + damaged > 0 || unchanged == 0)))
}

fn read(log: &Path, tally: &mut Tally) -> io::Result<()> {
    match log.as_os_str() == "-" {
        true => record::each_line(io::stdin().lock(), |line| tally.add(line)),
        false => record::each_line(BufReader::new(File::open(log)?), |line| tally.add(line)),
    }
}

fn unused<'g>(policy: &Policy, grants: &'g [Grant]) -> Vec<Unused<'g>> {
    let mut sizes = HashMap::new();
    policy.grants().for_each(|grant| *sizes.entry(grant.rule_id()).or_insert(0) += 1);
    let rules = grants.chunk_by(|a, b| a.rule_id() == b.rule_id());
    rules
        .map(|endpoints| Unused {
            endpoints,
            is_whole_rule: sizes[&endpoints[0].rule_id()] == endpoints.len(),
        })
        .collect()
}

fn place(grant: &Grant) -> String {
    let ports: Vec<_> = grant.ports().iter().map(u16::to_string).collect();
    format!("{} port {}", grant.host().as_deref().unwrap_or("any host"), ports.join(", "))
}

fn report(Replayed { totals, rows, .. }: &Replayed, unused: &[Unused]) -> String {
    let mut text = String::new();
    for section in rows.chunk_by(|a, b| a.0.now == b.0.now) {
        text += match section[0].0.now {
            Some(Decision::Denied) => "Would be denied:\n",
            Some(Decision::Audited) => "Would pass only in audit:\n",
            Some(Decision::Allowed) => "Would be allowed:\n",
            None => "The record cannot tell:\n",
        };
        for (Row { was, to, program, request, ground, .. }, number) in section {
            let request = request.as_ref().map(|request| format!(" {request}")).unwrap_or_default();
            let subject = inert(&format!("{} -> {to}{request}", program.as_deref().unwrap_or("-")));
            let _ =
                writeln!(text, "{number:>7}x {subject} (was {})\n         {}", was.as_str(), inert(ground));
        }
        text.push('\n');
    }
    for (is_whole_rule, title) in
        [(true, "Rules never used"), (false, "Endpoints never used, in other rules")]
    {
        let line =
            |grant: &Grant, what: String| format!("  {}\n", inert(&format!("{what} ({})", grant.source())));
        let lines = unused.iter().filter(|it| it.is_whole_rule == is_whole_rule).flat_map(|it| {
            let shown = if is_whole_rule { &it.endpoints[..1] } else { it.endpoints };
            let others = it.endpoints.len() - shown.len();
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            shown.iter().map(move |grant| line(grant, format!("{}: {}{others}", grant.rule(), place(grant))))
        });
        let lines: String = lines.collect();
        if !lines.is_empty() {
            let _ = writeln!(text, "{title}:\n{lines}");
        }
    }
    let Totals { unchanged, changed, undecided, outside, damaged, unlisted } = *totals;
    let all = count(unchanged + changed + undecided + outside, "record");
    let _ = write!(text, "{all}: {changed} changed, {unchanged} unchanged, {undecided} undecided");
    let notes = [
        (outside, format!(", {outside} outside any policy")),
        (unlisted, format!("; {unlisted} not listed, for lack of room")),
        (damaged, format!("; {} skipped", count(damaged, "damaged line"))),
    ];
    text.extend(notes.into_iter().filter(|(number, _)| *number > 0).map(|(_, note)| note));
    text + "\n"
}

fn to_json(Replayed { totals, rows, .. }: &Replayed, unused: &[Unused]) -> Value {
    let row = |(row, number): &(Row, usize)| {
        json!({
            "count": number,
            "was": row.was.as_str(),
            "now": row.now.map(Decision::as_str),
            "binary": row.program,
            "destination": row.to,
            "request": row.request,
            "reason": row.ground,
        })
    };
    let endpoint = |grant: &Grant| json!({"rule": grant.rule(), "host": grant.host(), "ports": grant.ports(), "source": grant.source()});
    let rules = unused.iter().filter(|it| it.is_whole_rule).map(|it| it.endpoints[0].rule());
    json!({
        "changed": totals.changed,
        "unchanged": totals.unchanged,
        "undecided": totals.undecided,
        "outside": totals.outside,
        "damaged": totals.damaged,
        "unlisted": totals.unlisted,
        "decisions": rows.iter().map(row).collect::<Vec<_>>(),
        "unused_rules": rules.collect::<Vec<_>>(),
        "unused_endpoints": unused.iter().flat_map(|it| it.endpoints).map(endpoint).collect::<Vec<_>>(),
    })
}
