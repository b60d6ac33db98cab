//! From a denial to the narrowest rule that would allow it. It looks nothing up.

use std::net::IpAddr;

use outgate_audit::Actor;
use outgate_policy::{
    Class, Denial, DenialKind, Destination, Grant, Host, Origin, Policy, Refusal, literal_program,
};

use crate::{Api, Keys, Wish};

/// Longer paths get no proposal.
pub(crate) const MAX_BINARY_BYTES: usize = 512;

/// One kind of denial that a rule could mend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sighting {
    pub wish: Wish,
    /// The private address that was refused, if it came to that.
    pub private: Option<IpAddr>,
    /// If a proposed grant had matched, and only the address was refused: that grant's `binaries`.
    pub approved_for: Option<Vec<String>>,
}

/// `None` if no rule could allow it, or if the user's own rule already says otherwise.
pub fn sighting(policy: &Policy, actor: &Actor, to: &Destination, denial: &Denial) -> Option<Sighting> {
    use DenialKind::*;
    let private = denial.address().filter(|(_, class)| *class == Class::Private).map(|(ip, _)| ip);
    let exact = denial.grant().filter(|grant| grant.is_exact());
    let approved_for = match (denial.kind(), exact) {
        (UnknownHost | WrongPort { .. } | WrongProgram { .. } | NoBinaries, _) => None,
        (
            WildcardToPrivate | ProposedToPrivate | PublicOnly | OutsideAllowedIps | RangeNotPrivate { .. },
            None,
        ) => None,
        (ProposedToPrivate | OutsideAllowedIps | RangeNotPrivate { .. }, Some(grant))
            if grant.origin() == Origin::Proposed && private.is_some() =>
        {
            Some(grant.binaries())
        }
        _ => return None,
    };
    Some(Sighting { wish: Wish::of(actor, to, restrictions_at(policy, to))?, private, approved_for })
}

/// Likewise for a request, which proposes a method and a path, or a call.
///
/// A method that echoes the request gets none, since no rule can allow it where a secret is bound.
pub fn request_sighting(
    actor: &Actor,
    to: &Destination,
    (ip, class): (IpAddr, Class),
    refusal: &Refusal,
) -> Option<Sighting> {
    let echoes = ["TRACE", "TRACK"].iter().any(|method| refusal.method().eq_ignore_ascii_case(method));
    let wish = Wish::of(actor, to, vec![refusal.remedy().filter(|_| !echoes)?])?;
    Some(Sighting { wish, private: (class == Class::Private).then_some(ip), approved_for: None })
}

impl Wish {
    /// A rule for the calling program alone. `None` if it could not be written or could never match.
    pub fn of(actor: &Actor, to: &Destination, restrictions: Vec<Keys>) -> Option<Wish> {
        let path = actor.lineage.first()?.path.to_str().filter(|path| path.len() <= MAX_BINARY_BYTES)?;
        can_be_reached(&to.host).then(|| Wish { to: to.clone(), binary: literal_program(path), restrictions })
    }
}

pub(crate) fn can_be_reached(host: &Host) -> bool {
    !host.is_local() && !matches!(host, Host::Name(name) if name.as_str() == Api::HOST)
}

/// A new program gets no more than the programs that an inspected endpoint already serves.
pub(crate) fn restrictions_at(policy: &Policy, to: &Destination) -> Vec<Keys> {
    let mut grants = policy.grants_for(to);
    grants.retain(Grant::is_inspected);
    // What the user wrote, rather than what has been added to it for some other program.
    if grants.iter().any(|grant| grant.origin() == Origin::Declared) {
        grants.retain(|grant| grant.origin() == Origin::Declared);
    }
    let mut restrictions = Vec::new();
    for keys in grants.iter().map(Grant::restrictions) {
        if !restrictions.contains(&keys) {
            restrictions.push(keys);
        }
    }
    restrictions
}
