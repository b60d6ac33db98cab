//! Finds the grants for a host without visiting the others.
//!
//! A grant is filed under a hash of its host. For a wildcard, that covers its [`Shape`] and the literal parts, so
//! a name is looked up once for each shape that the policy has.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::grant::Grant;
use crate::hash::{Map, Quick};
use crate::host::{Destination, Host};
use crate::host_pattern::HostPattern;

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Where each key's entries are. Hosts may share a key, so an entry counts only if its own pattern matches.
    buckets: Map<u64, Range<u32>>,
    /// Sorted by port and rule key within each bucket, and otherwise in the order of loading.
    entries: Vec<(u16, Grant)>,
    shapes: Vec<Shape>,
    hostless: Range<u32>,
}

/// Where a wildcard has its stars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Shape {
    /// A bit for each label after the first that is a star, counted from the end.
    stars: u128,
    /// How many labels follow the first.
    labels: usize,
    /// The bytes of the first label after its last star, and before its first. Both are 0 if it has none.
    ends: (usize, usize),
    is_first_literal: bool,
}

impl Shape {
    fn of(pattern: &str) -> Self {
        let (first, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
        let stars = rest.split('.').fold(0, |stars, label| stars << 1 | u128::from(label == "*"));
        let ends = first.rfind('*').map(|last| first.len() - last - 1).zip(first.find('*'));
        Self {
            stars,
            labels: rest.split('.').count(),
            ends: ends.unwrap_or_default(),
            is_first_literal: ends.is_none(),
        }
    }

    /// The same for a pattern of this shape and for each name that it matches.
    fn key(&self, text: &str) -> Option<u64> {
        let mut hasher = Quick::default();
        self.hash(&mut hasher);
        let mut labels = text.as_bytes().rsplit(|&byte| byte == b'.');
        for number in 0..self.labels {
            let label = labels.next()?;
            if self.stars >> number & 1 == 0 {
                hasher.write(label);
            }
        }
        let (first, (tail, head)) = (labels.next()?, self.ends);
        hasher.write(if self.is_first_literal { first } else { first.get(..head)? });
        hasher.write(&first[first.len().checked_sub(tail)?..]);
        Some(hasher.finish())
    }
}

impl Index {
    pub fn new(grants: &[Grant]) -> Self {
        let (mut index, mut shapes) = (Self::default(), BTreeSet::new());
        // Buckets are numbered in the order of loading, so that they lie in memory as their grants do.
        let (mut numbers, mut filed, mut hostless) = (Map::default(), Vec::new(), Vec::new());
        for grant in grants {
            let key = match &grant.0.host {
                HostPattern::Exact(host) => Some(exact_key(host)),
                HostPattern::Wildcard(wildcard) => {
                    let shape = Shape::of(wildcard.as_str());
                    shapes.insert(shape);
                    Some(shape.key(wildcard.as_str()).expect("a pattern has its own shape"))
                }
                HostPattern::Any => None,
            };
            let next = numbers.len();
            match key {
                Some(key) => filed.push((*numbers.entry(key).or_insert(next), key, grant)),
                None => hostless.push(grant),
            }
        }
        filed.sort_by_key(|(number, ..)| *number);
        index.buckets.reserve(numbers.len());
        for bucket in filed.chunk_by(|a, b| a.0 == b.0) {
            let place = index.append(bucket.iter().map(|(.., grant)| *grant));
            index.buckets.insert(bucket[0].1, place);
        }
        index.hostless = index.append(hostless.into_iter());
        index.shapes = shapes.into_iter().collect();
        // The longer a wildcard's literal end, the sooner its grants come.
        index.shapes.sort_by_key(|it| {
            Reverse((it.labels.min(it.stars.trailing_zeros() as usize), it.stars == 0, it.ends))
        });
        index
    }

    /// The grants that match host and port, for whichever program.
    pub fn grants<'s>(&'s self, to: &'s Destination) -> impl Iterator<Item = &'s Grant> {
        let on_port = |bucket: &'s [(u16, Grant)]| {
            let from_port = &bucket[bucket.partition_point(|(port, _)| *port < to.port)..];
            from_port.iter().take_while(|(port, _)| *port == to.port)
        };
        let entries = self.naming(&to.host).chain([self.at(&self.hostless)]).flat_map(on_port);
        entries.map(|(_, grant)| grant).filter(|grant| grant.0.host.matches(&to.host))
    }

    /// The grants that name exactly this host, on any port.
    pub fn exact<'s>(&'s self, host: &'s Host) -> impl Iterator<Item = &'s Grant> {
        let grants = self.bucket(exact_key(host)).into_iter().flatten().map(|(_, grant)| grant);
        grants.filter(|grant| grant.is_exact() && grant.0.host.matches(host))
    }

    /// The lowest `limit` ports on which some endpoint names the host.
    pub fn ports(&self, host: &Host, limit: usize) -> Vec<u16> {
        let lowest = self.naming(host).flat_map(|bucket| {
            let by_port = bucket.chunk_by(|a, b| a.0 == b.0);
            by_port.filter_map(|same| same.iter().find(|(_, grant)| grant.0.host.matches(host))).take(limit)
        });
        let mut ports: Vec<u16> = lowest.map(|(port, _)| *port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports.truncate(limit);
        ports
    }

    /// The buckets that may hold an endpoint which names the host.
    fn naming<'s>(&'s self, host: &'s Host) -> impl Iterator<Item = &'s [(u16, Grant)]> {
        let name = if let Host::Name(name) = host { Some(name.as_str()) } else { None };
        let wildcards = self.shapes.iter().filter_map(move |shape| shape.key(name?));
        [exact_key(host)].into_iter().chain(wildcards).filter_map(|key| self.bucket(key))
    }

    fn append<'g>(&mut self, grants: impl Iterator<Item = &'g Grant>) -> Range<u32> {
        let start = self.entries.len();
        self.entries.extend(grants.flat_map(|grant| grant.ports().iter().map(|&port| (port, grant.clone()))));
        self.entries[start..].sort_by(|a, b| (a.0, a.1.rule()).cmp(&(b.0, b.1.rule())));
        start as u32..self.entries.len() as u32
    }

    fn bucket(&self, key: u64) -> Option<&[(u16, Grant)]> {
        self.buckets.get(&key).map(|place| self.at(place))
    }

    fn at(&self, place: &Range<u32>) -> &[(u16, Grant)] {
        &self.entries[place.start as usize..place.end as usize]
    }
}

fn exact_key(host: &Host) -> u64 {
    let mut hasher = Quick::default();
    host.hash(&mut hasher);
    hasher.finish()
}
