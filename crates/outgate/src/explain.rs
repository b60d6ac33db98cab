//! `outgate explain`: makes the decision that `run` would make, and sends nothing.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use outgate_advisor::{Scope, Store};
use outgate_audit::{Rule, inert};
use outgate_policy::{Destination, Engine};
use serde_json::json;

use crate::output::{out, out_json};
use crate::trial::{self, Answer, Judge, Question, Refusal, Step};
use crate::{company, policies, state};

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

pub fn explain(flags: &Flags) -> Result<u8> {
    let to = destination(&flags.target)
        .with_context(|| format!("`{}` is not HOST:PORT or a URL", flags.target))?;
    let mut sources = flags.policy.read("explain")?;
    if let Some(store) = Store::open(&state::directory()?)? {
        sources.approvals = store.in_scope(&Scope::new(&state::project()?, &flags.policy.files))?;
    }
    let policy = sources.load()?;
    let refusal =
        sources.guardrails.and_then(|rules| rules.refusal(company::describe(&flags.policy, json!({}))));
    let answer = match refusal {
        Some(reason) => {
            let hint = "A guardrail refuses these flags, so `run` would not start.";
            Answer { refusal: Some(Refusal::new(Engine::Rego, &reason, hint)), ..Answer::default() }
        }
        None => decide(flags, Judge::new(&flags.policy, policy)?, &to)?,
    };
    if flags.json {
        print_json(&to, &answer)
    } else {
        print_text(&to, &answer)
    }
    Ok(u8::from(answer.refusal.is_some()))
}

fn destination(target: &str) -> Result<Destination> {
    match target.contains("://") {
        true => trial::url_destination(target),
        false => Ok(Destination::parse(target, Some(443))?),
    }
}

fn decide(flags: &Flags, mut judge: Judge, to: &Destination) -> Result<Answer> {
    if flags.resolves_to.is_empty() {
        judge.upstreams.resolve(to.port);
    }
    let lineage: Vec<_> = flags.binaries.iter().map(|binary| trial::executable(binary)).collect();
    let lineage = Some(&lineage[..]).filter(|lineage| !lineage.is_empty());
    let own = outgate_proxy::own_networks()?;
    let open = match judge.ask(&Question { to, lineage, own: &own }) {
        Step::Decided(answer) => return Ok(*answer),
        Step::Open(open) => open,
    };
    let url = Some(&*flags.target).filter(|target| target.contains("://"));
    let (method, body) = (flags.method.as_deref(), flags.data.as_deref());
    let sample = url.or(method).or(body).map(|_| trial::sample(url, method, body));
    Ok(open.answer(sample.as_ref(), || match &flags.resolves_to[..] {
        [] => outgate_proxy::lookup(&open.permit)
            .map_err(|error| judge.egress.explain_lookup(&open.permit, error)),
        answers => Ok(answers.to_vec()),
    }))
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
        line("engine:", engine.as_str());
        line("reason:", reason);
        line("hint:", hint);
    }
}

fn print_json(to: &Destination, Answer { rule, addresses, request, refusal, .. }: &Answer) {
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
        "engine": refusal.as_ref().map(|refusal| refusal.engine.as_str()),
        "reason": refusal.as_ref().map(|refusal| &refusal.reason),
        "hint": refusal.as_ref().map(|refusal| &refusal.hint),
    });
    out_json(&answer);
}
