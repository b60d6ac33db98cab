//! One endpoint of one rule, and the addresses that it admits.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde_json::{Map, Value};

use crate::address::Class;
use crate::allowed_ips::AllowedIps;
use crate::denial::DenialKind;
use crate::host_pattern::HostPattern;
use crate::inspection::{Inspection, Unenforceable};
use crate::program::{Binary, Executable};
use crate::request::parse_json;
use crate::rules::Rules;

/// An endpoint together with its rule's programs. It shares nothing with any other grant's trust.
#[derive(Clone, Debug)]
pub struct Grant(pub(crate) Arc<Endpoint>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The user wrote it.
    Declared,
    /// The sandboxed program chose it, and the user agreed.
    Proposed,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub rule: Arc<Rule>,
    pub source: String,
    pub origin: Origin,
    pub host: HostPattern,
    pub ports: Vec<u16>,
    pub allowed_ips: Option<AllowedIps>,
    pub skips_tls: bool,
    pub inspection: Option<Box<Inspection>>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub key: String,
    /// The built-in policy that it is part of.
    pub preset: Option<&'static str>,
    /// Every entry of `binaries`, as written.
    pub written: Vec<String>,
    /// The entries that can match.
    pub binaries: Vec<Binary>,
}

impl Rule {
    pub fn for_every_program(key: &str) -> Self {
        Self { key: key.into(), preset: None, written: vec!["/**".into()], binaries: vec![Binary::Every] }
    }
}

impl Origin {
    pub fn as_str(self) -> &'static str {
        match self {
            Origin::Declared => "declared",
            Origin::Proposed => "proposed",
        }
    }
}

impl Grant {
    /// Tells it from every other endpoint of the policy.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Tells its rule from every other, also from one with the same key in another file.
    pub fn rule_id(&self) -> usize {
        Arc::as_ptr(&self.0.rule).addr()
    }

    /// The name, address or wildcard. `None` if the endpoint has no host.
    pub fn host(&self) -> Option<String> {
        (!matches!(self.0.host, HostPattern::Any)).then(|| self.0.host.to_string())
    }

    /// Whether it applies where the program is not known.
    pub fn is_for_every_program(&self) -> bool {
        self.admits_program(&[])
    }

    pub fn ports(&self) -> &[u16] {
        &self.0.ports
    }

    pub fn allowed_ips(&self) -> Option<Vec<String>> {
        let allowed = self.0.allowed_ips.as_ref()?;
        let public = allowed.public.then(|| "public".to_owned());
        Some(public.into_iter().chain(allowed.ranges.iter().map(ToString::to_string)).collect())
    }

    /// The rule's key, or `--allow`.
    pub fn rule(&self) -> &str {
        &self.0.rule.key
    }

    pub fn origin(&self) -> Origin {
        self.0.origin
    }

    /// The endpoint's `file:line`, or `--allow`.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The rule's `binaries`, as written.
    pub fn binaries(&self) -> Vec<String> {
        self.0.rule.written.clone()
    }

    /// Whether the host is an exact name or an IP literal.
    pub fn is_exact(&self) -> bool {
        matches!(self.0.host, HostPattern::Exact(_))
    }

    /// Whether the endpoint's own keys ask for its requests to be read.
    pub fn is_inspected(&self) -> bool {
        self.0.inspection.is_some()
    }

    /// An inspected endpoint's keys as written, except `review` and those that give its host, ports,
    /// addresses and origin. Empty for any other endpoint.
    pub fn restrictions(&self) -> Map<String, Value> {
        // serde_json's own `Value` gives some keys a meaning, and the keys under `query` are anyone's.
        match self.0.inspection.as_ref().map(|inspection| parse_json(inspection.restrictions.as_bytes())) {
            Some(Ok(Value::Object(keys))) => keys,
            Some(_) => unreachable!("the loader wrote this object"),
            None => Map::new(),
        }
    }

    pub(crate) fn is_declared(&self) -> bool {
        self.0.origin == Origin::Declared
    }

    /// Whether it admits every address that is not forbidden.
    pub(crate) fn is_trusted(&self) -> bool {
        self.is_declared() && self.is_exact() && self.0.allowed_ips.is_none()
    }

    pub(crate) fn rules(&self) -> Option<&Rules> {
        self.0.inspection.as_ref()?.rules.as_ref()
    }

    pub(crate) fn unenforceable(&self) -> Option<&Unenforceable> {
        self.0.inspection.as_ref()?.unenforceable.as_ref()
    }

    pub(crate) fn has_programs(&self) -> bool {
        !self.0.rule.binaries.is_empty()
    }

    /// Whether its rule lists the process or one of its ancestors.
    pub fn admits_program(&self, lineage: &[Executable]) -> bool {
        self.0.rule.binaries.iter().any(|binary| binary.admits(lineage))
    }

    pub(crate) fn names_program(&self, program: &Executable) -> bool {
        self.0.rule.binaries.iter().any(|binary| binary.names(&program.path))
    }

    /// The trust table.
    pub(crate) fn admit(&self, ip: IpAddr, class: Class, own: &[IpNet]) -> Result<(), DenialKind> {
        match (class, &self.0.allowed_ips, self.0.origin, &self.0.host) {
            (Class::Forbidden(_), ..) => Err(DenialKind::Forbidden),
            (_, Some(allowed), ..) => allowed.admit(ip, class, own),
            (Class::Public, ..) | (Class::Private, None, Origin::Declared, HostPattern::Exact(_)) => Ok(()),
            (Class::Private, None, Origin::Declared, _) => Err(DenialKind::WildcardToPrivate),
            (Class::Private, None, Origin::Proposed, _) => Err(DenialKind::ProposedToPrivate),
        }
    }
}
