//! How a judged connection leaves this machine: directly, or through the company's proxy.

mod bridge;
mod connect;
mod settings;

use std::io;
use std::net::SocketAddr;

use hyper::header::HeaderValue;
use outgate_policy::{Destination, Host, Name, Permit, Target};
use tokio::net::TcpStream;

pub use self::settings::Proxies;
use crate::Gate;
use crate::dial::{dial, unreachable};

/// How many of a name's addresses a proxy is asked for.
const MAX_TRIES: usize = 3;

#[derive(Default)]
pub struct Egress {
    pub proxies: Proxies,
    /// If set, the proxy resolves the exact declared names, and these.
    pub proxy_resolves: Option<Vec<Name>>,
    /// The ports on which outgate itself listens.
    pub own_ports: Vec<u16>,
}

/// The connection ends at a proxy that takes plain HTTP requests with whole URLs, and no tunnel.
pub(crate) struct Forwarding {
    pub authority: String,
    pub authorization: Option<HeaderValue>,
}

pub(crate) type Opened = (TcpStream, Option<Forwarding>);

impl Egress {
    /// The target, if this connection's name goes to the proxy without being looked up.
    pub fn unresolved(&self, permit: &Permit) -> Option<Target> {
        let (listed, to) = (self.proxy_resolves.as_ref()?, permit.destination());
        self.proxies.for_connection(to, None)?;
        permit.unresolved(matches!(&to.host, Host::Name(name) if listed.contains(name)))
    }
}

impl Gate {
    /// Adds the way out, where a lookup may have failed because only the proxy can resolve the name.
    pub(crate) fn explain_lookup(&self, to: &Destination, error: io::Error) -> io::Error {
        let advice = match (self.egress.proxies.for_connection(to, None), &self.egress.proxy_resolves) {
            (None, _) => return error,
            (_, None) => "start outgate with --proxy-resolves",
            _ => "and you trust the name, list it in --proxy-resolves=NAME",
        };
        io::Error::other(format!("{error}. If only the proxy can resolve it, {advice}"))
    }

    /// What stands at this address, if it is something that would forward anywhere.
    pub(crate) async fn own_kind(&self, to: &Destination, address: SocketAddr) -> Option<&'static str> {
        let is_here = || {
            self.resolver
                .own_networks()
                .is_ok_and(|own| own.iter().any(|network| network.addr() == address.ip()))
        };
        if self.egress.own_ports.contains(&address.port()) && is_here() {
            return Some("outgate itself");
        }
        for proxy in self.egress.proxies.all().filter(|proxy| proxy.at.port == to.port) {
            if proxy.at.host == to.host
                || self.resolver.of_proxy(&proxy.at).await.is_ok_and(|all| all.contains(&address.ip()))
            {
                return Some("the upstream proxy");
            }
        }
        None
    }

    /// Returns the position of the target that answered, or of the one whose failure says most.
    pub(crate) async fn reach(&self, to: &Destination, targets: &[Target]) -> (usize, io::Result<Opened>) {
        let route = |target: &Target| {
            self.egress
                .proxies
                .for_connection(to, Some(target.address().ip()).filter(|_| !target.is_unresolved()))
        };
        let Some(proxy) = route(&targets[0]) else {
            let direct: Vec<_> =
                targets.iter().enumerate().filter(|(_, target)| route(target).is_none()).collect();
            let (place, result) =
                dial(&direct.iter().map(|(_, target)| target.address()).collect::<Vec<_>>()).await;
            let (position, address) = (direct[place].0, direct[place].1.address());
            return (
                position,
                result.map(|stream| (stream, None)).map_err(|error| unreachable(address, &error)),
            );
        };
        // The proxy may have no IPv6, whatever this machine has.
        let mut order: Vec<_> = (0..targets.len()).collect();
        order.sort_by_key(|&position| targets[position].address().is_ipv6());
        let mut outcome = (0, Err(io::ErrorKind::HostUnreachable.into()));
        for position in order.into_iter().take(MAX_TRIES) {
            let target = &targets[position];
            let authority =
                if target.is_unresolved() { to.to_string() } else { target.address().to_string() };
            outcome = (position, self.through(proxy, to, authority).await);
            if !outcome.1.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::HostUnreachable) {
                break;
            }
        }
        outcome
    }
}
