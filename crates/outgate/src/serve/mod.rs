//! `outgate serve`: the same engine as a standalone HTTP proxy.

mod admin;
mod clients;
mod listen;
mod tokens;

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use outgate_audit::Audit;
use outgate_secrets::{Secrets, Spec};
use outgate_trust::{Authority, Verifier};
use serde_json::json;

use self::clients::{ClientFlag, Clients, Shared};
use self::listen::Server;
use crate::company;
use crate::output::say;

#[derive(clap::Args)]
pub struct Flags {
    /// A policy file, for each client that has none of its own. Several add up
    #[arg(long = "policy", value_name = "FILE")]
    policies: Vec<PathBuf>,
    /// A built-in policy for those clients. `outgate preset` lists them
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<String>,
    /// Declare a host for those clients. The port defaults to 443
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// Where to listen. Anything but loopback needs --client
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:3128", value_parser = address)]
    listen: SocketAddr,
    /// A client that must give the token in this file. Options: policy=FILE, secret=NAME
    #[arg(long = "client", value_name = "NAME,token=FILE[,OPTION]...")]
    clients: Vec<ClientFlag>,
    /// Apply rules whatever their `binaries` say, since a proxy cannot see programs
    #[arg(long)]
    ignore_binaries: bool,
    /// Swap `outgate-secret-NAME-placeholder` for $NAME, for this host only. Options as for `run`
    #[arg(long = "secret", value_name = "NAME@HOST[:PORT][,OPTION]...")]
    secrets: Vec<Spec>,
    /// Also trust the CAs in this PEM file for inspected servers
    #[arg(long = "ca", value_name = "FILE")]
    authorities: Vec<PathBuf>,
    /// The CA to inspect with, which replicas can share. Without it, one is made at each start
    #[arg(long, value_name = "FILE", requires = "ca_key")]
    ca_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "ca_cert")]
    ca_key: Option<PathBuf>,
    /// Serve /healthz, /readyz, /metrics and /ca.pem here
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = address)]
    admin: Option<SocketAddr>,
    /// Append one OCSF JSON record for each decision to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// How many connections may be open at once: 10000, or fewer if descriptors are short
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// How long a connection may take over its next request, or a tunnel over its first byte
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    request_timeout: u32,
    /// How long to keep accepting after SIGTERM, while /readyz fails
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    drain_delay: u32,
    /// How long open connections then have to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 25)]
    drain_timeout: u32,
    #[command(flatten)]
    rego: company::RegoFlags,
    #[command(flatten)]
    proxy: company::ProxyFlags,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "expected an address and a port, such as 127.0.0.1:3128 or [::]:3128")
}

pub fn serve(flags: &Flags) -> Result<u8> {
    ensure!(
        flags.listen.ip().to_canonical().is_loopback() || !flags.clients.is_empty(),
        "{} is open to other machines, so clients must authenticate with a token. Add --client NAME,token=FILE",
        flags.listen
    );
    let guardrails = flags.rego.load("serve")?;
    company::check_flags(guardrails.as_ref(), || describe(flags))?;
    let authority = match flags.ca_cert.as_ref().zip(flags.ca_key.as_ref()) {
        Some((certificate, key)) => Authority::load(certificate, key)?,
        None => Authority::new()?,
    };
    let bind = |address: SocketAddr| {
        TcpListener::bind(address).map_err(|error| anyhow!("could not listen on {address}: {error}"))
    };
    let (listener, admin) = (bind(flags.listen)?, flags.admin.map(bind).transpose()?);
    let own_ports = [&listener]
        .into_iter()
        .chain(&admin)
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect::<Result<_>>()?;
    let shared = Shared {
        audit: Arc::new(audit(flags)?),
        authority: Arc::new(authority),
        verifier: Arc::new(Verifier::new(&flags.authorities)?),
        secrets: Secrets::load(&flags.secrets)?.with_fixed_placeholders(),
        egress: Arc::new(flags.proxy.egress(own_ports)?),
        guardrails,
    };
    let clients = Clients::new(flags, &shared)?;
    if flags.ca_cert.is_none() && (clients.inspects() || !shared.secrets.is_empty()) {
        say(
            "inspection uses a CA made for this start, which clients must trust. Fetch /ca.pem from --admin, or supply --ca-cert and --ca-key",
        );
    }
    let server = Arc::new(Server::new(clients, &shared, listen::limit(flags.max_connections)));
    let runtime = crate::run::runtime()?;
    let drain = [flags.drain_delay, flags.drain_timeout].map(|seconds| Duration::from_secs(seconds.into()));
    runtime.block_on(server.run(listener, admin, drain))?;
    runtime.shutdown_background();
    crate::run::report::decisions(&shared.audit, 0);
    Ok(0)
}

fn audit(flags: &Flags) -> Result<Audit> {
    let mut audit = Audit::new(|| false);
    match &flags.log {
        Some(path) if path.as_os_str() == "-" => {
            audit.log_to("standard output".into(), std::io::stdout(), None)
        }
        Some(path) => {
            let file = File::options().create(true).append(true).mode(0o600).open(path);
            audit.log_to(
                format!("the log {}", path.display()),
                file.with_context(|| format!("could not open the log {}", path.display()))?,
                None,
            );
        }
        None => {}
    }
    Ok(audit)
}

/// The input for `deny_flags`.
fn describe(flags: &Flags) -> serde_json::Value {
    json!({
        "policy": company::paths(flags.policies.iter().chain(flags.clients.iter().flat_map(|client| &client.policies))),
        "preset": crate::presets::names(&flags.presets),
        "allow": flags.allow,
        "secret": company::secrets(&flags.secrets),
        "ca": company::paths(&flags.authorities),
        "log": company::paths(&flags.log),
        "proxy_resolves": flags.proxy.is_resolving(),
        "listen": flags.listen.to_string(),
        "client": flags.clients.iter().map(|client| &client.name).collect::<Vec<_>>(),
        "ignore_binaries": flags.ignore_binaries,
    })
}
