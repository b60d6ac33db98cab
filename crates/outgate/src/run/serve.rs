//! Joins the sandbox's captured connections and DNS queries to the gate.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use outgate_advisor::Api;
use outgate_audit::{Actor, Event, Verdict};
use outgate_policy::{Destination, Engine, Executable, FileId, Host, Integrity};
use outgate_proxy::{Gate, Meaning, Stub, Upstream};
use outgate_sandbox::{Attempt, Caller, Capture, Captured, Program, STAND_IN_PREFIX, STAND_INS};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::advise::{Advisor, command_line};
use super::api;

pub struct Server {
    gate: Arc<Gate>,
    advisor: Arc<Advisor>,
    host_ports: Vec<u16>,
    api_connections: Semaphore,
}

impl Server {
    pub fn new(gate: &Arc<Gate>, advisor: &Arc<Advisor>, host_ports: &[u16]) -> Server {
        let api_connections = Semaphore::new(api::MAX_CONNECTIONS);
        Server {
            gate: gate.clone(),
            advisor: advisor.clone(),
            host_ports: host_ports.to_vec(),
            api_connections,
        }
    }

    /// The task ends when nothing runs inside any more.
    pub fn start(
        self,
        mut first: Option<Captured>,
        capture: Capture,
        dns_udp: UdpSocket,
        dns_tcp: TcpListener,
    ) -> JoinHandle<io::Result<()>> {
        let stub = Arc::new(Stub::new(self.gate.clone(), Ipv4Net::new_assert(STAND_INS, STAND_IN_PREFIX)));
        tokio::spawn(stub.clone().serve_udp(dns_udp));
        tokio::spawn(stub.clone().serve_tcp(dns_tcp));
        let server = Arc::new(self);
        tokio::spawn(async move {
            while let Some(captured) = if first.is_some() { first.take() } else { capture.next().await? } {
                let (attempt, caller) = match captured {
                    Captured::Attempt(attempt, caller) => (attempt, caller),
                    Captured::Lost { target, pid, error } => {
                        server.record_lost(stub.meaning(target.ip()), target, pid, &error);
                        continue;
                    }
                };
                let (server, meaning) = (server.clone(), stub.meaning(attempt.target.ip()));
                // Boxed, so that an open tunnel does not keep the memory that opening it took.
                let opening = Box::pin(server.clone().open(attempt, Arc::new(actor(caller)), meaning));
                tokio::spawn(async move {
                    if let Some((client, upstream)) = opening.await {
                        server.gate.carry(client, upstream).await;
                    }
                });
            }
            Ok(())
        })
    }

    fn record_lost(&self, meaning: Meaning, target: SocketAddr, pid: u32, error: &io::Error) {
        let host = if let Meaning::Host(host) = meaning { host } else { Host::Ip(target.ip()) };
        let actor = Arc::new(actor(Caller { pid, lineage: Vec::new() }));
        let verdict = Verdict::Failed { reason: format!("{error}; raise outgate's limit with `ulimit -Hn`") };
        self.gate.audit.record(Event::new(actor, Destination { host, port: target.port() }, verdict));
    }

    async fn open(
        self: Arc<Self>,
        mut attempt: Attempt,
        actor: Arc<Actor>,
        meaning: Meaning,
    ) -> Option<(TcpStream, Upstream)> {
        let (gate, ip, port) = (&self.gate, attempt.target.ip(), attempt.target.port());
        let is_local = attempt.is_host_port || matches!(&meaning, Meaning::Host(host) if host.is_local());
        let upstream = match meaning {
            _ if is_local && self.host_ports.contains(&port) => {
                attempt.during(gate.open_host_port(actor, port)).await
            }
            Meaning::Host(Host::Name(name)) if name.as_str() == Api::HOST && port == api::PORT => {
                let _place = attempt.during(self.api_connections.acquire()).await;
                let command = &command_line(&actor);
                let api = Api { session: &self.advisor.session, audit: &gate.audit, caller: &actor, command };
                let client = accept(attempt).await?;
                Box::pin(api::serve(&api, client)).await;
                return None;
            }
            Meaning::Host(host) => attempt.during(gate.open(actor, Destination { host, port })).await,
            Meaning::Stale => {
                let reason =
                    "this stand-in address has expired, because too many other names were looked up since"
                        .into();
                let verdict = Verdict::Denied {
                    engine: Engine::Policy,
                    reason,
                    hint: "Look the name up again.".into(),
                };
                gate.audit.record(Event::new(actor, Destination { host: Host::Ip(ip), port }, verdict));
                return None;
            }
        };
        let upstream = upstream.map_err(|error| attempt.fail(&error)).ok()?;
        Some((accept(attempt).await?, upstream))
    }
}

async fn accept(mut attempt: Attempt) -> Option<TcpStream> {
    TcpStream::from_std(attempt.accept().await.ok()?).ok()
}

fn actor(caller: Caller) -> Actor {
    let executable = |Program { path, device, inode, alterable, changed }| {
        let integrity = match (alterable, changed) {
            (false, _) => Integrity::Fixed,
            (true, false) => Integrity::Unchanged(FileId { device, inode }),
            (true, true) => Integrity::Changed,
        };
        Executable { path, integrity }
    };
    Actor { pid: caller.pid, lineage: caller.lineage.into_iter().map(executable).collect(), client: None }
}
