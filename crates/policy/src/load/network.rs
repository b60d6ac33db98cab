//! Reads `network_policies`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::binaries::Programs;
use super::endpoint::{self, Written};
use crate::diagnostic::Report;
use crate::grant::Origin;
use crate::inspection::Unenforceable;
use crate::text::{inert, list, quoted};
use crate::yaml::{Entry, schema};

const MAX_KEY_BYTES: usize = 256;

/// The endpoints of all the rules. `origin` is what they have unless they say that they are proposed.
pub(super) fn read(
    rules: &[Entry],
    origin: Origin,
    programs: &mut Programs,
    report: &mut Report,
) -> Vec<Written> {
    let mut written = Vec::new();
    for entry in rules {
        check_key(entry, report);
        // What OpenShell exports holds the rules that its providers added.
        if entry.key.starts_with("_provider_") && origin == Origin::Declared {
            report.error(entry.key_span, "keys that start with `_provider_` are reserved", "rename the rule");
        }
        let Some(fields) = entry.value.fields(&schema::RULE, report) else { continue };
        fields.text("name", report);
        for (key, fix) in [
            ("endpoints", "list the hosts and ports under `endpoints`, or remove the rule"),
            (
                "binaries",
                "list the programs that may connect, as in `binaries: [{path: /usr/bin/curl}]`; the path `/**` stands for every program",
            ),
        ] {
            if fields.used(key).is_none() && !(key == "binaries" && programs.are_ignored) {
                report.warn(
                    entry.key_span,
                    format!("rule {} has no {key}, so it grants nothing", quoted(&entry.key)),
                    fix,
                );
            }
        }
        let rule = Arc::new(programs.rule(&entry.key, fields.items("binaries", report), report));
        let endpoints = fields.items("endpoints", report);
        written.extend(endpoints.iter().filter_map(|node| endpoint::read(node, &rule, origin, report)));
    }
    warn_of_unenforceable(&written, report);
    written
}

/// Keys appear in logs as they are.
pub(super) fn check_key(entry: &Entry, report: &mut Report) {
    if entry.key.is_empty() || entry.key.len() > MAX_KEY_BYTES || entry.key.contains(char::is_control) {
        let fix = format!("use 1 to {MAX_KEY_BYTES} bytes, and no control characters");
        report.error(entry.key_span, format!("{} cannot be a key", quoted(&entry.key)), fix);
    }
}

/// One warning for all the endpoints.
fn warn_of_unenforceable(written: &[Written], report: &mut Report) {
    let denied: Vec<_> = written.iter().filter_map(|one| Some((one, one.grant.unenforceable()?))).collect();
    let Some((first, _)) = denied.first() else { return };
    let fixes = denied.iter().map(|(_, what)| match what {
        Unenforceable::SqlRules => "in place of SQL rules, limit the database account",
        Unenforceable::Provider => {
            "in place of `credential_binding`, start outgate with `--secret NAME@HOST`"
        }
        _ => "remove `tls: skip` from an inspected endpoint",
    });
    let names = denied.iter().map(|(one, what)| {
        format!("{} (line {}, {what})", inert(&one.grant.0.host.to_string(), 80), one.span.line)
    });
    let (subject, object) = match denied.len() {
        1 => ("1 endpoint needs".into(), "it"),
        count => (format!("{count} endpoints need"), "them"),
    };
    let message = format!(
        "{subject} something that outgate cannot enforce, so connections to {object} are denied: {}",
        list(names, 8)
    );
    report.warn_always(first.span, message, Vec::from_iter(BTreeSet::from_iter(fixes)).join("; "));
}
