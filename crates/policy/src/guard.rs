//! A second opinion on what the policy allows. It can only narrow.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::address::Class;
use crate::denial::{Denial, DenialKind};
use crate::grant::{Grant, Origin};
use crate::host::Destination;
use crate::permit::{Permit, Target};
use crate::policy::Policy;
use crate::program::Executable;
use crate::request::Allowed;
use crate::rules::{Call, Operation, Rpc};
use crate::unresolved;

pub trait Guard: fmt::Debug + Send + Sync {
    /// Why this must not be allowed, if so. A guard that cannot decide objects.
    fn objection(&self, facts: &Facts) -> Option<String>;
}

/// Something that the policy would allow.
pub struct Facts<'a> {
    pub to: &'a Destination,
    /// `None` where it is not known.
    pub ip: Option<IpAddr>,
    pub is_private: bool,
    pub lineage: &'a [Executable],
    pub grant: GrantFacts<'a>,
    pub request: Option<RequestFacts<'a>>,
}

pub struct GrantFacts<'a> {
    pub rule: &'a str,
    pub origin: Origin,
    pub source: &'a str,
    pub is_exact: bool,
    pub is_inspected: bool,
    pub has_allowed_ips: bool,
}

#[derive(Clone, Copy)]
pub struct RequestFacts<'a> {
    pub method: &'a str,
    /// The canonical path, and the query.
    pub target: &'a str,
    pub calls: &'a [CallFacts<'a>],
}

/// One thing that a request's body asks for.
pub enum CallFacts<'a> {
    Rpc { method: &'a str, tool: Option<&'a str> },
    Operation { kind: &'a str, name: &'a str, fields: &'a [String] },
}

impl CallFacts<'_> {
    fn of(call: &Call) -> Option<CallFacts<'_>> {
        match call {
            Call::Rpc(Rpc { method, tool, .. }) => {
                Some(CallFacts::Rpc { method, tool: tool.as_ref().map(|tool| &*tool.name) })
            }
            Call::Operation(Operation { kind, name, fields }) => {
                Some(CallFacts::Operation { kind, name, fields })
            }
            Call::Http | Call::Text | Call::Transport => None,
        }
    }
}

/// A guard, and the caller that a permit is for.
#[derive(Clone, Debug)]
pub(crate) struct Guarded(pub Arc<dyn Guard>, pub Arc<[Executable]>);

impl Policy {
    /// From now on, an address or a request passes only if the guard has no objection either.
    pub fn set_guard(&mut self, guard: Arc<dyn Guard>) {
        self.guard = Some(guard);
    }

    pub fn guard(&self) -> Option<&dyn Guard> {
        self.guard.as_deref()
    }
}

impl Permit {
    /// Asks the guard about a request that the rules have allowed on a connection to `target`.
    pub fn guard_request(&self, target: &Target, method: &str, allowed: &Allowed) -> Result<(), Denial> {
        let (ip, class, grant) = (target.address().ip(), target.class(), allowed.grant());
        let calls = self.guarded.iter().flat_map(|_| allowed.calls()).filter_map(CallFacts::of);
        let request = RequestFacts { method, target: allowed.target(), calls: &calls.collect::<Vec<_>>() };
        self.ask_guard(grant, ip, class, Some(request))
            .map_err(|kind| Denial::new(self.destination(), kind).by(grant).at(ip, class))
    }

    pub(crate) fn ask_guard(
        &self,
        grant: &Grant,
        ip: IpAddr,
        class: Class,
        request: Option<RequestFacts>,
    ) -> Result<(), DenialKind> {
        self.objection(grant, ip, class, request)
            .map_or(Ok(()), |objection| Err(DenialKind::Guardrail(objection)))
    }

    pub(crate) fn objection(
        &self,
        grant: &Grant,
        ip: IpAddr,
        class: Class,
        request: Option<RequestFacts>,
    ) -> Option<String> {
        let Guarded(guard, lineage) = self.guarded.as_ref()?;
        let ip = Some(ip).filter(|ip| !unresolved::is_stand_in(*ip));
        let grant = GrantFacts {
            rule: grant.rule(),
            origin: grant.origin(),
            source: grant.source(),
            is_exact: grant.is_exact(),
            is_inspected: self.is_inspected(),
            has_allowed_ips: grant.0.allowed_ips.is_some(),
        };
        // An address that is not known may be private.
        let is_private = class != Class::Public || ip.is_none();
        let facts = Facts { to: self.destination(), ip, is_private, lineage, grant, request };
        guard.objection(&facts)
    }
}
