//! Finds endpoints and allow rules that others make pointless. It reports only what it can prove.

use std::collections::HashMap;
use std::sync::Arc;

use super::endpoint::Written;
use crate::address::{Class, classify_range};
use crate::affixes::Affixes;
use crate::diagnostic::Report;
use crate::glob::Glob;
use crate::grant::Grant;
use crate::host_pattern::HostPattern;
use crate::program::Binary;
use crate::rules::{Matcher, Rules, covers};
use crate::text::quoted;

/// How many others each endpoint or rule is compared with, which bounds the time.
const COMPARED: usize = 100;

pub(super) fn warn(endpoints: &[Written], report: &mut Report) {
    let mut by_host: HashMap<&HostPattern, Vec<usize>> = HashMap::new();
    let (mut wildcards, mut ends) = (Vec::new(), Vec::new());
    let granting = || endpoints.iter().enumerate().filter(|(_, written)| written.grant.has_programs());
    for (number, Written { grant, .. }) in granting() {
        let numbers = by_host.entry(&grant.0.host).or_default();
        if let (HostPattern::Wildcard(wildcard), []) = (&grant.0.host, &numbers[..]) {
            wildcards.push(&grant.0.host);
            ends.push(wildcard.affixes());
        }
        numbers.push(number);
    }
    let affixes = Affixes::new(ends);
    for (number, Written { grant, span }) in granting() {
        let host = &grant.0.host;
        let example = host.example().map(|host| host.to_string()).unwrap_or_default();
        let wider =
            affixes.overlapping((&example, &example)).map(|it| wildcards[it]).filter(|it| *it != host);
        let lists =
            [host].into_iter().chain(wider).chain([&HostPattern::Any]).filter_map(|it| by_host.get(it));
        let others = lists.flat_map(|numbers| numbers.iter().take(COMPARED)).take(3 * COMPARED);
        let found = others.filter(|other| **other != number).find_map(|&other| {
            let Written { grant: wide, span } = &endpoints[other];
            // Of two that shadow each other, the later one is reported.
            let why = shadows(wide, grant).filter(|_| other < number || shadows(grant, wide).is_none())?;
            Some((why, quoted(wide.rule()), span.line))
        });
        if let Some(((how, fix), rule, line)) = found {
            let host = quoted(&host.to_string());
            let message = format!("the endpoint for {host} is shadowed by rule {rule} (line {line}), {how}");
            report.warn(*span, message, fix);
        }
        for (message, fix) in grant.rules().into_iter().flat_map(dead_rules) {
            report.warn(*span, message, fix);
        }
    }
}

/// How `wide` makes `narrow` pointless, and the fix.
fn shadows(wide: &Grant, narrow: &Grant) -> Option<(&'static str, &'static str)> {
    const REDUNDANT: (&str, &str) = (
        "which already allows all that it does",
        "remove it, or narrow the other if its limits are meant to hold",
    );
    let (outer, inner) = (&*wide.0, &*narrow.0);
    let has_programs = || {
        let (wide, narrow) = (&outer.rule.binaries, &inner.rule.binaries);
        Arc::ptr_eq(&outer.rule, &inner.rule)
            || wide == narrow
            || narrow.iter().all(|it| wide.iter().take(COMPARED).any(|wide| has_program(wide, it)))
    };
    let how = match (wide.rules(), narrow.rules()) {
        _ if wide.unenforceable().is_some() || outer.skips_tls != inner.skips_tls => return None,
        (Some(_), None) if !narrow.is_inspected() => (
            "whose request rules apply to its connections too",
            "remove it, or give it `protocol` and `rules` for what it should add",
        ),
        (None, None) if !wide.is_inspected() && !narrow.is_inspected() => REDUNDANT,
        (Some(outer), Some(inner)) if has_requests(outer, inner) && has_same_keys(wide, narrow) => REDUNDANT,
        _ => return None,
    };
    let has_ports = inner.ports.iter().all(|port| outer.ports.binary_search(port).is_ok());
    (has_ports && has_hosts(&outer.host, &inner.host) && has_addresses(wide, narrow) && has_programs())
        .then_some(how)
}

fn has_hosts(wide: &HostPattern, narrow: &HostPattern) -> bool {
    match (wide, narrow) {
        (HostPattern::Any, _) => true,
        (_, HostPattern::Exact(host)) => wide.matches(host),
        (HostPattern::Wildcard(wide), HostPattern::Wildcard(narrow)) => wide.contains(narrow),
        _ => false,
    }
}

fn has_addresses(wide: &Grant, narrow: &Grant) -> bool {
    let limit = wide.0.allowed_ips.as_ref();
    let has_public = limit.is_none_or(|limit| limit.public);
    let has_range = |range: &ipnet::IpNet| {
        let class = |range: &ipnet::IpNet| classify_range(*range, &[]);
        let mut ranges = limit.into_iter().flat_map(|limit| &limit.ranges);
        (has_public && class(range) == Class::Public)
            || ranges.any(|wide| wide.contains(range) && class(wide) == class(range))
    };
    wide.is_trusted()
        || match &narrow.0.allowed_ips {
            Some(own) => (has_public || !own.public) && own.ranges.iter().all(has_range),
            None => has_public && !narrow.is_trusted(),
        }
}

fn has_program(wide: &Binary, narrow: &Binary) -> bool {
    match (wide, narrow) {
        (Binary::Every, _) => true,
        (_, Binary::Exact { paths, .. }) => paths.last().is_some_and(|real| wide.names(real)),
        _ => wide == narrow,
    }
}

fn has_same_keys(wide: &Grant, narrow: &Grant) -> bool {
    let keys = [wide, narrow].map(|grant| grant.0.inspection.as_ref().map(|it| &it.credentials));
    keys[0] == keys[1] && wide.origin() == narrow.origin()
}

fn has_requests(wide: &Rules, narrow: &Rules) -> bool {
    let options = |it: &Rules| (it.protocol, it.audits, it.allows_encoded_slash, it.body_limit);
    options(wide) == options(narrow)
        && narrow.deny.iter().all(|denial| wide.deny.iter().take(COMPARED).any(|other| other == denial))
        && narrow.allow.iter().all(|it| wide.allow.iter().take(COMPARED).any(|wide| includes(wide, it)))
        && (&wide.selector, &wide.mcp, &wide.persisted) == (&narrow.selector, &narrow.mcp, &narrow.persisted)
}

fn dead_rules(rules: &Rules) -> impl Iterator<Item = (String, &'static str)> {
    rules.allow.iter().enumerate().filter_map(|(number, rule)| {
        let shadowed = |kind: &str, other: &Matcher| {
            let [rule, other] = [rule, other].map(|matcher| quoted(&matcher.to_string()));
            format!("the allow rule {rule} is shadowed by the {kind} rule {other}")
        };
        if let Some(denial) = rules.deny.iter().take(COMPARED).find(|denial| includes(denial, rule)) {
            return Some((
                shadowed("deny", denial),
                "a deny rule always wins; remove this rule, or narrow that one",
            ));
        }
        let mut others = rules.allow.iter().enumerate().take(COMPARED).filter(|(other, _)| *other != number);
        let (_, wide) =
            others.find(|(other, it)| includes(it, rule) && (*other < number || !includes(rule, it)))?;
        Some((shadowed("allow", wide), "remove it, or narrow the other if its limits are meant to hold"))
    })
}

/// Whether `wide`, of either effect, matches all that the allow rule `narrow` does.
fn includes(wide: &Matcher, narrow: &Matcher) -> bool {
    let all = |wide: &[Glob], narrow: &[Glob]| {
        wide.is_empty()
            || (!narrow.is_empty() && narrow.iter().all(|it| wide.iter().any(|wide| wide.includes(it))))
    };
    match (wide, narrow) {
        (
            Matcher::Http { method, path, query },
            Matcher::Http { method: own, path: own_path, query: own_query },
        ) => {
            method.as_deref().is_none_or(|method| own.as_deref().is_some_and(|own| covers(method, own)))
                && (path.as_ref().is_some_and(|it| it.pattern() == "/**")
                    || all(path.as_slice(), own_path.as_slice()))
                && query
                    .iter()
                    .all(|(name, globs)| own_query.iter().any(|own| own.0 == *name && all(globs, &own.1)))
        }
        (
            Matcher::Graphql { kind, name, fields },
            Matcher::Graphql { kind: own, name: own_name, fields: own_fields },
        ) => {
            (kind.is_none() || kind == own)
                && all(name.as_slice(), own_name.as_slice())
                && all(fields, own_fields)
        }
        (
            Matcher::Rpc { method, tools, arguments },
            Matcher::Rpc { method: own, tools: own_tools, arguments: own_arguments },
        ) => {
            all(method.as_slice(), own.as_slice())
                && all(tools, own_tools)
                && arguments.iter().all(|it| {
                    own_arguments.iter().any(|own| own.name == it.name && all(&it.globs, &own.globs))
                })
        }
        _ => false,
    }
}
