//! `outgate explain`: makes the decision that `run` would make, and sends nothing.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use ipnet::IpNet;
use outgate_advisor::{Scope, Store};
use outgate_audit::{Rule, inert};
use outgate_policy::{
    Class, Denial, Destination, Executable, Head, Integrity, Machine, Permit, Policy, ProgramFile, Target,
    classify,
};
use serde_json::json;

use crate::output::{out, say};
use crate::policies::{self, ThisMachine, which};
use crate::state;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    /// The program that connects; repeat it for the ancestors. Without it, any program that a rule lists
    #[arg(long = "binary", value_name = "PATH")]
    pub binaries: Vec<PathBuf>,
    /// Take this as an answer for the name, and look nothing up
    #[arg(long, value_name = "IP")]
    resolves_to: Vec<IpAddr>,
    /// The request's method. With a URL it defaults to GET, or to POST with --data
    #[arg(long)]
    method: Option<String>,
    /// The request's body, such as a JSON-RPC call
    #[arg(long, value_name = "JSON")]
    data: Option<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub settings: crate::settings::Flags,
    /// Where to connect. The port defaults to 443, or to that of the URL's scheme
    #[arg(value_name = "HOST:PORT|URL")]
    target: String,
}

#[derive(Default)]
struct Answer {
    rule: Option<Rule>,
    /// Each address, and whether it would be dialled.
    addresses: Vec<(IpAddr, Class, bool)>,
    /// What becomes of requests, if the endpoint is inspected.
    request: Option<String>,
    refusal: Option<Refusal>,
}

struct Refusal {
    engine: &'static str,
    reason: String,
    hint: String,
}

pub fn explain(flags: &Flags) -> Result<u8> {
    let to = destination(&flags.target)
        .with_context(|| format!("`{}` is not HOST:PORT or a URL", flags.target))?;
    let mut sources = flags.policy.read("explain")?;
    if let Some(store) = Store::open(&state::directory()?)? {
        sources.approvals = store.in_scope(&Scope::new(&state::project()?, &flags.policy.files))?;
    }
    let policy = sources.load()?;
    let answer = decide(flags, &policy, &to)?;
    if flags.json {
        print_json(&to, &answer)
    } else {
        print_text(&to, &answer)
    }
    Ok(u8::from(answer.refusal.is_some()))
}

fn destination(target: &str) -> Result<Destination> {
    if !target.contains("://") {
        return Ok(Destination::parse(target, Some(443))?);
    }
    let url = url::Url::parse(target)?;
    let port = url.port_or_known_default().or((url.scheme() == "ssh").then_some(22));
    let port = port.ok_or_else(|| anyhow!("the scheme {} has no usual port, so give one", url.scheme()))?;
    Ok(Destination::parse(&format!("{}:{port}", url.host_str().unwrap_or_default()), None)?)
}

fn decide(flags: &Flags, policy: &Policy, to: &Destination) -> Result<Answer> {
    if to.host.is_local() && flags.policy.host_ports.contains(&to.port) {
        let ip = Ipv4Addr::LOCALHOST.into();
        let addresses = vec![(ip, classify(ip, &[]), true)];
        return Ok(Answer { rule: Some(Rule::Flag("--host-port")), addresses, ..Answer::default() });
    }
    let lineage: Vec<_> = flags.binaries.iter().map(|binary| executable(binary)).collect();
    let permit = match policy.permit(to, Some(&lineage[..]).filter(|lineage| !lineage.is_empty())) {
        Ok(permit) => permit,
        Err(denial) => return Ok(denied(&denial)),
    };
    let unresolved = flags.policy.proxy.egress(Vec::new())?.unresolved(&permit);
    if let Some(target) = unresolved {
        return Ok(allowed(flags, &permit, &target, Vec::new(), &[]));
    }
    let answers = if flags.resolves_to.is_empty() {
        outgate_proxy::lookup(&permit)
    } else {
        Ok(flags.resolves_to.clone())
    };
    let answers = match answers {
        Ok(answers) => answers,
        Err(error) => {
            let hint = "A rule matches, so the address decides. Try one with --resolves-to IP.".into();
            let refusal = Some(Refusal { engine: "ssrf", reason: error.to_string(), hint });
            return Ok(Answer {
                rule: permit.grants().next().cloned().map(Rule::Grant),
                refusal,
                ..Answer::default()
            });
        }
    };
    let own = outgate_proxy::own_networks()?;
    let vetted = match permit.vet(&answers, &own) {
        Ok(vetted) => vetted,
        Err(denial) => return Ok(denied(&denial)),
    };
    let dialled = vetted.targets().iter().map(|target| (target.address().ip(), target.class(), true));
    let addresses = dialled.chain(vetted.dropped().iter().map(|&(ip, class)| (ip, class, false))).collect();
    Ok(allowed(flags, &permit, &vetted.targets()[0], addresses, &own))
}

fn allowed(
    flags: &Flags,
    permit: &Permit,
    target: &Target,
    addresses: Vec<(IpAddr, Class, bool)>,
    own: &[IpNet],
) -> Answer {
    let mut answer =
        Answer { rule: Some(Rule::Grant(target.grant().clone())), addresses, ..Answer::default() };
    if permit.is_inspected() {
        judge_request(flags, permit, target, own, &mut answer);
    }
    answer
}

fn judge_request(flags: &Flags, permit: &Permit, server: &Target, own: &[IpNet], answer: &mut Answer) {
    let url = flags.target.split_once("://");
    if url.is_none() && flags.method.is_none() && flags.data.is_none() {
        answer.request = Some("each is inspected; give a URL and --method to try one".into());
        return;
    }
    // The path as it was written, since its spelling is part of what is judged.
    let target = url
        .and_then(|(_, rest)| rest.split('#').next())
        .and_then(|rest| Some(&rest[rest.find(['/', '?'])?..]));
    let target = format!("/{}", target.map_or("", |target| target.strip_prefix('/').unwrap_or(target)));
    let method =
        flags.method.as_deref().unwrap_or(if flags.data.is_some() { "POST" } else { "GET" }).to_uppercase();
    let headers =
        flags.data.iter().map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))).collect();
    let websocket = url.is_some_and(|(scheme, _)| ["ws", "wss"].contains(&&*scheme.to_lowercase()));
    let body = flags.data.as_deref().unwrap_or_default().as_bytes();
    let head =
        Head { method: &method, target: &target, headers: &headers, has_body: !body.is_empty(), websocket };
    let ruling =
        permit.request(server.address().ip(), own, &head).and_then(|request| match request.body_limit() {
            Some(limit) if body.len() > limit => Err(request.too_large()),
            limit => request.judge(limit.map_or(&[], |_| body)),
        });
    let (grant, request) = match &ruling {
        Ok(allowed) => {
            let audited =
                allowed.audited().map(|refusal| format!("(passes only in audit: {})", refusal.reason()));
            let words = [Some(&*method), Some(allowed.target()), allowed.operation(), audited.as_deref()];
            (allowed.grant(), words.into_iter().flatten().collect::<Vec<_>>().join(" "))
        }
        Err(refusal) => (refusal.grant(), format!("{method} {target}")),
    };
    (answer.rule, answer.request) = (Some(Rule::Grant(grant.clone())), Some(request));
    answer.refusal = match ruling {
        Ok(allowed) => {
            permit.guard_request(server, &method, &allowed).err().and_then(|denial| denied(&denial).refusal)
        }
        Err(refusal) => Some(Refusal { engine: "l7", reason: refusal.reason(), hint: refusal.hint() }),
    };
}

fn denied(denial: &Denial) -> Answer {
    Answer {
        rule: denial.grant().cloned().map(Rule::Grant),
        addresses: denial.address().map(|(ip, class)| (ip, class, false)).into_iter().collect(),
        request: None,
        refusal: Some(Refusal {
            engine: denial.engine().as_str(),
            reason: denial.reason(),
            hint: denial.hint(),
        }),
    }
}

/// The executable that the kernel would report for a program.
fn executable(program: &Path) -> Executable {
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

fn binaries(rule: &Rule) -> Vec<String> {
    match rule {
        Rule::Grant(grant) => grant.binaries(),
        Rule::Flag(_) => vec!["/**".into()],
    }
}

fn print_text(to: &Destination, answer: &Answer) {
    let line = |label: &str, text: &str| out(format_args!("  {label:<10}{}\n", inert(text)));
    out(format_args!("{} {to}\n", if answer.refusal.is_none() { "ALLOWED" } else { "DENIED" }));
    if let Some(rule) = &answer.rule {
        line("rule:", &format!("{} ({}, {})", rule.name(), rule.origin().as_str(), rule.source()));
        line("programs:", &binaries(rule).join(", "));
    }
    for (ip, class, dialled) in &answer.addresses {
        line(
            "address:",
            &format!("{ip} ({}{})", class.as_str(), if *dialled { "" } else { ", not dialled" }),
        );
    }
    answer.request.iter().for_each(|request| line("request:", request));
    if let Some(Refusal { engine, reason, hint }) = &answer.refusal {
        line("engine:", engine);
        line("reason:", reason);
        line("hint:", hint);
    }
}

fn print_json(to: &Destination, Answer { rule, addresses, request, refusal }: &Answer) {
    let addresses = addresses
        .iter()
        .map(|(ip, class, dialled)| json!({"ip": ip, "class": class.as_str(), "allowed": dialled}));
    let answer = json!({
        "allowed": refusal.is_none(),
        "host": to.host.to_string(),
        "port": to.port,
        "rule": rule.as_ref().map(Rule::name),
        "origin": rule.as_ref().map(|rule| rule.origin().as_str()),
        "source": rule.as_ref().map(Rule::source),
        "binaries": rule.as_ref().map(binaries),
        "addresses": addresses.collect::<Vec<_>>(),
        "request": request,
        "engine": refusal.as_ref().map(|refusal| refusal.engine),
        "reason": refusal.as_ref().map(|refusal| &refusal.reason),
        "hint": refusal.as_ref().map(|refusal| &refusal.hint),
    });
    out(format_args!("{answer:#}\n"));
}
