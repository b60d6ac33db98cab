//! Reads a log line by line, and keeps of each record what a policy could be asked about.

use std::io::{self, BufRead, Read};
use std::net::IpAddr;
use std::path::PathBuf;

use outgate_policy::{Destination, Host};
use serde::Deserialize;

use super::cause::Cause;
use crate::trial::Decision;

/// Far more than any record takes.
const MAX_LINE_BYTES: u64 = 1 << 20;
const DNS_PORT: u16 = 53;

pub enum Line {
    Record(Record),
    /// A decision that no policy makes: a DNS query, or a port of `--host-port`.
    Outside,
    Damaged,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Record {
    pub lineage: Vec<PathBuf>,
    pub to: Destination,
    pub ip: Option<IpAddr>,
    /// The machine that made the record took the address for private.
    pub is_private: bool,
    pub request: Option<Request>,
    pub decision: Decision,
    /// It was refused for something that the record does not hold, which another policy may refuse too.
    pub has_other_cause: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// The call in its body.
    pub call: Option<String>,
}

impl Record {
    /// About how much memory it holds.
    pub fn text_bytes(&self) -> usize {
        let request = self.request.iter().flat_map(|it| [&it.method, &it.path].into_iter().chain(&it.call));
        let programs = self.lineage.iter().map(|path| size_of::<PathBuf>() + path.as_os_str().len());
        request.map(String::len).chain(programs).sum()
    }
}

#[derive(Deserialize)]
struct Ocsf {
    action: Action,
    disposition: Option<String>,
    status_detail: Option<String>,
    actor: Option<Actor>,
    src_endpoint: Option<serde::de::IgnoredAny>,
    dst_endpoint: Endpoint,
    http_request: Option<Http>,
    firewall_rule: Rule,
    #[serde(default)]
    unmapped: Unmapped,
}

#[derive(Deserialize)]
enum Action {
    Allowed,
    Denied,
}

#[derive(Deserialize)]
struct Actor {
    process: Process,
}

#[derive(Deserialize)]
struct Process {
    file: HasPath,
}

#[derive(Deserialize)]
struct HasPath {
    path: String,
}

#[derive(Deserialize)]
struct Endpoint {
    domain: Option<String>,
    ip: Option<IpAddr>,
    port: u16,
}

#[derive(Deserialize)]
struct Http {
    http_method: String,
    url: HasPath,
}

#[derive(Deserialize)]
struct Rule {
    name: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
struct Unmapped {
    address_class: Option<String>,
    operation: Option<String>,
    ancestors: Option<Vec<String>>,
}

/// Calls `take` for each line that is not blank.
pub fn each_line(mut log: impl BufRead, mut take: impl FnMut(Line)) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        line.clear();
        if log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            log.skip_until(b'\n')?;
            take(Line::Damaged);
        } else if let text @ [_, ..] = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii()
        {
            take(serde_json::from_slice(text).ok().and_then(read).unwrap_or(Line::Damaged));
        }
    }
}

fn read(ocsf: Ocsf) -> Option<Line> {
    let Ocsf { actor, dst_endpoint: Endpoint { domain, ip, port }, firewall_rule: rule, unmapped, .. } = ocsf;
    if rule.name == "--host-port" || (actor.is_none() && ocsf.src_endpoint.is_none() && port == DNS_PORT) {
        return Some(Line::Outside);
    }
    let host = match domain {
        Some(name) => name.parse().ok()?,
        None => Host::Ip(ip?),
    };
    let decision = match ocsf.action {
        Action::Denied => Decision::Denied,
        Action::Allowed if ocsf.disposition.as_deref() == Some("Logged") => Decision::Audited,
        Action::Allowed => Decision::Allowed,
    };
    let reason = ocsf.status_detail.unwrap_or_default();
    let cause = Cause::of(&rule.r#type, ocsf.http_request.is_some(), &reason);
    let has_other_cause = decision == Decision::Denied && cause == Cause::Unrecorded;
    let request = ocsf.http_request.map(|Http { http_method: method, url }| {
        let refused_call = cause.call(&method).map(String::from);
        Request { call: unmapped.operation.or(refused_call), method, path: url.path }
    });
    let program = actor.map(|actor| actor.process.file.path);
    Some(Line::Record(Record {
        lineage: program
            .into_iter()
            .chain(unmapped.ancestors.into_iter().flatten())
            .map(PathBuf::from)
            .collect(),
        to: Destination { host, port },
        ip,
        is_private: unmapped.address_class.as_deref() == Some("private"),
        request,
        decision,
        has_other_cause,
    }))
}
