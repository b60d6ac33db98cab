//! The parts of both policies that can still bear on a request, as more and more of it is chosen.

use std::collections::HashSet;

use super::{NEW, OLD};
use crate::grant::Grant;
use crate::rules::{Effect, Matcher, Protocol, Rules};

/// Entries with equal keys have the same effect on every request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Some grant admits the address.
    Admits,
    /// Some grant has request rules.
    Ruled,
    /// Some declared grant enforces its rules.
    Enforced,
    /// The order among endpoints that tie for the lead.
    Order(u32),
    Endpoint {
        shape: u32,
        role: Role,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Shape {
        admits: bool,
    },
    /// It refuses requests that override their method.
    MindsMethod,
    /// It refuses requests that it cannot read for its deny rules.
    ReadsCalls,
    Matcher(Effect, u32),
}

pub(super) struct Entry<'g> {
    pub key: Key,
    pub rules: Option<&'g Rules>,
    pub matcher: Option<&'g Matcher>,
    /// On each side that has it, the first grant that does, with its place in the order of the rules.
    pub grants: [Option<(usize, &'g Grant)>; 2],
}

#[derive(Clone)]
pub(super) struct Live<'e>(pub Vec<&'e Entry<'e>>);

impl Entry<'_> {
    pub fn is_on(&self, side: usize) -> bool {
        self.grants[side].is_some()
    }

    pub fn is_changed(&self) -> bool {
        self.is_on(OLD) != self.is_on(NEW)
    }

    /// `Some` if it can only allow more, or only less.
    pub fn effect(&self) -> Option<Effect> {
        match self.key {
            Key::Endpoint { role: Role::Matcher(effect, _), .. } => Some(effect),
            Key::Endpoint { role: Role::MindsMethod | Role::ReadsCalls, .. } => Some(Effect::Deny),
            _ => None,
        }
    }
}

impl<'e> Live<'e> {
    pub fn is_same(&self) -> bool {
        !self.0.iter().any(|entry| entry.is_changed())
    }

    /// Whether the new side only lacks allow rules and adds restrictions.
    pub fn is_plainly_no_wider(&self) -> bool {
        self.0.iter().filter(|entry| entry.is_changed()).all(|entry| match entry.effect() {
            Some(Effect::Allow) => entry.is_on(OLD),
            Some(Effect::Deny) => entry.is_on(NEW),
            None => false,
        })
    }

    /// Without the matchers that fail the test.
    pub fn keeping(&self, keeps: impl Fn(&Matcher) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|entry| entry.matcher.is_none_or(&keeps)).collect())
    }

    pub fn matchers(&self) -> impl Iterator<Item = &'e Matcher> {
        self.0.iter().filter_map(|entry| entry.matcher)
    }

    /// The rules of each shape of endpoint.
    pub fn shapes(&self) -> impl Iterator<Item = &'e Rules> {
        self.shapes_where(|_| true)
    }

    pub fn shapes_on(&self, side: usize) -> impl Iterator<Item = &'e Rules> {
        self.shapes_where(move |entry| entry.is_on(side))
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.shapes().any(|rules| rules.protocol == protocol)
    }

    /// The positions of the changed entries, if each of them passes the test.
    pub fn focus(&self, is_limited: impl Fn(&Entry) -> bool) -> Option<HashSet<usize>> {
        let changed = self.0.iter().enumerate().filter(|(_, entry)| entry.is_changed());
        changed.map(|(position, entry)| is_limited(entry).then_some(position)).collect()
    }

    /// Grants that judge the request as all of that side's do, in the order of their rules.
    pub fn grants(&self, side: usize) -> Vec<Grant> {
        let mut grants: Vec<_> = self.0.iter().filter_map(|entry| entry.grants[side]).collect();
        grants.sort_unstable_by_key(|(position, _)| *position);
        grants.dedup_by_key(|(position, _)| *position);
        grants.into_iter().map(|(_, grant)| grant.clone()).collect()
    }

    fn shapes_where(&self, test: impl Fn(&Entry) -> bool) -> impl Iterator<Item = &'e Rules> {
        self.0
            .iter()
            .filter(move |entry| entry.effect().is_none() && test(entry))
            .filter_map(|entry| entry.rules)
    }
}
