//! What `run` would make of a connection and a request. `explain`, `test` and `replay` all ask here.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use anyhow::{Result, anyhow};
use ipnet::IpNet;
use outgate_audit::Rule;
use outgate_policy::{
    Class, Denial, Destination, Engine, Executable, Integrity, Machine, Permit, Policy, ProgramFile, Sample,
    Target, classify,
};
use outgate_proxy::Egress;
use serde_json::json;

use crate::company;
use crate::output::say;
use crate::policies::{self, Sources, ThisMachine, which};

/// A policy, with the flags that stand beside it.
pub struct Judge {
    pub policy: Policy,
    pub egress: Egress,
    host_ports: Vec<u16>,
}

pub struct Question<'a> {
    pub to: &'a Destination,
    /// The program and its ancestors. `None` stands for a process that every rule lists.
    pub lineage: Option<&'a [Executable]>,
    /// The machine's addresses and subnets.
    pub own: &'a [IpNet],
}

/// How far a question gets before its name is looked up.
pub enum Step<'a> {
    Decided(Box<Answer>),
    /// A grant matches, so the address and the request decide.
    Open(Open<'a>),
}

pub struct Open<'a> {
    pub permit: Permit,
    judge: &'a Judge,
    own: &'a [IpNet],
}

#[derive(Default)]
pub struct Answer {
    /// What allows it, or comes closest.
    pub rule: Option<Rule>,
    /// Each address, and whether it would be dialled.
    pub addresses: Vec<(IpAddr, Class, bool)>,
    /// What becomes of requests, if the endpoint is inspected.
    pub request: Option<String>,
    /// It passes only because of `enforcement: audit`.
    pub is_audited: bool,
    pub refusal: Option<Refusal>,
}

pub struct Refusal {
    pub engine: Engine,
    pub reason: String,
    pub hint: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Decision {
    Allowed,
    Audited,
    Denied,
}

impl Judge {
    pub fn new(flags: &policies::Flags, policy: Policy) -> Result<Judge> {
        Ok(Judge { policy, egress: flags.proxy.egress(Vec::new())?, host_ports: flags.host_ports.clone() })
    }

    /// For a command that gives the same answer on any machine: no approval counts, and no proxy unless a flag
    /// asks for it. `sources` come from `flags`.
    pub fn offline(flags: &policies::Flags, sources: &Sources) -> Result<Judge> {
        let has_policy = !(flags.files.is_empty() && flags.presets.is_empty() && flags.allow.is_empty());
        anyhow::ensure!(has_policy, "there is no policy to ask. Name one with --policy FILE");
        company::check_flags(sources.guardrails.as_ref(), || company::describe(flags, json!({})))?;
        let egress =
            if flags.proxy.is_resolving() { flags.proxy.egress(Vec::new())? } else { Egress::default() };
        Ok(Judge { policy: sources.load()?, egress, host_ports: flags.host_ports.clone() })
    }

    pub fn ask<'a>(&'a self, question: &Question<'a>) -> Step<'a> {
        let Question { to, lineage, own } = *question;
        if to.host.is_local() && self.host_ports.contains(&to.port) {
            let ip = Ipv4Addr::LOCALHOST.into();
            let addresses = vec![(ip, classify(ip, &[]), true)];
            let answer = Answer { rule: Some(Rule::Flag("--host-port")), addresses, ..Answer::default() };
            return Step::Decided(answer.into());
        }
        match self.policy.permit(to, lineage) {
            Ok(permit) => Step::Open(Open { permit, judge: self, own }),
            Err(denial) => Step::Decided(denied(&denial).into()),
        }
    }
}

impl Open<'_> {
    /// `resolve` is called only if `run` would look the name up.
    pub fn answer(
        &self,
        sample: Option<&Sample>,
        resolve: impl FnOnce() -> io::Result<Vec<IpAddr>>,
    ) -> Answer {
        if let Some(target) = self.judge.egress.unresolved(&self.permit) {
            return self.allowed(sample, &target, Vec::new(), &[]);
        }
        let answers = match resolve() {
            Ok(answers) => answers,
            Err(error) => {
                let hint = "A rule matches, so the address decides. Try one with --resolves-to IP.".into();
                let refusal = Some(Refusal { engine: Engine::Ssrf, reason: error.to_string(), hint });
                let rule = self.permit.grants().next().cloned().map(Rule::Grant);
                return Answer { rule, refusal, ..Answer::default() };
            }
        };
        let vetted = match self.permit.vet(&answers, self.own) {
            Ok(vetted) => vetted,
            Err(denial) => return denied(&denial),
        };
        let dialled = vetted.targets().iter().map(|target| (target.address().ip(), target.class(), true));
        let addresses =
            dialled.chain(vetted.dropped().iter().map(|&(ip, class)| (ip, class, false))).collect();
        self.allowed(sample, &vetted.targets()[0], addresses, self.own)
    }

    /// The answer if the name resolves to `known`. With none known, an answer for each kind of address that it
    /// might have, apart from forbidden ones. `None` if those are endless, since guardrails may tell any two apart.
    pub fn possible_answers(&self, sample: Option<&Sample>, known: &[IpAddr]) -> Option<Vec<Answer>> {
        let host = &self.permit.destination().host;
        // Inside, a local name is the loopback whatever a resolver says.
        let known = if host.is_local() { &[Ipv4Addr::LOCALHOST.into()] } else { known };
        let is_settled = !known.is_empty()
            || matches!(host, outgate_policy::Host::Ip(_))
            || self.judge.egress.unresolved(&self.permit).is_some();
        if is_settled {
            return Some(vec![self.answer(sample, || Ok(known.to_vec()))]);
        }
        let addresses = self.judge.policy.guard().is_none().then(|| self.permit.telling_addresses())?;
        Some(addresses.into_iter().map(|(ip, _)| self.answer(sample, || Ok(vec![ip]))).collect())
    }

    fn allowed(
        &self,
        sample: Option<&Sample>,
        server: &Target,
        addresses: Vec<(IpAddr, Class, bool)>,
        own: &[IpNet],
    ) -> Answer {
        let by = |grant: &outgate_policy::Grant| Some(Rule::Grant(grant.clone()));
        let answer = Answer { rule: by(server.grant()), addresses, ..Answer::default() };
        if !self.permit.is_inspected() {
            return answer;
        }
        let Some(sample @ Sample { method, target, .. }) = sample else {
            return Answer {
                request: Some("each is inspected; give a URL and --method to try one".into()),
                ..answer
            };
        };
        match self.permit.try_sample(server.address().ip(), own, sample) {
            Ok(passing) => {
                let allowed = &passing.allowed;
                let audited =
                    passing.audited.map(|refusal| format!("(passes only in audit: {})", refusal.reason()));
                let words =
                    [Some(&**method), Some(allowed.target()), allowed.operation(), audited.as_deref()];
                Answer {
                    rule: by(allowed.grant()),
                    request: Some(words.into_iter().flatten().collect::<Vec<_>>().join(" ")),
                    is_audited: audited.is_some(),
                    refusal: self.permit.guard_request(server, method, allowed).err().map(|it| refusal(&it)),
                    ..answer
                }
            }
            Err(refusal) => Answer {
                rule: by(refusal.grant()),
                request: Some(format!("{method} {target}")),
                refusal: Some(Refusal { engine: Engine::L7, reason: refusal.reason(), hint: refusal.hint() }),
                ..answer
            },
        }
    }
}

impl Answer {
    pub fn decision(&self) -> Decision {
        match self {
            Answer { refusal: Some(_), .. } => Decision::Denied,
            Answer { is_audited: true, .. } => Decision::Audited,
            _ => Decision::Allowed,
        }
    }

    /// The reason for a denial, or else the rule that allows it.
    pub fn ground(&self) -> String {
        match (&self.refusal, &self.rule) {
            (Some(refusal), _) => format!("{}: {}", refusal.engine.as_str(), refusal.reason),
            (None, Some(rule)) => format!("rule {} ({})", rule.name(), rule.source()),
            (None, None) => String::new(),
        }
    }
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Decision::Allowed => "allowed",
            Decision::Audited => "audited",
            Decision::Denied => "denied",
        }
    }
}

fn refusal(denial: &Denial) -> Refusal {
    Refusal { engine: denial.engine(), reason: denial.reason(), hint: denial.hint() }
}

fn denied(denial: &Denial) -> Answer {
    Answer {
        rule: denial.grant().cloned().map(Rule::Grant),
        addresses: denial.address().map(|(ip, class)| (ip, class, false)).into_iter().collect(),
        refusal: Some(refusal(denial)),
        ..Answer::default()
    }
}

/// Where a URL leads.
pub fn url_destination(url: &str) -> Result<Destination> {
    anyhow::ensure!(url.contains("://"), "it has no scheme");
    let url = url::Url::parse(url)?;
    let port = url.port_or_known_default().or((url.scheme() == "ssh").then_some(22));
    let port = port.ok_or_else(|| anyhow!("the scheme {} has no usual port, so give one", url.scheme()))?;
    Ok(Destination::parse(&format!("{}:{port}", url.host_str().unwrap_or_default()), None)?)
}

/// The request that a user describes. The method defaults to GET, or to POST with a body.
pub fn sample(url: Option<&str>, method: Option<&str>, body: Option<&str>) -> Sample {
    let url = url.and_then(|url| url.split_once("://"));
    // The path as it was written, since its spelling is part of what is judged.
    let target = url
        .and_then(|(_, rest)| rest.split('#').next())
        .and_then(|rest| Some(&rest[rest.find(['/', '?'])?..]));
    let target = format!("/{}", target.map_or("", |target| target.strip_prefix('/').unwrap_or(target)));
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let websocket = url.is_some_and(|(scheme, _)| ["ws", "wss"].contains(&&*scheme.to_lowercase()));
    Sample { body: body.map(String::from), websocket, ..Sample::new(&method, &target) }
}

/// The executable that the kernel would report for a program.
pub fn executable(program: &Path) -> Executable {
    let path = which(program).unwrap_or_else(|| program.to_owned());
    let path = match ThisMachine::default().program(&path) {
        ProgramFile::Native { real, .. } => real,
        ProgramFile::Missing => path,
        ProgramFile::Script { interpreter } => {
            say(format_args!("{} is a script, so it counts as {}", path.display(), interpreter.display()));
            std::fs::canonicalize(&interpreter).unwrap_or(interpreter)
        }
    };
    Executable { path, integrity: Integrity::Fixed }
}
