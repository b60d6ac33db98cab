//! Sets a run up for inspection: its CA, the stores that trust it, and the secrets that stay outside.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use outgate_policy::Policy;
use outgate_proxy::Inspector;
use outgate_sandbox::{Environment, View, steps_to};
use outgate_secrets::{Secrets, Spec};
use outgate_trust::{Authority, Verifier, stores};

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Flags {
    /// Keep $NAME outside, give the sandbox a placeholder, and swap it in for this host only.
    /// Options: file=PATH, command=COMMAND, ttl=SECONDS, in=query+path+body+websocket, header=NAME, http, prefix=TEXT, same-length
    #[arg(long = "secret", value_name = "NAME@HOST[:PORT][,OPTION]...")]
    secrets: Vec<Spec>,
    /// Also trust the CAs in this PEM file, inside and for inspected servers
    #[arg(long = "ca", value_name = "FILE")]
    authorities: Vec<PathBuf>,
}

impl Flags {
    /// The files that decide who gets a secret, and what it is.
    pub fn governing(&self) -> impl Iterator<Item = PathBuf> {
        let words = self
            .secrets
            .iter()
            .filter_map(Spec::command)
            .flat_map(|line| line.split([' ', '\'', '"', ';', '|', '=']));
        let scripts = words.map(|word| {
            word.strip_prefix("~/").zip(env::home_dir()).map_or(word.into(), |(below, home)| home.join(below))
        });
        let roots = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let named = self
            .secrets
            .iter()
            .flat_map(Spec::files)
            .map(Path::to_owned)
            .chain(self.authorities.iter().cloned());
        let scripts = scripts.filter(|path: &PathBuf| path.is_absolute() && path.is_file());
        named.chain(roots).filter(|path| path.exists()).chain(scripts)
    }

    /// Also gives the sandbox the placeholders, and the files and variables that make clients trust the CA.
    pub fn prepare(
        &self,
        policy: &Policy,
        view: &mut View,
        environment: &mut Environment,
    ) -> Result<Inspector> {
        for file in self.secrets.iter().flat_map(Spec::files) {
            let is_visible = steps_to(file).last().is_some_and(|real| view.shows(real));
            ensure!(
                !is_visible,
                "the sandbox could read the secret in {}. Move it out of the granted paths",
                file.display()
            );
        }
        // A secret's command runs on the host, again and again, so the sandbox must not supply its programs.
        let mut specs = self.secrets.clone();
        if specs.iter().any(|spec| spec.command().is_some()) {
            let (writable, search) = (view.writable_trees(), env::var_os("PATH").unwrap_or_default());
            let is_exposed = |path: &Path| writable.iter().any(|tree| path.starts_with(tree));
            let is_safe = |path: &PathBuf| {
                path.is_absolute() && path.exists() && !steps_to(path).iter().any(|step| is_exposed(step))
            };
            let search = env::join_paths(env::split_paths(&search).filter(is_safe))?;
            specs.iter_mut().for_each(|spec| spec.search_only(&search.to_string_lossy()));
        }
        let (authority, verifier, secrets) =
            (Authority::new()?, Verifier::new(&self.authorities)?, Secrets::load(&specs)?);
        let is_thorough = policy.inspects() || !secrets.is_empty() || !self.authorities.is_empty();
        let stores = stores(&authority, &verifier, &view.home, is_thorough)?;
        stores.files.into_iter().for_each(|(path, contents)| view.provide(&path, contents));
        stores.variables.into_iter().for_each(|(name, value)| environment.set(name, value));
        Ok(Inspector { authority, verifier, secrets })
    }
}
