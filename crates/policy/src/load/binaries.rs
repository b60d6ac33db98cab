//! Reads the entries of `binaries`, and ties each to what is on the machine.

use std::collections::HashMap;
use std::path::PathBuf;

use super::globs::check_glob;
use super::sandbox::{absolute, path_text};
use crate::diagnostic::{Report, Span};
use crate::glob::{Glob, SPECIAL, Style, literal_glob, unescape};
use crate::grant::Rule;
use crate::program::{Binary, Machine, ProgramFile};
use crate::rules::Effect;
use crate::text::{quoted, quoted_path};
use crate::yaml::{Node, schema};

/// Remembers the machine's answers.
pub(super) struct Programs<'m> {
    machine: &'m dyn Machine,
    pub are_ignored: bool,
    pub preset: Option<&'static str>,
    files: HashMap<PathBuf, ProgramFile>,
    directories: HashMap<PathBuf, Option<PathBuf>>,
}

/// The entry of `binaries` that matches this absolute path and no other.
pub fn literal_program(path: &str) -> String {
    // Only a star makes an entry a glob.
    if path.contains('*') { literal_glob(path) } else { path.into() }
}

impl<'m> Programs<'m> {
    pub fn new(machine: &'m dyn Machine) -> Self {
        Self { machine, are_ignored: false, preset: None, files: HashMap::new(), directories: HashMap::new() }
    }

    pub fn rule(&mut self, key: &str, entries: &[Node], report: &mut Report) -> Rule {
        if self.are_ignored {
            return Rule { preset: self.preset, ..Rule::for_every_program(key) };
        }
        let mut rule =
            Rule { key: key.into(), preset: self.preset, written: Vec::new(), binaries: Vec::new() };
        for entry in entries {
            let Some(node) = path_node(entry, report) else { continue };
            let Some(written) = node.text(report) else { continue };
            let literal = written.contains('*').then(|| unescape(written)).flatten();
            let Some(text) = path_text(literal.as_deref().unwrap_or(written), node.span, report) else {
                continue;
            };
            rule.written.push(written.into());
            rule.binaries.extend(match text {
                "/**" | "**" if literal.is_none() => Some(Binary::Every),
                _ if text.ends_with('/') => {
                    let fix = "add `**` to cover every program below the directory";
                    report.warn(
                        node.span,
                        format!("{} is a directory, so it never matches", quoted(text)),
                        fix,
                    );
                    None
                }
                _ if literal.is_none() && text.contains('*') => self.glob(text, node.span, report),
                _ => self.exact(text, node.span, report),
            });
        }
        rule
    }

    fn exact(&mut self, text: &str, span: Span, report: &mut Report) -> Option<Binary> {
        let path = absolute(text, self.machine.home())
            .map_err(|fault| never_matches(text, fault, span, report))
            .ok()?;
        match self.files.entry(path.clone()).or_insert_with(|| self.machine.program(&path)) {
            ProgramFile::Missing => Some(Binary::Exact { paths: vec![path], id: None }),
            ProgramFile::Native { real, id } => {
                Some(Binary::Exact { paths: spellings(path, Some(real)), id: Some(*id) })
            }
            ProgramFile::Script { interpreter } => {
                let message = format!(
                    "{} is a script, so it never matches: the program that connects is its interpreter",
                    quoted(text)
                );
                let fix = format!(
                    "list {} instead, if every script that it runs may use this rule",
                    quoted_path(interpreter)
                );
                report.warn(span, message, fix);
                None
            }
        }
    }

    fn glob(&mut self, text: &str, span: Span, report: &mut Report) -> Option<Binary> {
        if !check_glob(text, span, Effect::Allow, report) {
            return None;
        }
        // `**/name` starts at the root like any other path.
        let rooted = if text.starts_with("**/") { format!("/{text}") } else { text.into() };
        let slash = rooted.split(SPECIAL).next().and_then(|literal| literal.rfind('/'));
        let (directory, rest) = slash.map_or(("", ""), |slash| (&rooted[..=slash], &rooted[slash..]));
        let directory = absolute(directory, self.machine.home())
            .map_err(|fault| never_matches(text, fault, span, report))
            .ok()?;
        let real = self
            .directories
            .entry(directory.clone())
            .or_insert_with(|| self.machine.real_directory(&directory));
        Some(Binary::Glob {
            directories: spellings(directory, real.as_ref()),
            rest: Glob::new(rest, Style::PATH),
        })
    }
}

/// An entry is a bare path, or a mapping that holds one.
fn path_node<'n>(entry: &'n Node, report: &mut Report) -> Option<&'n Node<'n>> {
    if !entry.is_mapping() {
        return Some(entry);
    }
    let fields = entry.fields(&schema::BINARY, report)?;
    fields.flag("harness", report);
    fields.require("path", "/usr/bin/curl", report)
}

fn spellings(written: PathBuf, real: Option<&PathBuf>) -> Vec<PathBuf> {
    let real = real.filter(|real| **real != written).cloned();
    [written].into_iter().chain(real).collect()
}

fn never_matches(text: &str, fault: &str, span: Span, report: &mut Report) {
    let fix = "write the program's full path, as `command -v` prints it, or `/**` for every program";
    report.warn(span, format!("{} {fault}, so it never matches", quoted(text)), fix);
}
