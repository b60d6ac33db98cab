//! Names that an upstream proxy resolves, so that their addresses are never seen.
//!
//! Such a connection is judged for an address that leads nowhere, in place of the real one.

use std::net::{IpAddr, Ipv6Addr};

use crate::grant::Origin;
use crate::host::Host;
use crate::permit::{Permit, Target};

/// In the block for discarding traffic, which is private.
const ANY_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0));
/// In a public block that is not assigned.
const ANY_PUBLIC_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0));

pub(crate) fn is_stand_in(ip: IpAddr) -> bool {
    [ANY_ADDRESS, ANY_PUBLIC_ADDRESS].contains(&ip)
}

impl Permit {
    /// The target, if the name may be passed on unchecked: a grant admits it wherever it points, or the
    /// user has `vouched` that it is public.
    pub fn unresolved(&self, vouched: bool) -> Option<Target> {
        let Host::Name(_) = self.destination().host else { return None };
        let target = |ip| self.vet(&[ip], &[]).ok()?.targets().first().cloned();
        let is_trusted = |target: &Target| {
            let grant = target.grant();
            grant.is_exact() && grant.origin() == Origin::Declared && grant.0.allowed_ips.is_none()
        };
        target(ANY_ADDRESS).filter(is_trusted).or_else(|| target(ANY_PUBLIC_ADDRESS).filter(|_| vouched))
    }
}

impl Target {
    /// Whether its address only stands in for one that is not known.
    pub fn is_unresolved(&self) -> bool {
        is_stand_in(self.address().ip())
    }
}
