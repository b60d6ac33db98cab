//! Puts a change's example to both whole policies.

use std::net::IpAddr;
use std::path::PathBuf;

use super::{Change, Kind, NEW, OLD};
use crate::classes::Budget;
use crate::grant::Grant;
use crate::host::Destination;
use crate::permit::Permit;
use crate::policy::Policy;
use crate::program::{Executable, Integrity};
use crate::request::Sample;
use crate::rules::Matcher;

/// How many grants may be consulted, over all the examples.
const STEPS: i64 = 1_000_000;
/// How many of an endpoint's allow rules are tried for a request to show.
const TRIED: usize = 4;

#[derive(Clone, Debug)]
pub struct Example {
    pub to: Destination,
    /// The process and then its ancestors. Empty for one that no rule names.
    pub lineage: Vec<PathBuf>,
    /// What the host resolves to.
    pub ip: IpAddr,
    pub request: Option<Sample>,
    /// What the old and the new policy make of it. `None` if there were too many examples to try them all.
    pub outcomes: Option<[Outcome; 2]>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The grant that allows it.
    pub grant: Option<Grant>,
    /// How it passes, or why it does not.
    pub detail: String,
}

impl Example {
    pub(super) fn new(to: Destination, lineage: Vec<PathBuf>, ip: IpAddr, request: Option<Sample>) -> Self {
        Self { to, lineage, ip, request, outcomes: None }
    }

    /// Whether the two policies were seen to treat it differently.
    pub fn is_confirmed(&self) -> bool {
        self.outcomes.as_ref().is_some_and(|[old, new]| old.detail != new.detail)
    }

    /// The permit, and the grant that admits the address.
    fn connect(&self, policy: &Policy) -> Result<(Permit, Grant), String> {
        let program = |path: &PathBuf| Executable { path: path.clone(), integrity: Integrity::Fixed };
        let lineage: Vec<_> = self.lineage.iter().map(program).collect();
        let permit = policy.permit(&self.to, Some(&lineage)).map_err(|denial| denial.reason())?;
        let vetted = permit.vet(&[self.ip], &[]).map_err(|denial| denial.reason())?;
        let grant = vetted.targets()[0].grant().clone();
        Ok((permit, grant))
    }

    fn outcome(&self, connection: &Result<(Permit, Grant), String>) -> Outcome {
        let denied = |reason: &str| Outcome { grant: None, detail: format!("denied: {reason}") };
        let (permit, mut grant) = match connection {
            Ok((permit, grant)) => (permit, grant.clone()),
            Err(reason) => return denied(reason),
        };
        let mut notes = vec![
            (permit.is_inspected(), "inspected".to_owned()),
            (permit.skips_tls(), "never opened".into()),
            (permit.redaction.is_some(), "redacted".into()),
            (permit.redaction.as_ref().is_some_and(|it| !it.fails_closed), "fails open".into()),
        ];
        if let Some(sample) = self.request.as_ref().filter(|_| permit.is_inspected()) {
            let passing = match permit.try_sample(self.ip, &[], sample) {
                Ok(passing) => passing,
                Err(refusal) => return denied(&refusal.reason()),
            };
            let keys = passing.allowed.credentials();
            grant = passing.allowed.grant().clone();
            notes.extend([
                (passing.audited.is_some(), "only in audit".into()),
                (keys.in_body, "secrets in the body".into()),
                (keys.in_websocket, "secrets in messages".into()),
            ]);
            notes.extend(keys.signing.iter().map(|it| (true, format!("signed as {it}"))));
        }
        let notes = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note);
        Outcome {
            grant: Some(grant),
            detail: ["allowed".into()].into_iter().chain(notes).collect::<Vec<_>>().join(", "),
        }
    }
}

pub(super) fn confirm(policies: [&Policy; 2], changes: &mut [Change]) {
    let (mut budget, mut latest) = (Budget(STEPS), None);
    for change in changes {
        let Some(example) = &mut change.example else { continue };
        // The changes at one place follow each other.
        let attempt = (example.to.clone(), example.lineage.clone(), example.ip);
        latest = latest.filter(|(earlier, _)| *earlier == attempt);
        let (_, (cost, connections)) = latest.get_or_insert_with(|| {
            let cost = policies.iter().map(|policy| policy.index.grants(&example.to).count()).sum();
            (attempt, (cost, policies.map(|policy| example.connect(policy))))
        });
        if !budget.spend(*cost) {
            return;
        }
        let (open, closed) = if change.kind == Kind::Wider { (NEW, OLD) } else { (OLD, NEW) };
        if let (None, Ok((permit, _)), Err(_)) = (&example.request, &connections[open], &connections[closed])
        {
            example.request = allowed_by(permit, example.ip);
        }
        example.outcomes = Some(connections.each_ref().map(|connection| example.outcome(connection)));
    }
}

/// A request that the rules allow, if one is easily made from them.
fn allowed_by(permit: &Permit, ip: IpAddr) -> Option<Sample> {
    let filled = |glob: &crate::glob::Glob| glob.pattern().replace("**", "x").replace(['*', '?'], "x");
    let rules = permit.grants().filter_map(Grant::rules);
    let samples = rules.flat_map(|rules| rules.allow.iter().map(move |matcher| (rules, matcher))).take(TRIED);
    let mut samples = samples.map(|(rules, matcher)| {
        let at = rules.selector.as_ref().map_or("/".into(), |selector| filled(&selector.exact[0]));
        let call = match matcher {
            Matcher::Http { method, path, .. } => {
                let websocket = rules.protocol == crate::rules::Protocol::Websocket;
                let method = method.as_deref().filter(|_| !websocket).unwrap_or("GET");
                return Sample { websocket, ..Sample::new(method, &path.as_ref().map_or(at, filled)) };
            }
            Matcher::Graphql { kind, name, fields } => {
                let [name, field] =
                    [name.as_ref(), fields.first()].map(|glob| glob.map_or("x".into(), filled));
                format!("{} {name} {{{field}}}", kind.unwrap_or("query"))
            }
            Matcher::Rpc { tools, .. } if matcher.names_tools() => {
                format!("{} {}", crate::rules::TOOL_CALL, tools.first().map_or("x".into(), filled))
            }
            Matcher::Rpc { method, .. } => method.as_ref().map_or("x".into(), filled),
        };
        Sample { body: crate::request::body_for(rules.protocol, &call), ..Sample::new("POST", &at) }
    });
    samples.find(|sample| permit.try_sample(ip, &[], sample).is_ok())
}
