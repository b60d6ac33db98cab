//! Reads globs, and reports those that are broken.

use crate::diagnostic::{Report, Span};
use crate::glob::{Glob, GlobError, MAX_GLOB_BRACES, MAX_GLOB_BYTES};
use crate::rules::Effect;
use crate::text::quoted;
use crate::yaml::{Node, schema};

/// The text of a glob, even a broken one: leaving that out would widen an allow rule.
pub(super) fn glob<'n>(node: &'n Node, effect: Effect, report: &mut Report) -> Option<&'n str> {
    let text = node.text(report)?;
    check_glob(text, node.span, effect, report);
    Some(text)
}

/// Whether the glob is sound.
pub(super) fn check_glob(text: &str, span: Span, effect: Effect, report: &mut Report) -> bool {
    match Glob::check(text) {
        Ok(()) => return true,
        Err(GlobError::TooLarge) => {
            let message =
                format!("a glob has at most {MAX_GLOB_BYTES} bytes and {MAX_GLOB_BRACES} pairs of braces");
            report.error(span, message, "split it into several entries");
        }
        Err(GlobError::Syntax(fault)) => {
            let fix = "pair up the brackets and braces, or put `\\` before one that is meant literally";
            let outcome = match effect {
                Effect::Allow => "never matches",
                Effect::Deny => "is broken, so it restricts every request",
            };
            report.warn(span, format!("the glob {} {outcome}: {fault}", quoted(text)), fix);
        }
    }
    false
}

/// One glob, or `{any: [globs]}`.
pub(super) fn globs<'n>(node: &'n Node, effect: Effect, report: &mut Report) -> Vec<(&'n str, Span)> {
    let nodes = if node.is_mapping() {
        let any =
            node.fields(&schema::ANY, report).and_then(|fields| fields.require("any", "[a, b]", report));
        if let Some(empty) = any.filter(|any| any.is_empty()) {
            report.error(empty.span, "`any` is empty", "list at least one glob");
        }
        any.map_or(&[][..], |any| any.items(report))
    } else {
        std::slice::from_ref(node)
    };
    nodes.iter().filter_map(|node| Some((glob(node, effect, report)?, node.span))).collect()
}
