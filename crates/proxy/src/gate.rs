//! The one path from a request to connect to an open, judged connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use outgate_audit::{Actor, Audit, Event, Rule, Verdict};
use outgate_policy::{Class, Denial, Destination, Policy, Target, classify};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::dial::dial;
use crate::inspect::Inspector;
use crate::observer::{Advice, Observer};
use crate::relay::Relay;
use crate::resolve::Resolver;
use crate::tunnel::Judged;

pub struct Gate {
    pub audit: Audit,
    pub relay: Relay,
    policy: watch::Sender<Arc<Policy>>,
    pub(crate) inspector: Inspector,
    pub(crate) resolver: Resolver,
    pub(crate) observer: OnceLock<Arc<dyn Observer>>,
}

/// A connection to a server, which the gate has allowed.
pub struct Upstream {
    pub(crate) stream: TcpStream,
    /// What was judged, unless the user opened the way with a flag.
    pub(crate) judged: Option<Judged>,
}

enum Failure {
    Denied(Arc<Policy>, Denial),
    Other(io::Error),
}

impl Gate {
    pub fn new(policy: Policy, audit: Audit, inspector: Inspector) -> Gate {
        let policy = watch::Sender::new(Arc::new(policy));
        Gate {
            policy,
            audit,
            inspector,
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
        self.open_judged(actor, to).await.map(|(stream, judged)| Upstream { stream, judged: Some(judged) })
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
                    return Err(io::ErrorKind::PermissionDenied.into());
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
        let answers = self.resolver.addresses(&permit).await.map_err(|error| record.fail(error))?;
        let own = self.resolver.own_networks().map_err(|error| record.fail(error))?;
        let vetted = permit.vet(&answers, &own).map_err(|denial| {
            record.withdraw();
            Failure::Denied(policy.clone(), denial)
        })?;
        self.observer.get().inspect(|observer| observer.allowed(actor, to, vetted.targets()[0].grant()));
        let (position, result) =
            dial(&vetted.targets().iter().map(Target::address).collect::<Vec<_>>()).await;
        let target = vetted.targets()[position].clone();
        record.update(|event| event.rule = Some(Rule::Grant(target.grant().clone())));
        let stream = record.dialled(target.address(), target.class(), result).map_err(Failure::Other)?;
        Ok((
            stream,
            Judged { actor: actor.clone(), to: to.clone(), target, permit, policy: Arc::downgrade(&policy) },
        ))
    }

    /// Dials a port on this machine's loopback. No policy can allow that, only `--host-port`.
    pub async fn open_host_port(&self, actor: Arc<Actor>, port: u16) -> io::Result<Upstream> {
        let addresses =
            [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].map(|ip| (ip, port).into());
        let to = Destination { host: "localhost".parse().map_err(io::Error::other)?, port };
        let record = Record::begin(&self.audit, &actor, &to, Some(Rule::Flag("--host-port")));
        let (position, result) = dial(&addresses).await;
        let address: SocketAddr = addresses[position];
        Ok(Upstream { stream: record.dialled(address, classify(address.ip(), &[]), result)?, judged: None })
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
        let verdict = Verdict::Failed { reason: "the command ended before the server answered".into() };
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

    fn dialled<T>(mut self, address: SocketAddr, class: Class, result: io::Result<T>) -> io::Result<T> {
        self.update(|event| {
            event.address = Some((address.ip(), class));
            event.verdict = match &result {
                Ok(_) => Verdict::Allowed,
                Err(error) => Verdict::Failed { reason: format!("could not connect to {address}: {error}") },
            };
        });
        result
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        self.event.take().into_iter().for_each(|event| self.audit.record(event));
    }
}
