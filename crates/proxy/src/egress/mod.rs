//! How a judged connection leaves this machine: directly, or through the company's proxy.

mod bridge;
mod connect;
mod plain;
mod settings;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use outgate_policy::{Destination, Host, Name, Permit, Target, Unresolved};
use tokio::net::TcpStream;

pub(crate) use self::plain::Forwarding;
use self::plain::PlainHttp;
pub use self::settings::Proxies;
use crate::Gate;
use crate::dial::{dial, unreachable};

/// How many of a name's addresses a proxy is asked for.
const MAX_TRIES: usize = 3;

#[derive(Default)]
pub struct Egress {
    proxies: Proxies,
    proxy_resolves: Option<Vec<Name>>,
    own_ports: Vec<u16>,
    plain: PlainHttp,
}

pub(crate) type Opened = (TcpStream, Option<Forwarding>);

impl Egress {
    /// With `proxy_resolves`, the proxy resolves the exact declared names, and those. `own_ports` are the ones
    /// on which outgate itself listens.
    pub fn new(proxies: Proxies, proxy_resolves: Option<Vec<Name>>, own_ports: Vec<u16>) -> Egress {
        Egress { proxies, proxy_resolves, own_ports, plain: PlainHttp::default() }
    }

    pub fn proxies(&self) -> &Proxies {
        &self.proxies
    }

    /// The target, if this connection's name goes to the proxy without being looked up.
    pub fn unresolved(&self, permit: &Permit) -> Option<Target> {
        let (listed, to) = (self.proxy_resolves.as_ref()?, permit.destination());
        self.proxies.for_connection(to, None)?;
        permit.unresolved(matches!(&to.host, Host::Name(name) if listed.contains(name))).ok()
    }

    /// Adds the way out, where a lookup may have failed because only the proxy can resolve the name.
    pub fn explain_lookup(&self, permit: &Permit, error: io::Error) -> io::Error {
        if self.proxies.for_connection(permit.destination(), None).is_none() {
            return error;
        }
        let advice = match permit
            .unresolved(false)
            .map(|_| false)
            .or_else(|_| permit.unresolved(true).map(|_| true))
        {
            Ok(false) => "If only the proxy can resolve it, start outgate with --proxy-resolves".into(),
            Ok(true) => {
                "If only the proxy can resolve it and you trust the name, list it in --proxy-resolves=NAME"
                    .into()
            }
            Err(Unresolved::NeedsAddress) => {
                "Its allowed_ips need an address, so --proxy-resolves cannot pass it on".into()
            }
            Err(Unresolved::Guardrail(objection)) => {
                format!(
                    "A guardrail keeps --proxy-resolves from passing it on, since it may be private: {objection}"
                )
            }
        };
        io::Error::other(format!("{error}. {advice}"))
    }
}

/// What listens on one of this machine's addresses often listens on all.
pub fn is_same_machine(a: IpAddr, b: IpAddr, own: &[ipnet::IpNet]) -> bool {
    let is_here =
        |ip: IpAddr| ip.is_loopback() || ip.is_unspecified() || own.iter().any(|it| it.addr() == ip);
    a == b || is_here(a) && is_here(b)
}

impl Gate {
    /// What stands at this address, if it is something that would forward anywhere.
    pub(crate) async fn own_kind(&self, to: &Destination, address: SocketAddr) -> Option<&'static str> {
        let is_same = |&other: &IpAddr| {
            is_same_machine(other, address.ip(), &self.resolver.own_networks().unwrap_or_default())
        };
        if self.egress.own_ports.contains(&address.port()) && is_same(&Ipv4Addr::LOCALHOST.into()) {
            return Some("outgate itself");
        }
        for at in self.egress.proxies.places().filter(|at| at.port == to.port) {
            if at.host == to.host || self.resolver.of_proxy(at).await.is_ok_and(|all| all.iter().any(is_same))
            {
                return Some("the upstream proxy");
            }
        }
        None
    }

    /// Returns the position of the target that answered, or of the one whose failure says most.
    pub(crate) async fn reach(&self, permit: &Permit, targets: &[Target]) -> (usize, io::Result<Opened>) {
        let to = permit.destination();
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
            // Boxed, so that a direct connection does not pay for the size of this.
            outcome = (position, Box::pin(self.through(proxy, permit, &targets[position])).await);
            if !outcome.1.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::HostUnreachable) {
                break;
            }
        }
        outcome
    }
}
