//! Asks the candidate policy about each record, and folds the results.

use std::collections::{BTreeMap, HashMap, HashSet};

use ipnet::IpNet;
use outgate_policy::{Executable, Grant, Integrity};

use super::record::{Line, Record};
use crate::trial::{Answer, Decision, Judge, Open, Question, Step};

/// These bound the memory that a log of any length takes.
const MAX_REMEMBERED: usize = 50_000;
const MAX_ROWS: usize = 10_000;
/// A record with more text than this is not remembered, and each part of a row is cut to it.
const MAX_TEXT_BYTES: usize = 1024;
/// A record's path is cut to this many bytes, or up to three fewer.
const CUT_PATH_BYTES: usize = 512;

/// Records that differ in nothing that is shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// `None` if the record does not say enough.
    pub now: Option<Decision>,
    pub was: Decision,
    pub to: String,
    pub program: Option<String>,
    pub request: Option<String>,
    /// The candidate's rule or reason, or else what the record lacks.
    pub ground: String,
}

#[derive(Clone)]
enum Finding {
    Same,
    /// The same, if the log holds the requests of this connection too.
    SameIfInspected(Row),
    Other(Row),
}

#[derive(Default)]
pub struct Totals {
    pub unchanged: usize,
    pub changed: usize,
    pub undecided: usize,
    pub outside: usize,
    pub damaged: usize,
    /// The changed and undecided records that found no room in a row.
    pub unlisted: usize,
}

pub struct Tally<'j> {
    judge: &'j Judge,
    totals: Totals,
    rows: BTreeMap<Row, usize>,
    remembered: HashMap<Record, Finding>,
    /// Connections that the candidate inspects, and the programs and destinations that have recorded requests.
    inspected: BTreeMap<Row, usize>,
    with_requests: HashSet<(Option<String>, String)>,
    used: HashSet<usize>,
}

pub struct Replayed {
    pub totals: Totals,
    /// Changes first, and the most frequent of a kind first.
    pub rows: Vec<(Row, usize)>,
    /// The endpoints that no record's program, host and port match.
    pub unused: Vec<Grant>,
}

impl<'j> Tally<'j> {
    pub fn new(judge: &'j Judge) -> Self {
        Self {
            judge,
            totals: Totals::default(),
            rows: BTreeMap::new(),
            remembered: HashMap::new(),
            inspected: BTreeMap::new(),
            with_requests: HashSet::new(),
            used: HashSet::new(),
        }
    }

    pub fn add(&mut self, line: Line) {
        let record = match line {
            Line::Record(record) => record,
            Line::Outside => return self.totals.outside += 1,
            Line::Damaged => return self.totals.damaged += 1,
        };
        let finding = self.remembered.get(&record).cloned().unwrap_or_else(|| {
            let finding = self.examine(&record);
            if self.remembered.len() == MAX_REMEMBERED {
                self.remembered.clear();
            }
            if record.text_bytes() <= MAX_TEXT_BYTES {
                self.remembered.insert(record, finding.clone());
            }
            finding
        });
        match finding {
            Finding::Same => self.totals.unchanged += 1,
            Finding::SameIfInspected(row) if self.inspected.len() < MAX_REMEMBERED => {
                *self.inspected.entry(row).or_default() += 1
            }
            Finding::SameIfInspected(row) | Finding::Other(row) => self.count(row, 1),
        }
    }

    pub fn finish(mut self) -> Replayed {
        for (row, number) in std::mem::take(&mut self.inspected) {
            match self.with_requests.contains(&(row.program.clone(), row.to.clone())) {
                true => self.totals.unchanged += number,
                false => self.count(row, number),
            }
        }
        let mut rows: Vec<_> = self.rows.into_iter().collect();
        rows.sort_by_key(|(row, number)| std::cmp::Reverse((row.now, *number)));
        let unused = self.judge.policy.grants().filter(|grant| !self.used.contains(&grant.id()));
        Replayed { totals: self.totals, rows, unused: unused.cloned().collect() }
    }

    fn count(&mut self, row: Row, number: usize) {
        *if row.now.is_some() { &mut self.totals.changed } else { &mut self.totals.undecided } += number;
        if self.rows.len() < MAX_ROWS || self.rows.contains_key(&row) {
            *self.rows.entry(row).or_default() += number;
        } else {
            self.totals.unlisted += number;
        }
    }

    fn examine(&mut self, record: &Record) -> Finding {
        let program = record.lineage.first().map(|path| cut(path.display().to_string()));
        let request = record.request.as_ref().map(|request| {
            let call = request.call.as_ref().map(|call| format!(" ({call})")).unwrap_or_default();
            cut(format!("{} {}{call}", request.method, request.path))
        });
        let to = record.to.to_string();
        if request.is_some() && self.with_requests.len() < MAX_REMEMBERED {
            self.with_requests.insert((program.clone(), to.clone()));
        }
        let row = |now, ground| Row { now, was: record.decision, to, program, request, ground };

        let executable =
            |path: &std::path::PathBuf| Executable { path: path.clone(), integrity: Integrity::Fixed };
        let lineage: Vec<_> = record.lineage.iter().map(executable).collect();
        let own: Vec<IpNet> = record.ip.filter(|_| record.is_private).map(IpNet::from).into_iter().collect();
        let matching = self.judge.policy.grants_for(&record.to);
        self.used.extend(matching.iter().filter(|grant| grant.admits_program(&lineage)).map(Grant::id));
        let (answer, is_inspected) =
            match self.judge.ask(&Question { to: &record.to, lineage: Some(&lineage), own: &own }) {
                Step::Decided(answer) => (Ok(*answer), false),
                Step::Open(open) => (decide(&open, record), open.permit.has_request_rules()),
            };
        let answer = match answer {
            Ok(answer) => answer,
            Err(lack) => return Finding::Other(row(None, lack)),
        };
        match answer.decision() {
            Decision::Allowed | Decision::Audited if record.has_other_cause => {
                Finding::Other(row(None, "it was refused for something that the record does not hold".into()))
            }
            now if now != record.decision => Finding::Other(row(Some(now), answer.ground())),
            Decision::Allowed if is_inspected && record.request.is_none() => Finding::SameIfInspected(row(
                None,
                "the candidate has request rules here, and the log has none of the requests".into(),
            )),
            _ => Finding::Same,
        }
    }
}

fn cut(text: String) -> String {
    match text.len() > MAX_TEXT_BYTES {
        true => format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]),
        false => text,
    }
}

/// The error says why the record does not settle it.
fn decide(open: &Open, record: &Record) -> Result<Answer, String> {
    let sample = record.request.as_ref().filter(|_| open.permit.is_inspected()).map(|request| {
        let is_cut = request.path.len() + 3 >= CUT_PATH_BYTES && open.permit.has_request_rules();
        let whole = if is_cut { Err("the whole of its path") } else { Ok(&request.path) };
        open.permit.rebuild(&request.method, whole?, request.call.as_deref())
    });
    let known = Vec::from_iter(record.ip);
    let answers = open.possible_answers(sample.as_ref().and_then(|sample| sample.as_ref().ok()), &known);
    let mut answers = answers.ok_or("the record has no address, which guardrails may judge")?;
    if answers.windows(2).any(|pair| pair[0].decision() != pair[1].decision()) {
        return Err("the record has no address, and the candidate allows only some".into());
    }
    let answer = answers.pop().ok_or("the record has no address")?;
    match sample {
        Some(Err(lack)) if answer.refusal.is_none() => {
            Err(format!("the record lacks {lack}, which the candidate judges"))
        }
        _ => Ok(answer),
    }
}
