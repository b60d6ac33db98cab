//! Compares the policies at one destination, for each class of programs and addresses.

use std::net::IpAddr;
use std::rc::Rc;

use super::facts::Meanings;
use super::hosts::Place;
use super::live::{Key, Live};
use super::programs::{Group, Programs};
use super::search::{Finding, Search, credentials};
use super::{Change, Example, Kind, NEW, OLD};
use crate::address::Class;
use crate::classes::{Addresses, Budget, Sorter};
use crate::grant::Grant;
use crate::hash::{Map, Set};
use crate::permit::Permit;
use crate::policy::Policy;
use crate::request::Sample;

/// What comparing the requests at one place may take, what all may take, and what each gets after that.
const STEPS_PER_SEARCH: i64 = 60_000_000;
const STEPS: i64 = 300_000_000;
const LEAST_STEPS: i64 = 20_000;
/// How many pairs of a grant and an address are tried for one group of programs.
const MAX_PAIRS: usize = 5_000_000;

pub(super) const EVERY_PROGRAM: &str = "any program";

/// The findings of a search, and whether it was complete.
type Searched = Rc<(Vec<Finding>, bool)>;

pub(super) struct Comparison<'p> {
    pub policies: [&'p Policy; 2],
    pub meanings: Meanings<'p>,
    pub sorter: Sorter,
    pub changes: Vec<Change>,
    pub is_complete: bool,
    addresses: Addresses,
    searched: Map<Vec<(Key, [bool; 2])>, Searched>,
    /// Where in `changes` each one is.
    known: Map<(Kind, String, u16, Vec<String>, String), usize>,
    steps: i64,
}

/// One process, connecting to one address.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    place: &'a Place,
    group: &'a Group,
    ip: IpAddr,
    class: Class,
}

impl<'p> Comparison<'p> {
    pub fn new(policies: [&'p Policy; 2]) -> Self {
        let mut meanings = Meanings::default();
        policies.iter().flat_map(|policy| policy.grants()).for_each(|grant| meanings.learn(grant));
        Self {
            policies,
            meanings,
            sorter: Sorter::default(),
            changes: Vec::new(),
            is_complete: true,
            addresses: Addresses::default(),
            searched: Map::default(),
            known: Map::default(),
            steps: STEPS,
        }
    }

    pub fn compare(&mut self, place: &Place) {
        if place.to.host.is_local() {
            return;
        }
        let mut grants = self.policies.map(|policy| policy.grants_for(&place.to));
        grants.iter_mut().for_each(|side| side.retain(Grant::has_programs));
        let programs = Programs::new(&grants, &self.meanings, &mut self.sorter);
        let [old, new] = self.policies.map(|policy| {
            let selecting = policy.middlewares.iter().filter(|it| it.selects(&place.to.host));
            selecting.map(|it| it.meaning().1).collect::<Set<_>>()
        });
        let has_same_middlewares = old == new;

        // A mixture of programs is worth a line only for what none of them shows alone.
        let mut shown = Set::default();
        let (families, has_all_families) = programs.families(!has_same_middlewares);
        for group in programs.singles.iter().chain(&families) {
            if !has_same_middlewares || programs.is_changed(group) {
                for change in self.compare_group(place, group, &programs.grants(group)) {
                    let what = (!change.is_connection).then(|| change.what.clone());
                    let is_first = shown.insert((change.kind, what, change.addresses.clone()));
                    if is_first || group.lineage.len() < 2 {
                        self.add(change);
                    }
                }
            }
        }
        self.is_complete &= programs.is_complete && has_all_families;
        let is_proved =
            has_all_families || (has_same_middlewares && self.is_plainly_no_wider(place, &programs));
        if !programs.is_complete || !is_proved {
            let why =
                "too many programs have rules of their own here to try each mixture of parent and child";
            self.add(Change::at(Kind::MayBeWider, &place.label, place.to.port, why));
        }
    }

    /// Whether each program only loses allow rules and gains deny rules, so that each mixture does too.
    fn is_plainly_no_wider(&mut self, place: &Place, programs: &Programs) -> bool {
        let mut changed = programs.singles.iter().filter(|group| programs.is_changed(group));
        changed.all(|group| {
            let grants = programs.grants(group);
            let connection =
                |grant: &&Grant| (grant.0.skips_tls, grant.is_declared(), grant.unenforceable().is_some());
            let [old, new] = grants.each_ref().map(|side| side.iter().map(connection).collect::<Set<_>>());
            let addresses = self.addresses.examples(&place.to.host, grants.iter().flatten().copied());
            !programs.has_ties
                && old == new
                && addresses.iter().all(|&(ip, class)| self.meanings.is_plainly_no_wider(&grants, ip, class))
        })
    }

    fn compare_group(&mut self, place: &Place, group: &Group, grants: &[Vec<&Grant>; 2]) -> Vec<Change> {
        let permits = [OLD, NEW].map(|side| {
            let own = grants[side].iter().map(|&grant| grant.clone()).collect();
            self.policies[side].permit_through(place.to.clone(), own, &[]).ok()
        });
        let addresses = self.addresses.examples(&place.to.host, grants.iter().flatten().copied());
        // Among plain grants, an address can change only if a changed grant admits it.
        let behaviours = grants
            .each_ref()
            .map(|side| side.iter().map(|grant| self.meanings.of(grant).behaviour).collect::<Set<_>>());
        let is_changed =
            |grant: &&Grant| behaviours.iter().any(|it| !it.contains(&self.meanings.of(grant).behaviour));
        let changed: Vec<&Grant> = grants.iter().flatten().copied().filter(is_changed).collect();
        let is_confined = changed.iter().all(|grant| !grant.is_inspected())
            && permits.iter().all(Option::is_some)
            && differences(&permits).next().is_none()
            && grants.iter().all(|side| self.meanings.ties(side.iter().copied()).is_empty());

        let (mut changes, mut pairs) = (Vec::new(), 0);
        for &(ip, class) in addresses.iter() {
            let admits = |grant: &&Grant| grant.admit(ip, class, &[]).is_ok();
            pairs += changed.len();
            if is_confined && !changed.iter().any(admits) {
                continue;
            }
            pairs += grants[OLD].len() + grants[NEW].len();
            if pairs > MAX_PAIRS {
                self.is_complete = false;
                let why = "there are too many address ranges here to try them all";
                let only_loses =
                    permits[NEW].is_none() || (is_confined && behaviours[NEW].is_subset(&behaviours[OLD]));
                changes.extend(
                    (!only_loses).then(|| Change::at(Kind::MayBeWider, &place.label, place.to.port, why)),
                );
                break;
            }
            let attempt = Attempt { place, group, ip, class };
            let reach = [OLD, NEW]
                .map(|side| Some((permits[side].as_ref()?, grants[side].iter().copied().find(admits)?)));
            match reach {
                [None, None] => {}
                [None, Some((permit, grant))] => changes.push(attempt.connection(Kind::Wider, permit, grant)),
                [Some((permit, grant)), None] => {
                    changes.push(attempt.connection(Kind::Narrower, permit, grant))
                }
                [Some((old, _)), Some((new, _))] => {
                    for (kind, what) in differences(&permits) {
                        let stricter = if kind == Kind::Wider { old } else { new };
                        changes.push(attempt.change(
                            kind,
                            what,
                            refused_by(stricter, ip).filter(|_| what == UNRULED),
                        ));
                    }
                    if old.has_request_rules() == new.has_request_rules()
                        && (old.is_inspected() || new.is_inspected())
                    {
                        let searched = self.search(attempt, grants);
                        self.is_complete &= searched.1;
                        changes.extend(
                            searched.0.iter().map(|it| attempt.change(it.kind, &it.what, it.sample.clone())),
                        );
                    } else if !old.has_request_rules() {
                        changes.extend(
                            new_credentials(old, new, attempt)
                                .map(|what| attempt.change(Kind::Wider, &what, None)),
                        );
                    }
                }
            }
        }
        changes
    }

    /// Compares the requests, once for all the places that have the same rules.
    fn search(&mut self, attempt: Attempt, grants: &[Vec<&Grant>; 2]) -> Searched {
        let entries = self.meanings.entries(grants, attempt.ip, attempt.class);
        let key = entries.iter().map(|entry| (entry.key, [OLD, NEW].map(|side| entry.is_on(side)))).collect();
        let searched = self.searched.entry(key).or_insert_with(|| {
            let allowed = self.steps.clamp(LEAST_STEPS, STEPS_PER_SEARCH);
            let mut search = Search::new(&mut self.sorter, Budget(allowed), &attempt.place.to, attempt.ip);
            search.compare(&Live(entries.iter().collect()));
            self.steps -= allowed - search.budget.0;
            let is_complete = search.is_complete;
            Rc::new((search.finish(), is_complete))
        });
        searched.clone()
    }

    /// Folds changes that differ only in their addresses. The first has the example, and private ones come first.
    fn add(&mut self, change: Change) {
        let (host, port) = (change.host.clone().unwrap_or_default(), change.port.unwrap_or_default());
        let key = (change.kind, host, port, change.programs.clone(), change.what.clone());
        let position = *self.known.entry(key).or_insert(self.changes.len());
        let Some(known) = self.changes.get_mut(position) else { return self.changes.push(change) };
        if change.is_private && !known.is_private {
            (known.is_private, known.example) = (true, change.example);
        }
        known.addresses.extend(change.addresses);
    }
}

impl Attempt<'_> {
    fn change(self, kind: Kind, what: &str, request: Option<Sample>) -> Change {
        let Attempt { place, group, ip, class } = self;
        let mut programs =
            if group.lineage.is_empty() { vec![EVERY_PROGRAM.into()] } else { group.labels.clone() };
        programs.sort_unstable();
        programs.dedup();
        let example = Example::new(place.to.clone(), group.lineage.clone(), ip, request);
        Change {
            programs,
            addresses: [class.as_str().to_owned()].into(),
            example: (kind != Kind::MayBeWider).then_some(example),
            ..Change::at(kind, &place.label, place.to.port, what)
        }
    }

    /// Only one side lets the connection be made, through `grant`, which then names the change.
    fn connection(self, kind: Kind, permit: &Permit, grant: &Grant) -> Change {
        let admitting = permit.grants().filter(|grant| grant.admit(self.ip, self.class, &[]).is_ok());
        let what = match crate::text::list(admitting.filter_map(Grant::rules), 3) {
            _ if !permit.has_request_rules() => "any traffic".into(),
            rules if rules.is_empty() => "connections, but no request".into(),
            rules => rules,
        };
        let mut change = self.change(kind, &what, None);
        change.is_connection = true;
        change.is_private = self.class == Class::Private;
        change.host = Some(grant.0.host.to_string());
        if grant.is_for_every_program() {
            change.programs = vec![EVERY_PROGRAM.into()];
        }
        let limit =
            grant.0.allowed_ips.as_ref().filter(|limit| !(limit.public && self.class == Class::Public));
        if let Some(range) = limit.and_then(|it| it.holding(self.ip).last()) {
            change.addresses = [format!("{} in {range}", self.class.as_str())].into();
        }
        change
    }
}

const UNRULED: &str = "any traffic, with no request rules";

/// The liberties of a connection that only one side has.
fn differences(permits: &[Option<Permit>; 2]) -> impl Iterator<Item = (Kind, &'static str)> {
    type Test = fn(&Permit) -> bool;
    const LIBERTIES: [(&str, Test); 5] = [
        (UNRULED, |permit| !permit.has_request_rules()),
        ("traffic that is never opened (`tls: skip`)", Permit::skips_tls),
        ("traffic that no middleware redacts", |permit| permit.redaction.is_none()),
        ("bodies that the middleware cannot read", |it| {
            it.redaction.as_ref().is_none_or(|it| !it.fails_closed)
        }),
        ("traffic that is not HTTP", |permit| !permit.is_inspected()),
    ];
    let both = permits[OLD].as_ref().zip(permits[NEW].as_ref());
    let differing = LIBERTIES.into_iter().filter_map(move |(what, has)| {
        let (old, new) = both?;
        (has(old) != has(new)).then(|| (if has(new) { Kind::Wider } else { Kind::Narrower }, what))
    });
    // The last two follow from any earlier one that goes the same way.
    let mut kinds = Vec::new();
    differing.filter(move |&(kind, what)| {
        let is_implied = kinds.contains(&kind) && LIBERTIES[3..].iter().any(|(minor, _)| *minor == what);
        kinds.push(kind);
        !is_implied
    })
}

/// The uses of a secret that `new` adds to `old`, which treats all requests alike.
fn new_credentials(old: &Permit, new: &Permit, attempt: Attempt) -> impl Iterator<Item = String> {
    let passing = old.try_sample(attempt.ip, &[], &Sample::new("GET", "/"));
    let had = passing.map(|passing| passing.allowed.credentials().clone()).unwrap_or_default();
    let admitting = new.grants().filter(move |grant| grant.admit(attempt.ip, attempt.class, &[]).is_ok());
    let inspections = admitting.filter_map(|grant| grant.0.inspection.as_ref());
    inspections.flat_map(move |inspection| credentials(&had, &inspection.credentials).collect::<Vec<_>>())
}

/// A request that the rules refuse, if there is a simple one.
fn refused_by(permit: &Permit, ip: IpAddr) -> Option<Sample> {
    let plain =
        [("DELETE", "/x"), ("POST", "/x"), ("GET", "/x")].map(|(method, path)| Sample::new(method, path));
    let disguised = Sample::new("GET", "/x").with_header("x-original-url", "/y");
    plain.into_iter().chain([disguised]).find(|sample| permit.try_sample(ip, &[], sample).is_err())
}
