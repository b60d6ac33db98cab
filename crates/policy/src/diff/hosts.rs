//! Finds the destinations at which the policies may differ, one for each class of hosts.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::facts::{Meanings, Numbers};
use super::{Change, Kind};
use crate::affixes::Affixes;
use crate::classes::{Budget, Language, Pattern, Sorter};
use crate::glob::{Glob, Style};
use crate::hash::Set;
use crate::host::{Destination, Host, HostError};
use crate::host_pattern::HostPattern;
use crate::policy::Policy;

const STEPS_PER_WILDCARD: i64 = 10_000_000;
const STEPS: i64 = 50_000_000;
/// What a wildcard still gets once the others have used up [`STEPS`].
const LEAST_STEPS: i64 = 5_000;
const STEPS_PER_PATTERN: usize = 50;

/// A destination that stands for all those which the same patterns match.
pub(super) struct Place {
    pub to: Destination,
    /// The narrowest of those patterns.
    pub label: String,
}

struct Named<'p> {
    pattern: &'p HostPattern,
    text: String,
    /// The ports on which either policy names it, and those of them on which it changed.
    ports: BTreeSet<u16>,
    changed: BTreeSet<u16>,
    is_in_middleware: bool,
}

/// The places, and a doubt for each pattern whose classes could not all be found.
pub(super) fn places(
    policies: [&Policy; 2],
    meanings: &Meanings,
    sorter: &mut Sorter,
) -> (Vec<Place>, Vec<Change>) {
    let mut named = patterns(policies, meanings);
    // What changes for every host may change for each host that something names.
    let everywhere =
        named.iter().find(|it| matches!(it.pattern, HostPattern::Any)).map(|it| it.changed.clone());
    for one in &mut named {
        let ports =
            everywhere.iter().flatten().filter(|port| one.is_in_middleware || one.ports.contains(port));
        one.changed.extend(ports.collect::<Vec<_>>());
    }
    let index = LazyCell::new(|| Affixes::new(named.iter().map(affixes).collect()));

    let (mut places, mut doubts, mut seen, mut steps) = (Vec::new(), Vec::new(), Set::default(), STEPS);
    for (number, one) in named.iter().enumerate().filter(|(_, it)| !it.changed.is_empty()) {
        let (hosts, is_complete) = match one.pattern {
            HostPattern::Exact(host) => (vec![(host.clone(), one.text.clone())], true),
            HostPattern::Any => {
                let unnamed = unnamed(&named).map(|host| (host, one.text.clone()));
                (Vec::from_iter(unnamed.clone()), unnamed.is_some())
            }
            HostPattern::Wildcard(_) => {
                let allowed = steps.clamp(LEAST_STEPS, STEPS_PER_WILDCARD);
                let mut budget = Budget(allowed);
                let found = below(number, &named, &index, sorter, &mut budget);
                steps -= allowed - budget.0;
                found
            }
        };
        for &port in &one.changed {
            let here =
                hosts.iter().map(|(host, label)| (Destination { host: host.clone(), port }, label.clone()));
            places.extend(
                here.filter(|(to, _)| seen.insert(to.clone())).map(|(to, label)| Place { to, label }),
            );
            if !is_complete {
                let why = "too many wildcards overlap to try every kind of name";
                doubts.push(Change::at(Kind::MayBeWider, &one.text, port, why));
            }
        }
    }
    // The first place that shows a change gives its example, and a name that nothing else matches is the clearest.
    places.sort_by_cached_key(|place| place.label != HostPattern::Any.to_string());
    (places, doubts)
}

/// Every host pattern of either policy.
fn patterns<'p>(policies: [&'p Policy; 2], meanings: &Meanings) -> Vec<Named<'p>> {
    let mut named: Vec<Named> = Vec::new();
    let mut numbers = Numbers::default();
    let mut number = |pattern: &'p HostPattern, named: &mut Vec<Named<'p>>| {
        let number = numbers.of(pattern) as usize;
        if number == named.len() {
            let (text, ports, changed) = (pattern.to_string(), BTreeSet::new(), BTreeSet::new());
            named.push(Named { pattern, text, ports, changed, is_in_middleware: false });
        }
        number
    };
    let mut sides: BTreeMap<_, [bool; 2]> = BTreeMap::new();
    for (side, policy) in policies.into_iter().enumerate() {
        for grant in policy.grants().filter(|grant| grant.has_programs()) {
            let (host, facts) = (number(&grant.0.host, &mut named), meanings.of(grant));
            named[host].ports.extend(grant.ports());
            for &port in grant.ports() {
                // A grant with options is on neither side, since its place among the others may have changed.
                sides.entry((host, port, facts.programs, facts.behaviour)).or_default()[side] |=
                    !facts.has_options;
            }
        }
        for pattern in policy.middlewares.iter().flat_map(|it| it.include.iter().chain(&it.exclude)) {
            let host = number(pattern, &mut named);
            named[host].is_in_middleware = true;
        }
    }
    let [old, new] =
        policies.map(|policy| policy.middlewares.iter().map(|it| it.meaning()).collect::<Set<_>>());
    let has_same_middlewares = old == new;
    for ((host, port, ..), _) in sides.into_iter().filter(|(_, on)| *on != [true; 2] || !has_same_middlewares)
    {
        named[host].changed.insert(port);
    }
    named
}

fn affixes<'n>(named: &'n Named) -> (&'n str, &'n str) {
    match named.pattern {
        HostPattern::Wildcard(wildcard) => wildcard.affixes(),
        _ => (&named.text, &named.text),
    }
}

/// A name that only an endpoint without a host matches. It also stands for the addresses that none names.
fn unnamed(named: &[Named]) -> Option<Host> {
    let names = ["example.com".to_owned()].into_iter().chain((0..100).map(|n| format!("host{n}")));
    let is_free = |host: &Host| {
        named.iter().all(|it| matches!(it.pattern, HostPattern::Any) || !it.pattern.matches(host))
    };
    names.filter_map(|name| name.parse().ok()).find(is_free)
}

/// A host and a label for each class of the names that a wildcard matches, and whether those are all.
fn below(
    wildcard: usize,
    named: &[Named],
    index: &Affixes,
    sorter: &mut Sorter,
    budget: &mut Budget,
) -> (Vec<(Host, String)>, bool) {
    let own = &named[wildcard];
    let example = Vec::from_iter(own.pattern.example().map(|host| (host, own.text.clone())));
    let overlapping = index.overlapping(affixes(own)).filter(|&it| *named[it].pattern != HostPattern::Any);
    let overlapping: Vec<usize> = overlapping.take(budget.0 as usize / STEPS_PER_PATTERN + 1).collect();
    if overlapping.len() == 1 && !example.is_empty() {
        return (example, true);
    }
    if !budget.spend(STEPS_PER_PATTERN * overlapping.len()) {
        return (example, false);
    }
    // Backwards, a host pattern is a glob over dotted names, and starts with what its neighbours share.
    let patterns: Vec<Pattern> = overlapping
        .into_iter()
        .filter_map(|owner| {
            let backwards: String = named[owner].text.chars().rev().collect();
            sorter.pattern(owner, &Glob::new(&backwards, Style::NAME))
        })
        .collect();
    let classes = sorter.classes(Language::ReversedHost, &patterns, Some(&HashSet::from([wildcard])), budget);
    let mut is_complete = classes.is_complete;
    let mut hosts = Vec::new();
    for class in classes.found {
        let name: String = class.example.iter().rev().map(|&byte| char::from(byte)).collect();
        let texts = class.owners.iter().map(|&owner| &named[owner].text);
        let label =
            texts.max_by_key(|text| (!text.contains('*'), text.len() - 2 * text.matches("**").count()));
        match name.parse() {
            Ok(host @ Host::Name(_)) => hosts.push((host, label.unwrap_or(&own.text).clone())),
            Err(HostError::TooLong) => is_complete = false,
            _ => {}
        }
    }
    hosts.extend(example.into_iter().filter(|_| !is_complete));
    (hosts, is_complete)
}
