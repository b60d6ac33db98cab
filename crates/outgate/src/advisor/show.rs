//! Proposals as text and as JSON.

use std::time::SystemTime;

use anyhow::Result;
use ipnet::IpNet;
use outgate_advisor::{Proposal, Reach, Status, Store, document};
use outgate_audit::inert;
use serde_json::{Value, json};

use crate::output::{count, json_text, out, say, table};

pub fn list(store: Option<&Store>, as_json: bool) -> Result<()> {
    let proposals = super::listed(store)?;
    if as_json {
        out(json_text(&format!("{:#}\n", proposals.iter().map(to_json).collect::<Value>())));
    } else if proposals.is_empty() {
        out("There are no proposals.\n");
    } else {
        let row = |proposal: &Proposal| {
            let mut notes = proposal
                .risks
                .iter()
                .map(|risk| risk.split(':').next().unwrap_or(risk).to_owned())
                .collect::<Vec<_>>();
            notes.extend(
                (proposal.status == Status::NeedsAddress)
                    .then(|| format!("refused at {}", joined(&proposal.addresses))),
            );
            let (id, status, project) = (
                proposal.id.to_string(),
                proposal.status.as_str().into(),
                proposal.scope.project.display().to_string(),
            );
            [
                id,
                status,
                subject(proposal),
                proposal.wish.binary.clone(),
                proposal.count.to_string(),
                project,
                notes.join("; "),
            ]
        };
        out(table(
            ["ID", "STATUS", "DESTINATION", "PROGRAM", "COUNT", "PROJECT", "NOTES"],
            proposals.iter().map(row).collect(),
        ));
    }
    if let Some(denials @ 1..) = store.map(Store::overflow).transpose()? {
        say(format_args!(
            "{} got no proposal, because too many were open. `outgate advisor forget --all` makes room",
            count(denials as usize, "denial")
        ));
    }
    Ok(())
}

pub fn one(store: &Store, id: i64) -> Result<()> {
    let proposal = store.get(id)?;
    let choices = [
        format!("`outgate advisor approve {id} --allow-ips CIDR`"),
        format!("`outgate advisor approve {id} --declare`"),
    ];
    out(details(&proposal, [&choices[0], &choices[1]]).join("\n") + "\n");
    for entry in store.history(id)? {
        let detail = if entry.detail.is_empty() { String::new() } else { format!(": {}", entry.detail) };
        out(inert(&format!("{} {} by {}{detail}", time(entry.time), entry.action, entry.who)) + "\n");
    }
    Ok(())
}

/// All that a person should read before deciding, as inert lines. `choices` says how to pin and to declare.
pub fn details(proposal: &Proposal, [pin, declare]: [&str; 2]) -> Vec<String> {
    let Proposal { wish, scope, .. } = proposal;
    let policies: Vec<_> = scope.policies.iter().map(|path| path.display()).collect();
    let seen = format!(
        "{}, {} to {}",
        count(proposal.count as usize, "denial"),
        time(proposal.first_seen),
        time(proposal.last_seen)
    );
    let mut facts = vec![
        ("Proposal", format!("{} ({})", proposal.id, proposal.status.as_str())),
        ("Destination", subject(proposal)),
        ("Program", wish.binary.clone()),
        ("Command", proposal.command.clone()),
        ("Agent says", proposal.intent.clone()),
        ("Seen", seen),
        ("Project", scope.project.display().to_string()),
        ("Policy", joined(&policies)),
        ("Pinned to", joined(pinned(proposal))),
        ("Reason", proposal.reason.clone()),
    ];
    facts.extend(proposal.risks.iter().map(|risk| ("Risk", risk.clone())));
    facts.retain(|(_, value)| !value.is_empty());
    let mut text: String =
        facts.iter().map(|(label, value)| format!("{label:<13}{}\n", inert(value))).collect();
    text += &match proposal.status {
        Status::NeedsAddress => format!(
            "\n{host} is at a private address: {addresses}\nThe sandboxed program chose this name, so that takes a second approval.\n\n\
             {pin} pins the address. If the name moves, it is refused again. The rule becomes:\n{}\n\
             {declare} adopts the endpoint as your own. It then follows its name to any private\naddress, so do this only if you trust whoever controls the name. The rule becomes:\n{}",
            rule(&wish.rule(&Reach::Pinned(to_pin(proposal)))),
            rule(&wish.rule(&Reach::Declared)),
            host = wish.to.host,
            addresses = joined(&proposal.addresses),
        ),
        Status::Approved => format!("\nThis rule is in force:\n{}", rule(&proposal.rule())),
        _ => format!(
            "\nApproving adds this rule, which reaches public addresses only:\n{}",
            rule(&proposal.rule())
        ),
    };
    text.lines().map(str::to_owned).collect()
}

fn pinned(proposal: &Proposal) -> &[IpNet] {
    match &proposal.reach {
        Some(Reach::Pinned(ranges)) => ranges,
        _ => &[],
    }
}

/// The ranges that are pinned already, and the addresses that they leave out.
pub fn to_pin(proposal: &Proposal) -> Vec<IpNet> {
    let new =
        proposal.addresses.iter().filter(|ip| !pinned(proposal).iter().any(|range| range.contains(*ip)));
    pinned(proposal).iter().copied().chain(new.copied().map(IpNet::from)).collect()
}

/// A rule as indented YAML.
pub fn rule((key, body): &(String, Value)) -> String {
    document(&json!({key: body})).lines().map(|line| format!("  {line}\n")).collect()
}

/// The destination, and the requests if the proposal is for some only.
pub fn subject(proposal: &Proposal) -> String {
    format!("{} {}", proposal.wish.to, proposal.wish.requests()).trim_end().to_owned()
}

fn to_json(proposal: &Proposal) -> Value {
    let (key, body) = proposal.rule();
    json!({
        "id": proposal.id,
        "host": proposal.wish.to.host.to_string(),
        "port": proposal.wish.to.port,
        "binary": proposal.wish.binary,
        "status": proposal.status.as_str(),
        "origin": if proposal.reach == Some(Reach::Declared) { "declared" } else { "proposed" },
        "requests": proposal.wish.requests(),
        "count": proposal.count,
        "first_seen": time(proposal.first_seen),
        "last_seen": time(proposal.last_seen),
        "command": proposal.command,
        "intent": proposal.intent,
        "risks": proposal.risks,
        "addresses": proposal.addresses,
        "pinned": pinned(proposal).iter().map(ToString::to_string).collect::<Vec<_>>(),
        "reason": proposal.reason,
        "project": proposal.scope.project.to_string_lossy(),
        "policies": proposal.scope.policies.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "yaml": document(&json!({key: body})),
    })
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

pub fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
