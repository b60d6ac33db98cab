//! Who may use the proxy, each with a token, a policy and a gate of their own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use outgate_audit::{Audit, inert};
use outgate_guardrails::Guardrails;
use outgate_policy::Policy;
use outgate_proxy::{Door, Egress, Gate, Inspector};
use outgate_secrets::Secrets;
use outgate_trust::{Authority, Verifier};
use tokio::sync::watch;

use super::Flags;
use super::tokens::{Tokens, credentials};
use crate::live::LivePolicy;
use crate::output::say;
use crate::policies::Sources;

#[derive(Clone, Default)]
pub struct ClientFlag {
    pub name: String,
    token: Option<PathBuf>,
    pub policies: Vec<PathBuf>,
    secrets: Vec<String>,
}

impl FromStr for ClientFlag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ClientFlag, Self::Err> {
        let mut parts = text.split(',');
        let mut client =
            ClientFlag { name: parts.next().unwrap_or_default().into(), ..ClientFlag::default() };
        if client.name.is_empty()
            || !client.name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            return Err("a client's name has only letters, digits, `.`, `_` and `-`");
        }
        for option in parts {
            match option.split_once('=') {
                Some(("token", file)) if client.token.is_none() => client.token = Some(file.into()),
                Some(("policy", file)) => client.policies.push(file.into()),
                Some(("secret", name)) => client.secrets.push(name.into()),
                _ => return Err("the options are token=FILE, once, and policy=FILE and secret=NAME"),
            }
        }
        if client.token.is_some() { Ok(client) } else { Err("a client needs token=FILE") }
    }
}

/// What all clients have in common.
pub struct Shared {
    pub audit: Arc<Audit>,
    pub authority: Arc<Authority>,
    pub verifier: Arc<Verifier>,
    pub secrets: Secrets,
    pub egress: Arc<Egress>,
    pub guardrails: Option<Guardrails>,
}

pub struct Client {
    name: String,
    /// `None` for the one client of a proxy that asks for no token.
    tokens: Option<Tokens>,
    pub gate: Arc<Gate>,
    pub policy: Arc<LivePolicy>,
}

pub struct Clients {
    pub all: Vec<Client>,
    /// Of tokens.
    changes: watch::Sender<()>,
}

impl Clients {
    pub fn new(flags: &Flags, shared: &Shared) -> Result<Clients> {
        let anyone = [ClientFlag {
            secrets: shared.secrets.placeholders().map(|(name, _)| name.into()).collect(),
            ..ClientFlag::default()
        }];
        let listed = if flags.clients.is_empty() { &anyone[..] } else { &flags.clients };
        let clients: Vec<_> =
            listed.iter().map(|client| Client::new(client, flags, shared)).collect::<Result<_>>()?;
        let clients = Clients { all: clients, changes: watch::Sender::default() };
        if let Some(twin) = clients.twin() {
            bail!("client {twin} shares its name or a token with another");
        }
        ensure!(
            flags.policies.is_empty() && flags.allow.is_empty()
                || listed.iter().any(|client| client.policies.is_empty()),
            "--policy and --allow would have no effect, since every client has a policy of its own"
        );
        for (name, _) in shared
            .secrets
            .placeholders()
            .filter(|(name, _)| !listed.iter().any(|client| client.secrets.iter().any(|own| own == name)))
        {
            say(format_args!("no client may use the secret {name}. Add secret={name} to a --client"));
        }
        Ok(clients)
    }

    pub fn inspects(&self) -> bool {
        self.all.iter().any(|client| client.gate.policy().inspects())
    }

    /// Takes in changed tokens. Policies watch their own files, and are read here only if asked.
    pub fn refresh(&self, audit: &Audit, policies_too: bool) {
        let tell = |text: String| audit.say(&format!("outgate: {}\n", inert(&text)));
        let mut has_changed = false;
        for Client { name, tokens, policy, .. } in &self.all {
            if let Some(outcome) = tokens.as_ref().and_then(Tokens::refresh) {
                has_changed = true;
                tell(match outcome {
                    Ok(()) => format!("the tokens of client {name} have changed"),
                    Err(error) => format!("client {name} is locked out: {error:#}"),
                });
            }
            if policies_too {
                audit.say(&policy.reload(false).text);
            }
        }
        if has_changed {
            self.changes.send_replace(());
            self.twin().inspect(|twin| {
                tell(format!("client {twin} shares a token with another, so it admits neither"))
            });
        }
    }

    fn twin(&self) -> Option<&str> {
        let are_twins = |one: &Client, other: &Client| {
            let tokens = one.tokens.as_ref().zip(other.tokens.as_ref());
            one.name == other.name || tokens.is_some_and(|(own, others)| own.shares_one_with(others))
        };
        let mut clients = self.all.iter().enumerate();
        let twin =
            clients.find(|(place, client)| self.all[..*place].iter().any(|other| are_twins(client, other)));
        twin.map(|(_, client)| client.name.as_str())
    }
}

impl Client {
    fn new(flag: &ClientFlag, flags: &Flags, shared: &Shared) -> Result<Client> {
        let mut sources = if flag.policies.is_empty() {
            Sources::read(&flags.policies, &flags.allow)?.with_presets(&flags.presets)?
        } else {
            Sources::read(&flag.policies, &[])?
        };
        sources.ignores_binaries = flags.ignore_binaries;
        sources.guardrails = shared
            .guardrails
            .clone()
            .map(|rules| if flag.token.is_some() { rules.with("client", &flag.name) } else { rules });
        let policy = sources.load()?;
        report_binaries(&sources, &flag.name);
        for name in &flag.secrets {
            ensure!(
                shared.secrets.placeholders().any(|(known, _)| known == name),
                "client {} names the secret {name}, which no --secret gives",
                flag.name
            );
        }
        let secrets = shared.secrets.only(|name| flag.secrets.iter().any(|own| own == name));
        let inspector =
            Inspector { authority: shared.authority.clone(), verifier: shared.verifier.clone(), secrets };
        let mut gate = Gate::new(policy, shared.audit.clone(), inspector, shared.egress.clone());
        gate.patience = Some(Duration::from_secs(flags.request_timeout.into()));
        let gate = Arc::new(gate);
        Ok(Client {
            name: flag.name.clone(),
            tokens: flag.token.as_deref().map(Tokens::read).transpose()?,
            policy: Arc::new(LivePolicy::new(gate.clone(), sources, Vec::new())),
            gate,
        })
    }
}

/// Says which rules are limited to programs, which a proxy cannot see.
fn report_binaries(sources: &Sources, client: &str) {
    let mut as_written = sources.clone();
    as_written.ignores_binaries = false;
    let as_written = as_written.compile().policy;
    let limited = as_written.iter().flat_map(Policy::grants).filter(|grant| !grant.is_for_every_program());
    let rules: Vec<_> = limited.map(|grant| grant.rule()).collect::<BTreeSet<_>>().into_iter().collect();
    let effect = match sources.ignores_binaries {
        true => "apply to every program, because of --ignore-binaries",
        false => {
            "do not apply, since a proxy cannot see programs. Add --ignore-binaries, or list the binary /**"
        }
    };
    if !rules.is_empty() {
        let whose = if client.is_empty() { String::new() } else { format!(" of client {client}") };
        say(format_args!(
            "these rules{whose} are limited to named binaries, and {effect}: {}",
            rules.join(", ")
        ));
    }
}

impl Door for Clients {
    fn admit(&self, authorization: Option<&[u8]>) -> Option<(&str, &Arc<Gate>)> {
        if let [Client { tokens: None, name, gate, .. }] = &self.all[..] {
            return Some((name, gate));
        }
        let (name, token) = credentials(authorization?)?;
        let mut holders =
            self.all.iter().filter(|client| client.tokens.as_ref().is_some_and(|own| own.holds(&token)));
        // A token that two clients have come to share would let one pass for the other.
        let (Some(client), None) = (holders.next(), holders.next()) else { return None };
        name.is_none_or(|name| name == client.name).then_some((&client.name, &client.gate))
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
