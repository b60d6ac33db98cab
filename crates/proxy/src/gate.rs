//! The one path from a request to connect to an open, judged connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use outgate_audit::{Actor, Audit, Event, Rule, Verdict};
use outgate_policy::{Denial, Destination, Engine, Permit, Policy, Target, classify};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::dial::{dial, unreachable};
use crate::egress::Egress;
use crate::inspect::Inspector;
use crate::observer::{Advice, Observer};
use crate::relay::Relay;
use crate::resolve::Resolver;
use crate::tunnel::Judged;

pub struct Gate {
    pub audit: Arc<Audit>,
    pub relay: Relay,
    /// How long a client may take over a request's head, or a tunnel over its first byte, if there is a limit.
    pub patience: Option<Duration>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) is_draining: watch::Sender<bool>,
    policy: watch::Sender<Arc<Policy>>,
    pub(crate) inspector: Inspector,
    pub(crate) resolver: Resolver,
    pub(crate) observer: OnceLock<Arc<dyn Observer>>,
}

/// A connection to a server, which the gate has allowed.
pub struct Upstream {
    pub(crate) stream: TcpStream,
    /// What was judged, unless the user opened the way with a flag.
    pub(crate) judged: Option<Arc<Judged>>,
}

/// What a refused connection's error holds.
#[derive(Debug)]
pub(crate) struct Denied {
    pub engine: Engine,
    pub reason: String,
    pub hint: String,
}

impl Denied {
    fn error(event: &Event) -> io::Error {
        let [reason, hint] = [event.reason(), event.hint()].map(|text| text.unwrap_or_default().to_owned());
        io::Error::new(io::ErrorKind::PermissionDenied, Denied { engine: event.engine(), reason, hint })
    }
}

impl std::fmt::Display for Denied {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Denied {}

enum Failure {
    Denied(Arc<Policy>, Denial),
    Other(io::Error),
}

impl Gate {
    pub fn new(policy: Policy, audit: Arc<Audit>, inspector: Inspector, egress: Arc<Egress>) -> Gate {
        let policy = watch::Sender::new(Arc::new(policy));
        Gate {
            policy,
            audit,
            inspector,
            egress,
            patience: None,
            is_draining: watch::Sender::new(false),
            relay: Relay::default(),
            resolver: Resolver::default(),
            observer: OnceLock::new(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    /// Puts a policy in force. Open connections are judged again, and those that it denies are closed.
    pub fn set_policy(&self, policy: Policy) {
        self.policy.send_replace(Arc::new(policy));
    }

    /// Has inspected connections close once their requests are answered.
    pub fn drain(&self) {
        self.is_draining.send_replace(true);
    }

    /// Waits until another policy is in force.
    pub(crate) async fn successor(&self, policy: &Weak<Policy>) -> Arc<Policy> {
        let _ = self.policy.subscribe().wait_for(|current| Arc::as_ptr(current) != policy.as_ptr()).await;
        self.policy()
    }

    /// An event that is recorded unless it is withdrawn.
    pub(crate) fn pending(&self, event: Event) -> Record<'_> {
        Record { audit: &self.audit, event: Some(event) }
    }

    /// A gate has one observer, for good.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        self.observer.get_or_init(|| observer);
    }

    /// Judges, resolves, judges each address and dials. The outcome is recorded, whatever it is.
    pub async fn open(&self, actor: Arc<Actor>, to: Destination) -> io::Result<Upstream> {
        self.open_judged(actor, to)
            .await
            .map(|(stream, judged)| Upstream { stream, judged: Some(judged.into()) })
    }

    pub(crate) async fn open_judged(
        &self,
        actor: Arc<Actor>,
        to: Destination,
    ) -> io::Result<(TcpStream, Judged)> {
        let began = Instant::now();
        loop {
            let (policy, denial) = match self.try_open(&actor, &to).await {
                Ok(upstream) => return Ok(upstream),
                Err(Failure::Other(error)) => return Err(error),
                Err(Failure::Denied(policy, denial)) => (policy, denial),
            };
            let mut record = self.pending(Event::denied(actor.clone(), to.clone(), &denial));
            let advice = match self.observer.get() {
                Some(observer) => observer.denied(&policy, &actor, &to, &denial, began).await,
                None => Advice::Nothing,
            };
            match advice {
                Advice::TryAgain => record.withdraw(),
                advice => {
                    record.update(|event| advice.add_to(event));
                    return Err(record.refusal());
                }
            }
        }
    }

    async fn try_open(&self, actor: &Arc<Actor>, to: &Destination) -> Result<(TcpStream, Judged), Failure> {
        let policy = self.policy();
        let permit = policy
            .permit(to, Some(&actor.lineage))
            .map_err(|denial| Failure::Denied(policy.clone(), denial))?;
        let mut record =
            Record::begin(&self.audit, actor, to, permit.grants().next().cloned().map(Rule::Grant));
        let mut targets = match self.egress.unresolved(&permit) {
            Some(target) => vec![target],
            None => self.vet(&permit).await.map_err(|error| record.fail(error))?.map_err(|denial| {
                record.withdraw();
                Failure::Denied(policy.clone(), denial)
            })?,
        };
        for position in (0..targets.len()).rev() {
            let Some(kind) = self.own_kind(to, targets[position].address()).await else { continue };
            let (reason, hint) =
                (format!("{to} is {kind}, which could reach anything"), "No rule can allow it.".into());
            record.aim(&targets.remove(position));
            if targets.is_empty() {
                record.update(|event| event.verdict = Verdict::Denied { engine: Engine::Ssrf, reason, hint });
                return Err(Failure::Other(record.refusal()));
            }
        }
        self.observer.get().inspect(|observer| observer.allowed(actor, to, targets[0].grant()));
        let (position, result) = self.reach(&permit, &targets).await;
        let target = targets.swap_remove(position);
        record.aim(&target);
        let (stream, forwarding) = record.conclude(result).map_err(Failure::Other)?;
        let (actor, to, policy) = (actor.clone(), to.clone(), Arc::downgrade(&policy));
        Ok((stream, Judged { actor, to, target, permit, policy, forwarding: forwarding.map(Box::new) }))
    }

    /// Looks the name up, and keeps the addresses that pass.
    async fn vet(&self, permit: &Permit) -> io::Result<Result<Vec<Target>, Denial>> {
        let answers = self
            .resolver
            .addresses(permit)
            .await
            .map_err(|error| self.egress.explain_lookup(permit, error))?;
        Ok(permit.vet(&answers, &self.resolver.own_networks()?).map(|vetted| vetted.targets().to_vec()))
    }

    /// Dials a port on this machine's loopback. No policy can allow that, only `--host-port`.
    pub async fn open_host_port(&self, actor: Arc<Actor>, port: u16) -> io::Result<Upstream> {
        let addresses =
            [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].map(|ip| (ip, port).into());
        let to = Destination { host: "localhost".parse().map_err(io::Error::other)?, port };
        let mut record = Record::begin(&self.audit, &actor, &to, Some(Rule::Flag("--host-port")));
        let (position, result) = dial(&addresses).await;
        let address: SocketAddr = addresses[position];
        record.update(|event| event.address = Some((address.ip(), classify(address.ip(), &[]))));
        Ok(Upstream {
            stream: record.conclude(result.map_err(|error| unreachable(address, &error)))?,
            judged: None,
        })
    }

    /// Carries bytes both ways until both sides are done, or the policy no longer allows it.
    pub async fn carry(self: &Arc<Self>, client: TcpStream, upstream: Upstream) {
        match upstream.judged {
            // Boxed, so that a plain tunnel does not pay for the size of this.
            Some(judged) if self.must_look_inside(&judged) => {
                Box::pin(self.inspect(client, upstream.stream, judged)).await
            }
            Some(judged) => self.tunnel(client, upstream.stream, &judged).await,
            None => self.relay.join(client, upstream.stream).await,
        }
    }
}

/// An event that writes itself when dropped, so that a cancelled connection leaves a trace.
pub(crate) struct Record<'a> {
    audit: &'a Audit,
    event: Option<Event>,
}

impl<'a> Record<'a> {
    fn begin(audit: &'a Audit, actor: &Arc<Actor>, to: &Destination, rule: Option<Rule>) -> Record<'a> {
        let verdict = Verdict::Failed {
            reason: "the client left, or the run ended, before the server answered".into(),
        };
        Record { audit, event: Some(Event { rule, ..Event::new(actor.clone(), to.clone(), verdict) }) }
    }

    pub fn withdraw(&mut self) {
        self.event = None;
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Event)) {
        self.event.as_mut().map(change);
    }

    fn fail(&mut self, error: io::Error) -> Failure {
        self.update(|event| event.verdict = Verdict::Failed { reason: error.to_string() });
        Failure::Other(error)
    }

    fn aim(&mut self, target: &Target) {
        self.update(|event| event.aim(target));
    }

    fn refusal(&self) -> io::Error {
        self.event.as_ref().map_or(io::ErrorKind::PermissionDenied.into(), Denied::error)
    }

    fn conclude<T>(mut self, result: io::Result<T>) -> io::Result<T> {
        let failed = |error: &io::Error| Verdict::Failed { reason: error.to_string() };
        self.update(|event| event.verdict = result.as_ref().err().map_or(Verdict::Allowed, failed));
        result
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(|event| self.audit.record(event));
    }
}
