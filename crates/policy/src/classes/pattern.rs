//! A glob as an automaton: literal bytes, then a table that many globs share.

use std::rc::Rc;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

use super::language::{After, ENCODED_SLASH};
use crate::glob::{self, Glob};
use crate::hash::{Map, Set};

const MAX_STATES: usize = 2000;

/// How a text is changed before a pattern sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    pub lower_case: bool,
    /// `%2F` is a slash.
    pub decoded: bool,
    /// A last slash may be left out.
    pub slashless: bool,
}

#[derive(Clone)]
pub(crate) struct Pattern {
    /// What a match counts for. Several patterns may have one owner.
    pub(super) owner: usize,
    pub(super) view: View,
    pub(super) literal: Vec<u8>,
    pub(super) rest: Option<Rc<Table>>,
    /// The glob was too large for a table, so only its literal start is known.
    pub(super) is_vague: bool,
}

/// The class of each byte. Bytes of one class lead to the same states.
pub(super) type ByteClasses = [u8; 256];

pub(super) struct Table {
    pub classes: Rc<ByteClasses>,
    /// By state, then class. State 0 is the start.
    next: Vec<Option<u16>>,
    /// The number of classes.
    width: usize,
    accepts: Vec<bool>,
}

/// How far a pattern has come.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    /// A count of literal bytes, and beyond those a state of the table. `None` once it cannot match.
    at: Option<u32>,
    /// It matched before the slash that the text ends in.
    matched_before_slash: bool,
}

impl Pattern {
    pub fn literal(owner: usize, text: &[u8]) -> Self {
        Self { owner, view: View::default(), literal: text.into(), rest: None, is_vague: false }
    }

    pub fn viewing(self, view: View) -> Self {
        Self { view, ..self }
    }

    pub fn after(self, start: &[u8]) -> Self {
        Self { literal: [start, &self.literal].concat(), ..self }
    }

    /// `tables` keeps those that were built. `None` if the glob matches nothing.
    pub(super) fn new(owner: usize, glob: &Glob, tables: &mut Tables) -> Option<Self> {
        let (literal, rest) = glob.split()?;
        let mut pattern = Self::literal(owner, literal.as_bytes());
        if let Some(rest) = rest {
            let build = |rest: &Glob| Table::new(rest, &mut tables.classes).map(Rc::new);
            pattern.rest = tables.by_glob.entry(rest).or_insert_with_key(build).clone();
            pattern.is_vague = pattern.rest.is_none();
        }
        Some(pattern)
    }

    pub(super) fn start(&self) -> Progress {
        Progress { at: Some(0), matched_before_slash: false }
    }

    /// The one byte that can come next, while it is in its literal start.
    pub(super) fn wants(&self, progress: Progress) -> Option<u8> {
        self.literal.get(progress.at? as usize).copied()
    }

    pub(super) fn matches(&self, progress: Progress) -> bool {
        progress.matched_before_slash || self.accepts(progress.at)
    }

    /// `None` if neither this text nor a longer one matches. `after` is what the token follows.
    pub(super) fn step(&self, from: Progress, after: After, token: &[u8]) -> Option<Progress> {
        let token = if self.view.decoded && token == ENCODED_SLASH { b"/" } else { token };
        if self.view.decoded && token == b"/" && matches!(after, After::Separator | After::EncodedSlash) {
            return Some(from);
        }
        let matched_before_slash =
            self.view.slashless && token == b"/" && after != After::Nothing && self.accepts(from.at);
        let at = from.at.and_then(|at| token.iter().try_fold(at, |at, &byte| self.advance(at, byte)));
        (at.is_some() || matched_before_slash).then_some(Progress { at, matched_before_slash })
    }

    fn advance(&self, at: u32, byte: u8) -> Option<u32> {
        let byte = if self.view.lower_case { byte.to_ascii_lowercase() } else { byte };
        let Some(state) = (at as usize).checked_sub(self.literal.len()) else {
            return (self.literal[at as usize] == byte).then_some(at + 1);
        };
        let table = self.rest.as_ref()?;
        let next = table.next[state * table.width + usize::from(table.classes[usize::from(byte)])]?;
        Some(u32::from(next) + self.literal.len() as u32)
    }

    fn accepts(&self, at: Option<u32>) -> bool {
        let state = at.and_then(|at| (at as usize).checked_sub(self.literal.len()));
        state.is_some_and(|state| self.rest.as_ref().is_none_or(|table| table.accepts[state]))
    }
}

#[derive(Default)]
pub(super) struct Tables {
    by_glob: Map<Glob, Option<Rc<Table>>>,
    /// Tables share equal ones, and with them their alphabets.
    classes: Set<Rc<ByteClasses>>,
}

impl Table {
    /// Spells out the regular expression that the glob itself runs.
    fn new(glob: &Glob, known: &mut Set<Rc<ByteClasses>>) -> Option<Self> {
        let dfa = DFA::builder()
            .syntax(glob::syntax())
            .thompson(thompson::Config::new().utf8(false))
            .configure(DFA::config().match_kind(MatchKind::All).minimum_cache_clear_count(Some(0)))
            .build(&glob.regex()?)
            .ok()?;
        let mut cache = dfa.create_cache();
        let bytes: Vec<u8> = (0..=u8::MAX).collect();
        let traded = glob.with_slashes(&bytes);
        let classes = Rc::new(std::array::from_fn(|byte| dfa.byte_classes().get(traded[byte])));
        let classes = known.get(&classes).cloned().unwrap_or(classes);
        known.insert(classes.clone());
        let members: Vec<u8> =
            dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()).collect();

        let mut states =
            vec![dfa.start_state(&mut cache, &start::Config::new().anchored(Anchored::Yes)).ok()?];
        let mut numbers = Map::from_iter([(states[0], 0)]);
        let mut table = Self { classes, next: Vec::new(), width: members.len(), accepts: Vec::new() };
        while let Some(&state) = states.get(table.accepts.len()) {
            if states.len() > MAX_STATES {
                return None;
            }
            for &byte in &members {
                let next = dfa.next_state(&mut cache, state, byte).ok()?;
                table.next.push((!next.is_dead()).then(|| {
                    *numbers.entry(next).or_insert_with(|| {
                        states.push(next);
                        states.len() as u16 - 1
                    })
                }));
            }
            table.accepts.push(dfa.next_eoi_state(&mut cache, state).ok()?.is_match());
        }
        Some(table)
    }
}
