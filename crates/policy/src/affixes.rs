//! Finds patterns by the literal text at their two ends, without visiting the others.

use std::collections::BTreeSet;

/// The text at the start of a pattern, and at its end.
pub(crate) type Ends<'t> = (&'t str, &'t str);

/// Patterns, known by their numbers.
pub(crate) struct Affixes<'t> {
    ends: Vec<Ends<'t>>,
    heads: Prefixes,
    /// Each backwards.
    tails: Prefixes,
}

type Entry = (Vec<u8>, usize);

struct Prefixes {
    sorted: Vec<Entry>,
    lengths: BTreeSet<usize>,
}

impl<'t> Affixes<'t> {
    pub fn new(ends: Vec<Ends<'t>>) -> Self {
        let heads = Prefixes::new(ends.iter().map(|(head, _)| head.as_bytes().to_vec()));
        let tails = Prefixes::new(ends.iter().map(|(_, tail)| reversed(tail)));
        Self { ends, heads, tails }
    }

    /// The patterns that could match some text along with one that has these ends.
    pub fn overlapping(&self, (head, tail): Ends) -> impl Iterator<Item = usize> {
        let either = [self.tails.compatible(&reversed(tail)), self.heads.compatible(head.as_bytes())];
        let fewer = either.into_iter().min_by_key(|runs| runs.iter().map(|run| run.len()).sum::<usize>());
        fewer.into_iter().flatten().flatten().map(|(_, number)| *number).filter(move |&number| {
            let (start, end) = self.ends[number];
            (start.starts_with(head) || head.starts_with(start))
                && (end.ends_with(tail) || tail.ends_with(end))
        })
    }
}

impl Prefixes {
    fn new(keys: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut sorted: Vec<Entry> = keys.zip(0..).collect();
        sorted.sort_unstable();
        Self { lengths: sorted.iter().map(|(key, _)| key.len()).collect(), sorted }
    }

    /// The entries that start with `key`, and then those with which it starts, longest first.
    fn compatible(&self, key: &[u8]) -> Vec<&[Entry]> {
        let run = |first: &[u8], belongs: fn(&[u8], &[u8]) -> bool| {
            let from = &self.sorted[self.sorted.partition_point(|(other, _)| **other < *first)..];
            &from[..from.partition_point(|(other, _)| belongs(other, first))]
        };
        let shorter = self.lengths.range(..key.len()).rev().map(|&end| run(&key[..end], <[u8]>::eq));
        [run(key, <[u8]>::starts_with)].into_iter().chain(shorter).collect()
    }
}

fn reversed(text: &str) -> Vec<u8> {
    text.bytes().rev().collect()
}
