//! Permission as a value: first to look a name up, then to dial the addresses that passed.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;

use crate::address::{Class, classify};
use crate::denial::{Denial, DenialKind};
use crate::grant::Grant;
use crate::guard::Guarded;
use crate::host::{Destination, Host};
use crate::inspection::Middleware;

/// Some grant matches program, host and port, so the name may be looked up.
#[must_use]
#[derive(Clone, Debug)]
pub struct Permit {
    destination: Destination,
    pub(crate) grants: Vec<Grant>,
    /// The redaction that applies to the host.
    pub(crate) redaction: Option<Arc<Middleware>>,
    pub(crate) guarded: Option<Guarded>,
}

/// The outcome of judging each answer, of which at least one passed.
#[must_use]
#[derive(Clone, Debug)]
pub struct Vetted {
    targets: Vec<Target>,
    dropped: Vec<(IpAddr, Class)>,
}

/// An address that may be dialled.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) address: SocketAddr,
    pub(crate) class: Class,
    pub(crate) grant: Grant,
    pub(crate) is_unresolved: bool,
}

impl Permit {
    pub(crate) fn new(
        destination: Destination,
        grants: Vec<Grant>,
        redaction: Option<Arc<Middleware>>,
        guarded: Option<Guarded>,
    ) -> Self {
        Self { destination, grants, redaction, guarded }
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// The matching grants, in the order of their rule keys.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter()
    }

    /// Whether each request must pass [`Permit::request`].
    pub fn is_inspected(&self) -> bool {
        self.redaction.is_some() || self.grants().any(Grant::is_inspected)
    }

    /// Whether some requests may be refused by a rule.
    pub fn has_request_rules(&self) -> bool {
        self.grants().any(|grant| grant.rules().is_some())
    }

    /// Whether every matching grant says `tls: skip`. Such a permit is never inspected.
    pub fn skips_tls(&self) -> bool {
        self.grants().all(|grant| grant.0.skips_tls)
    }

    /// Keeps the answers that some single grant admits. An IP literal is its own only answer, whatever
    /// `answers` holds. `own` holds this machine's addresses and subnets.
    pub fn vet(&self, answers: &[IpAddr], own: &[IpNet]) -> Result<Vetted, Denial> {
        let answers = match &self.destination.host {
            Host::Ip(literal) => std::slice::from_ref(literal),
            Host::Name(_) => answers,
        };
        let mut targets: Vec<Target> = Vec::new();
        let mut dropped = Vec::new();
        let mut objection = None;
        for ip in answers.iter().map(IpAddr::to_canonical) {
            let class = classify(ip, own);
            if targets.iter().any(|target| target.address.ip() == ip) || dropped.contains(&(ip, class)) {
                continue;
            }
            let passes_guard = |grant: &&Grant| {
                let objected = |kind| Denial::new(&self.destination, kind).by(grant).at(ip, class);
                self.ask_guard(grant, ip, class, None)
                    .map_err(|kind| objection = Some(objected(kind)))
                    .is_ok()
            };
            match self.grants().filter(|grant| grant.admit(ip, class, own).is_ok()).find(passes_guard) {
                Some(grant) => targets.push(Target {
                    address: (ip, self.destination.port).into(),
                    class,
                    grant: grant.clone(),
                    is_unresolved: false,
                }),
                None => dropped.push((ip, class)),
            }
        }
        if targets.is_empty() {
            Err(objection.unwrap_or_else(|| self.refusal(&dropped, own)))
        } else {
            Ok(Vetted { targets, dropped })
        }
    }

    /// Of all the refusals, the one that the user can most readily act on.
    fn refusal(&self, dropped: &[(IpAddr, Class)], own: &[IpNet]) -> Denial {
        let refusals = dropped.iter().flat_map(|&(ip, class)| {
            self.grants()
                .filter_map(move |grant| Some((grant.admit(ip, class, own).err()?, grant, ip, class)))
        });
        let nearest = refusals.min_by_key(|(kind, ..)| match kind {
            DenialKind::ProposedToPrivate => 0,
            DenialKind::WildcardToPrivate => 2,
            DenialKind::Forbidden => 3,
            _ => 1,
        });
        match nearest {
            Some((kind, grant, ip, class)) => Denial::new(&self.destination, kind).by(grant).at(ip, class),
            None => Denial::new(&self.destination, DenialKind::NoAddress),
        }
    }
}

impl Vetted {
    /// Never empty. In the order of the answers, without repeats.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// The answers that no grant admits.
    pub fn dropped(&self) -> &[(IpAddr, Class)] {
        &self.dropped
    }
}

impl Target {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn class(&self) -> Class {
        self.class
    }

    /// Of the grants that admit the address, the one whose rule key sorts first.
    pub fn grant(&self) -> &Grant {
        &self.grant
    }
}
