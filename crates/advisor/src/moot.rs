//! Whether a policy has come to allow what a pending proposal asks for. In doubt, it has not.

use std::net::{IpAddr, Ipv4Addr};

use outgate_policy::{Grant, Host, Policy, Sample};
use serde_json::Value;

use crate::proposal::allow_rules;
use crate::{Keys, Proposal, Status};

/// Stands for a name that has not been refused at a private address. Nothing is sent there.
const SOME_PUBLIC: IpAddr = IpAddr::V4(Ipv4Addr::new(1, 1, 1, 1));

impl Proposal {
    /// Nothing about this is stored, so the proposal is back if the rule goes.
    pub fn is_moot(&self, policy: &Policy) -> bool {
        if self.status != Status::Pending {
            return false;
        }
        let (to, lineage) = (&self.wish.to, self.wish.lineage());
        let mut grants = policy.grants_for(to);
        grants.retain(|grant| {
            let admits_address =
                grant.is_exact() || grant.allowed_ips().is_none() && self.addresses.is_empty();
            admits_address && grant.admits_program(&lineage)
        });
        let Some(permit) = policy.permit(to, Some(&lineage)).ok().filter(|_| !grants.is_empty()) else {
            return false;
        };
        let written: Vec<_> = grants.iter().map(Grant::restrictions).collect();
        let ip = match to.host {
            Host::Ip(literal) => literal,
            Host::Name(_) => self.addresses.last().copied().unwrap_or(SOME_PUBLIC),
        };
        let is_allowed = |allow: &Value| match sample(allow) {
            Some(sample) => permit.try_sample(ip, &[], &sample).is_ok(),
            None => written.iter().flat_map(allow_rules).any(|own| own == allow),
        };
        let is_covered = |keys: &Keys| {
            written.contains(keys) || keys.contains_key("rules") && allow_rules(keys).all(is_allowed)
        };
        !permit.has_request_rules() || self.wish.restrictions.iter().all(is_covered)
    }
}

/// A request that stands for a rule on HTTP. A `*` in it is matched only by a rule that has a wildcard there too.
fn sample(allow: &Value) -> Option<Sample> {
    let (method, path) = (allow["method"].as_str()?, allow["path"].as_str()?);
    (allow.as_object()?.len() == 2 && !path.contains("**")).then(|| Sample::new(method, path))
}
