//! Finds the grants for a host without visiting the others.
//!
//! A grant is filed under a hash of what every host that it matches must have: the whole host, or the text before
//! a wildcard's first star and after its last. A name is looked up once for each pair of lengths that those have.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher, RandomState};
use std::ops::Range;

use crate::grant::Grant;
use crate::host::{Destination, Host};
use crate::host_pattern::HostPattern;

#[derive(Debug)]
pub(crate) struct Index {
    hasher: RandomState,
    /// Where each key's entries are. Hosts may share a key, so an entry counts only if its own pattern matches.
    buckets: HashMap<u64, Range<u32>, BuildHasherDefault<Hashed>>,
    /// Sorted by port within each bucket, and otherwise in the order of loading.
    entries: Vec<(u16, Grant)>,
    /// Longer ends first.
    shapes: Vec<Shape>,
    hostless: Range<u32>,
}

/// The lengths of the two ends of some wildcards.
#[derive(Debug)]
struct Shape {
    head: usize,
    tail: usize,
    /// A bit for each byte that one of the tails starts with.
    tail_starts: u128,
}

/// Takes a key that is a hash already.
#[derive(Default)]
struct Hashed(u64);

impl Index {
    pub fn new(grants: &[Grant]) -> Self {
        let mut index = Self {
            hasher: RandomState::new(),
            buckets: HashMap::with_capacity_and_hasher(grants.len(), Default::default()),
            entries: Vec::with_capacity(grants.len()),
            shapes: Vec::new(),
            hostless: 0..0,
        };
        let mut shapes = BTreeMap::new();
        // Each key, and its grants. Buckets lie in the order of loading, as the grants themselves do.
        let (mut numbers, mut filed) = (HashMap::<_, _, BuildHasherDefault<Hashed>>::default(), Vec::new());
        let mut hostless = Vec::new();
        for grant in grants {
            let key = match &grant.0.host {
                HostPattern::Exact(host) => index.exact_key(host),
                HostPattern::Wildcard(wildcard) => {
                    let (head, tail) = wildcard.affixes();
                    *shapes.entry(Reverse((tail.len(), head.len()))).or_insert(0) |= first_byte(tail);
                    index.wildcard_key(head, tail)
                }
                HostPattern::Any => {
                    hostless.push(grant);
                    continue;
                }
            };
            let next = numbers.len();
            filed.push((*numbers.entry(key).or_insert(next), key, grant));
        }
        filed.sort_by_key(|(number, ..)| *number);
        for bucket in filed.chunk_by(|a, b| a.0 == b.0) {
            let place = index.append(bucket.iter().map(|(.., grant)| *grant));
            index.buckets.insert(bucket[0].1, place);
        }
        index.hostless = index.append(hostless.into_iter());
        let shape = |(Reverse((tail, head)), tail_starts)| Shape { head, tail, tail_starts };
        index.shapes = shapes.into_iter().map(shape).collect();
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
        let grants = self.bucket(self.exact_key(host)).into_iter().flatten().map(|(_, grant)| grant);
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
        let (name, shapes) = match host {
            Host::Name(name) => (name.as_str(), &self.shapes[..]),
            Host::Ip(_) => ("", &[][..]),
        };
        let wildcards = shapes.iter().filter_map(move |shape| {
            let (head, rest) = name.split_at_checked(shape.head)?;
            let tail = rest.get(rest.len().checked_sub(shape.tail)?..)?;
            (shape.tail_starts & first_byte(tail) != 0).then(|| self.wildcard_key(head, tail))
        });
        [self.exact_key(host)].into_iter().chain(wildcards).filter_map(|key| self.bucket(key))
    }

    fn append<'g>(&mut self, grants: impl Iterator<Item = &'g Grant>) -> Range<u32> {
        let start = self.entries.len();
        self.entries.extend(grants.flat_map(|grant| grant.ports().iter().map(|&port| (port, grant.clone()))));
        self.entries[start..].sort_by_key(|(port, _)| *port);
        start as u32..self.entries.len() as u32
    }

    fn bucket(&self, key: u64) -> Option<&[(u16, Grant)]> {
        self.buckets.get(&key).map(|place| self.at(place))
    }

    fn at(&self, place: &Range<u32>) -> &[(u16, Grant)] {
        &self.entries[place.start as usize..place.end as usize]
    }

    fn exact_key(&self, host: &Host) -> u64 {
        match host {
            Host::Name(name) => self.hasher.hash_one(name),
            Host::Ip(ip) => self.hasher.hash_one(ip),
        }
    }

    fn wildcard_key(&self, head: &str, tail: &str) -> u64 {
        self.hasher.hash_one((head, tail))
    }
}

/// Names are ASCII.
fn first_byte(text: &str) -> u128 {
    1 << (text.bytes().next().unwrap_or(0) & 0x7f)
}

impl Hasher for Hashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash << 8 | u64::from(byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}
