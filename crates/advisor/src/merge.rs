//! Adds rules to a policy's text. It only inserts, so comments, order and line ends stay as they are.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use granit_parser::{Event, Parser};
use outgate_policy::{Loader, Policy};
use serde_json::{Value, json};

use crate::proposal::NoMachine;
use crate::{Keys, yaml};

const SECTION: &str = "network_policies";

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("it has errors, which `outgate check` shows")]
    Invalid,
    #[error("its layout leaves no place for new rules. Write `{SECTION}` as a plain mapping")]
    Layout,
}

/// Rules whose key is there already are left out. Blank text counts as a policy with no rules.
pub fn merge(text: &str, rules: &[(String, Value)]) -> Result<String, MergeError> {
    if text.trim().is_empty() {
        return Ok(yaml::policy(rules));
    }
    let (mark, body) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
    let before = load(body).ok_or(MergeError::Invalid)?;
    let outline = Outline::of(body).ok_or(MergeError::Layout)?;
    let new: Keys = rules.iter().filter(|(key, _)| !outline.keys.contains(key)).cloned().collect();
    if new.is_empty() {
        return Ok(text.to_owned());
    }
    let expected = before.rule_count() + new.len();
    let (place, mut insertion) = outline.insertion(body, new);
    if body.contains("\r\n") {
        insertion = insertion.replace('\n', "\r\n");
    }
    let merged = [&body[..place.start], &insertion, &body[place.end..]].concat();
    match load(&merged) {
        Some(after) if after.rule_count() == expected => Ok(mark.to_owned() + &merged),
        _ => Err(MergeError::Layout),
    }
}

fn load(text: &str) -> Option<Policy> {
    let mut loader = Loader::new(&NoMachine);
    loader.add_file("policy", text.as_bytes());
    loader.finish().policy
}

/// Where the parts of a policy are, in bytes.
#[derive(Default)]
struct Outline {
    /// The top mapping, from its first byte to the start of whatever closes it.
    top: Range<usize>,
    /// The end of the section's key.
    section: Option<usize>,
    /// The section's value: for a mapping, up to whatever closes it.
    value: Range<usize>,
    first_key: Option<usize>,
    keys: Vec<String>,
}

impl Outline {
    fn of(text: &str) -> Option<Outline> {
        let mut outline = Outline::default();
        // For each open collection, how many children it has had. In a mapping, even ones are keys.
        let mut open: Vec<usize> = Vec::new();
        let mut is_inside = false;
        for event in Parser::new_from_str(text) {
            let (event, span) = event.ok()?;
            let place = span.byte_range()?;
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                open.pop();
                match open.len() {
                    0 => outline.top.end = place.start,
                    1 if is_inside => outline.value.end = place.start,
                    _ => {}
                }
            }
            if !event.is_node() {
                continue;
            }
            let key = match &event {
                Event::Scalar { value, .. } if open.last().is_some_and(|children| children % 2 == 0) => {
                    Some(value)
                }
                _ => None,
            };
            match (open.len(), key) {
                (0, _) => outline = Outline { top: place, ..Outline::default() },
                (1, Some(key)) => {
                    is_inside = key == SECTION;
                    outline.section = outline.section.or(is_inside.then_some(place.end));
                }
                (1, None) if is_inside => outline.value = place,
                (2, Some(key)) if is_inside => {
                    outline.first_key.get_or_insert(place.start);
                    outline.keys.push(key.to_string());
                }
                _ => {}
            }
            open.last_mut().into_iter().for_each(|children| *children += 1);
            if matches!(event, Event::MappingStart { .. } | Event::SequenceStart { .. }) {
                open.push(0);
            }
        }
        Some(outline)
    }

    /// The bytes to replace, and with what.
    fn insertion(&self, text: &str, rules: Keys) -> (Range<usize>, String) {
        let is_flow = |at: usize| text[at..].starts_with('{');
        let in_flow = |at: usize, entries: Value, more: &str| {
            let entries = yaml::flow(&entries);
            (at + 1..at + 1, format!("{}{more}", &entries[1..entries.len() - 1]))
        };
        let in_block = |end: usize, indent: usize, entries: Value| {
            let at = after_last_content(text, end);
            let lines: String =
                yaml::document(&entries).lines().map(|line| format!("{:indent$}{line}\n", "")).collect();
            (at..at, if text[..at].ends_with('\n') { lines } else { format!("\n{lines}") })
        };
        match (self.section, self.first_key) {
            (None, _) if is_flow(self.top.start) => in_flow(self.top.start, json!({SECTION: rules}), ", "),
            (None, _) => in_block(self.top.end, column(text, self.top.start), json!({SECTION: rules})),
            (_, Some(_)) if is_flow(self.value.start) => in_flow(self.value.start, rules.into(), ", "),
            (_, Some(first)) => in_block(self.value.end, column(text, first), rules.into()),
            (Some(key_end), None) => {
                let colon = text[key_end..].find(':').map_or(key_end, |colon| key_end + colon + 1);
                // The value is `{}`, a spelling of null, or nothing at all.
                let end = (self.value.end + usize::from(is_flow(self.value.start))).max(colon);
                if is_flow(self.top.start) {
                    return (colon..end, format!(" {}", yaml::flow(&rules.into())));
                }
                let rest = &text[end..end + text[end..].find(['\r', '\n']).unwrap_or(text.len() - end)];
                let indent = column(text, self.top.start) + 2;
                let lines: String = yaml::document(&rules.into())
                    .lines()
                    .map(|line| format!("\n{:indent$}{line}", ""))
                    .collect();
                (colon..end + rest.len(), format!("{rest}{lines}"))
            }
        }
    }
}

fn column(text: &str, at: usize) -> usize {
    at - text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Steps back from `end` over the blank lines and comments that belong to what follows.
fn after_last_content(text: &str, end: usize) -> usize {
    let lines = text[..end].split_inclusive('\n').rev();
    end - lines
        .take_while(|line| line.trim().is_empty() || line.starts_with('#'))
        .map(str::len)
        .sum::<usize>()
}

/// Gives a file new contents, whole or not at all, keeping its owner and mode and any link to it.
pub fn replace_file(path: &Path, contents: &str) -> io::Result<()> {
    let real = fs::canonicalize(path)?;
    let directory = real.parent().unwrap_or(&real);
    let (old, mut draft) = (fs::metadata(&real)?, tempfile::NamedTempFile::new_in(directory)?);
    draft.write_all(contents.as_bytes())?;
    let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
    draft.as_file().set_permissions(old.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(&real)?;
    fs::File::open(directory)?.sync_all()
}
