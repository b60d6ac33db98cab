//! What a compiled policy holds, for showing it to others.

use std::sync::Arc;

use crate::grant::Grant;
use crate::host_pattern::HostPattern;
use crate::policy::Policy;

impl Policy {
    /// Every endpoint, in the order in which it was loaded.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter()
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
}
