//! The upstream proxies, which `run` refuses as destinations.

use std::net::{IpAddr, ToSocketAddrs};

use ipnet::IpNet;
use outgate_policy::{Destination, Host};

use super::url_destination;

/// Each with the addresses that it is known to have.
#[derive(Default)]
pub struct Upstreams(Vec<(Destination, Vec<IpAddr>)>);

impl Upstreams {
    pub fn from_environment() -> Upstreams {
        let named = |names: [&str; 2]| {
            let mut values = names.into_iter().filter_map(|name| std::env::var(name).ok());
            let value = values.find(|value| !value.trim().is_empty())?;
            let scheme = if value.contains("://") { "" } else { "http://" };
            let at = url_destination(&format!("{scheme}{}", value.trim())).ok()?;
            let literal = if let Host::Ip(ip) = at.host { vec![ip] } else { Vec::new() };
            Some((at, literal))
        };
        let variables = [["https_proxy", "HTTPS_PROXY"], ["http_proxy", "HTTP_PROXY"]];
        Upstreams(variables.into_iter().filter_map(named).collect())
    }

    /// Looks up those that listen on this port.
    pub fn resolve(&mut self, port: u16) {
        for (at, addresses) in self.0.iter_mut().filter(|(at, _)| at.port == port) {
            let answers = (at.host.to_string(), port).to_socket_addrs().into_iter().flatten();
            addresses.extend(answers.map(|answer| answer.ip()));
        }
    }

    pub fn include(&self, to: &Destination, ip: IpAddr, own: &[IpNet]) -> bool {
        // What listens on one of this machine's addresses often listens on all.
        let is_here =
            |ip: IpAddr| ip.is_loopback() || ip.is_unspecified() || own.iter().any(|it| it.addr() == ip);
        let is_same = |&other: &IpAddr| other == ip || is_here(other) && is_here(ip);
        let mut on_port = self.0.iter().filter(|(at, _)| at.port == to.port);
        on_port.any(|(at, addresses)| at.host == to.host || addresses.iter().any(is_same))
    }
}
