//! Sorts endless sets into the few classes that a policy can tell apart, with one example of each.
//!
//! Two texts are in one class if the same globs match them. Running all the globs side by side, and visiting each
//! combination of their states once, finds every class. A rule then treats a whole class as it treats the example.

mod addresses;
mod alphabet;
mod language;
mod pattern;

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::rc::Rc;

pub(crate) use addresses::Addresses;
pub(crate) use language::Language;
pub(crate) use pattern::{Pattern, View};

use crate::glob::Glob;
use crate::hash::{Map, Set};
use alphabet::Alphabet;
use language::{After, Position};
use pattern::{ByteClasses, Progress, Tables};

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

/// Keeps the work that one search can pass on to the next.
#[derive(Default)]
pub(crate) struct Sorter {
    tables: Tables,
    alphabets: Map<(Language, Vec<*const ByteClasses>), Rc<Alphabet>>,
}

/// The patterns that can still match, and how far each has come.
type Alive = [(u32, Progress)];

/// A state, and the way in which it was first reached.
struct Visit {
    position: Position,
    alive: Rc<Alive>,
    /// An earlier visit, and the token that leads here from there.
    from: Option<(usize, &'static [u8])>,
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
        let mut numbers = Map::default();
        let alive = (0..).zip(patterns.iter().map(Pattern::start)).collect();
        let mut visits = vec![Visit { position: Position::default(), alive, from: None }];
        let mut seen: [Set<Rc<Alive>>; Position::COUNT] = Default::default();
        let (mut alive, mut choices, mut current) = (Vec::new(), Vec::new(), 0);
        while let Some((at, before)) = visits.get(current).map(|visit| (visit.position, visit.alive.clone()))
        {
            let live = || before.iter().map(|&(number, progress)| (&patterns[number as usize], progress));
            let matching = || live().filter(|(pattern, at)| pattern.matches(*at)).map(|(pattern, _)| pattern);
            classes.is_complete &= !matching().any(|pattern| pattern.is_vague);
            if language.accepts(at)
                && focus.is_none_or(|focus| matching().any(|it| focus.contains(&it.owner)))
            {
                let mut owners: Vec<_> = matching().map(|pattern| pattern.owner).collect();
                owners.sort_unstable();
                owners.dedup();
                classes.note(&mut numbers, at, owners, || text(&visits, current));
            }

            for (kind, token) in alphabet.choices(live().filter_map(|(it, at)| it.wants(at)), &mut choices) {
                let Some(position) = language.step(at, kind) else { continue };
                if !budget.spend(before.len() + 10) {
                    return Classes { is_complete: false, ..classes };
                }
                alive.clear();
                alive.extend(before.iter().filter_map(|&(number, progress)| {
                    Some((number, patterns[number as usize].step(progress, at.after, token)?))
                }));
                let is_wanted = focus.is_none() || alive.iter().any(|(number, _)| in_focus[*number as usize]);
                if is_wanted && !seen[position.number()].contains(&alive[..]) {
                    let alive: Rc<Alive> = alive[..].into();
                    seen[position.number()].insert(alive.clone());
                    visits.push(Visit { position, alive, from: Some((current, token)) });
                }
            }
            current += 1;
        }
        classes
    }

    fn alphabet(&mut self, language: Language, patterns: &[Pattern]) -> Rc<Alphabet> {
        let mut partitions: Vec<_> =
            patterns.iter().filter_map(|it| Some(&it.rest.as_ref()?.classes)).collect();
        partitions.sort_unstable_by_key(|classes| Rc::as_ptr(classes));
        partitions.dedup_by_key(|classes| Rc::as_ptr(classes));
        let key = (language, partitions.iter().map(|classes| Rc::as_ptr(classes)).collect());
        self.alphabets.entry(key).or_insert_with(|| Alphabet::new(language, &partitions).into()).clone()
    }
}

/// The tokens that lead to a visit.
fn text(visits: &[Visit], last: usize) -> Vec<u8> {
    let steps = std::iter::successors(visits[last].from, |(earlier, _)| visits[*earlier].from);
    let mut tokens: Vec<_> = steps.map(|(_, token)| token).collect();
    tokens.reverse();
    tokens.concat()
}

impl Classes {
    /// Keeps the first example of a class, or a later one if only that ends in a name.
    fn note(
        &mut self,
        numbers: &mut Map<(bool, Vec<usize>), (usize, After)>,
        at: Position,
        owners: Vec<usize>,
        example: impl FnOnce() -> Vec<u8>,
    ) {
        match numbers.entry((at.is_unusual, owners)) {
            Entry::Vacant(entry) => {
                self.found.push(Class { example: example(), owners: entry.key().1.clone() });
                entry.insert((self.found.len() - 1, at.after));
            }
            Entry::Occupied(mut entry) if entry.get().1 != After::Text && at.after == After::Text => {
                entry.get_mut().1 = After::Text;
                self.found[entry.get().0].example = example();
            }
            Entry::Occupied(_) => {}
        }
    }
}
