//! What a company sets around outgate: guardrails, and an upstream proxy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use outgate_audit::inert;
use outgate_guardrails::{Error, Guardrails, files_in};
use outgate_policy::{Host, Name};
use outgate_proxy::{Egress, Proxies};
use outgate_secrets::Spec;
use serde_json::{Value, json};

use crate::output::{err, say};
use crate::policies;

/// The administrator's guardrails. No flag or variable switches them off.
const MACHINE_GUARDRAILS: &str = "/etc/outgate/guardrails.d";

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct RegoFlags {
    /// A Rego file or folder whose rules narrow the policy, besides those in /etc/outgate/guardrails.d
    #[arg(long = "rego", value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
}

impl RegoFlags {
    /// A folder that may exist and cannot be read is kept, so that loading fails.
    fn paths(&self) -> Vec<PathBuf> {
        let machine = Path::new(MACHINE_GUARDRAILS);
        let is_absent =
            machine.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        (!is_absent).then(|| machine.to_owned()).into_iter().chain(self.paths.iter().cloned()).collect()
    }

    /// The folders, and what leads to each file in them, since any of that may be a link to elsewhere.
    pub fn governing(&self) -> impl Iterator<Item = PathBuf> {
        self.paths().into_iter().flat_map(|path| {
            let files = files_in(&path).unwrap_or_default();
            let steps = files.iter().flat_map(|file| file.ancestors().take_while(|step| *step != path));
            steps.chain([&*path]).map(Path::to_owned).collect::<BTreeSet<_>>()
        })
    }

    pub fn load(&self, mode: &str) -> Result<Option<Guardrails>> {
        let mut paths = self.paths();
        // A package may install the administrator's folder empty.
        paths
            .retain(|path| path != MACHINE_GUARDRAILS || !files_in(path).is_ok_and(|files| files.is_empty()));
        let loaded = Guardrails::load(&paths, mode);
        if let Err(Error::Invalid { message, .. }) = &loaded {
            message.trim().lines().for_each(|line| err(format_args!("{}\n", inert(line))));
        }
        Ok(loaded?)
    }
}

pub fn check_flags(guardrails: Option<&Guardrails>, flags: impl FnOnce() -> Value) -> Result<()> {
    match guardrails.and_then(|guardrails| guardrails.refusal(flags())) {
        Some(refusal) => bail!("a guardrail refuses these flags: {refusal}"),
        None => Ok(()),
    }
}

/// Real paths where they exist, so that a rule need not know every spelling.
pub fn paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Value {
    let real = |path: &PathBuf| {
        path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.clone())
    };
    paths.into_iter().map(|path| real(path).display().to_string()).collect()
}

pub fn secrets(specs: &[Spec]) -> Value {
    specs.iter().map(|spec| json!({"name": spec.name(), "host": spec.host().to_string()})).collect()
}

/// The input for `deny_flags` that `run` and `explain` share, and `more`.
pub fn describe(flags: &policies::Flags, more: Value) -> Value {
    let mut described = json!({
        "policy": paths(&flags.files),
        "preset": crate::presets::names(&flags.presets),
        "allow": flags.allow,
        "host_port": flags.host_ports,
        "proxy_resolves": flags.proxy.is_resolving(),
    });
    more.as_object().into_iter().flatten().for_each(|(name, value)| described[name] = value.clone());
    described
}

pub fn check_host_ports(egress: &Egress, ports: &[u16]) -> Result<()> {
    match egress.proxies().on_loopback(ports) {
        Some(proxy) => bail!("--host-port {} is the upstream proxy, which could reach anything", proxy.port),
        None => Ok(()),
    }
}

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct ProxyFlags {
    /// Let the upstream proxy resolve exact declared names that have no allowed_ips, and those listed.
    /// Their addresses are then not checked
    #[arg(long, value_name = "NAME,...", num_args = 0.., require_equals = true, value_delimiter = ',', value_parser = name)]
    proxy_resolves: Option<Vec<Name>>,
}

fn name(text: &str) -> Result<Name, String> {
    match text.parse() {
        Ok(Host::Name(name)) => Ok(name),
        _ => Err("expected an exact host name".into()),
    }
}

impl ProxyFlags {
    pub fn is_resolving(&self) -> bool {
        self.proxy_resolves.is_some()
    }

    pub fn egress(&self, own_ports: Vec<u16>) -> Result<Egress> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let proxies = Proxies::from_environment(variable).map_err(|error| anyhow!(error))?;
        if let Some(own) = proxies.on_loopback(&own_ports) {
            bail!("the upstream proxy {own} is outgate itself. Unset HTTPS_PROXY and HTTP_PROXY for outgate");
        }
        if self.is_resolving() {
            ensure!(!proxies.is_empty(), "--proxy-resolves needs a proxy in $HTTPS_PROXY or $HTTP_PROXY");
            say(
                "the upstream proxy resolves exact declared names and those listed, so outgate cannot check their addresses",
            );
        }
        Ok(Egress::new(proxies, self.proxy_resolves.clone(), own_ports))
    }
}
