//! Goes through the paths, methods and queries that request rules can tell apart.

use std::collections::{BTreeSet, HashMap, HashSet};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use super::live::{Entry, Key, Live, Role};
use super::search::{Search, TOO_MANY};
use super::split::Part;
use super::{NEW, OLD};
use crate::classes::{Language, Pattern, View};
use crate::glob::Glob;
use crate::request::{Sample, Sent};
use crate::rules::{Effect, Matcher, Protocol, Selector, TEXT_MESSAGE, covers};

/// The methods that some protocol treats in a way of its own.
const METHODS: [&str; 4] = ["GET", "POST", "DELETE", "HEAD"];

/// The globs of some entries and of their endpoints' `path`s. An entry owns its position, and each selector two
/// numbers after those, for matching exactly and loosely.
struct Paths<'e> {
    patterns: Vec<Pattern>,
    selectors: HashMap<&'e Selector, usize>,
    /// By a selector's first number, the entries under it that have no path of their own.
    pathless: HashMap<Option<usize>, Vec<&'e Entry<'e>>>,
}

fn path<'e>(entry: &Entry<'e>) -> Option<&'e Glob> {
    if let Some(Matcher::Http { path, .. }) = entry.matcher { path.as_ref() } else { None }
}

fn selector<'e>(entry: &Entry<'e>) -> Option<&'e Selector> {
    entry.rules?.selector.as_ref()
}

fn query(matcher: &Matcher) -> &[(Box<str>, Vec<Glob>)] {
    if let Matcher::Http { query, .. } = matcher { query } else { &[] }
}

fn takes(matcher: &Matcher, asked: &str) -> bool {
    matches!(matcher, Matcher::Http { method, .. } if method.as_deref().is_none_or(|it| covers(it, asked)))
}

impl Search<'_> {
    pub fn compare(&mut self, all: &Live) {
        if !self.is_open(all) {
            return;
        }
        let is_encoded = all.shapes().any(|rules| rules.allows_encoded_slash);
        let paths = self.paths(all, is_encoded);
        let number = |entry: &Entry| selector(entry).map(|selector| paths.selectors[selector]);
        let focus = all.focus(|entry| path(entry).is_some() || selector(entry).is_some()).map(|changed| {
            let owners = |position: usize| match (path(all.0[position]), number(all.0[position])) {
                (None, Some(number)) => [number, number + 1],
                _ => [position; 2],
            };
            changed.into_iter().flat_map(owners).collect::<HashSet<_>>()
        });
        let language = if is_encoded { Language::EncodedPath } else { Language::Path };
        let classes = self.sorter.classes(language, &paths.patterns, focus.as_ref(), &mut self.budget);
        if !classes.is_complete {
            self.doubt(all, TOO_MANY);
        }
        for class in classes.found {
            let (entries, selectors) =
                class.owners.split_at(class.owners.partition_point(|it| *it < all.0.len()));
            let first_number = |owner: &usize| Some(owner - (owner - all.0.len()) % 2);
            let selected: BTreeSet<_> = selectors.iter().map(first_number).chain([None]).collect();
            let matched =
                entries.iter().map(|it| all.0[*it]).filter(|entry| selected.contains(&number(entry)));
            let pathless = selected.iter().filter_map(|number| paths.pathless.get(number)).flatten();
            let live = Live(matched.chain(pathless.copied()).collect());
            if self.is_open(&live) {
                self.compare_at(&live, &String::from_utf8_lossy(&class.example));
            }
        }
    }

    fn paths<'e>(&mut self, all: &Live<'e>, is_encoded: bool) -> Paths<'e> {
        let mut paths = Paths { patterns: Vec::new(), selectors: HashMap::new(), pathless: HashMap::new() };
        let exact = [View::default()];
        let readings = |lower_case| {
            let decodings = [false, true].into_iter().filter(|decoded| is_encoded || !decoded);
            decodings.map(|decoded| View { lower_case, decoded, slashless: true }).collect::<Vec<_>>()
        };
        let (denying, loose) = (readings(false), readings(true));
        let mut add = |owner, globs: &[Glob], views: &[View]| {
            for pattern in globs.iter().filter_map(|glob| self.sorter.pattern(owner, glob)) {
                paths.patterns.extend(views.iter().map(|view| pattern.clone().viewing(*view)));
            }
        };
        for (position, entry) in all.0.iter().enumerate() {
            let next = all.0.len() + 2 * paths.selectors.len();
            let number = selector(entry).map(|selector| {
                *paths.selectors.entry(selector).or_insert_with(|| {
                    add(next, &selector.exact, &exact);
                    add(next + 1, &selector.loose, &loose);
                    next
                })
            });
            match path(entry).map(std::slice::from_ref) {
                Some(glob) if entry.effect() == Some(Effect::Allow) => add(position, glob, &exact),
                Some(glob) => add(position, glob, &denying),
                None => paths.pathless.entry(number).or_default().push(entry),
            }
        }
        paths
    }

    fn compare_at(&mut self, live: &Live, path: &str) {
        self.check_exactness(live);
        let named = live.matchers().filter_map(|matcher| match matcher {
            Matcher::Http { method, .. } => method.as_deref().filter(|method| !METHODS.contains(method)),
            _ => None,
        });
        let named: BTreeSet<&str> = named.collect();
        let others =
            ["PUT", "PATCH"].map(String::from).into_iter().chain((1..).map(|n| format!("METHOD{n}")));
        let other = others.into_iter().find(|method| !named.contains(&**method)).unwrap_or_default();
        for method in METHODS.into_iter().chain(named.iter().copied()).chain([&*other]) {
            self.with_queries(
                &live.keeping(|it| takes(it, method)),
                &[Sample::new(method, path)],
                &mut Vec::new(),
            );
        }

        let upgrade = Sample { websocket: true, ..Sample::new("GET", path) };
        let sending = |message| Sample { message: Some(message), ..upgrade.clone() };
        let opening = live.keeping(|it| takes(it, "GET"));
        if live.shapes().any(|rules| rules.protocol != Protocol::Rest) {
            self.with_queries(&opening, std::slice::from_ref(&upgrade), &mut Vec::new());
        }
        if live.has(Protocol::Websocket) {
            let messages = [Sent::Text("hello".into()), Sent::Binary, Sent::Oversize].map(sending);
            let talking = live.keeping(|it| takes(it, "GET") || takes(it, TEXT_MESSAGE));
            self.with_queries(&talking, &messages, &mut Vec::new());
        }
        self.compare_calls(live, path);
    }

    /// Tries the samples with each choice of the parameters that rules name, beyond those in `chosen`.
    fn with_queries<'e>(&mut self, live: &Live<'e>, samples: &[Sample], chosen: &mut Vec<(&'e str, String)>) {
        if !self.is_open(live) {
            return;
        }
        let names = live.matchers().flat_map(query).map(|(name, _)| &**name);
        let Some(name) = names.filter(|name| chosen.last().is_none_or(|(last, _)| name > last)).min() else {
            let pairs: Vec<&str> =
                chosen.iter().map(|(_, pairs)| &**pairs).filter(|it| !it.is_empty()).collect();
            let query = if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) };
            let plain =
                samples.iter().map(|it| Sample { target: format!("{}{query}", it.target), ..it.clone() });
            // An override passes only on a side where nothing minds the method.
            let minds = |side| {
                let is_minding =
                    |entry: &Entry| matches!(entry.key, Key::Endpoint { role: Role::MindsMethod, .. });
                live.0.iter().any(|entry| entry.is_on(side) && is_minding(entry))
            };
            let overriding = plain.clone().map(|it| it.with_header("x-http-method-override", "DELETE"));
            return self.try_all(live, plain.chain(overriding.filter(|_| minds(OLD) != minds(NEW))));
        };
        let part = Part::new(Language::Bytes, |matcher: &Matcher| {
            query(matcher).iter().find(|(other, _)| **other == *name).map_or(&[][..], |(_, globs)| globs)
        });
        let absent = (Vec::new(), part.absent(live));
        for (values, live) in [absent].into_iter().chain(self.value_sets(live, &part)) {
            let pairs = values.iter().map(|value| format!("{}={}", encode(name.as_bytes()), encode(value)));
            chosen.push((name, pairs.collect::<Vec<_>>().join("&")));
            self.with_queries(&live, samples, chosen);
            chosen.pop();
        }
    }

    /// Notes where rules at one path work together in ways that the samples do not cover.
    fn check_exactness(&mut self, live: &Live) {
        let has_queries = live.matchers().any(|matcher| !query(matcher).is_empty());
        let has_calls = live.shapes().any(|rules| rules.protocol.has_calls() || rules.speaks_graphql());
        if has_queries && has_calls {
            self.doubt(live, "rules about the query and rules about the body cover the same path");
        }
        // A deny rule also sees the values that follow a `;`, which no sample has.
        let is_lifted = |entry: &&Entry| {
            entry.effect() == Some(Effect::Deny)
                && entry.matcher.is_some_and(|matcher| !query(matcher).is_empty())
                && entry.is_on(OLD)
                && !entry.is_on(NEW)
        };
        if live.0.iter().any(is_lifted) {
            self.doubt(live, "a deny rule about the query is changed or removed");
        }
        for side in [OLD, NEW] {
            let modes: BTreeSet<_> = live.shapes_on(side).map(|rules| rules.audits).collect();
            if modes.len() > 1 && (has_queries || has_calls) {
                self.doubt(live, "endpoints that audit and endpoints that enforce cover the same path");
            }
            let readings = live.shapes_on(side).filter_map(|rules| match rules.protocol {
                _ if rules.speaks_graphql() => Some(Protocol::Graphql),
                protocol => protocol.has_calls().then_some(protocol),
            });
            if readings.collect::<BTreeSet<_>>().len() > 1 {
                self.doubt(live, "several protocols read the bodies at the same path");
            }
        }
    }
}

pub(super) fn encode(value: &[u8]) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    percent_encode(value, RESERVED).to_string()
}
