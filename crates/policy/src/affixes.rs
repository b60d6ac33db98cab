//! Finds patterns by the literal text at their two ends, without visiting the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

/// Values filed under how a pattern starts and ends.
#[derive(Debug)]
pub(crate) struct Affixes<T>(Prefixes<Prefixes<T>>);

#[derive(Debug)]
struct Prefixes<T> {
    values: BTreeMap<Box<[u8]>, T>,
    lengths: BTreeSet<usize>,
}

impl<T> Default for Affixes<T> {
    fn default() -> Self {
        Self(Prefixes::default())
    }
}

impl<T> Default for Prefixes<T> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), lengths: BTreeSet::new() }
    }
}

impl<T: Default> Affixes<T> {
    pub fn entry(&mut self, (head, tail): (&str, &str)) -> &mut T {
        self.0.entry(&reversed(tail)).entry(head.as_bytes())
    }

    /// The values of the patterns that could match some text along with one that has these ends. Longer ends come
    /// first.
    pub fn overlapping(&self, (head, tail): (&str, &str)) -> Vec<&T> {
        if self.0.values.is_empty() {
            return Vec::new();
        }
        let tail = reversed(tail);
        self.0.compatible(&tail).flat_map(|heads| heads.compatible(head.as_bytes())).collect()
    }
}

impl<T: Default> Prefixes<T> {
    fn entry(&mut self, key: &[u8]) -> &mut T {
        self.lengths.insert(key.len());
        self.values.entry(key.into()).or_default()
    }

    /// The values whose keys start with `key`, or with which it starts.
    fn compatible<'s>(&'s self, key: &[u8]) -> impl Iterator<Item = &'s T> {
        let longer = self.values.range::<[u8], _>((Bound::Included(key), Bound::Unbounded));
        let shorter = self.lengths.range(..key.len()).rev().filter_map(|&end| self.values.get(&key[..end]));
        longer.take_while(move |(other, _)| other.starts_with(key)).map(|(_, value)| value).chain(shorter)
    }
}

fn reversed(text: &str) -> Vec<u8> {
    text.bytes().rev().collect()
}
