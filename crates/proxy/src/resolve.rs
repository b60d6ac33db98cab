//! The facts that an address is judged by: what a name resolves to, and which networks are this machine's.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use if_addrs::IfAddr;
use ipnet::IpNet;
use outgate_policy::{Destination, Grant, Host, Name, Permit};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

use crate::lock;

/// How long an answer is used. Every connection is judged afresh all the same.
const LIFETIME: Duration = Duration::from_secs(1);
/// With this many names cached, the expired ones are dropped.
const SWEEP_AT: usize = 256;
/// A lookup takes a thread and cannot be cancelled. Names that the command chose get only this many,
/// so that a silent name server for them leaves threads for the names in the policy.
const CHOSEN_AT_ONCE: usize = 32;
const MAX_QUEUE_TIME: Duration = Duration::from_secs(10);
static CHOSEN: Semaphore = Semaphore::const_new(CHOSEN_AT_ONCE);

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

/// A lookup in progress or done. Connections that arrive meanwhile share it.
type Slot = Arc<OnceCell<(Instant, Result<Arc<[IpAddr]>, String>)>>;

#[derive(Default)]
pub struct Resolver {
    answers: Mutex<HashMap<Name, Slot>>,
    own: Mutex<Option<(Instant, Arc<[IpNet]>)>>,
}

impl Resolver {
    pub async fn addresses(&self, permit: &Permit) -> io::Result<Arc<[IpAddr]>> {
        self.of(&permit.destination().host, !permit.grants().any(Grant::is_exact)).await
    }

    /// The user named the upstream proxy, so it needs no permit.
    pub async fn of_proxy(&self, proxy: &Destination) -> io::Result<Arc<[IpAddr]>> {
        self.of(&proxy.host, false).await
    }

    async fn of(&self, host: &Host, is_chosen: bool) -> io::Result<Arc<[IpAddr]>> {
        let Host::Name(name) = host else { return ask_system(host).map(Arc::from) };
        let slot = self.slot(name);
        let (_, answer) = slot
            .get_or_init(async || {
                let host = host.clone();
                let Ok(place) = timeout(MAX_QUEUE_TIME, CHOSEN.acquire_many(is_chosen.into())).await else {
                    return (
                        Instant::now(),
                        Err(format!("could not resolve {name}: too many lookups are waiting")),
                    );
                };
                let answer = tokio::task::spawn_blocking(move || (ask_system(&host), drop(place)).0).await;
                let answer = answer.unwrap_or_else(|error| Err(error.into()));
                (Instant::now(), answer.map(Arc::from).map_err(|error| error.to_string()))
            })
            .await;
        answer.clone().map_err(io::Error::other)
    }

    fn slot(&self, name: &Name) -> Slot {
        let is_usable =
            |slot: &Slot| slot.get().is_none_or(|(at, answer)| answer.is_ok() && at.elapsed() < LIFETIME);
        let mut answers = lock(&self.answers);
        if let Some(slot) = answers.get(name).filter(|slot| is_usable(slot)) {
            return slot.clone();
        }
        if answers.len() >= SWEEP_AT && answers.len().is_multiple_of(SWEEP_AT) {
            answers.retain(|_, slot| is_usable(slot));
        }
        answers.entry(name.clone()).insert_entry(Slot::default()).get().clone()
    }

    pub fn own_networks(&self) -> io::Result<Arc<[IpNet]>> {
        let mut own = lock(&self.own);
        match &*own {
            Some((at, networks)) if at.elapsed() < LIFETIME => Ok(networks.clone()),
            _ => Ok(own.insert((Instant::now(), own_networks()?.into())).1.clone()),
        }
    }
}
