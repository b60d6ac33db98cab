//! Joins the sandbox's captured connections and DNS queries to the gate.

use std::io;
use std::sync::Arc;

use ipnet::Ipv4Net;
use outgate_audit::{Actor, Event, Verdict};
use outgate_policy::{Destination, Engine, Executable, FileId, Host, Integrity};
use outgate_proxy::{Gate, Meaning, Stub, Upstream};
use outgate_sandbox::{Attempt, Caller, Capture, HOST_ALIAS, Program, STAND_IN_PREFIX, STAND_INS};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinHandle;

/// The task ends when nothing runs inside any more.
pub fn start(
    gate: &Arc<Gate>,
    capture: Capture,
    dns_udp: UdpSocket,
    dns_tcp: TcpListener,
) -> JoinHandle<io::Result<()>> {
    let stub = Arc::new(Stub::new(gate.clone(), Ipv4Net::new_assert(STAND_INS, STAND_IN_PREFIX), HOST_ALIAS));
    tokio::spawn(stub.clone().serve_udp(dns_udp));
    tokio::spawn(stub.clone().serve_tcp(dns_tcp));
    let gate = gate.clone();
    tokio::spawn(async move {
        while let Some((attempt, caller)) = capture.next().await? {
            let meaning = stub.meaning(attempt.target.ip());
            tokio::spawn(connect(gate.clone(), attempt, Arc::new(actor(caller)), meaning));
        }
        Ok(())
    })
}

async fn connect(gate: Arc<Gate>, attempt: Attempt, actor: Arc<Actor>, meaning: Meaning) {
    // Boxed, so that an open tunnel does not keep the memory that opening it took.
    if let Some((client, upstream)) = Box::pin(open(&gate, attempt, actor, meaning)).await {
        gate.carry(client, upstream).await;
    }
}

async fn open(
    gate: &Gate,
    mut attempt: Attempt,
    actor: Arc<Actor>,
    meaning: Meaning,
) -> Option<(TcpStream, Upstream)> {
    let (ip, port) = (attempt.target.ip(), attempt.target.port());
    let upstream = match meaning {
        _ if attempt.is_host_port => attempt.during(gate.open_host_port(actor, port)).await,
        Meaning::Host(host) => attempt.during(gate.open(actor, Destination { host, port })).await,
        Meaning::Stale => {
            let reason =
                "this stand-in address has expired, because too many other names were looked up since".into();
            let verdict =
                Verdict::Denied { engine: Engine::Policy, reason, hint: "Look the name up again.".into() };
            gate.audit.record(Event::new(actor, Destination { host: Host::Ip(ip), port }, verdict));
            return None;
        }
    };
    let upstream = upstream.map_err(|error| attempt.fail(&error)).ok()?;
    Some((TcpStream::from_std(attempt.accept().await.ok()?).ok()?, upstream))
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
    Actor { pid: caller.pid, lineage: caller.lineage.into_iter().map(executable).collect() }
}
