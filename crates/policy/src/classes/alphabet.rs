//! The few tokens that are worth trying after a text.

use std::rc::Rc;

use super::language::Language;
use super::pattern::ByteClasses;
use crate::hash::Map;

/// A language's tokens, in groups that no table tells apart.
pub(super) struct Alphabet {
    /// Group by group, each with its kind in the language.
    tokens: Vec<(u8, &'static [u8])>,
    /// Where each group ends.
    ends: Vec<usize>,
    /// The first byte of each token, as it is and in lower case, with the token's number. Sorted.
    starts: Vec<(u8, usize)>,
}

impl Alphabet {
    pub fn new(language: Language, partitions: &[&Rc<ByteClasses>]) -> Self {
        let (mut groups, mut grouped, mut key) = (Map::default(), Vec::new(), Vec::new());
        for token in language.tokens() {
            let Some(kind) = language.kind(token) else { continue };
            key.clear();
            key.push(kind);
            for byte in token.iter().flat_map(|byte| [*byte, byte.to_ascii_lowercase()]) {
                key.extend(partitions.iter().map(|classes| classes[usize::from(byte)]));
            }
            let next = groups.len();
            let group =
                groups.get(&key).copied().unwrap_or_else(|| *groups.entry(key.clone()).or_insert(next));
            grouped.push((group, (kind, &token[..])));
        }
        grouped.sort_by_key(|(group, _)| *group);
        let ends = (0..groups.len()).map(|group| grouped.partition_point(|it| it.0 <= group)).collect();
        let tokens: Vec<_> = grouped.into_iter().map(|(_, token)| token).collect();
        let starts =
            tokens.iter().zip(0..).flat_map(|((_, it), at)| [(it[0], at), (it[0].to_ascii_lowercase(), at)]);
        let mut starts: Vec<_> = starts.collect();
        starts.sort_unstable();
        starts.dedup();
        Self { tokens, ends, starts }
    }

    /// The tokens that start with a byte which some literal wants next, and one other of each group.
    /// `numbers` is scratch space.
    pub fn choices<'a>(
        &'a self,
        wanted: impl Iterator<Item = u8>,
        numbers: &'a mut Vec<usize>,
    ) -> impl Iterator<Item = (u8, &'static [u8])> {
        let mut is_seen = [false; 256];
        numbers.clear();
        for byte in wanted.filter(|&byte| !std::mem::replace(&mut is_seen[usize::from(byte)], true)) {
            let starts = &self.starts[self.starts.partition_point(|(start, _)| *start < byte)..];
            numbers.extend(starts.iter().take_while(|(start, _)| *start == byte).map(|(_, number)| number));
        }
        let (literal, mut start) = (numbers.len(), 0);
        for &end in &self.ends {
            let other = (start..end).find(|number| !numbers[..literal].contains(number));
            numbers.extend(other);
            start = end;
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers.iter().map(|&number| self.tokens[number])
    }
}
