//! Builds the tree from parser events, within fixed limits.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError};

use super::{Entry, Node, Value, odd_space};
use crate::diagnostic::{Report, Span};
use crate::text::quoted;

const MAX_DEPTH: usize = 64;
/// These two count an alias as all that it stands for.
const MAX_NODES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// The file's one document. Faults that leave the structure clear are reported and passed over.
pub(crate) fn parse<'s>(source: &'s str, report: &mut Report) -> Option<Node<'s>> {
    let fix = "the smallest policy is `version: 1`, which allows no connection";
    parse_or(source, ("the policy is empty", fix), report)
}

/// The same for any file. `if_empty` is the message and the fix for one without a document.
pub(crate) fn parse_or<'s>(source: &'s str, if_empty: (&str, &str), report: &mut Report) -> Option<Node<'s>> {
    let options = granit_parser::options! { emit_unresolved_aliases: true, emit_comments: false };
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(source, options) {
        let step = event.map_err(|error| syntax_error(&error, source)).and_then(|(event, place)| {
            let span = Span { end: span_at(&place.end).start, ..span_at(&place.start) };
            builder.step(event, span, report)
        });
        if let Err(Fatal(span, message, fix)) = step {
            report.error(span, message, fix);
            return None;
        }
    }
    if builder.root.is_none() {
        report.error(Span::after(""), if_empty.0, if_empty.1);
    }
    builder.root
}

/// A fault that ends parsing: where, what, and the fix.
struct Fatal(Span, String, &'static str);

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    height: usize,
}

/// A list or mapping whose end is still to come.
struct Open<'s> {
    span: Span,
    anchor: usize,
    children: Vec<Node<'s>>,
    size: Size,
}

#[derive(Default)]
struct Builder<'s> {
    open: Vec<Open<'s>>,
    anchors: HashMap<usize, (Node<'s>, Size)>,
    total: Size,
    root: Option<Node<'s>>,
}

impl<'s> Builder<'s> {
    fn step(&mut self, event: Event<'s>, span: Span, report: &mut Report) -> Result<(), Fatal> {
        let is_tagged = event.tag().is_some();
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
            report.error(
                span,
                "YAML tags are not supported",
                "remove the tag, or quote a value that starts with `!`",
            );
        }
        let anchor = event.anchor_id().unwrap_or(0);
        let (value, size) = match event {
            Event::Scalar { value, style, .. } => {
                let size = Size { nodes: 1, bytes: value.len(), height: 0 };
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if is_plain && !value.is_ascii() {
                    odd_space::check_ends(&value, span, report);
                }
                let is_null =
                    is_plain && !is_tagged && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                (if is_null { Value::Null } else { Value::Text(value) }, size)
            }
            Event::UnresolvedAlias { name, .. } => {
                let text = format!("*{name}");
                let fix = "put a value that starts with `*` in quotes; an alias needs an earlier `&anchor`";
                report.error(
                    span,
                    format!("YAML reads {} as an alias, and there is no such anchor", quoted(&text)),
                    fix,
                );
                (Value::Text(text.into()), Size { nodes: 1, ..Size::default() })
            }
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id) {
                Some((node, size)) => (node.value.clone(), *size),
                None => {
                    return Err(Fatal(
                        span,
                        "this alias is inside its own anchor".into(),
                        "write the value out",
                    ));
                }
            },
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                let size = Size { nodes: 1, bytes: 0, height: 1 };
                self.count(size, span)?;
                self.open.push(Open { span, anchor, children: Vec::with_capacity(8), size });
                return Ok(());
            }
            Event::SequenceEnd { .. } => return self.close(|children| Value::List(children.into())),
            Event::MappingEnd { .. } => return self.close(|children| mapping(children, report)),
            _ => return Ok(()),
        };
        self.count(size, span)?;
        self.attach(Node { span, value }, anchor, size)
    }

    fn count(&mut self, size: Size, span: Span) -> Result<(), Fatal> {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
        if self.open.len() + size.height > MAX_DEPTH {
            return Err(too_deep(span));
        }
        if self.total.nodes > MAX_NODES || self.total.bytes > MAX_TEXT_BYTES {
            let message = format!(
                "with aliases expanded, the file has over {MAX_NODES} nodes or {} MiB of text",
                MAX_TEXT_BYTES >> 20
            );
            return Err(Fatal(span, message, "use fewer aliases, or split it into several files"));
        }
        Ok(())
    }

    fn close(&mut self, build: impl FnOnce(Vec<Node<'s>>) -> Value<'s>) -> Result<(), Fatal> {
        let Some(Open { mut span, anchor, children, size }) = self.open.pop() else { return Ok(()) };
        // A block has no bracket to point at, so it is known by its first child.
        if let Some(first) = children.first().filter(|_| span.start == span.end) {
            span = first.span;
        }
        self.attach(Node { span, value: build(children) }, anchor, size)
    }

    fn attach(&mut self, node: Node<'s>, anchor: usize, size: Size) -> Result<(), Fatal> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.size.nodes += size.nodes;
                parent.size.bytes += size.bytes;
                parent.size.height = parent.size.height.max(size.height + 1);
                parent.children.push(node);
            }
            None if matches!(node.value, Value::Null) => {}
            None if self.root.is_none() => self.root = Some(node),
            None => {
                let fix = "put each document in a file of its own; several files add up";
                return Err(Fatal(node.span, "a second YAML document starts here".into(), fix));
            }
        }
        Ok(())
    }
}

/// Pairs keys with their values.
fn mapping<'s>(children: Vec<Node<'s>>, report: &mut Report) -> Value<'s> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match key.value {
            Value::Text(text) if text == "<<" => {
                report.error(
                    key.span,
                    "the merge key `<<` is not supported",
                    "write the keys out, or use an alias for a whole value",
                );
            }
            Value::Text(text) => entries.push(Entry { key: text, key_span: key.span, value }),
            _ => report.error(
                key.span,
                "a key must be text",
                "write `key: value`, and quote the key if it is `null` or starts with a bracket",
            ),
        }
    }
    if entries.len() > 1 {
        report_duplicates(&entries, report);
    }
    Value::Map(entries.into())
}

fn report_duplicates(entries: &[Entry], report: &mut Report) {
    let mut keys: Vec<(&str, Span)> = entries.iter().map(|entry| (&*entry.key, entry.key_span)).collect();
    keys.sort_by_key(|(key, _)| *key);
    for [(key, earlier), (_, span)] in keys.array_windows().filter(|[a, b]| a.0 == b.0) {
        let fix =
            format!("it is also on line {}; keep one, or start a new list item with `- `", earlier.line);
        report.error(*span, format!("duplicate key {}", quoted(key)), fix);
    }
}

fn span_at(marker: &Marker) -> Span {
    let start = marker.byte_offset().unwrap_or(0) as u32;
    Span { start, end: start, line: marker.line() as u32 }
}

fn too_deep(span: Span) -> Fatal {
    Fatal(
        span,
        format!("the file is nested more than {MAX_DEPTH} levels deep"),
        "look for brackets that are never closed",
    )
}

fn syntax_error(error: &ScanError, source: &str) -> Fatal {
    let span = span_at(error.marker());
    let fix = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(span),
        _ if source.get(span.start as usize..).is_some_and(|rest| rest.starts_with("```")) => {
            "delete the lines of backticks that Markdown puts around code"
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => "indent with spaces, not tabs",
        ErrorKind::MissingAnchorOrAliasName => "put a value that starts with `*` or `&` in quotes",
        ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => "close the quotes",
        ErrorKind::UnclosedFlowCollection { .. } | ErrorKind::MismatchedFlowCollectionEnd { .. } => {
            "close each `[` with `]` and each `{` with `}`"
        }
        _ => "check the indentation, colons, brackets and quotes on this line and the one before",
    };
    Fatal(span, format!("invalid YAML: {}", error.info()), fix)
}
