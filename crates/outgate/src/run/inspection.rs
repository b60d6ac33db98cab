//! Sets a run up for inspection: its CA, the stores that trust it, and the secrets that stay outside.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use outgate_advisor::{Proposal, Scope, Store};
use outgate_policy::{Destination, Policy};
use outgate_proxy::Inspector;
use outgate_sandbox::{View, steps_to};
use outgate_secrets::{Secrets, Spec};
use outgate_trust::{Authority, Stores, Verifier, stores};

use crate::output::say;

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Flags {
    /// Keep $NAME outside, give the sandbox a placeholder, and swap it in for this host only.
    /// Options: file=PATH, command=COMMAND, ttl=SECONDS, in=query+path+body+websocket, header=NAME, http, prefix=TEXT, same-length
    #[arg(long = "secret", value_name = "NAME@HOST[:PORT][,OPTION]...")]
    pub secrets: Vec<Spec>,
    /// Also trust the CAs in this PEM file, inside and for inspected servers
    #[arg(long = "ca", value_name = "FILE")]
    pub authorities: Vec<PathBuf>,
}

pub struct Prepared {
    verifier: Verifier,
    pub secrets: Secrets,
    /// Whether the flags or the policy call for more trust than the host's.
    is_used: bool,
}

impl Prepared {
    /// Makes the run's CA, and the files and variables through which clients trust it.
    pub fn finish(self, state: &Path, scope: &Scope, home: &Path) -> Result<(Inspector, Stores)> {
        let (Prepared { verifier, secrets, is_used }, authority) = (self, Authority::new()?);
        let stores = stores(&authority, &verifier, home, is_used || approvals_inspect(state, scope))?;
        Ok((Inspector { authority: authority.into(), verifier: verifier.into(), secrets }, stores))
    }
}

impl Flags {
    /// The files that decide who gets a secret, and what it is.
    pub fn governing(&self) -> impl Iterator<Item = PathBuf> {
        let roots = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let named = self
            .secrets
            .iter()
            .flat_map(Spec::files)
            .map(Path::to_owned)
            .chain(self.authorities.iter().cloned());
        let scripts = self.secrets.iter().flat_map(Spec::command_paths).filter(|path| path.is_file());
        named.chain(roots).filter(|path| path.exists()).chain(scripts)
    }

    /// Reads what the flags name. It may run a secret's command, and wait for it.
    pub fn prepare(&self, policy: &Policy, state: &Path, view: &View) -> Result<Prepared> {
        let (verifier, secrets) = (Verifier::new(&self.authorities)?, self.load_secrets(state, view)?);
        self.secrets.iter().for_each(|spec| warn_if_unread(spec, policy));
        let is_used = policy.inspects() || !secrets.is_empty() || !self.authorities.is_empty();
        Ok(Prepared { verifier, secrets, is_used })
    }

    /// Agents save the key that they are given, so a project's placeholders last from run to run.
    fn load_secrets(&self, state: &Path, view: &View) -> Result<Secrets> {
        if self.secrets.is_empty() {
            return Ok(Secrets::default());
        }
        let seed = crate::state::seed(state, &crate::state::project()?)
            .with_context(|| format!("could not keep the placeholders' seed in {}", state.display()))?;
        Ok(Secrets::load_seeded(&self.out_of_reach(view)?, Some(&seed))?)
    }

    /// The secrets, if the sandbox can neither read their files nor supply what their commands run.
    fn out_of_reach(&self, view: &View) -> Result<Vec<Spec>> {
        let mut specs = self.secrets.clone();
        for spec in &mut specs {
            let writable = view.writable_trees();
            let is_exposed = |path: &Path| leads_through(path, &writable);
            for file in spec.files() {
                ensure!(
                    !is_exposed(file) && !steps_to(file).last().is_some_and(|real| view.shows(real)),
                    "the sandbox could read the secret in {}. Move it out of the granted paths",
                    file.display()
                );
            }
            if let Err(path) = spec.keep_command_from(&is_exposed) {
                bail!(
                    "the command of secret {} uses {}, which the sandbox could change. Move it out of the writable paths",
                    spec.name(),
                    path.display()
                );
            }
        }
        Ok(specs)
    }
}

/// Whether one of `trees` has a say in where `path` leads, now or once it exists.
fn leads_through(path: &Path, trees: &[PathBuf]) -> bool {
    let Some(existing) = path.ancestors().find(|above| above.symlink_metadata().is_ok()) else { return true };
    let is_dangling = !existing.exists();
    is_dangling || steps_to(existing).iter().any(|step| trees.iter().any(|tree| step.starts_with(tree)))
}

fn warn_if_unread(spec: &Spec, policy: &Policy) {
    let to = Destination { host: spec.host().clone(), port: spec.port().unwrap_or(443) };
    if policy.permit(&to, None).is_ok_and(|permit| permit.skips_tls()) {
        say(format_args!(
            "secret {} is not filled in at {to}, since its endpoint says `tls: skip`",
            spec.name()
        ));
    }
}

/// Approvals join the policy only once the sandbox has started. A store that cannot be read at once may hold any.
fn approvals_inspect(state: &Path, scope: &Scope) -> bool {
    let store = Store::open_within(state, Duration::ZERO);
    let proposals = store.and_then(|store| store.map_or(Ok(Vec::new()), |store| store.in_scope(scope)));
    let inspects = |proposal: &Proposal| proposal.reach.is_some() && !proposal.wish.restrictions.is_empty();
    proposals.map_or(true, |proposals| proposals.iter().any(inspects))
}
