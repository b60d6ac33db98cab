//! Who may use the proxy, each with a token, a policy and a gate of their own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use outgate_audit::Audit;
use outgate_guardrails::Guardrails;
use outgate_policy::Policy;
use outgate_proxy::{Door, Egress, Gate, Inspector};
use outgate_secrets::Secrets;
use outgate_trust::{Authority, Verifier};
use sha2::{Digest, Sha256};

use super::Flags;
use crate::live::LivePolicy;
use crate::output::say;
use crate::policies::{Sources, read_file};

const MIN_TOKEN_BYTES: usize = 16;
/// How long a client may keep a connection without sending a whole request head.
const PATIENCE: Duration = Duration::from_secs(60);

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
    token_file: Option<PathBuf>,
    /// The digests of its tokens, so that comparing takes the same time whatever a guess has right.
    tokens: RwLock<Vec<[u8; 32]>>,
    pub gate: Arc<Gate>,
    pub policy: Arc<LivePolicy>,
}

pub struct Clients(pub Vec<Client>);

impl Clients {
    pub fn new(flags: &Flags, shared: &Shared) -> Result<Clients> {
        let anyone = [ClientFlag {
            secrets: shared.secrets.placeholders().map(|(name, _)| name.into()).collect(),
            ..ClientFlag::default()
        }];
        let listed = if flags.clients.is_empty() { &anyone[..] } else { &flags.clients };
        let clients: Vec<_> =
            listed.iter().map(|client| Client::new(client, flags, shared)).collect::<Result<_>>()?;
        for (place, client) in clients.iter().enumerate() {
            let is_twin = |other: &&Client| {
                other.name == client.name
                    || client.digests().iter().any(|token| other.digests().contains(token))
            };
            ensure!(
                !clients[..place].iter().any(|other| is_twin(&other)),
                "client {} shares its name or a token with another",
                client.name
            );
        }
        for (name, _) in shared
            .secrets
            .placeholders()
            .filter(|(name, _)| !listed.iter().any(|client| client.secrets.iter().any(|own| own == name)))
        {
            say(format_args!("no client may use the secret {name}. Add secret={name} to a --client"));
        }
        Ok(Clients(clients))
    }

    pub fn inspects(&self) -> bool {
        self.0.iter().any(|client| client.gate.policy().inspects())
    }

    /// A file that is missing or unusable holds no token.
    pub fn read_tokens_again(&self) {
        for (client, file) in self.0.iter().filter_map(|client| Some((client, client.token_file.as_ref()?))) {
            *client.tokens.write().unwrap_or_else(PoisonError::into_inner) =
                read_tokens(file).unwrap_or_default();
        }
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
        gate.patience = Some(PATIENCE);
        let gate = Arc::new(gate);
        Ok(Client {
            name: flag.name.clone(),
            tokens: RwLock::new(flag.token.as_deref().map(read_tokens).transpose()?.unwrap_or_default()),
            token_file: flag.token.clone(),
            policy: Arc::new(LivePolicy::new(gate.clone(), sources, Vec::new())),
            gate,
        })
    }

    fn digests(&self) -> Vec<[u8; 32]> {
        self.tokens.read().unwrap_or_else(PoisonError::into_inner).clone()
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

/// One token a line, so that an old and a new one can be valid together.
fn read_tokens(file: &Path) -> Result<Vec<[u8; 32]>> {
    let text = read_file(file).with_context(|| format!("could not read the token in {}", file.display()))?;
    let text = String::from_utf8_lossy(&text);
    let tokens: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .filter(|token| !token.is_empty())
        .collect();
    ensure!(
        !tokens.is_empty() && tokens.iter().all(|token| token.len() >= MIN_TOKEN_BYTES),
        "a token in {} needs {MIN_TOKEN_BYTES} characters at least. Make one with `openssl rand -hex 24`",
        file.display()
    );
    Ok(tokens.into_iter().map(|token| Sha256::digest(token).into()).collect())
}

impl Door for Clients {
    fn admit(&self, authorization: Option<&[u8]>) -> Option<(&str, &Arc<Gate>)> {
        if let [Client { token_file: None, name, gate, .. }] = &self.0[..] {
            return Some((name, gate));
        }
        let (scheme, credentials) = str::from_utf8(authorization?).ok()?.trim().split_once(' ')?;
        let (name, token) = if scheme.eq_ignore_ascii_case("basic") {
            let pair = String::from_utf8(BASE64_STANDARD.decode(credentials.trim()).ok()?).ok()?;
            pair.split_once(':').map(|(name, token)| (Some(name.to_owned()), Sha256::digest(token)))?
        } else {
            scheme.eq_ignore_ascii_case("bearer").then(|| (None, Sha256::digest(credentials.trim())))?
        };
        let is_named = |client: &&Client| name.as_ref().is_none_or(|name| *name == client.name);
        let client =
            self.0.iter().filter(is_named).find(|client| client.digests().contains(&token.into()))?;
        Some((&client.name, &client.gate))
    }
}
