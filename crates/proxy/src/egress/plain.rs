//! Plain HTTP through a proxy that refuses a tunnel for it.
//!
//! The request's URL tells the proxy where to connect, so it holds the checked address. A proxy may write
//! that over the `Host` header, and a server with several sites then answers for its default one.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;
use outgate_policy::Destination;

use crate::{Gate, lock};

/// How long a proxy is not asked again for a tunnel that it has refused.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 256;

pub(super) const RENAMED: &str = "the upstream proxy gives no tunnel and is sent the checked address, which it may put in place of the Host header";

/// The connection ends at a proxy that takes plain HTTP requests with whole URLs, and no tunnel.
pub(crate) struct Forwarding {
    pub authority: String,
    pub authorization: Option<HeaderValue>,
    /// The authority is an address, where the program asked for a name.
    pub is_renamed: bool,
}

#[derive(Default)]
pub(crate) struct PlainHttp {
    /// By authority, so that one blocked host costs no other its tunnel.
    refused: Mutex<HashMap<String, Instant>>,
    warned: Mutex<HashSet<String>>,
}

impl PlainHttp {
    pub(super) fn was_refused(&self, authority: &str) -> bool {
        lock(&self.refused).get(authority).is_some_and(|at| at.elapsed() < MEMORY)
    }

    pub(super) fn note_refusal(&self, authority: &str) {
        let mut refused = lock(&self.refused);
        if refused.len() >= MAX_REMEMBERED {
            refused.clear();
        }
        refused.insert(authority.into(), Instant::now());
    }
}

impl Gate {
    /// Says once for each destination that the answer may come from another site.
    pub(crate) fn warn_if_renamed(&self, to: &Destination, forwarding: &Forwarding) {
        let mut warned = lock(&self.egress.plain.warned);
        if forwarding.is_renamed && warned.len() < MAX_REMEMBERED && warned.insert(to.to_string()) {
            self.audit.say(&format!(
                "outgate: plain HTTP to {to} may be answered by another site at {}: {RENAMED}. Use HTTPS, or see --proxy-resolves\n",
                forwarding.authority
            ));
        }
    }
}
