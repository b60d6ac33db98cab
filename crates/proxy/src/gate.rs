//! The one path from a request to connect to an open, judged connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use outgate_audit::{Actor, Audit, Event, Rule, Verdict};
use outgate_policy::{Denial, Destination, Engine, Host, Policy, Target, classify};
use tokio::net::TcpStream;

use crate::dial::dial;
use crate::hello::Opening;
use crate::relay::Relay;
use crate::resolve::Resolver;

pub struct Gate {
    pub(crate) policy: Policy,
    pub audit: Audit,
    pub relay: Relay,
    resolver: Resolver,
}

/// A connection to a server, which the gate has allowed.
pub struct Upstream {
    stream: TcpStream,
    /// What was judged, unless the user opened the way with a flag.
    judged: Option<Judged>,
}

struct Judged {
    actor: Arc<Actor>,
    to: Destination,
    target: Target,
}

impl Gate {
    pub fn new(policy: Policy, audit: Audit) -> Gate {
        Gate { policy, audit, relay: Relay::default(), resolver: Resolver::default() }
    }

    /// Judges, resolves, judges each address and dials. The outcome is recorded, whatever it is.
    pub async fn open(&self, actor: Arc<Actor>, to: Destination) -> io::Result<Upstream> {
        let permit = match self.policy.decide(&to, &actor.lineage) {
            Ok(permit) => permit,
            Err(denial) => return Err(self.deny(actor, to, &denial)),
        };
        let mut record =
            Record::begin(&self.audit, &actor, &to, permit.grants().next().cloned().map(Rule::Grant));
        let answers = self.resolver.addresses(&permit).await.map_err(|error| record.fail(error))?;
        let own = self.resolver.own_networks().map_err(|error| record.fail(error))?;
        let vetted = match permit.vet(&answers, &own) {
            Ok(vetted) => vetted,
            Err(denial) => {
                record.event = None;
                return Err(self.deny(actor, to, &denial));
            }
        };
        let (position, result) =
            dial(&vetted.targets().iter().map(Target::address).collect::<Vec<_>>()).await;
        let target = vetted.targets()[position].clone();
        record.update(|event| event.rule = Some(Rule::Grant(target.grant().clone())));
        let stream = record.dialled(target.address(), target.class(), result)?;
        Ok(Upstream { stream, judged: Some(Judged { actor, to, target }) })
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

    /// Carries bytes both ways until both sides are done.
    pub async fn carry(&self, client: TcpStream, upstream: Upstream) {
        match &upstream.judged {
            Some(judged) => {
                let check = |opening| self.check_opening(judged, opening);
                self.relay.join_checked(client, upstream.stream, Some(&check)).await;
            }
            None => self.relay.join(client, upstream.stream).await,
        }
    }

    /// A TLS hello for a name that the program may not reach is domain fronting.
    fn check_opening(&self, judged: &Judged, opening: Opening) -> io::Result<()> {
        let Judged { actor, to, target } = judged;
        match opening {
            Opening::Nameless => Ok(()),
            Opening::Named(name) if name == to.host => Ok(()),
            Opening::Named(name) => self.check_server_name(judged, name),
            Opening::Incomplete | Opening::Malformed => {
                let reason = "the connection opens with a malformed or unfinished TLS hello, so its server name cannot be checked";
                let hint = "Use a client that sends a whole, well-formed TLS hello of at most 64 KiB within 10 seconds.";
                let verdict =
                    Verdict::Denied { engine: Engine::Policy, reason: reason.into(), hint: hint.into() };
                self.audit.record(Event {
                    rule: Some(Rule::Grant(target.grant().clone())),
                    address: Some((target.address().ip(), target.class())),
                    ..Event::new(actor.clone(), to.clone(), verdict)
                });
                Err(io::ErrorKind::PermissionDenied.into())
            }
        }
    }

    fn check_server_name(&self, judged: &Judged, name: Host) -> io::Result<()> {
        let own = self.resolver.own_networks()?;
        let checked =
            self.policy.check_server_name(&name, judged.target.address(), &judged.actor.lineage, &own);
        checked.map_err(|denial| {
            self.deny(judged.actor.clone(), Destination { host: name, port: judged.to.port }, &denial)
        })
    }

    fn deny(&self, actor: Arc<Actor>, to: Destination, denial: &Denial) -> io::Error {
        self.audit.record(Event::denied(actor, to, denial));
        io::ErrorKind::PermissionDenied.into()
    }
}

/// The event of a permitted connection. It writes itself when dropped, so a cancelled one leaves a trace.
struct Record<'a> {
    audit: &'a Audit,
    event: Option<Event>,
}

impl<'a> Record<'a> {
    fn begin(audit: &'a Audit, actor: &Arc<Actor>, to: &Destination, rule: Option<Rule>) -> Record<'a> {
        let verdict = Verdict::Failed { reason: "the command ended before the server answered".into() };
        Record { audit, event: Some(Event { rule, ..Event::new(actor.clone(), to.clone(), verdict) }) }
    }

    fn update(&mut self, change: impl FnOnce(&mut Event)) {
        self.event.as_mut().map(change);
    }

    fn fail(&mut self, error: io::Error) -> io::Error {
        self.update(|event| event.verdict = Verdict::Failed { reason: error.to_string() });
        error
    }

    fn dialled<T>(
        mut self,
        address: SocketAddr,
        class: outgate_policy::Class,
        result: io::Result<T>,
    ) -> io::Result<T> {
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
