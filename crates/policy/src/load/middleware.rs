//! Reads `network_middlewares`.

use std::sync::Arc;

use super::endpoint::{Written, read_pattern};
use super::network::check_key;
use crate::diagnostic::Report;
use crate::host_pattern::HostPattern;
use crate::inspection::Middleware;
use crate::text::{list, quoted};
use crate::yaml::{Entry, Fields, schema};

const MAX_MIDDLEWARES: usize = 10;
const MAX_PATTERNS: usize = 32;

/// The middlewares that may not be skipped.
pub(super) fn read(entries: &[Entry], endpoints: &[Written], report: &mut Report) -> Vec<Arc<Middleware>> {
    if let Some(excess) = entries.get(MAX_MIDDLEWARES) {
        report.error(
            excess.key_span,
            format!("a file may have at most {MAX_MIDDLEWARES} middlewares"),
            "merge or remove some",
        );
    }
    let mut orders = Vec::new();
    let mut required = Vec::new();
    for entry in entries.iter().take(MAX_MIDDLEWARES) {
        check_key(entry, report);
        let Some(fields) = entry.value.fields(&schema::MIDDLEWARE, report) else { continue };
        fields.text("name", report);
        check_order(&fields, &mut orders, report);
        let redacts = read_service(&fields, report);
        let fails_closed = fields.choice("on_error", schema::ERROR_MODES, report) != Some("fail_open");
        let unread = fields.choice("on_uninspectable", schema::UNREAD_MODES, report);
        let Some([include, exclude]) = read_selector(&fields, report) else { continue };
        let needs_reading = unread.map_or(fails_closed, |unread| unread == "deny");
        let middleware =
            Middleware { key: entry.key.to_string(), include, exclude, redacts, fails_closed, needs_reading };

        if needs_reading && (fails_closed || redacts) {
            check_skipped_tls(&middleware, endpoints, report);
        }
        let cannot_run = format!("outgate cannot run middleware {}", quoted(&entry.key));
        if !redacts && !fails_closed && !needs_reading {
            report.warn_always(
                entry.key_span,
                format!("{cannot_run}, and skips it because it is `fail_open`"),
                "remove it, or write `on_error: fail_closed` to deny the hosts that it selects",
            );
            continue;
        }
        if !redacts {
            let hosts = list(&middleware.include, 8);
            report.warn_always(
                entry.key_span,
                format!("{cannot_run}, so connections to the hosts that it selects are denied: {hosts}"),
                "remove the middleware if that traffic may pass unread",
            );
        }
        required.push(Arc::new(middleware));
    }
    required
}

fn check_order(fields: &Fields, taken: &mut Vec<i32>, report: &mut Report) {
    let node = fields.get("order");
    let Some(order) =
        node.map_or(Some(0), |node| node.integer("an order", i32::MIN.into()..=i32::MAX.into(), report))
    else {
        return;
    };
    if taken.contains(&order) {
        let span = node.map_or(fields.span, |node| node.span);
        report.error(
            span,
            format!("another middleware also has order {order}"),
            "give each one an `order` of its own",
        );
    }
    taken.push(order);
}

/// Whether it is the built-in one.
fn read_service(fields: &Fields, report: &mut Report) -> bool {
    let node = fields.require("middleware", schema::BUILT_IN_MIDDLEWARE, report);
    let Some(node) = node.filter(|node| {
        node.text(report).is_some_and(|name| name.to_ascii_lowercase().starts_with("openshell/"))
    }) else {
        fields.entries("config", report);
        return false;
    };
    node.choice(&[schema::BUILT_IN_MIDDLEWARE], report);
    if let Some(config) = fields.fields("config", &schema::REDACTION, report) {
        config.choice("mode", schema::REDACTION_MODES, report);
    }
    true
}

/// The hosts to include and to exclude.
fn read_selector(fields: &Fields, report: &mut Report) -> Option<[Vec<HostPattern>; 2]> {
    let selector = fields
        .require("endpoints", "{include: [api.example.com]}", report)?
        .fields(&schema::SELECTOR, report)?;
    let (include, exclude) = (selector.items("include", report), selector.items("exclude", report));
    if selector.used("include").is_none() {
        report.error(
            selector.span,
            "a middleware must include at least one host",
            "list the hosts under `include`",
        );
    }
    if let Some(excess) = include.iter().chain(exclude).nth(MAX_PATTERNS) {
        report.error(
            excess.span,
            format!("a middleware may list at most {MAX_PATTERNS} hosts"),
            "use wildcards",
        );
        return None;
    }
    Some([include, exclude].map(|nodes| {
        nodes.iter().filter_map(|node| read_pattern(node, HostPattern::for_middleware, report)).collect()
    }))
}

/// Looks for a host that the middleware must read and an endpoint must not. An overlap of two wildcards
/// that these examples miss is still denied when a program connects.
fn check_skipped_tls(middleware: &Middleware, endpoints: &[Written], report: &mut Report) {
    let selected: Vec<_> = middleware
        .include
        .iter()
        .filter_map(HostPattern::example)
        .filter(|host| middleware.selects(host))
        .collect();
    let mut unread = endpoints.iter().filter(|written| written.grant.0.skips_tls).filter(|written| {
        let pattern = &written.grant.0.host;
        selected.iter().any(|host| pattern.matches(host))
            || pattern.example().is_some_and(|host| middleware.selects(&host))
    });
    let message = format!(
        "middleware {} must read this endpoint's traffic, which `tls: skip` prevents",
        quoted(&middleware.key)
    );
    let fix = "remove `tls: skip`, or add the host to the middleware's `exclude`";
    if middleware.fails_closed {
        unread.for_each(|written| report.error(written.span, &message, fix));
    } else if let Some(first) = unread.next() {
        let lines = list(unread.map(|written| format!("line {}", written.span.line)), 8);
        let others = if lines.is_empty() { lines } else { format!(", as are those of {lines}") };
        report.warn_always(first.span, format!("{message}, so its connections are denied{others}"), fix);
    }
}
