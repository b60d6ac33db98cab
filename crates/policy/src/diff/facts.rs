//! What a grant means, as numbers that are equal where the meaning is. Names, places and order are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::net::IpAddr;

use ipnet::IpNet;

use super::live::{Entry, Key, Live, Role};
use crate::address::Class;
use crate::grant::{Endpoint, Grant, Rule};
use crate::hash::Map;
use crate::inspection::Credentials;
use crate::program::Binary;
use crate::rules::{Effect, Matcher, Operation, Protocol, Rules, Selector};

/// Gives equal values one number.
pub(super) struct Numbers<T>(Map<T, u32>);

impl<T> Default for Numbers<T> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<T: Eq + Hash> Numbers<T> {
    pub fn of(&mut self, value: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(value).or_insert(next)
    }
}

/// The options that only the leading endpoint supplies. Among equals, the order of the rules picks it.
#[derive(PartialEq, Eq, Hash)]
struct Options<'p> {
    credentials: &'p Credentials,
    body_limit: usize,
    persisted: BTreeMap<&'p String, &'p Operation>,
    revisions: BTreeSet<&'static str>,
}

/// All that an inspected endpoint does to a request which none of its matchers match.
#[derive(PartialEq, Eq, Hash)]
struct Shape<'p> {
    is_declared: bool,
    options: u32,
    protocol: Option<Protocol>,
    selector: Option<&'p Selector>,
    switches: [bool; 7],
}

/// Which addresses a grant admits.
#[derive(PartialEq, Eq, Hash)]
enum Trust {
    Listed { public: bool, ranges: BTreeSet<IpNet> },
    Public,
    Any,
}

pub(super) struct Facts {
    /// Everything but the host, ports and programs.
    pub behaviour: u32,
    /// The set of programs.
    pub programs: u32,
    /// Its [`Options`] are not the defaults, so its place among the rules may matter.
    pub has_options: bool,
    inspected: Option<Inspected>,
}

struct Inspected {
    shape: u32,
    options: u32,
    /// Endpoints with the same rank tie for the lead.
    rank: (bool, usize),
    matchers: Vec<u32>,
}

type Behaviour = (Trust, [bool; 3], Option<u32>, BTreeSet<(bool, u32)>);

/// The facts of the grants of both policies.
#[derive(Default)]
pub(super) struct Meanings<'p> {
    facts: Map<*const Endpoint, Facts>,
    rules: Map<*const Rule, u32>,
    programs: Numbers<BTreeSet<u32>>,
    binaries: Numbers<&'p Binary>,
    options: Numbers<Options<'p>>,
    shapes: Numbers<Shape<'p>>,
    matchers: Numbers<&'p Matcher>,
    behaviours: Numbers<Behaviour>,
    orders: Numbers<Vec<u32>>,
}

impl<'p> Meanings<'p> {
    pub fn learn(&mut self, grant: &'p Grant) {
        let endpoint = &*grant.0;
        let programs = *self.rules.entry(&raw const *endpoint.rule).or_insert_with(|| {
            self.programs.of(endpoint.rule.binaries.iter().map(|binary| self.binaries.of(binary)).collect())
        });
        let trust = match &endpoint.allowed_ips {
            Some(limit) => {
                Trust::Listed { public: limit.public, ranges: limit.ranges.iter().copied().collect() }
            }
            None if grant.is_trusted() => Trust::Any,
            None => Trust::Public,
        };
        let mut has_options = false;
        let inspected = endpoint.inspection.as_ref().map(|inspection| {
            let rules = inspection.rules.as_ref();
            let options = Options::new(&inspection.credentials, rules);
            has_options = options != Options::new(&Credentials::default(), None);
            let options = self.options.of(options);
            let selector = rules.and_then(|rules| rules.selector.as_ref());
            let shape = Shape {
                is_declared: grant.is_declared(),
                options,
                protocol: rules.map(|rules| rules.protocol),
                selector,
                switches: rules.map_or([false; 7], |rules| switches(rules, has_options)),
            };
            Inspected {
                shape: self.shapes.of(shape),
                options,
                rank: (grant.is_declared(), selector.map_or(0, |selector| selector.specificity)),
                matchers: rules
                    .into_iter()
                    .flat_map(Rules::matchers)
                    .map(|it| self.matchers.of(it))
                    .collect(),
            }
        });
        let numbers = inspected.iter().flat_map(|inspected| inspected.matchers.iter().copied());
        let allows = grant.rules().map_or(0, |rules| rules.allow.len());
        let behaviour = self.behaviours.of((
            trust,
            [grant.is_declared(), endpoint.skips_tls, grant.unenforceable().is_some()],
            inspected.as_ref().map(|inspected| inspected.shape),
            numbers.enumerate().map(|(position, number)| (position < allows, number)).collect(),
        ));
        self.facts.insert(endpoint, Facts { behaviour, programs, has_options, inspected });
    }

    pub fn of(&self, grant: &Grant) -> &Facts {
        &self.facts[&&raw const *grant.0]
    }

    /// The shapes of the grants that tie for the lead and differ in their options, in the order of their rules.
    pub fn ties<'g>(&self, grants: impl Iterator<Item = &'g Grant>) -> Vec<u32> {
        let inspected: Vec<_> = grants.filter_map(|grant| self.of(grant).inspected.as_ref()).collect();
        let mut options: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        inspected.iter().for_each(|it| _ = options.entry(it.rank).or_default().insert(it.options));
        let mut seen = BTreeSet::new();
        let tied = inspected.iter().filter(|it| options[&it.rank].len() > 1 && seen.insert(it.shape));
        tied.map(|it| it.shape).collect()
    }

    /// Everything about these grants, old and new, that bears on a request to the address.
    pub fn entries<'g>(&mut self, sides: &[Vec<&'g Grant>; 2], ip: IpAddr, class: Class) -> Vec<Entry<'g>> {
        let mut entries: Vec<Entry> = Vec::new();
        let mut places: Map<Key, usize> = Map::default();
        for (side, grants) in sides.iter().enumerate() {
            let order = self.ties(grants.iter().copied());
            let order = self.orders.of(order);
            for (position, grant) in grants.iter().enumerate() {
                let admits = grant.admit(ip, class, &[]).is_ok();
                self.each_fact(grant, admits, order, |key, rules, matcher| {
                    let place = *places.entry(key).or_insert(entries.len());
                    if place == entries.len() {
                        entries.push(Entry { key, rules, matcher, grants: [None; 2] });
                    }
                    entries[place].grants[side].get_or_insert((position, grant));
                });
            }
        }
        entries
    }

    /// Whether the new grants allow no request that the old ones refuse, for a reason that also holds beside others.
    pub fn is_plainly_no_wider(&mut self, sides: &[Vec<&Grant>; 2], ip: IpAddr, class: Class) -> bool {
        Live(self.entries(sides, ip, class).iter().collect()).is_plainly_no_wider()
    }

    fn each_fact<'g>(
        &self,
        grant: &'g Grant,
        admits: bool,
        order: u32,
        mut add: impl FnMut(Key, Option<&'g Rules>, Option<&'g Matcher>),
    ) {
        let rules = grant.rules();
        let is_enforced_by_user = grant.is_declared() && rules.is_some_and(|rules| !rules.audits);
        let general =
            [(Key::Admits, admits), (Key::Ruled, rules.is_some()), (Key::Enforced, is_enforced_by_user)];
        general.into_iter().filter(|(_, holds)| *holds).for_each(|(key, _)| add(key, None, None));
        add(Key::Order(order), None, None);
        let Some(inspected) = &self.of(grant).inspected else { return };
        let key = |role| Key::Endpoint { shape: inspected.shape, role };
        add(key(Role::Shape { admits }), rules, None);
        let Some(rules) = rules else { return };
        if rules.minds_method() {
            add(key(Role::MindsMethod), Some(rules), None);
        }
        if rules.denies_calls() {
            add(key(Role::ReadsCalls), Some(rules), None);
        }
        for (position, (matcher, &number)) in rules.matchers().zip(&inspected.matchers).enumerate() {
            let effect = if position < rules.allow.len() { Effect::Allow } else { Effect::Deny };
            if admits || effect == Effect::Deny {
                add(key(Role::Matcher(effect, number)), Some(rules), Some(matcher));
            }
        }
    }
}

impl<'p> Options<'p> {
    fn new(credentials: &'p Credentials, rules: Option<&'p Rules>) -> Self {
        let reading = rules.filter(|rules| rules.protocol.has_calls());
        Self {
            credentials,
            body_limit: reading.map_or(crate::rules::DEFAULT_BODY_LIMIT, |rules| rules.body_limit),
            persisted: rules.into_iter().flat_map(|rules| &rules.persisted).collect(),
            revisions: rules.into_iter().flat_map(|rules| rules.mcp.revisions.iter().copied()).collect(),
        }
    }
}

/// The options, and what the mere presence of a kind of matcher does beyond restricting.
fn switches(rules: &Rules, has_options: bool) -> [bool; 7] {
    [
        rules.audits,
        rules.allows_encoded_slash,
        rules.mcp.any_tool_name,
        rules.mcp.all_known_methods,
        rules.mcp.all_known_methods && rules.allow.iter().any(Matcher::names_tools),
        rules.speaks_graphql(),
        has_options && rules.denies_calls(),
    ]
}
