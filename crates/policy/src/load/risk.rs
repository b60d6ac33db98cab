//! Warns of what loads and works, yet deserves a second look in a review.

use super::endpoint::Written;
use super::shadow;
use crate::address::{Class, classify_range};
use crate::diagnostic::Report;
use crate::grant::Grant;
use crate::host::Host;
use crate::host_pattern::HostPattern;
use crate::text::{list, quoted};

/// Gives the public suffix of a name, if the list knows one.
pub type PublicSuffix = fn(&str) -> Option<&str>;

pub(super) fn warn(endpoints: &[Written], public_suffix: PublicSuffix, report: &mut Report) {
    // The gravest come first, since only so many warnings are shown.
    warn_of(endpoints, |grant| over_public_suffix(grant, public_suffix), report);
    warn_of(endpoints, left_in_audit, report);
    shadow::warn(endpoints, report);
    warn_of(endpoints, needless_ranges, report);
}

fn warn_of(
    endpoints: &[Written],
    check: impl Fn(&Grant) -> Option<(String, &'static str)>,
    report: &mut Report,
) {
    for Written { grant, span } in endpoints {
        check(grant).into_iter().for_each(|(message, fix)| report.warn(*span, message, fix));
    }
}

fn over_public_suffix(grant: &Grant, public_suffix: PublicSuffix) -> Option<(String, &'static str)> {
    let HostPattern::Wildcard(wildcard) = &grant.0.host else { return None };
    let example = grant.0.host.example()?.to_string();
    let suffix = public_suffix(&example).filter(|suffix| suffix.len() >= wildcard.suffix().len());
    (suffix.is_some() || wildcard.suffix().is_empty()).then(|| {
        let message = format!(
            "{} is a wildcard over a public suffix, so anyone can own a name that it matches",
            quoted(&grant.0.host.to_string())
        );
        (message, "name the hosts that you need, or put the wildcard below a domain that you trust")
    })
}

fn left_in_audit(grant: &Grant) -> Option<(String, &'static str)> {
    grant.rules().filter(|rules| rules.audits).map(|_| {
        let host = quoted(&grant.0.host.to_string());
        let message =
            format!("the endpoint for {host} is left in audit, so requests that break its rules pass");
        (message, "remove `enforcement: audit` once `outgate log` shows no AUDITED request that you need")
    })
}

fn needless_ranges(grant: &Grant) -> Option<(String, &'static str)> {
    let HostPattern::Exact(host @ Host::Name(_)) = &grant.0.host else { return None };
    let limit = grant.0.allowed_ips.as_ref().filter(|_| grant.is_declared() && !host.is_local())?;
    let mut private =
        limit.ranges.iter().filter(|range| classify_range(**range, &[]) == Class::Private).peekable();
    private.peek()?;
    let message = format!(
        "{} is declared, so it needs no `allowed_ips` to reach {}",
        quoted(&host.to_string()),
        list(private, 3)
    );
    Some((
        message,
        "remove `allowed_ips` to follow the name when its address changes, or keep it to pin the address",
    ))
}
