//! Who asked for what, and what came of it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::SystemTime;

use outgate_policy::{Class, Denial, Destination, Engine, Executable, Grant, Origin, Target};

use crate::inert;

/// The process behind a connection.
#[derive(Debug, Default)]
pub struct Actor {
    pub pid: u32,
    /// Its executable, then its ancestors'. Empty if it is unknown.
    pub lineage: Vec<Executable>,
    /// For a client of the standalone proxy: its name, if it has one, and its address.
    pub client: Option<(String, SocketAddr)>,
}

impl Actor {
    /// The path of its executable, or the client, or `-`.
    pub fn program(&self) -> std::borrow::Cow<'_, str> {
        match (self.lineage.first(), &self.client) {
            (Some(program), _) => program.path.to_string_lossy(),
            (_, Some((name, address))) if name.is_empty() => address.ip().to_canonical().to_string().into(),
            (_, Some((name, address))) => format!("{name}@{}", address.ip().to_canonical()).into(),
            (None, None) => "-".into(),
        }
    }
}

/// What allowed a connection, or came closest to it.
#[derive(Clone, Debug)]
pub enum Rule {
    Grant(Grant),
    /// A flag such as `--host-port`, which stands outside the policy.
    Flag(&'static str),
}

impl Rule {
    pub fn name(&self) -> &str {
        match self {
            Rule::Grant(grant) => grant.rule(),
            Rule::Flag(flag) => flag,
        }
    }

    pub fn origin(&self) -> Origin {
        match self {
            Rule::Grant(grant) => grant.origin(),
            Rule::Flag(_) => Origin::Declared,
        }
    }

    /// The file and line, or the flag.
    pub fn source(&self) -> &str {
        match self {
            Rule::Grant(grant) => grant.source(),
            Rule::Flag(flag) => flag,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Allowed,
    /// Allowed, but the server could not be reached.
    Failed {
        reason: String,
    },
    /// It breaks a rule, and passes because the endpoint has `enforcement: audit`.
    Audited {
        reason: String,
    },
    Denied {
        engine: Engine,
        reason: String,
        hint: String,
    },
}

/// One request on an inspected connection.
#[derive(Clone, Debug)]
pub struct Request {
    pub is_tls: bool,
    pub method: String,
    /// Without the query, which may hold secrets.
    pub path: String,
    /// The call in its body, such as `tools/call get_issue`.
    pub operation: Option<String>,
}

impl Request {
    pub fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: SystemTime,
    pub actor: Arc<Actor>,
    pub to: Destination,
    pub rule: Option<Rule>,
    /// The address that was dialled, or refused.
    pub address: Option<(IpAddr, Class)>,
    pub request: Option<Request>,
    pub verdict: Verdict,
}

impl Event {
    pub fn new(actor: Arc<Actor>, to: Destination, verdict: Verdict) -> Event {
        Event { time: SystemTime::now(), actor, to, rule: None, address: None, request: None, verdict }
    }

    pub fn denied(actor: Arc<Actor>, to: Destination, denial: &Denial) -> Event {
        let verdict =
            Verdict::Denied { engine: denial.engine(), reason: denial.reason(), hint: denial.hint() };
        let rule = denial.grant().cloned().map(Rule::Grant);
        Event { rule, address: denial.address(), ..Event::new(actor, to, verdict) }
    }

    /// Names the grant and the address of this target.
    pub fn aim(&mut self, target: &Target) {
        self.rule = Some(Rule::Grant(target.grant().clone()));
        self.address = (!target.is_unresolved()).then(|| (target.address().ip(), target.class()));
    }

    pub fn action(&self) -> &'static str {
        match self.verdict {
            Verdict::Allowed => "ALLOWED",
            Verdict::Failed { .. } => "FAILED",
            Verdict::Audited { .. } => "AUDITED",
            Verdict::Denied { .. } => "DENIED",
        }
    }

    pub fn engine(&self) -> Engine {
        match self.verdict {
            Verdict::Denied { engine, .. } => engine,
            _ if self.request.is_some() => Engine::L7,
            _ => Engine::Policy,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Allowed => None,
            Verdict::Failed { reason } | Verdict::Audited { reason } | Verdict::Denied { reason, .. } => {
                Some(reason)
            }
        }
    }

    /// The destination, and the request if there is one.
    pub fn subject(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{}", self.to)?;
            let Some(Request { method, path, operation, .. }) = &self.request else { return Ok(()) };
            write!(f, " {} {}", inert(method), inert(path))?;
            operation.as_ref().map_or(Ok(()), |operation| write!(f, " ({})", inert(operation)))
        })
    }

    /// The line as OpenShell's log has it, then the hint.
    pub(crate) fn shorthand(&self) -> String {
        let class = self
            .request
            .as_ref()
            .map_or("NET:OPEN".into(), |request| format!("HTTP:{}", inert(&request.method)));
        let hint = inert(self.hint().unwrap_or_default());
        format!(
            "{:.4096}",
            format!(
                "{} OCSF {class} [MED] {self} [hint:{hint}]",
                humantime::format_rfc3339_millis(self.time)
            )
        )
    }

    pub fn hint(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Denied { hint, .. } => Some(hint),
            _ => None,
        }
    }
}

/// The one-line form, safe for a terminal.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // The line names the rule that let the connection in. The hint names one that only came close.
        let rule = self.rule.as_ref().filter(|_| self.hint().is_none() || self.engine() == Engine::L7);
        let (program, rule) = (inert(&self.actor.program()), inert(rule.map_or("-", Rule::name)));
        write!(f, "{} {program}({}) -> {}", self.action(), self.actor.pid, self.subject())?;
        write!(f, " [policy:{rule} engine:{}]", self.engine().as_str())?;
        self.reason().map_or(Ok(()), |reason| write!(f, " [reason:{}]", inert(reason)))
    }
}
