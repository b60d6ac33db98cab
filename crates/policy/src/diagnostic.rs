//! Errors and warnings, each with the line that caused it and the fix.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::text::inert;

const MAX_ERRORS: usize = 50;
const MAX_WARNINGS: usize = 20;
const MAX_MESSAGE_BYTES: usize = 1200;
/// How much of a line is quoted before, inside and after the marked part.
const CONTEXT_BYTES: usize = 80;

/// An error or a warning. It displays as several lines of plain, printable text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    is_error: bool,
    message: String,
    fix: String,
    excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    file: String,
    line: usize,
    column: usize,
    text: String,
    marked: Range<usize>,
}

/// A range of bytes in a file, and the line on which it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
    pub line: u32,
}

/// Collects the diagnostics of one file, up to a limit.
pub(crate) struct Report<'s> {
    file: &'s str,
    source: &'s str,
    kept: Vec<(Span, Diagnostic)>,
    errors: usize,
    warnings: usize,
}

impl Diagnostic {
    pub(crate) fn new(is_error: bool, message: &str, fix: &str) -> Self {
        Self {
            is_error,
            message: inert(message, MAX_MESSAGE_BYTES),
            fix: inert(fix, MAX_MESSAGE_BYTES),
            excerpt: None,
        }
    }

    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it, in one line.
    pub fn fix(&self) -> &str {
        &self.fix
    }

    /// The file, and the line and column counted from 1.
    pub fn location(&self) -> Option<(&str, usize, usize)> {
        self.excerpt.as_ref().map(|excerpt| (excerpt.file.as_str(), excerpt.line, excerpt.column))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let title = Group::with_title(level.primary_title(&self.message));
        let render = |group: Group| {
            Renderer::plain()
                .term_width(8 * CONTEXT_BYTES)
                .render(&[group.element(Level::HELP.message(&self.fix))])
        };
        let Some(Excerpt { file, line, column, text, marked }) = &self.excerpt else {
            return f.write_str(&render(title));
        };
        let snippet = Snippet::source(text)
            .path(file)
            .line_start(*line)
            .annotation(AnnotationKind::Primary.span(marked.clone()));
        // The renderer counts the column in the quoted text, which may be cut or escaped.
        let place = |column| format!("--> {file}:{line}:{column}\n");
        let counted = text[..marked.start].chars().count() + 1;
        f.write_str(&render(title.element(snippet)).replacen(&place(counted), &place(*column), 1))
    }
}

impl Excerpt {
    fn new(file: &str, source: &str, span: Span) -> Self {
        let (before, rest) = source.split_at(source.floor_char_boundary(span.start as usize));
        let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let rest = rest.split(['\n', '\r']).next().unwrap_or_default();
        let (marked, after) =
            rest.split_at(rest.floor_char_boundary(span.end.saturating_sub(span.start) as usize));

        let skipped = before.floor_char_boundary(before.len().saturating_sub(CONTEXT_BYTES));
        let mut text = String::from(if skipped > 0 { "..." } else { "" });
        text += &inert(&before[skipped..], 2 * CONTEXT_BYTES);
        let start = text.len();
        text += &inert(marked, CONTEXT_BYTES);
        let marked = start..text.len();
        text += &inert(after, CONTEXT_BYTES);
        Self { file: file.into(), line: span.line as usize, column: before.chars().count() + 1, text, marked }
    }
}

impl Span {
    /// The place that follows `text`, which is the start of a file.
    pub fn after(text: &str) -> Self {
        Self { start: text.len() as u32, end: text.len() as u32, line: text.matches('\n').count() as u32 + 1 }
    }
}

impl<'s> Report<'s> {
    pub fn new(file: &'s str, source: &'s str) -> Self {
        Self { file, source, kept: Vec::new(), errors: 0, warnings: 0 }
    }

    pub fn error(&mut self, span: Span, message: impl AsRef<str>, fix: impl AsRef<str>) {
        let repeated = self.errors < MAX_ERRORS
            && !self.keep(span, Diagnostic::new(true, message.as_ref(), fix.as_ref()));
        self.errors += usize::from(!repeated);
    }

    pub fn warn(&mut self, span: Span, message: impl AsRef<str>, fix: impl AsRef<str>) {
        let repeated = self.warnings < MAX_WARNINGS
            && !self.keep(span, Diagnostic::new(false, message.as_ref(), fix.as_ref()));
        self.warnings += usize::from(!repeated);
    }

    /// An error that takes the place of the others on its line, and that no number of others may crowd out.
    pub fn cause(&mut self, span: Span, message: impl AsRef<str>, fix: impl AsRef<str>) {
        self.kept.retain(|(other, diagnostic)| other.line != span.line || !diagnostic.is_error);
        self.keep(span, Diagnostic::new(true, message.as_ref(), fix.as_ref()));
    }

    /// A warning that no number of others may crowd out.
    pub fn warn_always(&mut self, span: Span, message: impl AsRef<str>, fix: impl AsRef<str>) {
        self.keep(span, Diagnostic::new(false, message.as_ref(), fix.as_ref()));
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Whether further errors are only counted, so that a suggestion is wasted work.
    pub fn is_full(&self) -> bool {
        self.errors >= MAX_ERRORS
    }

    /// `file:line`
    pub fn place(&self, span: Span) -> String {
        format!("{}:{}", self.file, span.line)
    }

    /// The diagnostics in the order of the file, then a count of those left out.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.kept.sort_by_key(|(span, _)| span.start);
        let file = self.file;
        let left_out = [
            (true, "error", self.errors.saturating_sub(MAX_ERRORS)),
            (false, "warning", self.warnings.saturating_sub(MAX_WARNINGS)),
        ];
        let counts = left_out.into_iter().filter(|(.., count)| *count > 0).map(|(is_error, noun, count)| {
            let message = format!("and {count} more {noun}{} in {file}", if count == 1 { "" } else { "s" });
            Diagnostic::new(is_error, &message, "fix those above to see the rest")
        });
        let placed = self.kept.into_iter().map(|(span, diagnostic)| Diagnostic {
            excerpt: Some(Excerpt::new(file, self.source, span)),
            ..diagnostic
        });
        placed.chain(counts).collect()
    }

    /// Returns false for a repeat, as comes from each alias of a faulty anchor.
    fn keep(&mut self, span: Span, diagnostic: Diagnostic) -> bool {
        let entry = (span, diagnostic);
        let is_new = !self.kept.contains(&entry);
        if is_new {
            self.kept.push(entry);
        }
        is_new
    }
}
