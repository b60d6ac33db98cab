//! Names that an upstream proxy resolves, so that their addresses are never seen.
//!
//! Such a connection is judged for an address that leads nowhere, in place of the real one.

use std::net::{IpAddr, Ipv6Addr};

use crate::address::Class;
use crate::grant::Grant;
use crate::host::Host;
use crate::permit::{Permit, Target};

/// In the block for discarding traffic, which is private.
const ANY_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0));
/// In a public block that is not assigned.
const ANY_PUBLIC_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0));

pub(crate) fn is_stand_in(ip: IpAddr) -> bool {
    [ANY_ADDRESS, ANY_PUBLIC_ADDRESS].contains(&ip)
}

/// Why a name may not be passed on unchecked.
pub enum Unresolved {
    /// No grant admits it wherever it may point.
    NeedsAddress,
    Guardrail(String),
}

impl Permit {
    /// The target, if the name may be passed on unchecked: a grant admits it wherever it points, or the
    /// user has `vouched` that it is public.
    pub fn unresolved(&self, vouched: bool) -> Result<Target, Unresolved> {
        let Host::Name(_) = self.destination().host else { return Err(Unresolved::NeedsAddress) };
        let mut refusal = Unresolved::NeedsAddress;
        let is_public =
            |grant: &&Grant| vouched && grant.admit(ANY_PUBLIC_ADDRESS, Class::Public, &[]).is_ok();
        let trusted =
            self.grants().filter(|it| it.is_trusted()).map(|grant| (grant, ANY_ADDRESS, Class::Private));
        let public = self.grants().filter(is_public).map(|grant| (grant, ANY_PUBLIC_ADDRESS, Class::Public));
        for (grant, ip, class) in trusted.chain(public) {
            let address = (ip, self.destination().port).into();
            match self.objection(grant, ip, class, None) {
                Some(objection) => refusal = Unresolved::Guardrail(objection),
                None => return Ok(Target { address, class, grant: grant.clone(), is_unresolved: true }),
            }
        }
        Err(refusal)
    }
}

impl Target {
    /// Whether its address only stands in for one that is not known. A resolver's answer never does.
    pub fn is_unresolved(&self) -> bool {
        self.is_unresolved
    }
}
