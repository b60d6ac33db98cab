//! `outgate explain`: makes the decision that `run` would make, and sends nothing.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use outgate_audit::{Rule, inert};
use outgate_policy::{
    Class, Denial, Destination, Executable, Host, Integrity, Machine, Policy, ProgramFile, classify,
};
use outgate_sandbox::HOST_ALIAS;
use serde_json::json;

use crate::output::{out, say};
use crate::policies::{self, ThisMachine, which};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    /// The program that connects; repeat it for the ancestors. Without it, any program that a rule lists
    #[arg(long = "binary", value_name = "PATH")]
    binaries: Vec<PathBuf>,
    /// Take this as an answer for the name, and look nothing up
    #[arg(long, value_name = "IP")]
    resolves_to: Vec<IpAddr>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// Where to connect. The port defaults to 443, or to that of the URL's scheme
    #[arg(value_name = "HOST:PORT|URL")]
    target: String,
}

#[derive(Default)]
struct Answer {
    rule: Option<Rule>,
    /// Each address, and whether it would be dialled.
    addresses: Vec<(IpAddr, Class, bool)>,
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
    let policy = flags.policy.load()?;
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
    if is_loopback(&to.host) && flags.policy.host_ports.contains(&to.port) {
        let ip = Ipv4Addr::LOCALHOST.into();
        let addresses = vec![(ip, classify(ip, &[]), true)];
        return Ok(Answer { rule: Some(Rule::Flag("--host-port")), addresses, refusal: None });
    }
    let lineage: Vec<_> = flags.binaries.iter().map(|binary| executable(binary)).collect();
    let permit = match if lineage.is_empty() {
        policy.decide_for_any_program(to)
    } else {
        policy.decide(to, &lineage)
    } {
        Ok(permit) => permit,
        Err(denial) => return Ok(denied(&denial)),
    };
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
    Ok(match permit.vet(&answers, &outgate_proxy::own_networks()?) {
        Err(denial) => denied(&denial),
        Ok(vetted) => {
            let dialled = vetted.targets().iter().map(|target| (target.address().ip(), target.class(), true));
            let addresses =
                dialled.chain(vetted.dropped().iter().map(|&(ip, class)| (ip, class, false))).collect();
            Answer {
                rule: vetted.targets().first().map(|target| Rule::Grant(target.grant().clone())),
                addresses,
                refusal: None,
            }
        }
    })
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Ip(ip) => ip.is_loopback(),
        Host::Name(name) => ["localhost", HOST_ALIAS].contains(&name.as_str()),
    }
}

fn denied(denial: &Denial) -> Answer {
    Answer {
        rule: denial.grant().cloned().map(Rule::Grant),
        addresses: denial.address().map(|(ip, class)| (ip, class, false)).into_iter().collect(),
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
    let path = match ThisMachine::new().program(&path) {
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
    if let Some(Refusal { engine, reason, hint }) = &answer.refusal {
        line("engine:", engine);
        line("reason:", reason);
        line("hint:", hint);
    }
}

fn print_json(to: &Destination, Answer { rule, addresses, refusal }: &Answer) {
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
        "engine": refusal.as_ref().map(|refusal| refusal.engine),
        "reason": refusal.as_ref().map(|refusal| &refusal.reason),
        "hint": refusal.as_ref().map(|refusal| &refusal.hint),
    });
    out(format_args!("{answer:#}\n"));
}
