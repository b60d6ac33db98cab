//! The upstream proxies, which `run` refuses as destinations.

use std::net::{IpAddr, ToSocketAddrs};

use ipnet::IpNet;
use outgate_policy::{Destination, Host};
use outgate_proxy::{Proxies, is_same_machine};

/// Each with the addresses that it is known to have.
#[derive(Default)]
pub struct Upstreams(Vec<(Destination, Vec<IpAddr>)>);

impl Upstreams {
    pub fn of(proxies: &Proxies) -> Upstreams {
        let literal = |at: &Destination| if let Host::Ip(ip) = at.host { vec![ip] } else { Vec::new() };
        Upstreams(proxies.places().map(|at| (at.clone(), literal(at))).collect())
    }

    /// Looks up those that listen on this port.
    pub fn resolve(&mut self, port: u16) {
        for (at, addresses) in self.0.iter_mut().filter(|(at, _)| at.port == port) {
            let answers = (at.host.to_string(), port).to_socket_addrs().into_iter().flatten();
            addresses.extend(answers.map(|answer| answer.ip()));
        }
    }

    pub fn include(&self, to: &Destination, ip: IpAddr, own: &[IpNet]) -> bool {
        let is_same = |&other: &IpAddr| is_same_machine(other, ip, own);
        let mut on_port = self.0.iter().filter(|(at, _)| at.port == to.port);
        on_port.any(|(at, addresses)| at.host == to.host || addresses.iter().any(is_same))
    }
}
