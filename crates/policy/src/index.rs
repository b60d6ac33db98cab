//! Finds the grants for a host without visiting the others.

use std::collections::{BTreeMap, HashMap};

use crate::affixes::Affixes;
use crate::grant::Grant;
use crate::host::{Destination, Host};
use crate::host_pattern::{HostPattern, Wildcard};

type Ports = BTreeMap<u16, Vec<Grant>>;

#[derive(Debug, Default)]
pub(crate) struct Index {
    exact: HashMap<Host, Ports>,
    wildcards: Affixes<BTreeMap<Wildcard, Ports>>,
    hostless: Ports,
}

impl Index {
    pub fn insert(&mut self, grant: &Grant) {
        let ports = match &grant.0.host {
            HostPattern::Exact(host) => self.exact.entry(host.clone()).or_default(),
            HostPattern::Wildcard(wildcard) => {
                self.wildcards.entry(wildcard.affixes()).entry(wildcard.clone()).or_default()
            }
            HostPattern::Any => &mut self.hostless,
        };
        for &port in &grant.0.ports {
            ports.entry(port).or_default().push(grant.clone());
        }
    }

    /// The grants that match host and port, for whichever program.
    pub fn grants<'s>(&'s self, to: &'s Destination) -> impl Iterator<Item = &'s Grant> {
        self.naming(&to.host).chain([&self.hostless]).filter_map(|ports| ports.get(&to.port)).flatten()
    }

    /// The grants that name exactly this host, on any port.
    pub fn exact(&self, host: &Host) -> impl Iterator<Item = &Grant> {
        self.exact.get(host).into_iter().flat_map(Ports::values).flatten()
    }

    /// The lowest `limit` ports on which some endpoint names the host.
    pub fn ports(&self, host: &Host, limit: usize) -> Vec<u16> {
        let mut ports: Vec<u16> =
            self.naming(host).flat_map(|ports| ports.keys().take(limit)).copied().collect();
        ports.sort_unstable();
        ports.dedup();
        ports.truncate(limit);
        ports
    }

    fn naming<'s>(&'s self, host: &'s Host) -> impl Iterator<Item = &'s Ports> {
        let name = match host {
            Host::Name(name) => Some(name),
            Host::Ip(_) => None,
        };
        let wildcards = name.into_iter().flat_map(|name| {
            let candidates = self.wildcards.overlapping((name.as_str(), name.as_str())).into_iter().flatten();
            candidates.filter(|(wildcard, _)| wildcard.matches(name)).map(|(_, ports)| ports)
        });
        self.exact.get(host).into_iter().chain(wildcards)
    }
}
