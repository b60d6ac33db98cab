//! Reads a list of the decisions that a policy is expected to make.

use std::net::IpAddr;

use http::{HeaderName, HeaderValue};

use crate::denial::Engine;
use crate::diagnostic::{Diagnostic, Report};
use crate::host::{Destination, Host};
use crate::text::quoted;
use crate::yaml::{self, Fields, Node, Value, schema};

const EXAMPLE: &str = "write a list of cases, as in `- {host: api.example.com:443, expect: allow}`";

pub struct Case {
    /// `file:line`
    pub source: String,
    pub name: Option<String>,
    pub to: Destination,
    /// As written, if the case has one.
    pub url: Option<String>,
    /// The program, and then its ancestors.
    pub binaries: Vec<String>,
    pub resolves_to: Vec<IpAddr>,
    pub method: Option<String>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Option<String>,
    pub expect: Expect,
    pub engine: Option<Engine>,
    pub rule: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// It passes, and breaks no rule.
    Allow,
    /// It passes only because of `enforcement: audit`.
    Audit,
    Deny,
}

/// Gives the host and port of a URL, or says what is wrong with it.
pub type ReadUrl = fn(&str) -> Result<Destination, String>;

/// The cases, of which there is at least one, or else the errors. `name` is for messages.
pub fn read_cases(name: &str, bytes: &[u8], read_url: ReadUrl) -> Result<Vec<Case>, Vec<Diagnostic>> {
    let mut cases = Vec::new();
    let diagnostics = yaml::read_file(name, bytes, |source, report| {
        let empty = ("there are no cases, so nothing would be tested", EXAMPLE);
        let Some(root) = yaml::parse_or(source, empty, report) else { return };
        match &root.value {
            _ if root.is_empty() => report.error(root.span, empty.0, empty.1),
            Value::List(items) => {
                cases.extend(items.iter().filter_map(|item| read_case(item, read_url, report)))
            }
            _ => report.error(
                root.span,
                "expected a list of cases",
                format!("{EXAMPLE}; a policy goes after --policy"),
            ),
        }
    });
    if diagnostics.is_empty() { Ok(cases) } else { Err(diagnostics) }
}

fn read_case(node: &Node, read_url: ReadUrl, report: &mut Report) -> Option<Case> {
    let fields = node.fields(&schema::CASE, report)?;
    // A key left blank would quietly test something else than was meant.
    for entry in schema::CASE.keys.iter().filter_map(|key| fields.entry(key)).filter(|it| it.value.is_empty())
    {
        report.error(
            entry.key_span,
            format!("{} has no value", quoted(&entry.key)),
            "fill it in, or remove it",
        );
    }
    let text = |key, report: &mut Report| fields.text(key, report).map(String::from);
    let to = read_destination(&fields, read_url, report);
    let expect = fields
        .entry("expect")
        .map_or_else(|| fields.require("expect", "allow", report), |_| fields.get("expect"));
    let expect = expect.and_then(|node| node.choice(schema::VERDICTS, report)).map(|word| match word {
        "allow" | "allowed" => Expect::Allow,
        "audit" | "audited" => Expect::Audit,
        _ => Expect::Deny,
    });
    let engine = fields.choice("engine", &Engine::ALL.map(Engine::as_str), report);
    if let Some(span) = fields.used("engine").filter(|_| expect.is_some_and(|expect| expect != Expect::Deny))
    {
        report.error(span, "only a denial has an `engine`", "remove it, or write `expect: deny`");
    }
    if let (Some(span), Some(Destination { host: Host::Ip(_), .. })) = (fields.used("resolves_to"), &to) {
        report.error(span, "the host is an address, so it resolves to nothing else", "remove `resolves_to`");
    }
    let method = fields.get("method").and_then(|node| {
        let method = node.text(report)?;
        if http::Method::from_bytes(method.as_bytes()).is_err() {
            report.error(
                node.span,
                format!("{} is not a method", quoted(method)),
                "write one word, such as `POST`",
            );
        }
        Some(method.into())
    });
    let binaries =
        one_or_more(&fields, "binary").iter().filter_map(|it| Some(it.text(report)?.into())).collect();
    let resolves_to =
        one_or_more(&fields, "resolves_to").iter().filter_map(|it| read_address(it, report)).collect();
    Some(Case {
        source: report.place(node.span),
        name: text("name", report),
        url: fields.get("url").filter(|_| to.is_some()).and_then(|_| text("url", report)),
        binaries,
        resolves_to,
        method,
        headers: read_headers(&fields, report),
        body: text("body", report),
        engine: Engine::ALL.into_iter().find(|known| Some(known.as_str()) == engine),
        rule: text("rule", report),
        expect: expect?,
        to: to?,
    })
}

fn read_destination(fields: &Fields, read_url: ReadUrl, report: &mut Report) -> Option<Destination> {
    let port = fields.get("port").and_then(|node| node.integer("a port", 1..=65535, report));
    let (node, parsed, fix) = match (fields.get("host"), fields.get("url")) {
        (Some(node), None) => {
            let parsed = Destination::parse(node.text(report)?, port.or(Some(443)));
            (
                node,
                parsed.map_err(|error| error.to_string()),
                "write HOST or HOST:PORT; a URL goes under `url`",
            )
        }
        (None, Some(node)) => {
            (node, read_url(node.text(report)?), "write it like `https://api.example.com/path`")
        }
        (None, None) => {
            report.error(
                fields.span,
                "a case needs `host` or `url`",
                "add one, as in `host: api.example.com:443`",
            );
            return None;
        }
        (Some(_), Some(url)) => {
            report.error(url.span, "a case cannot have both `host` and `url`", "keep one of the two");
            return None;
        }
    };
    let text = quoted(node.text(report)?);
    let to = parsed
        .map_err(|why| report.error(node.span, format!("{text} is no destination: {why}"), fix))
        .ok()?;
    if let Some(span) = fields.used("port").filter(|_| port.is_some_and(|port| port != to.port)) {
        report.error(span, format!("{text} already means port {}", to.port), "give the port in one place");
    }
    Some(to)
}

fn one_or_more<'n>(fields: &Fields<'n>, key: &str) -> &'n [Node<'n>] {
    match fields.get(key) {
        Some(Node { value: Value::List(items), .. }) => items,
        node => node.map_or(&[], std::slice::from_ref),
    }
}

fn read_address(node: &Node, report: &mut Report) -> Option<IpAddr> {
    let text = node.text(report)?;
    let fix = "write one address, such as `10.0.1.42` or `fd00::5`";
    text.parse().map_err(|_| report.error(node.span, format!("{} is not an address", quoted(text)), fix)).ok()
}

fn read_headers(fields: &Fields, report: &mut Report) -> Vec<(HeaderName, HeaderValue)> {
    let entries = fields.entries("headers", report);
    let read = entries.iter().filter_map(|entry| {
        let header = entry.key.parse().ok().zip(entry.value.text(report)?.parse().ok());
        if header.is_none() {
            let fix = "write a name without spaces, and a value of one line";
            report.error(entry.key_span, format!("{} is not a valid header", quoted(&entry.key)), fix);
        }
        header
    });
    read.collect()
}
