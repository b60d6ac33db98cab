//! What a person should notice before approving, judged from the text of a proposal alone.

use std::net::IpAddr;

use outgate_policy::{Facts, GrantFacts, Host, Origin, Policy, RequestFacts};
use serde_json::Value;

use crate::proposal::allow_rules;
use crate::{Reach, Wish};

/// How a risk starts if it is a guardrail's objection.
pub const GUARDRAIL: &str = "a guardrail would deny it";

const INTERNAL_LABELS: &[&str] = &[
    "internal",
    "corp",
    "local",
    "lan",
    "intranet",
    "home",
    "private",
    "svc",
    "localdomain",
    "consul",
    "metadata",
];

/// Domains that are worth imitating, besides those in the policy.
const WELL_KNOWN: &[&str] = &[
    "amazonaws.com",
    "anthropic.com",
    "github.com",
    "githubusercontent.com",
    "gitlab.com",
    "google.com",
    "googleapis.com",
    "microsoft.com",
    "openai.com",
];

const DATABASE_PORTS: &[u16] =
    &[1433, 1521, 3306, 5432, 5672, 5984, 6379, 7687, 8086, 9042, 9092, 9200, 11211, 26257, 27017];
const CLUSTER_PORTS: &[u16] = &[2181, 2375, 2376, 2377, 2379, 2380, 4646, 6443, 8200, 8500, 10250, 10255];

const INTERPRETERS: &[&str] = &[
    "ash", "bash", "bun", "busybox", "csh", "dash", "deno", "env", "fish", "java", "ksh", "lua", "node",
    "nodejs", "perl", "php", "pwsh", "pypy", "python", "ruby", "sh", "tclsh", "tcsh", "zsh",
];

/// `private` holds the addresses that wait for the second approval.
pub fn risks(wish: &Wish, policy: &Policy, private: &[IpAddr]) -> Vec<String> {
    let mut risks = objections(wish, policy, private);
    match &wish.to.host {
        Host::Ip(_) => risks.push("IP literal: no name says whose it is".to_owned()),
        Host::Name(name) => {
            let name = name.as_str();
            if !name.contains('.') || name.split(['.', '-']).any(|word| INTERNAL_LABELS.contains(&word)) {
                risks.push("internal-looking name".to_owned());
            }
            risks.extend(imitation(name, policy));
        }
    }
    let port = wish.to.port;
    risks.extend(DATABASE_PORTS.contains(&port).then(|| format!("database port {port}")));
    risks.extend(CLUSTER_PORTS.contains(&port).then(|| format!("cluster control port {port}")));

    let program = wish.binary.rsplit('/').next().unwrap_or_default();
    if wish.binary.contains('*') {
        risks.push("the program is a pattern".to_owned());
    } else if INTERPRETERS.contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        risks.push(
            "shell or interpreter: covers every script that it runs, and every program that it starts"
                .to_owned(),
        );
    }
    if wish.restrictions.iter().any(|keys| keys.get("access").and_then(Value::as_str) == Some("full")) {
        risks.push("every method and path".to_owned());
    }
    let grants = policy.grants_for(&wish.to);
    let is_limited = grants.iter().any(|grant| allow_rules(&grant.restrictions()).any(is_narrow));
    if is_limited && !wish.restrictions.iter().flat_map(allow_rules).all(is_narrow) {
        risks.push("any query or arguments, which your rules for this host limit".to_owned());
    }
    risks
}

fn is_narrow(allow: &Value) -> bool {
    ["arguments", "query"].iter().any(|key| allow.get(key).is_some())
}

/// What the guardrails would say to each way of approving.
fn objections(wish: &Wish, policy: &Policy, private: &[IpAddr]) -> Vec<String> {
    let Some(guard) = policy.guard() else { return Vec::new() };
    let ways = match private {
        [] => vec![("", Reach::Public)],
        all => vec![
            (" if pinned", Reach::Pinned(all.iter().map(|&ip| ip.into()).collect())),
            (" if declared", Reach::Declared),
        ],
    };
    let addresses: Vec<_> =
        private.iter().copied().map(Some).chain(private.is_empty().then_some(None)).collect();
    let lineage = wish.lineage();
    let requests = wish.restrictions.iter().flat_map(allow_rules).filter_map(|allow| {
        Some(RequestFacts { method: allow["method"].as_str()?, target: allow["path"].as_str()?, calls: &[] })
    });
    let requests: Vec<_> = [None].into_iter().chain(requests.map(Some).take(8)).collect();
    let objection = |(way, reach): (&str, Reach)| {
        let rule = wish.rule(&reach).0;
        let facts = |ip: Option<IpAddr>, request| {
            let grant = GrantFacts {
                rule: &rule,
                origin: if reach == Reach::Declared { Origin::Declared } else { Origin::Proposed },
                source: "proposal",
                is_exact: true,
                is_inspected: !wish.restrictions.is_empty(),
                has_allowed_ips: matches!(reach, Reach::Pinned(_)),
            };
            Facts { to: &wish.to, ip, is_private: ip.is_some(), lineage: &lineage, grant, request }
        };
        let at = |&ip| requests.iter().find_map(|&request| guard.objection(&facts(ip, request)));
        // One address that passes is enough to connect.
        let message = addresses.iter().map(at).collect::<Option<Vec<_>>>()?.pop()?;
        Some(format!("{GUARDRAIL}{way}: {message:.300}"))
    };
    ways.into_iter().filter_map(objection).collect()
}

fn imitation(name: &str, policy: &Policy) -> Option<String> {
    if name.split('.').any(|label| label.starts_with("xn--")) {
        return Some("look-alike name: it has letters outside ASCII".to_owned());
    }
    let listed: Vec<String> =
        policy.grants().filter(|grant| grant.is_exact()).filter_map(|grant| grant.host()).collect();
    let known = || listed.iter().map(|host| domain(host)).chain(WELL_KNOWN.iter().copied());
    let own = domain(name);
    if known().any(|known| known == own) {
        return None;
    }
    let resembles = |known: &&str| {
        let slips = if known.len() >= 12 { 2 } else { 1 };
        let folded = |text: &str| text.replace("rn", "m").replace('-', ".");
        known.contains('.')
            && (strsim::osa_distance(&folded(own), &folded(known)) <= slips
                || folded(name).contains(&folded(known)))
    };
    known().find(resembles).map(|known| format!("look-alike name: it resembles {known}"))
}

/// The last two labels.
pub fn domain(name: &str) -> &str {
    name.rmatch_indices('.').nth(1).map_or(name, |(dot, _)| &name[dot + 1..])
}
