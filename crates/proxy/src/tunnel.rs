//! A connection whose bytes pass untouched. It stays open only while the policy allows it.

use std::borrow::Cow;
use std::io;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};

use ipnet::IpNet;
use outgate_audit::{Actor, Event, Verdict};
use outgate_policy::{Denial, Destination, Engine, Host, Permit, Policy, Target};
use tokio::net::TcpStream;

use crate::Gate;
use crate::egress::Forwarding;
use crate::hello::Opening;

/// What a connection was allowed for.
pub(crate) struct Judged {
    pub actor: Arc<Actor>,
    pub to: Destination,
    pub target: Target,
    pub permit: Permit,
    /// The policy that allowed it.
    pub policy: Weak<Policy>,
    pub forwarding: Option<Box<Forwarding>>,
}

impl Judged {
    /// An event about this connection.
    pub fn event(&self, verdict: Verdict) -> Event {
        let mut event = Event::new(self.actor.clone(), self.to.clone(), verdict);
        event.aim(&self.target);
        event
    }
}

impl Gate {
    pub(crate) async fn tunnel(&self, client: TcpStream, server: TcpStream, judged: &Judged) {
        let server_name = OnceLock::new();
        let check = |opening| self.check_opening(judged, opening, &server_name);
        let still_allowed = |policy: &Policy| {
            if self.judge_again(policy, judged)?.is_inspected() {
                let reason = "the policy changed, and now inspects this endpoint";
                return Err(self.refuse(judged, reason, "Connect again."));
            }
            server_name.get().map_or(Ok(()), |name| self.check_server_name(policy, judged, name))
        };
        let revoked = pin!(self.revoked(judged, still_allowed));
        self.relay.join_checked(client, server, Some(&check), self.patience, revoked).await;
    }

    /// The connection's permit under this policy.
    pub(crate) fn permit_again<'a>(
        &self,
        policy: &Arc<Policy>,
        judged: &'a Judged,
    ) -> io::Result<Cow<'a, Permit>> {
        if Arc::as_ptr(policy) == judged.policy.as_ptr() {
            return Ok(Cow::Borrowed(&judged.permit));
        }
        self.judge_again(policy, judged).map(Cow::Owned)
    }

    /// Asks a new policy about an open connection, at the address that was dialled.
    pub(crate) fn judge_again(&self, policy: &Policy, judged: &Judged) -> io::Result<Permit> {
        let (own, ip) = (self.own_networks(judged)?, judged.target.address().ip());
        let permit = policy.permit(&judged.to, Some(&judged.actor.lineage));
        let permit = permit.and_then(|permit| permit.vet(&[ip], &own).map(|_| permit));
        permit.map_err(|denial| {
            let mut event = Event::denied(judged.actor.clone(), judged.to.clone(), &denial);
            if let Verdict::Denied { reason, .. } = &mut event.verdict {
                reason.insert_str(0, "closed because the policy changed: ");
            }
            self.audit.record(event);
            io::ErrorKind::PermissionDenied.into()
        })
    }

    /// A TLS hello for a name that the program may not reach is domain fronting.
    fn check_opening(
        &self,
        judged: &Judged,
        opening: Opening,
        server_name: &OnceLock<Host>,
    ) -> io::Result<()> {
        match opening {
            Opening::Nameless => Ok(()),
            Opening::Named(name) if name == judged.to.host => Ok(()),
            Opening::Named(name) => self.check_server_name(&self.policy(), judged, server_name.get_or_init(|| name)),
            Opening::Incomplete | Opening::Malformed => Err(self.refuse(
                judged,
                "the connection opens with a malformed or unfinished TLS hello, so its server name cannot be checked",
                "Use a client that sends a whole, well-formed TLS hello of at most 64 KiB within 10 seconds.",
            )),
        }
    }

    fn check_server_name(&self, policy: &Policy, judged: &Judged, name: &Host) -> io::Result<()> {
        let own = self.own_networks(judged)?;
        policy.check_server_name(name, judged.target.address(), &judged.actor.lineage, &own).map_err(
            |denial: Denial| {
                let to = Destination { host: name.clone(), port: judged.to.port };
                self.audit.record(Event::denied(judged.actor.clone(), to, &denial));
                io::ErrorKind::PermissionDenied.into()
            },
        )
    }

    /// A connection that cannot be judged is closed, and that is recorded.
    fn own_networks(&self, judged: &Judged) -> io::Result<Arc<[IpNet]>> {
        let record = |error: &io::Error| {
            self.audit.record(judged.event(Verdict::Failed { reason: format!("closed, unjudged: {error}") }));
        };
        self.resolver.own_networks().inspect_err(record)
    }

    pub(crate) fn refuse(&self, judged: &Judged, reason: &str, hint: &str) -> io::Error {
        self.audit.record(judged.event(Verdict::Denied {
            engine: Engine::Policy,
            reason: reason.into(),
            hint: hint.into(),
        }));
        io::ErrorKind::PermissionDenied.into()
    }

    /// Ends when a new policy fails the test, be it one that came while the connection was being made.
    pub(crate) async fn revoked(&self, judged: &Judged, still_allowed: impl Fn(&Policy) -> io::Result<()>) {
        let mut seen = judged.policy.clone();
        loop {
            let policy = self.successor(&seen).await;
            if still_allowed(&policy).is_err() {
                return;
            }
            seen = Arc::downgrade(&policy);
        }
    }
}
