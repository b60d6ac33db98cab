//! A compiled policy, and the decision that comes before any name is looked up.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::IpNet;

use crate::address::{Class, classify};
use crate::denial::{Denial, DenialKind, SHOWN};
use crate::grant::Grant;
use crate::guard::{Guard, Guarded};
use crate::host::{Destination, Host, Name};
use crate::index::Index;
use crate::inspection::{Middleware, Unenforceable};
use crate::permit::Permit;
use crate::program::Executable;

/// The sum of some policy files and `--allow` flags.
#[derive(Debug)]
pub struct Policy {
    pub(crate) filesystem: Filesystem,
    pub(crate) process: Process,
    pub(crate) requires_landlock: bool,
    pub(crate) rule_count: usize,
    pub(crate) grants: Vec<Grant>,
    pub(crate) index: Index,
    /// The grant of last resort, for learning a policy.
    pub(crate) any_public: Option<Grant>,
    /// Where that does not apply.
    pub(crate) withheld: HashSet<Destination>,
    /// Those that may not be skipped.
    pub(crate) middlewares: Vec<Arc<Middleware>>,
    pub(crate) guard: Option<Arc<dyn Guard>>,
}

/// The paths that the files grant: absolute, with `~` expanded, and without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filesystem {
    pub include_workdir: bool,
    pub read_only: Vec<PathBuf>,
    pub read_write: Vec<PathBuf>,
}

/// The numeric `run_as_user` and `run_as_group`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Policy {
    pub fn filesystem(&self) -> &Filesystem {
        &self.filesystem
    }

    pub fn process(&self) -> Process {
        self.process
    }

    /// Whether a file says `compatibility: hard_requirement`.
    pub fn requires_landlock(&self) -> bool {
        self.requires_landlock
    }

    /// Each `--allow` counts as a rule with one endpoint.
    pub fn rule_count(&self) -> usize {
        self.rule_count
    }

    /// Every endpoint, in the order in which it was loaded.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter()
    }

    pub fn endpoint_count(&self) -> usize {
        self.grants.len()
    }

    /// Whether any endpoint or middleware needs requests to be read.
    pub fn inspects(&self) -> bool {
        self.grants.iter().any(|grant| grant.is_inspected() && grant.unenforceable().is_none())
            || self.middlewares.iter().any(|middleware| middleware.redacts)
    }

    /// Judges program, host and port. `lineage` holds the caller and then its ancestors; an empty one
    /// matches only rules for every program, and `None` matches every rule that lists a program.
    pub fn permit(&self, to: &Destination, lineage: Option<&[Executable]>) -> Result<Permit, Denial> {
        let to = canonical(to);
        if let Host::Ip(ip) = to.host
            && let class @ Class::Forbidden(_) = classify(ip, &[])
        {
            return Err(Denial::new(&to, DenialKind::Forbidden).at(ip, class));
        }
        let applies =
            |grant: &&Grant| lineage.map_or(grant.has_programs(), |lineage| grant.admits_program(lineage));
        let mut grants = by_rule(self.index.grants(&to).filter(applies));
        if grants.is_empty() {
            grants.extend(self.last_resort(&to).cloned());
        }
        if grants.is_empty() {
            return Err(self.nearest_miss(&to, lineage.unwrap_or_default()));
        }
        self.permit_through(to, grants, lineage.unwrap_or_default())
    }

    /// The permit that these matching grants give, in the order of their rule keys.
    pub(crate) fn permit_through(
        &self,
        to: Destination,
        grants: Vec<Grant>,
        lineage: &[Executable],
    ) -> Result<Permit, Denial> {
        let Some(first) = grants.first() else { return Err(Denial::new(&to, DenialKind::UnknownHost)) };
        let cannot = |what, grant| Denial::new(&to, DenialKind::CannotEnforce(what)).by(grant);
        if let Some((what, grant)) = grants.iter().find_map(|grant| Some((grant.unenforceable()?, grant))) {
            return Err(cannot(what.clone(), grant));
        }
        let redaction = self.redaction(&to.host, &grants).map_err(|what| cannot(what, first))?;
        let guarded = self.guard.clone().map(|guard| Guarded(guard, lineage.into()));
        Ok(Permit::new(to, grants, redaction, guarded))
    }

    /// Judges the name in a TLS hello on a connection whose bytes pass unread. A grant for that name must itself
    /// admit the dialled address, and the name must not be one whose requests are inspected.
    pub fn check_server_name(
        &self,
        name: &Host,
        dialled: SocketAddr,
        lineage: &[Executable],
        own: &[IpNet],
    ) -> Result<(), Denial> {
        let to = Destination { host: name.clone(), port: dialled.port() };
        let ip = dialled.ip().to_canonical();
        let permit = self.permit(&to, Some(lineage)).ok().filter(|permit| !permit.is_inspected());
        match permit.map(|permit| permit.vet(&[ip], own)) {
            Some(Ok(vetted)) if vetted.targets().iter().any(|target| target.address().ip() == ip) => Ok(()),
            Some(Err(denial)) if matches!(denial.kind(), DenialKind::Guardrail(_)) => Err(denial),
            _ => Err(Denial::new(&to, DenialKind::Fronting).at(ip, classify(ip, own))),
        }
    }

    /// The grants that match host and port, for whichever program, in the order of their rule keys.
    pub fn grants_for(&self, to: &Destination) -> Vec<Grant> {
        by_rule(self.index.grants(&canonical(to)))
    }

    /// Whether the user wrote exactly this name, in a rule that grants something.
    pub fn declares(&self, name: &Name) -> bool {
        let host = Host::Name(name.clone());
        self.index.exact(&host).any(|grant| grant.is_declared() && grant.has_programs())
    }

    /// The strictest of the middlewares that apply to a connection through these grants.
    fn redaction(&self, host: &Host, grants: &[Grant]) -> Result<Option<Arc<Middleware>>, Unenforceable> {
        let is_unread = grants.iter().all(|grant| grant.0.skips_tls);
        let mut strictest: Option<&Arc<Middleware>> = None;
        for middleware in self.middlewares.iter().filter(|middleware| middleware.selects(host)) {
            if !middleware.redacts {
                return Err(Unenforceable::Middleware(middleware.key.clone()));
            }
            if is_unread && (middleware.needs_reading || !grants.iter().any(Grant::is_declared)) {
                return Err(Unenforceable::SkippedTls);
            }
            strictest = strictest.filter(|earlier| earlier.fails_closed).or(Some(middleware));
        }
        Ok(strictest.filter(|_| !is_unread).cloned())
    }

    fn last_resort(&self, to: &Destination) -> Option<&Grant> {
        self.any_public.as_ref().filter(|_| {
            !to.host.is_local()
                && !self.withheld.contains(to)
                && !self.index.grants(to).any(Grant::is_inspected)
                && !self.middlewares.iter().any(|middleware| middleware.selects(&to.host))
        })
    }

    /// Explains why no grant matched, by the one that came closest.
    fn nearest_miss(&self, to: &Destination, lineage: &[Executable]) -> Denial {
        let grants = by_rule(self.index.grants(to));
        for grant in &grants {
            if let Some(program) = lineage.iter().find(|program| grant.names_program(program)) {
                return Denial::new(to, DenialKind::ChangedExecutable { path: program.path.clone() })
                    .by(grant);
            }
        }
        if let Some(grant) = grants.iter().find(|grant| grant.has_programs()) {
            let mut listed: Vec<&String> = grants.iter().flat_map(|grant| &grant.0.rule.written).collect();
            listed.sort_unstable();
            listed.dedup();
            let program = lineage.first().map(|program| program.path.clone());
            let listed = listed.into_iter().take(SHOWN + 1).cloned().collect();
            return Denial::new(to, DenialKind::WrongProgram { program, listed }).by(grant);
        }
        if let Some(grant) = grants.first() {
            return Denial::new(to, DenialKind::NoBinaries).by(grant);
        }
        let allowed = self.index.ports(&to.host, SHOWN + 1);
        Denial::new(
            to,
            if allowed.is_empty() { DenialKind::UnknownHost } else { DenialKind::WrongPort { allowed } },
        )
    }
}

fn canonical(to: &Destination) -> Destination {
    match to.host {
        Host::Ip(ip) => Destination { host: Host::Ip(ip.to_canonical()), port: to.port },
        Host::Name(_) => to.clone(),
    }
}

fn by_rule<'g>(grants: impl Iterator<Item = &'g Grant>) -> Vec<Grant> {
    let mut sorted = Vec::new();
    grants.for_each(|grant| sorted.push(grant.clone()));
    sorted.sort_by(|a: &Grant, b| a.rule().cmp(b.rule()));
    sorted
}
