//! The facts that an address is judged by: what a name resolves to, and which networks are this machine's.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use if_addrs::IfAddr;
use ipnet::IpNet;
use outgate_policy::{Destination, Grant, Host, Name, Permit};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::timeout;

use crate::lock;

/// How long an answer is used. Every connection is judged afresh all the same.
const LIFETIME: Duration = Duration::from_secs(1);
/// At each multiple of this many names cached, the expired ones are dropped.
const SWEEP_AT: usize = 256;
/// How many blocking threads the runtime must allow.
pub const BLOCKING_THREADS: usize = 64;
/// A lookup takes one of those, and cannot be cancelled. Names that the command chose and
/// names in the policy each have a share, so that a silent name server leaves threads for the others and for reloads.
static CHOSEN: Semaphore = Semaphore::const_new(BLOCKING_THREADS / 2);
static LISTED: Semaphore = Semaphore::const_new(BLOCKING_THREADS / 2 - 4);
const MAX_QUEUE_TIME: Duration = Duration::from_secs(10);

/// Asks the system resolver, and blocks. Only a permit can cause a lookup.
pub fn lookup(permit: &Permit) -> io::Result<Vec<IpAddr>> {
    ask_system(&permit.destination().host)
}

fn ask_system(host: &Host) -> io::Result<Vec<IpAddr>> {
    let name = match host {
        Host::Ip(literal) => return Ok(vec![*literal]),
        Host::Name(name) => name.as_str(),
    };
    match (name, 0).to_socket_addrs() {
        Ok(answers) => Ok(answers.map(|answer| answer.ip()).collect()),
        Err(error) => {
            let cause = error.to_string();
            let cause = cause.trim_start_matches("failed to lookup address information: ");
            Err(io::Error::other(format!("could not resolve {name}: {cause}")))
        }
    }
}

/// This machine's addresses and subnets.
pub fn own_networks() -> io::Result<Vec<IpNet>> {
    let unlisted = |error| io::Error::other(format!("could not list this machine's addresses: {error}"));
    let networks =
        if_addrs::get_if_addrs().map_err(unlisted)?.into_iter().map(|interface| match interface.addr {
            IfAddr::V4(own) => IpNet::new(own.ip.into(), own.prefixlen),
            IfAddr::V6(own) => IpNet::new(own.ip.into(), own.prefixlen),
        });
    networks.collect::<Result<_, _>>().map_err(io::Error::other)
}

async fn ask_in_turn(host: Host, share: &'static Semaphore) -> io::Result<Vec<IpAddr>> {
    let crowded = |_| io::Error::other(format!("could not resolve {host}: too many lookups are waiting"));
    let place = timeout(MAX_QUEUE_TIME, share.acquire()).await.map_err(crowded)?;
    tokio::task::spawn_blocking(move || (ask_system(&host), drop(place)).0).await?
}

/// A lookup in progress or done. Connections that arrive meanwhile share it, and it outlasts those that give up.
type Slot = Arc<SetOnce<(Instant, Result<Arc<[IpAddr]>, String>)>>;

#[derive(Default)]
pub struct Resolver {
    answers: Mutex<HashMap<Name, Slot>>,
    own: Mutex<Option<(Instant, Arc<[IpNet]>)>>,
}

impl Resolver {
    pub async fn addresses(&self, permit: &Permit) -> io::Result<Arc<[IpAddr]>> {
        let share = if permit.grants().any(Grant::is_exact) { &LISTED } else { &CHOSEN };
        self.of(&permit.destination().host, share).await
    }

    /// The user named the upstream proxy, so it needs no permit.
    pub async fn of_proxy(&self, proxy: &Destination) -> io::Result<Arc<[IpAddr]>> {
        self.of(&proxy.host, &LISTED).await
    }

    async fn of(&self, host: &Host, share: &'static Semaphore) -> io::Result<Arc<[IpAddr]>> {
        let Host::Name(name) = host else { return ask_system(host).map(Arc::from) };
        self.slot(name, share).wait().await.1.clone().map_err(io::Error::other)
    }

    fn slot(&self, name: &Name, share: &'static Semaphore) -> Slot {
        let is_usable =
            |slot: &Slot| slot.get().is_none_or(|(at, answer)| answer.is_ok() && at.elapsed() < LIFETIME);
        let mut answers = lock(&self.answers);
        if let Some(slot) = answers.get(name).filter(|slot| is_usable(slot)) {
            return slot.clone();
        }
        if answers.len().is_multiple_of(SWEEP_AT) {
            answers.retain(|_, slot| is_usable(slot));
        }
        let slot = answers.entry(name.clone()).insert_entry(Slot::default()).get().clone();
        let (asking, filled) = (ask_in_turn(Host::Name(name.clone()), share), slot.clone());
        tokio::spawn(async move {
            let answer = asking.await.map(Arc::from).map_err(|error| error.to_string());
            let _ = filled.set((Instant::now(), answer));
        });
        slot
    }

    pub fn own_networks(&self) -> io::Result<Arc<[IpNet]>> {
        let mut own = lock(&self.own);
        match &*own {
            Some((at, networks)) if at.elapsed() < LIFETIME => Ok(networks.clone()),
            _ => Ok(own.insert((Instant::now(), own_networks()?.into())).1.clone()),
        }
    }
}
