//! Sorts the processes that may connect to a destination by the grants that they get.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::facts::{Meanings, Numbers};
use super::{NEW, OLD};
use crate::classes::{Budget, Class, Classes, Language, Pattern, Sorter};
use crate::grant::Grant;
use crate::hash::{Map, Set};
use crate::program::Binary;

const STEPS: i64 = 30_000_000;
const MAX_FAMILIES: usize = 512;

/// Processes that get grants with the same meaning.
#[derive(Clone, Default)]
pub(super) struct Group {
    /// The entries of `binaries` that they match. Empty for those that only `/**` matches.
    pub labels: Vec<String>,
    /// One such process, and then its ancestors.
    pub lineage: Vec<PathBuf>,
    /// The positions of its grants on each side, leaving out those for every program and those that repeat another.
    own: [BTreeSet<usize>; 2],
}

pub(super) struct Programs<'g> {
    /// The grants for the destination, in the order of their rules.
    grants: &'g [Vec<Grant>; 2],
    /// The positions of those for every program.
    common: [BTreeSet<usize>; 2],
    /// For the meaning of each grant, a number that is unique if the order of the rules matters.
    meanings: [Vec<(u32, usize)>; 2],
    pub singles: Vec<Group>,
    pub is_complete: bool,
    /// Endpoints tie for the lead, and their order matters.
    pub has_ties: bool,
}

impl<'g> Programs<'g> {
    pub fn new(grants: &'g [Vec<Grant>; 2], meanings: &Meanings, sorter: &mut Sorter) -> Self {
        let has_ties = grants.iter().any(|side| !meanings.ties(side.iter()).is_empty());
        let numbers = grants.each_ref().map(|side| {
            let number = |(at, grant)| (meanings.of(grant).behaviour, if has_ties { at } else { 0 });
            side.iter().enumerate().map(number).collect()
        });
        let mut common = [BTreeSet::new(), BTreeSet::new()];
        let mut binaries: Vec<(&Binary, [Vec<usize>; 2])> = Vec::new();
        let mut owners = Numbers::default();
        for (side, grants) in grants.iter().enumerate() {
            for (position, grant) in grants.iter().enumerate() {
                if grant.is_for_every_program() {
                    common[side].insert(position);
                    continue;
                }
                for binary in &grant.0.rule.binaries {
                    let owner = owners.of(binary) as usize;
                    if owner == binaries.len() {
                        binaries.push((binary, Default::default()));
                    }
                    binaries[owner].1[side].push(position);
                }
            }
        }
        let classes = classes(binaries.iter().map(|(binary, _)| *binary), sorter);
        let mut programs = Self {
            grants,
            common,
            meanings: numbers,
            singles: Vec::new(),
            is_complete: classes.is_complete,
            has_ties,
        };
        programs.common = programs.without_repeats(programs.common.clone());

        let mut groups = Map::from_iter([(programs.key(&Default::default()), 0)]);
        programs.singles.push(Group::default());
        for Class { example, owners } in classes.found.into_iter().filter(|class| !class.owners.is_empty()) {
            let positions =
                |side: usize| owners.iter().flat_map(|&it| binaries[it].1[side].clone()).collect();
            let own = programs.without_repeats([OLD, NEW].map(positions));
            let group = *groups.entry(programs.key(&own)).or_insert(programs.singles.len());
            if group == programs.singles.len() {
                let lineage = vec![OsString::from_vec(example).into()];
                programs.singles.push(Group { labels: Vec::new(), lineage, own });
            }
            let labels = owners.iter().map(|&owner| label(binaries[owner].0));
            programs.singles[group]
                .labels
                .extend(labels.max_by_key(|label| (!label.contains('*'), label.len())));
        }
        programs
    }

    /// The grants that a process of the group gets on each side.
    pub fn grants(&self, group: &Group) -> [Vec<&'g Grant>; 2] {
        [OLD, NEW]
            .map(|side| self.common[side].union(&group.own[side]).map(|&it| &self.grants[side][it]).collect())
    }

    pub fn is_changed(&self, group: &Group) -> bool {
        let [old, new] = self.key(&[OLD, NEW].map(|side| &self.common[side] | &group.own[side]));
        old != new
    }

    /// A process gets the grants of its ancestors too, and with them their restrictions. These are the mixtures,
    /// and whether they are all.
    pub fn families(&self, are_all_changed: bool) -> (Vec<Group>, bool) {
        let restricts = |grant: &Grant| grant.is_inspected() || grant.0.skips_tls;
        // Where one side grants nothing, a mixture gains or loses no more than its members do.
        if self.grants.iter().any(Vec::is_empty) || !self.grants.iter().flatten().any(restricts) {
            return (Vec::new(), true);
        }
        let mut seen: Set<_> = self.singles.iter().map(|group| self.key(&group.own)).collect();
        let mut all: Vec<Group> = self
            .singles
            .iter()
            .skip(1)
            .filter(|it| are_all_changed || self.is_changed(it))
            .cloned()
            .collect();
        let (seeds, mut next, mut tries) = (all.len(), 0, 0);
        while next < all.len() {
            for single in &self.singles[1..] {
                tries += 1;
                if all.len() - seeds >= MAX_FAMILIES || tries > 20 * MAX_FAMILIES {
                    return (all.split_off(seeds), false);
                }
                let own =
                    self.without_repeats([OLD, NEW].map(|side| &all[next].own[side] | &single.own[side]));
                if seen.insert(self.key(&own)) {
                    let labels = vec![format!("{} together with {}", all[next].labels[0], single.labels[0])];
                    all.push(Group {
                        labels,
                        lineage: [&all[next].lineage[..], &single.lineage].concat(),
                        own,
                    });
                }
            }
            next += 1;
        }
        (all.split_off(seeds), true)
    }

    fn key(&self, positions: &[BTreeSet<usize>; 2]) -> [BTreeSet<(u32, usize)>; 2] {
        [OLD, NEW].map(|side| positions[side].iter().map(|&position| self.meanings[side][position]).collect())
    }

    fn without_repeats(&self, mut positions: [BTreeSet<usize>; 2]) -> [BTreeSet<usize>; 2] {
        for (side, positions) in positions.iter_mut().enumerate() {
            let mut seen = Set::default();
            positions.retain(|&position| seen.insert(self.meanings[side][position]));
        }
        positions
    }
}

fn classes<'b>(binaries: impl Iterator<Item = &'b Binary>, sorter: &mut Sorter) -> Classes {
    let mut exact: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
    let mut patterns = Vec::new();
    for (owner, binary) in binaries.enumerate() {
        match binary {
            Binary::Every => {}
            Binary::Exact { paths, .. } => paths
                .iter()
                .for_each(|path| exact.entry(path.as_os_str().as_bytes()).or_default().push(owner)),
            Binary::Glob { directories, rest } => {
                for directory in directories.iter().map(|directory| directory.as_os_str().as_bytes()) {
                    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
                    patterns.extend(sorter.pattern(owner, rest).map(|pattern| pattern.after(directory)));
                }
            }
        }
    }
    if patterns.is_empty() {
        let found = exact.into_iter().map(|(path, owners)| Class { example: path.into(), owners }).collect();
        return Classes { found, is_complete: true };
    }
    let literals =
        exact.iter().flat_map(|(path, owners)| owners.iter().map(|&it| Pattern::literal(it, path)));
    patterns.extend(literals);
    sorter.classes(Language::File, &patterns, None, &mut Budget(STEPS))
}

fn label(binary: &Binary) -> String {
    match binary {
        Binary::Every => "/**".into(),
        Binary::Exact { paths, .. } => paths[0].display().to_string(),
        Binary::Glob { directories, rest } => {
            format!("{}{}", directories[0].display().to_string().trim_end_matches('/'), rest.pattern())
        }
    }
}
