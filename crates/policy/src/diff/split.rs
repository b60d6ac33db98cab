//! Chooses one more part of a request, in each way that the matchers can tell apart.

use std::collections::{BTreeSet, HashSet};

use super::live::{Entry, Live};
use super::search::{Search, TOO_MANY};
use crate::classes::{Language, Pattern, View};
use crate::glob::Glob;
use crate::rules::{Effect, Matcher};

/// Gives a matcher's globs for one part of a request, or none if it leaves that part free.
pub(super) trait Globs: Fn(&Matcher) -> &[Glob] {}

impl<F: Fn(&Matcher) -> &[Glob]> Globs for F {}

/// A part of a request that is being chosen.
pub(super) struct Part<'a, G> {
    pub language: Language,
    pub globs: G,
    /// Values that the caller tries by itself.
    pub reserved: &'a [&'a str],
    /// Deny rules see a value in lower case.
    pub denies_any_case: bool,
}

/// Values of a part, with the positions of the allow rules that match them all and the deny rules that match one.
struct Choice {
    values: Vec<Vec<u8>>,
    allows: BTreeSet<usize>,
    denies: BTreeSet<usize>,
}

impl<G: Globs> Part<'_, G> {
    pub fn new(language: Language, globs: G) -> Self {
        Self { language, globs, reserved: &[], denies_any_case: false }
    }

    fn limits(&self, entry: &Entry) -> bool {
        entry.matcher.is_some_and(|matcher| !(self.globs)(matcher).is_empty())
    }

    /// The entries that remain if the request lacks the part.
    pub fn absent<'e>(&self, live: &Live<'e>) -> Live<'e> {
        Live(live.0.iter().copied().filter(|entry| !self.limits(entry)).collect())
    }
}

impl Search<'_> {
    /// For a part with one value: each class of values, and the entries that remain.
    pub fn one_value<'e>(&mut self, live: &Live<'e>, part: &Part<impl Globs>) -> Vec<(String, Live<'e>)> {
        let choices = self.singles(live, part, live.focus(|entry| part.limits(entry)));
        let remains = self.remains(live, part, choices);
        remains
            .into_iter()
            .filter_map(|(values, live)| Some((self.texts(&live, values)?.pop()?, live)))
            .collect()
    }

    /// For a part with one value or more. Several matter only where fewer allow rules match them than match each.
    pub fn value_sets<'e>(
        &mut self,
        live: &Live<'e>,
        part: &Part<impl Globs>,
    ) -> Vec<(Vec<Vec<u8>>, Live<'e>)> {
        let focus = live.focus(|entry| part.limits(entry) && entry.effect() == Some(Effect::Allow));
        let mut choices = self.singles(live, part, focus);
        let (singles, mut next) = (choices.len(), 0);
        let mut seen: HashSet<_> = choices.iter().map(|it| (it.allows.clone(), it.denies.clone())).collect();
        while next < choices.len() && self.budget.spend(10 * singles) {
            for single in 0..singles {
                let (some, one) = (&choices[next], &choices[single]);
                if some.allows.is_subset(&one.allows) || one.allows.is_subset(&some.allows) {
                    continue;
                }
                let (allows, denies) = (&some.allows & &one.allows, &some.denies | &one.denies);
                if seen.insert((allows.clone(), denies.clone())) && self.budget.spend(100) {
                    choices.push(Choice { values: [&some.values[..], &one.values].concat(), allows, denies });
                }
            }
            next += 1;
        }
        if self.budget.0 < 0 {
            self.doubt(live, TOO_MANY);
        }
        self.remains(live, part, choices)
    }

    /// The values as text, which JSON needs.
    pub fn texts(&mut self, live: &Live, values: Vec<Vec<u8>>) -> Option<Vec<String>> {
        let texts = values.into_iter().map(String::from_utf8).collect::<Result<_, _>>();
        texts
            .map_err(|_| self.doubt(live, "a glob matches single bytes of a character that is not ASCII"))
            .ok()
    }

    fn singles(
        &mut self,
        live: &Live,
        part: &Part<impl Globs>,
        focus: Option<HashSet<usize>>,
    ) -> Vec<Choice> {
        const RESERVED: usize = usize::MAX;
        let mut patterns: Vec<_> =
            part.reserved.iter().map(|it| Pattern::literal(RESERVED, it.as_bytes())).collect();
        for (owner, entry) in live.0.iter().enumerate() {
            let lower_case = part.denies_any_case && entry.effect() == Some(Effect::Deny);
            let globs = entry.matcher.into_iter().flat_map(|matcher| (part.globs)(matcher));
            let own = globs.filter_map(|glob| self.sorter.pattern(owner, glob));
            patterns.extend(own.map(|pattern| pattern.viewing(View { lower_case, ..View::default() })));
        }
        let classes = self.sorter.classes(part.language, &patterns, focus.as_ref(), &mut self.budget);
        if !classes.is_complete {
            self.doubt(live, TOO_MANY);
        }
        let free = classes.found.into_iter().filter(|class| !class.owners.contains(&RESERVED));
        free.map(|class| {
            let is_allow = |owner: &usize| live.0[*owner].effect() == Some(Effect::Allow);
            let (allows, denies) = class.owners.into_iter().partition(is_allow);
            Choice { values: vec![class.example], allows, denies }
        })
        .collect()
    }

    /// Leaves out the choices after which both sides are the same.
    fn remains<'e>(
        &mut self,
        live: &Live<'e>,
        part: &Part<impl Globs>,
        choices: Vec<Choice>,
    ) -> Vec<(Vec<Vec<u8>>, Live<'e>)> {
        let free = part.absent(live);
        let remains = choices.into_iter().map(|Choice { values, allows, denies }| {
            let matched = allows.into_iter().chain(denies).map(|owner| live.0[owner]);
            (values, Live(matched.chain(free.0.iter().copied()).collect()))
        });
        remains.filter(|(_, live)| self.is_open(live)).collect()
    }
}
