//! Sorts endless sets into the few classes that a policy can tell apart, with one example of each.
//!
//! Two texts are in one class if the same globs match them. Running all the globs side by side, and visiting each
//! combination of their states once, finds every class. A rule then treats a whole class as it treats the example.

mod addresses;
mod language;
mod pattern;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

pub(crate) use addresses::Addresses;
pub(crate) use language::Language;
pub(crate) use pattern::{Pattern, View};

use crate::glob::Glob;
use language::{After, Position};
use pattern::{Progress, Table, Tables};

/// The steps that a task may still take. A step is about as much work as comparing one byte with one glob.
pub(crate) struct Budget(pub i64);

impl Budget {
    /// Whether there were steps left.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.0 -= steps as i64;
        self.0 >= 0
    }
}

pub(crate) struct Class {
    pub example: Vec<u8>,
    /// The owners of the patterns that match, in order.
    pub owners: Vec<usize>,
}

pub(crate) struct Classes {
    pub found: Vec<Class>,
    /// There is no other class.
    pub is_complete: bool,
}

/// Tokens that no table tells apart, with their kind in the language.
type Alphabet = Vec<(u8, Vec<&'static [u8]>)>;

/// Keeps the work that one search can pass on to the next.
#[derive(Default)]
pub(crate) struct Sorter {
    tables: Tables,
    alphabets: HashMap<(Language, Vec<*const Table>), Rc<Alphabet>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    position: Position,
    /// The patterns that can still match.
    alive: Rc<[(u32, Progress)]>,
}

impl Sorter {
    /// `None` if the glob matches nothing.
    pub fn pattern(&mut self, owner: usize, glob: &Glob) -> Option<Pattern> {
        Pattern::new(owner, glob, &mut self.tables)
    }

    /// The classes of the language's texts. With `focus`, only those that one of these owners matches.
    pub fn classes(
        &mut self,
        language: Language,
        patterns: &[Pattern],
        focus: Option<&HashSet<usize>>,
        budget: &mut Budget,
    ) -> Classes {
        let alphabet = self.alphabet(language, patterns);
        let in_focus: Vec<bool> =
            patterns.iter().map(|pattern| focus.is_none_or(|focus| focus.contains(&pattern.owner))).collect();
        let mut classes = Classes { found: Vec::new(), is_complete: true };
        let mut numbers = HashMap::new();
        let alive = (0..).zip(patterns.iter().map(Pattern::start)).collect();
        let mut queue = VecDeque::from([(State { position: Position::default(), alive }, Vec::new())]);
        let (mut seen, mut alive) = (HashSet::new(), Vec::new());
        while let Some((state, text)) = queue.pop_front() {
            let live =
                || state.alive.iter().map(|&(number, progress)| (&patterns[number as usize], progress));
            classes.is_complete &= !live().any(|(pattern, at)| pattern.is_vague && pattern.matches(at));
            let mut owners: Vec<_> = live()
                .filter(|(pattern, at)| pattern.matches(*at))
                .map(|(pattern, _)| pattern.owner)
                .collect();
            owners.sort_unstable();
            owners.dedup();
            let is_wanted = focus.is_none_or(|focus| owners.iter().any(|owner| focus.contains(owner)));
            if is_wanted && language.accepts(state.position) {
                classes.note(&mut numbers, state.position, Class { example: text.clone(), owners });
            }

            let mut wanted = [false; 256];
            live()
                .filter_map(|(pattern, at)| pattern.wants(at))
                .for_each(|byte| wanted[usize::from(byte)] = true);
            for (kind, token) in choices(&alphabet, &wanted) {
                let Some(position) = language.step(state.position, kind) else { continue };
                if !budget.spend(state.alive.len() + 10) {
                    return Classes { is_complete: false, ..classes };
                }
                alive.clear();
                alive.extend(state.alive.iter().filter_map(|&(number, progress)| {
                    Some((number, patterns[number as usize].step(progress, state.position.after, token)?))
                }));
                if focus.is_some() && !alive.iter().any(|(number, _)| in_focus[*number as usize]) {
                    continue;
                }
                let next = State { position, alive: alive[..].into() };
                if seen.insert(next.clone()) {
                    queue.push_back((next, [&text, token].concat()));
                }
            }
        }
        classes
    }

    fn alphabet(&mut self, language: Language, patterns: &[Pattern]) -> Rc<Alphabet> {
        let mut tables: Vec<&Rc<Table>> =
            patterns.iter().filter_map(|pattern| pattern.rest.as_ref()).collect();
        tables.sort_unstable_by_key(|table| Rc::as_ptr(table));
        tables.dedup_by_key(|table| Rc::as_ptr(table));
        let key = (language, tables.iter().map(|table| Rc::as_ptr(table)).collect());
        let build = || {
            let mut alphabet = Alphabet::new();
            let mut groups = HashMap::new();
            for token in language.tokens() {
                let Some(kind) = language.kind(token) else { continue };
                let bytes = token.iter().flat_map(|byte| [*byte, byte.to_ascii_lowercase()]);
                let classes: Vec<u8> = bytes
                    .flat_map(|byte| tables.iter().map(move |it| it.classes[usize::from(byte)]))
                    .collect();
                let group = *groups.entry((kind, classes)).or_insert(alphabet.len());
                if group == alphabet.len() {
                    alphabet.push((kind, Vec::new()));
                }
                alphabet[group].1.push(token);
            }
            Rc::new(alphabet)
        };
        self.alphabets.entry(key).or_insert_with(build).clone()
    }
}

/// The tokens that some literal wants next, and one other of each group.
fn choices(alphabet: &Alphabet, wanted: &[bool; 256]) -> impl Iterator<Item = (u8, &'static [u8])> {
    let is_wanted =
        |token: &[u8]| wanted[usize::from(token[0])] || wanted[usize::from(token[0].to_ascii_lowercase())];
    alphabet.iter().flat_map(move |(kind, tokens)| {
        let mut has_other = false;
        let chosen =
            tokens.iter().filter(move |token| is_wanted(token) || !std::mem::replace(&mut has_other, true));
        chosen.map(|token| (*kind, *token))
    })
}

impl Classes {
    /// Keeps the first example of a class, or a later one if only that ends in a name.
    fn note(
        &mut self,
        numbers: &mut HashMap<(bool, Vec<usize>), (usize, After)>,
        at: Position,
        class: Class,
    ) {
        match numbers.entry((at.is_unusual, class.owners.clone())) {
            Entry::Vacant(entry) => {
                entry.insert((self.found.len(), at.after));
                self.found.push(class);
            }
            Entry::Occupied(mut entry) if entry.get().1 != After::Text && at.after == After::Text => {
                entry.get_mut().1 = After::Text;
                self.found[entry.get().0] = class;
            }
            Entry::Occupied(_) => {}
        }
    }
}
