//! Typed readers. Each reports what is wrong and returns what it can, so that one pass finds every fault.

use std::ops::RangeInclusive;

use super::schema::{CASE, Section, home_of};
use super::{Entry, Node, Value};
use crate::diagnostic::{Report, Span};
use crate::text::{list, nearest, quoted};

/// A closed mapping. A misspelt key stands in for the right one, which spares the user follow-on errors.
pub(crate) struct Fields<'n> {
    pub span: Span,
    section: &'static Section,
    entries: Vec<(&'static str, &'n Entry<'n>)>,
}

impl<'n> Node<'n> {
    /// Null, or an empty string, list or mapping.
    pub fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Text(text) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn text(&self, report: &mut Report) -> Option<&str> {
        let fix = match &self.value {
            Value::Text(text) => return Some(text),
            Value::Null => "write a value; a lone `~` needs quotes",
            _ => "write a single value, in quotes if it starts with a bracket or holds `: `",
        };
        self.mismatch("text", fix, report);
        None
    }

    pub fn items(&self, report: &mut Report) -> &[Node<'n>] {
        if let Value::List(items) = &self.value {
            return items;
        }
        self.mismatch("a list", "start each item with `- `, or put the items in `[` and `]`", report);
        &[]
    }

    /// The entries of an open mapping.
    pub fn entries(&self, report: &mut Report) -> &[Entry<'n>] {
        if let Value::Map(entries) = &self.value {
            return entries;
        }
        self.mismatch(
            "a mapping",
            "give each entry a key of its own, as `key: ...` with no `- ` in front",
            report,
        );
        &[]
    }

    pub fn fields(&'n self, section: &'static Section, report: &mut Report) -> Option<Fields<'n>> {
        let Value::Map(written) = &self.value else {
            let fix = format!(
                "{} takes `key: value` pairs; its keys include {}",
                section.name,
                options(section.keys.iter().copied().take(6))
            );
            self.mismatch("a mapping", &fix, report);
            return None;
        };
        let mut entries = Vec::with_capacity(written.len().min(section.keys.len()));
        let mut unknown = Vec::new();
        for entry in written.iter() {
            match section.keys.iter().find(|key| **key == entry.key) {
                Some(key) => entries.push((*key, entry)),
                None => unknown.push(entry),
            }
        }
        entries.extend(
            unknown.into_iter().filter_map(|entry| Some((unknown_key(entry, section, report)?, entry))),
        );
        Some(Fields { span: self.span, section, entries })
    }

    /// One of a few words, in any letter case. After reporting a misspelling, returns the nearest.
    pub fn choice(&self, words: &[&'static str], report: &mut Report) -> Option<&'static str> {
        let text = self.text(report)?;
        if let Some(word) = words.iter().find(|word| word.eq_ignore_ascii_case(text)) {
            return Some(word);
        }
        let guess = if report.is_full() { None } else { nearest(text, words.iter().copied()) };
        let fix = match guess {
            Some(word) => format!("did you mean `{word}`?"),
            None => format!("write one of {}", options(words.iter().copied())),
        };
        report.error(self.span, format!("unknown value {}", quoted(text)), fix);
        guess
    }

    pub fn integer<T: TryFrom<i64>>(
        &self,
        what: &str,
        range: RangeInclusive<i64>,
        report: &mut Report,
    ) -> Option<T> {
        let text = self.text(report)?;
        let number = text.parse().ok().filter(|number| range.contains(number));
        if number.is_none() {
            let fix = format!("write a whole number from {} to {}", range.start(), range.end());
            report.error(self.span, format!("{} is not {what}", quoted(text)), fix);
        }
        number?.try_into().ok()
    }

    fn mismatch(&self, expected: &str, fix: &str, report: &mut Report) {
        let found = match &self.value {
            Value::Null => "nothing".into(),
            Value::Text(text) => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        report.error(self.span, format!("expected {expected}, found {found}"), fix);
    }
}

impl<'n> Fields<'n> {
    /// The entry, even if it has no value.
    pub fn entry(&self, key: &str) -> Option<&'n Entry<'n>> {
        debug_assert!(self.section.keys.contains(&key), "{key} is no key of {}", self.section.name);
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, entry)| *entry)
    }

    pub fn has_only(&self, keys: &[&str]) -> bool {
        self.entries.iter().all(|(name, _)| keys.contains(name))
    }

    /// The value. Null and the empty string count as absent.
    pub fn get(&self, key: &str) -> Option<&'n Node<'n>> {
        let value = &self.entry(key)?.value;
        (matches!(value.value, Value::List(_) | Value::Map(_)) || !value.is_empty()).then_some(value)
    }

    /// Where the key is, unless its value is one that equals leaving it out: empty, zero or false.
    pub fn used(&self, key: &str) -> Option<Span> {
        let entry = self.entry(key)?;
        let is_default = matches!(&entry.value.value, Value::Text(text) if text == "0" || text.eq_ignore_ascii_case("false"));
        (!entry.value.is_empty() && !is_default).then_some(entry.key_span)
    }

    pub fn require(&self, key: &str, example: &str, report: &mut Report) -> Option<&'n Node<'n>> {
        let value = self.get(key);
        if value.is_none() {
            report.error(
                self.span,
                format!("{} needs `{key}`", self.section.name),
                format!("add it, as in `{key}: {example}`"),
            );
        }
        value
    }

    pub fn text(&self, key: &str, report: &mut Report) -> Option<&'n str> {
        self.get(key)?.text(report)
    }

    pub fn items(&self, key: &str, report: &mut Report) -> &'n [Node<'n>] {
        self.get(key).map_or(&[], |node| node.items(report))
    }

    pub fn entries(&self, key: &str, report: &mut Report) -> &'n [Entry<'n>] {
        self.get(key).map_or(&[], |node| node.entries(report))
    }

    pub fn fields(&self, key: &str, section: &'static Section, report: &mut Report) -> Option<Fields<'n>> {
        self.get(key)?.fields(section, report)
    }

    pub fn choice(&self, key: &str, words: &[&'static str], report: &mut Report) -> Option<&'static str> {
        self.get(key)?.choice(words, report)
    }

    /// A flag left blank is an error: reading `advisor_proposed:` as false would declare the endpoint.
    pub fn flag(&self, key: &str, report: &mut Report) -> Option<bool> {
        let entry = self.entry(key)?;
        if entry.value.is_empty() {
            report.error(entry.key_span, format!("`{key}` has no value"), "write `true` or `false`");
            return None;
        }
        Some(entry.value.choice(&["true", "false"], report)? == "true")
    }
}

/// Reports the key, and returns the one that was probably meant.
fn unknown_key(entry: &Entry, section: &Section, report: &mut Report) -> Option<&'static str> {
    if report.is_full() {
        report.error(entry.key_span, "", "");
        return None;
    }
    let home = home_of(&entry.key).filter(|_| section.name != CASE.name);
    let guess = nearest(&entry.key, section.keys.iter().copied()).filter(|_| home.is_none());
    let fix = match (guess, home) {
        (Some(key), _) => format!("did you mean `{key}`?"),
        (None, Some(home)) => format!("`{}` belongs in {home}; check the nesting and indentation", entry.key),
        (None, None) => format!("remove it, or use one of {}", options(section.keys.iter().copied())),
    };
    report.error(entry.key_span, format!("unknown key {} in {}", quoted(&entry.key), section.name), fix);
    guess
}

fn options<'w>(words: impl Iterator<Item = &'w str>) -> String {
    list(words.map(quoted), 12)
}
