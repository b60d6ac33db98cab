//! Reads where an endpoint leads: its host, ports and addresses.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::protocol;
use crate::address::{Class, classify, classify_range};
use crate::allowed_ips::AllowedIps;
use crate::diagnostic::{Report, Span};
use crate::grant::{Endpoint, Grant, Origin, Rule};
use crate::host::{Host, HostError};
use crate::host_pattern::HostPattern;
use crate::text::{nearest, quoted};
use crate::yaml::{Fields, Node, schema};

/// A grant, with what the checks across a whole file need to know of it.
pub(super) struct Written {
    pub grant: Grant,
    pub span: Span,
}

pub(super) fn read(node: &Node, rule: &Arc<Rule>, origin: Origin, report: &mut Report) -> Option<Written> {
    let fields = node.fields(&schema::ENDPOINT, report)?;
    let ports = read_ports(&fields, report);
    let allowed_ips = read_allowed_ips(&fields, report);
    let host = read_host(&fields, ports.first().copied(), allowed_ips.as_ref(), report);
    let origin =
        if fields.flag("advisor_proposed", report) == Some(true) { Origin::Proposed } else { origin };
    let skips_tls = fields.choice("tls", schema::TLS_MODES, report) == Some("skip");
    let inspection = protocol::read(node, &fields, host.as_ref(), skips_tls, report);
    let source = report.place(node.span);
    let endpoint = Endpoint {
        rule: Arc::clone(rule),
        source,
        origin,
        host: host?,
        ports,
        allowed_ips,
        skips_tls,
        inspection,
    };
    Some(Written { grant: Grant(Arc::new(endpoint)), span: node.span })
}

/// Reads a host with `parse`, and suggests a fix if that fails.
pub(super) fn read_pattern(
    node: &Node,
    parse: fn(&str) -> Result<HostPattern, HostError>,
    report: &mut Report,
) -> Option<HostPattern> {
    let text = node.text(report)?;
    let error = match parse(text) {
        Ok(pattern) => return Some(pattern),
        Err(error) => error,
    };
    let fix = match error {
        _ if AllowedIps::parse_range(text).is_some() => {
            "a range belongs in `allowed_ips`, on an endpoint with no `host`"
        }
        HostError::Url | HostError::Character('/') => "write the host alone, with no scheme, port or path",
        HostError::Character(':') => "write the host alone; an endpoint's port goes in `port`",
        HostError::Character(',' | '{') => "give each host an entry of its own",
        HostError::BroadWildcard => {
            "name a domain, as in `*.example.com`; for every public host, leave `host` out and write `allowed_ips: [public]`"
        }
        HostError::Wildcard => {
            "write it like `*.example.com`, `**.example.com`, `*-api.example.com` or `s3.*.example.com`"
        }
        _ => {
            "write a name, an IP address or a wildcard, such as `api.example.com`, `10.0.0.5` or `*.example.com`"
        }
    };
    report.error(node.span, format!("{} is not a valid host: {error}", quoted(text)), fix);
    None
}

/// The message and fix for a valid host that will not do what its author hopes.
pub(super) fn host_warning(text: &str, host: &HostPattern, port: u16) -> Option<(String, String)> {
    match host {
        HostPattern::Exact(host) if host.is_local() => Some((
            format!("no policy can open this machine's loopback, so a rule for `{host}` has no effect"),
            format!(
                "start outgate with `--host-port {port}`; the port then appears inside on `localhost` and `host.openshell.internal`"
            ),
        )),
        HostPattern::Exact(Host::Ip(ip)) => match (classify(*ip, &[]), ip) {
            (Class::Forbidden(what), _) => {
                Some((format!("{ip} is forbidden ({what}), and no rule can allow it"), "remove it".into()))
            }
            (_, IpAddr::V4(ip)) if !text.contains(':') && text.trim_end_matches('.') != ip.to_string() => {
                Some((
                    format!("{} is read as the address {ip}", quoted(text)),
                    "write four decimal numbers without leading zeros".into(),
                ))
            }
            _ => None,
        },
        HostPattern::Wildcard(wildcard) if wildcard.is_numeric() => Some((
            "a wildcard never matches an IP address".into(),
            "for a network, write an endpoint with no `host` and the range in `allowed_ips`".into(),
        )),
        _ => None,
    }
}

fn read_host(
    fields: &Fields,
    port: Option<u16>,
    allowed_ips: Option<&AllowedIps>,
    report: &mut Report,
) -> Option<HostPattern> {
    let Some(node) = fields.get("host") else {
        if allowed_ips.is_none() {
            report.error(
                fields.span,
                "an endpoint needs `host` or `allowed_ips`",
                "add `host`, as in `host: api.example.com`",
            );
        } else if let Some(blank) = fields.entry("host") {
            report.warn(
                blank.key_span,
                "`host` is blank, so this endpoint matches every host",
                "fill it in, or remove the key",
            );
        }
        return allowed_ips.map(|_| HostPattern::Any);
    };
    let host = read_pattern(node, HostPattern::for_grant, report)?;
    if let Some((message, fix)) = host_warning(node.text(report)?, &host, port.unwrap_or(443)) {
        report.warn(node.span, message, fix);
    } else if let (HostPattern::Exact(Host::Ip(ip)), Some(allowed)) = (&host, allowed_ips)
        && allowed.admit(*ip, classify(*ip, &[]), &[]).is_err()
    {
        report.warn(
            node.span,
            format!("`allowed_ips` does not admit {ip}, so this endpoint never connects"),
            "remove `allowed_ips`, or add the address to it",
        );
    }
    Some(host)
}

fn read_ports(fields: &Fields, report: &mut Report) -> Vec<u16> {
    let listed = fields.items("ports", report);
    let nodes = match (fields.get("port"), listed) {
        (Some(single), []) => std::slice::from_ref(single),
        _ => listed,
    };
    match (fields.used("port"), fields.used("ports")) {
        (Some(span), Some(_)) => report.warn(
            span,
            "`port` is ignored, because the endpoint also has `ports`",
            "move it into `ports`",
        ),
        (None, None) if nodes.is_empty() => {
            report.error(fields.span, "an endpoint needs `port` or `ports`", "add one, as in `port: 443`")
        }
        _ => {}
    }
    let mut ports: Vec<u16> =
        nodes.iter().filter_map(|node| node.integer("a port", 1..=65535, report)).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

fn read_allowed_ips(fields: &Fields, report: &mut Report) -> Option<AllowedIps> {
    let entry = fields.entry("allowed_ips")?;
    if entry.value.is_empty() {
        report.warn(
            entry.key_span,
            "an empty `allowed_ips` restricts nothing",
            "list addresses or `public`, or remove the key",
        );
        return None;
    }
    let (mut public, mut ranges) = (false, Vec::new());
    for node in entry.value.items(report) {
        let Some(text) = node.text(report) else { continue };
        if text.eq_ignore_ascii_case("public") {
            public = true;
            continue;
        }
        let range = match checked_range(text) {
            Ok(range) => range,
            Err((message, fix)) => {
                report.error(node.span, message, fix);
                continue;
            }
        };
        if range != range.trunc() {
            let fix =
                format!("write `{}` for the range, or `{}` for the one address", range.trunc(), range.addr());
            report.warn(node.span, format!("{} covers all of {}", quoted(text), range.trunc()), fix);
        }
        ranges.push(range.trunc());
    }
    Some(AllowedIps::new(public, ranges))
}

/// Reads one address or range as `allowed_ips` does, and clears its host bits. The word `public` is no range.
pub fn parse_allowed_ip(text: &str) -> Result<IpNet, String> {
    checked_range(text).map(|range| range.trunc()).map_err(|(message, _)| message)
}

/// The range with its host bits, or a message and a fix.
fn checked_range(text: &str) -> Result<IpNet, (String, &'static str)> {
    let Some(range) = AllowedIps::parse_range(text) else {
        let fix = match nearest(text, ["public"]) {
            Some(_) => "did you mean `public`?",
            None => {
                "write an address such as `10.0.1.42`, a range such as `10.0.0.0/16`, or the word `public`"
            }
        };
        return Err((format!("{} is not an address or a range", quoted(text)), fix));
    };
    let Class::Forbidden(what) = classify_range(range.trunc(), &[]) else { return Ok(range) };
    let fix = match what {
        "loopback" => "remove it; `--host-port PORT` shares a port of this machine's loopback",
        _ => "remove it",
    };
    Err((format!("{} in `allowed_ips` is forbidden ({what}), and no rule can allow it", quoted(text)), fix))
}
