//! What `run` would make of a connection and a request. `explain`, `test` and `replay` all ask here.

mod request;
mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use anyhow::{Result, ensure};
use ipnet::IpNet;
use outgate_audit::Rule;
use outgate_policy::{
    Class, Denial, Destination, Engine, Executable, Grant, Host, Integrity, Machine, Passing, Permit, Policy,
    ProgramFile, Sample, Target, classify,
};
use outgate_proxy::Egress;
use serde_json::json;

pub use self::request::{sample, url_destination};
use self::upstream::Upstreams;
use crate::company;
use crate::output::say;
use crate::policies::{self, Sources, ThisMachine, which};

/// A policy, with the flags that stand beside it.
pub struct Judge {
    pub policy: Policy,
    pub egress: Egress,
    pub upstreams: Upstreams,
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
        let egress = flags.proxy.egress(Vec::new())?;
        let upstreams = Upstreams::of(egress.proxies());
        Ok(Judge { policy, egress, upstreams, host_ports: flags.host_ports.clone() })
    }

    /// For a command that gives the same answer on any machine: no approval counts, and no proxy unless a flag
    /// asks for it. `sources` come from `flags`.
    pub fn offline(flags: &policies::Flags, sources: &Sources) -> Result<Judge> {
        let has_policy = !(flags.files.is_empty() && flags.presets.is_empty() && flags.allow.is_empty());
        ensure!(has_policy, "there is no policy to ask. Name one with --policy FILE");
        company::check_flags(sources.guardrails.as_ref(), || company::describe(flags, json!({})))?;
        let policy = sources.load()?;
        if flags.proxy.is_resolving() {
            return Judge::new(flags, policy);
        }
        let (egress, upstreams) = Default::default();
        Ok(Judge { policy, egress, upstreams, host_ports: flags.host_ports.clone() })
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
            return self.among(sample, &[target], &[]);
        }
        let answers = match resolve() {
            Ok(answers) => answers,
            Err(error) => {
                let hint = "A rule matches, so the address decides. Try one with --resolves-to IP.";
                let refusal = Some(Refusal::new(Engine::Ssrf, &error.to_string(), hint));
                let rule = self.permit.grants().next().and_then(by);
                return Answer { rule, refusal, ..Answer::default() };
            }
        };
        match self.permit.vet(&answers, self.own) {
            Ok(vetted) => self.among(sample, vetted.targets(), vetted.dropped()),
            Err(denial) => denied(&denial),
        }
    }

    /// The answer if the name resolves to `known`. With none known, an answer for each kind of address that it
    /// might have, apart from forbidden ones. `None` if those are endless, since guardrails may tell any two apart.
    pub fn possible_answers(&self, sample: Option<&Sample>, known: &[IpAddr]) -> Option<Vec<Answer>> {
        let host = &self.permit.destination().host;
        // Inside, a local name is the loopback whatever a resolver says.
        let known = if host.is_local() { &[Ipv4Addr::LOCALHOST.into()] } else { known };
        let is_settled = !known.is_empty()
            || matches!(host, Host::Ip(_))
            || self.judge.egress.unresolved(&self.permit).is_some();
        if is_settled {
            return Some(vec![self.answer(sample, || Ok(known.to_vec()))]);
        }
        let addresses = self.judge.policy.guard().is_none().then(|| self.permit.telling_addresses())?;
        Some(addresses.into_iter().map(|(ip, _)| self.answer(sample, || Ok(vec![ip]))).collect())
    }

    /// The answer once the policy has passed `targets`, of which there is at least one.
    fn among(&self, sample: Option<&Sample>, targets: &[Target], dropped: &[(IpAddr, Class)]) -> Answer {
        let to = self.permit.destination();
        let is_dialled = |target: &Target| !self.judge.upstreams.include(to, target.address().ip(), self.own);
        let known = targets.iter().filter(|target| !target.is_unresolved());
        let addresses = known
            .map(|target| (target.address().ip(), target.class(), is_dialled(target)))
            .chain(dropped.iter().map(|&(ip, class)| (ip, class, false)))
            .collect();
        let server = targets.iter().find(|target| is_dialled(target));
        let answer =
            Answer { rule: by(server.unwrap_or(&targets[0]).grant()), addresses, ..Answer::default() };
        match (server, sample) {
            (None, _) => {
                let reason = format!("{to} is the upstream proxy, which could reach anything");
                Answer {
                    refusal: Some(Refusal::new(Engine::Ssrf, &reason, "No rule can allow it.")),
                    ..answer
                }
            }
            _ if !self.permit.is_inspected() => answer,
            (Some(server), Some(sample)) => self.request(sample, server, answer),
            (Some(_), None) => Answer {
                request: Some("each is inspected; give a URL and --method to try one".into()),
                ..answer
            },
        }
    }

    /// Adds what becomes of a request to the answer for its connection.
    fn request(&self, sample: &Sample, server: &Target, answer: Answer) -> Answer {
        let (sample, is_opaque) = request::received(sample);
        let Sample { method, target, body, .. } = &sample;
        let answer = Answer { request: Some(format!("{method} {target}")), ..answer };
        let refused = |reason: &str, hint: &str| Some(Refusal::new(Engine::L7, reason, hint));
        if sample.websocket && (method != "GET" || body.as_ref().is_some_and(|body| !body.is_empty())) {
            let hint = "Send a request that has only one reading.";
            return Answer {
                refusal: refused("a WebSocket upgrade must be a GET with no body", hint),
                ..answer
            };
        }
        let Passing { allowed, audited } =
            match self.permit.try_sample(server.address().ip(), self.own, &sample) {
                Ok(passing) => passing,
                Err(why) => {
                    return Answer {
                        rule: by(why.grant()),
                        refusal: refused(&why.reason(), &why.hint()),
                        ..answer
                    };
                }
            };
        let audited = audited.map(|refusal| format!("(passes only in audit: {})", refusal.reason()));
        let words = [Some(&**method), Some(allowed.target()), allowed.operation(), audited.as_deref()];
        let refusal = match self.permit.guard_request(server, method, &allowed) {
            Err(denial) => Some(refusal(&denial)),
            Ok(()) if is_opaque && allowed.operation().is_some() => refused(
                "only a WebSocket upgrade can be inspected here",
                "Use a `rest` endpoint that has no secret.",
            ),
            Ok(()) => None,
        };
        Answer {
            rule: by(allowed.grant()),
            request: Some(words.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            is_audited: audited.is_some(),
            refusal,
            ..answer
        }
    }
}

impl Refusal {
    pub fn new(engine: Engine, reason: &str, hint: &str) -> Refusal {
        Refusal { engine, reason: reason.into(), hint: hint.into() }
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

fn by(grant: &Grant) -> Option<Rule> {
    Some(Rule::Grant(grant.clone()))
}

fn refusal(denial: &Denial) -> Refusal {
    Refusal { engine: denial.engine(), reason: denial.reason(), hint: denial.hint() }
}

fn denied(denial: &Denial) -> Answer {
    Answer {
        rule: denial.grant().and_then(by),
        addresses: denial.address().map(|(ip, class)| (ip, class, false)).into_iter().collect(),
        refusal: Some(refusal(denial)),
        ..Answer::default()
    }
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
