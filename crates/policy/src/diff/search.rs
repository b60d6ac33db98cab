//! Tries sample requests on both policies' rules, and names the cause where they disagree.

use std::net::IpAddr;

use super::live::Live;
use super::{Kind, NEW, OLD};
use crate::classes::{Budget, Sorter};
use crate::hash::Set;
use crate::host::Destination;
use crate::inspection::Credentials;
use crate::permit::Permit;
use crate::request::{Obstacle, Passing, Refusal, Sample};
use crate::rules::Effect;

/// What judging one sample costs, besides its matchers.
const STEPS_PER_SAMPLE: usize = 300;

pub(super) const TOO_MANY: &str = "there are too many combinations of request rules to try them all";

pub(super) struct Finding {
    pub kind: Kind,
    pub what: String,
    pub sample: Option<Sample>,
}

/// A comparison of the requests that two sets of grants allow at one address.
pub(super) struct Search<'s> {
    pub sorter: &'s mut Sorter,
    pub budget: Budget,
    /// Every sample that could tell the two apart was tried.
    pub is_complete: bool,
    to: &'s Destination,
    ip: IpAddr,
    findings: Vec<Finding>,
    seen: Set<(Kind, String)>,
    doubt: Option<&'static str>,
}

impl<'s> Search<'s> {
    pub fn new(sorter: &'s mut Sorter, budget: Budget, to: &'s Destination, ip: IpAddr) -> Self {
        Self {
            sorter,
            budget,
            is_complete: true,
            to,
            ip,
            findings: Vec::new(),
            seen: Set::default(),
            doubt: None,
        }
    }

    /// A doubt adds nothing to a widening that was found, unless the search was cut short.
    pub fn finish(mut self) -> Vec<Finding> {
        let is_wider = self.findings.iter().any(|finding| finding.kind == Kind::Wider);
        let doubt = self.doubt.filter(|_| !is_wider || self.budget.0 < 0);
        self.findings.extend(doubt.map(|why| Finding {
            kind: Kind::MayBeWider,
            what: why.into(),
            sample: None,
        }));
        self.findings
    }

    /// Notes that the samples for these entries may miss a difference.
    pub fn doubt(&mut self, live: &Live, why: &'static str) {
        self.is_complete = false;
        if !live.is_plainly_no_wider() {
            self.doubt.get_or_insert(why);
        }
    }

    /// Whether the entries differ, and there is time to find out how.
    pub fn is_open(&mut self, live: &Live) -> bool {
        if live.is_same() {
            return false;
        }
        let has_time = self.budget.spend(live.0.len());
        if !has_time {
            self.doubt(live, TOO_MANY);
        }
        has_time
    }

    pub fn try_all(&mut self, live: &Live, samples: impl IntoIterator<Item = Sample>) {
        let permits = [OLD, NEW].map(|side| Permit::new(self.to.clone(), live.grants(side), None, None));
        let rules = permits.iter().flat_map(Permit::grants).filter_map(|grant| grant.rules());
        let cost =
            STEPS_PER_SAMPLE + rules.map(|rules| 4 + rules.allow.len() + rules.deny.len()).sum::<usize>();
        for sample in samples {
            if !self.budget.spend(cost) {
                return self.doubt(live, TOO_MANY);
            }
            match permits.each_ref().map(|permit| permit.try_sample(self.ip, &[], &sample)) {
                [Err(refusal), Ok(passing)] => {
                    self.note(Kind::Wider, cause(live, NEW, &passing, &refusal), &sample)
                }
                [Ok(passing), Err(refusal)] => {
                    self.note(Kind::Narrower, cause(live, OLD, &passing, &refusal), &sample)
                }
                [Ok(old), Ok(new)] => {
                    let [old, new] = [&old, &new].map(|passing| passing.allowed.credentials());
                    credentials(old, new).for_each(|what| self.note(Kind::Wider, what, &sample));
                    credentials(new, old).for_each(|what| self.note(Kind::Narrower, what, &sample));
                }
                [Err(_), Err(_)] => {}
            }
        }
    }

    fn note(&mut self, kind: Kind, what: String, sample: &Sample) {
        if self.seen.insert((kind, what.clone())) {
            self.findings.push(Finding { kind, what, sample: Some(sample.clone()) });
        }
    }
}

/// Names the requests that pass on `side` and are refused on the other.
fn cause(live: &Live, side: usize, passing: &Passing, refusal: &Refusal) -> String {
    let matcher = |effect, side| {
        let entries = live.0.iter().filter(|entry| entry.effect() == Some(effect) && entry.is_on(side));
        let matchers = entries.filter_map(|entry| Some((entry.is_changed(), entry.matcher?, entry.rules?)));
        // The call in a request says more than its method and path.
        matchers.rev().max_by_key(|(is_changed, _, rules)| (*is_changed, rules.protocol.has_calls()))
    };
    let at = |rules: &crate::rules::Rules| {
        rules.selector.as_ref().map(|it| format!(" at {}", it.exact[0].pattern())).unwrap_or_default()
    };
    match (refusal.obstacle(), matcher(Effect::Deny, 1 - side), matcher(Effect::Allow, side)) {
        _ if passing.audited.is_some() => "requests that break the rules, which pass in audit".into(),
        (Obstacle::DenyRule, Some((_, denial, rules)), _) => {
            format!("what the deny rule `{denial}`{} refuses", at(rules))
        }
        (Obstacle::Form(what), _, None | Some((false, ..))) => what.into(),
        (Obstacle::Form(what), _, Some((_, allowance, _))) => format!("{what}, under `{allowance}`"),
        (_, _, Some((_, allowance, rules))) => format!("{allowance}{}", at(rules)),
        _ => match passing.allowed.grant().rules() {
            Some(rules) => {
                format!("what needs no rule of its own under {}{}", rules.protocol.as_str(), at(rules))
            }
            None => "any request".into(),
        },
    }
}

/// The uses of a secret that `to` has and `from` lacks.
pub(super) fn credentials(from: &Credentials, to: &Credentials) -> impl Iterator<Item = String> {
    let signing = to.signing.as_ref().filter(|_| from.signing != to.signing);
    let uses = [
        (to.in_body && !from.in_body).then(|| "secrets filled into request bodies".into()),
        (to.in_websocket && !from.in_websocket).then(|| "secrets filled into WebSocket messages".into()),
        signing.map(|signing| format!("requests signed for AWS {signing}")),
    ];
    uses.into_iter().flatten()
}
