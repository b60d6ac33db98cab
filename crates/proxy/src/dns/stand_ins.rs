//! The addresses that stand in for names, so that a `connect` tells which name was meant.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use outgate_policy::Host;

/// How many names are remembered, besides those that the policy declares.
const CAPACITY: usize = 32_768;

/// What a program meant by an address.
#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Host(Host),
    /// It stood in for a name that has been forgotten.
    Stale,
}

pub struct StandIns {
    /// The first address, and how many there are.
    first: u32,
    size: u64,
    issued: u64,
    by_host: HashMap<Host, u32>,
    by_address: HashMap<u32, Host>,
    /// The addresses that may be forgotten, oldest first.
    forgettable: VecDeque<u32>,
}

impl StandIns {
    /// Uses the addresses of `block` that follow its own.
    pub fn new(block: Ipv4Net) -> StandIns {
        let first = block.addr().to_bits() + 1;
        let size = (block.broadcast().to_bits() - first).into();
        StandIns {
            first,
            size,
            issued: 0,
            by_host: HashMap::new(),
            by_address: HashMap::new(),
            forgettable: VecDeque::new(),
        }
    }

    /// An address is reused only after the whole block has been, so a stale one is seldom misread.
    pub fn address_for(&mut self, host: Host, keep: impl FnOnce(&Host) -> bool) -> Ipv4Addr {
        if let Some(&address) = self.by_host.get(&host) {
            return address.into();
        }
        if self.forgettable.len() == CAPACITY {
            let oldest = self.forgettable.pop_front().and_then(|address| self.by_address.remove(&address));
            oldest.and_then(|host| self.by_host.remove(&host));
        }
        let address = loop {
            let candidate = self.first + (self.issued % self.size) as u32;
            self.issued += 1;
            if !self.by_address.contains_key(&candidate) {
                break candidate;
            }
        };
        if !keep(&host) {
            self.forgettable.push_back(address);
        }
        self.by_host.insert(host.clone(), address);
        self.by_address.insert(address, host);
        address.into()
    }

    pub fn meaning(&self, ip: IpAddr) -> Meaning {
        let IpAddr::V4(address) = ip else { return Meaning::Host(Host::Ip(ip)) };
        match self.by_address.get(&address.to_bits()) {
            Some(host) => Meaning::Host(host.clone()),
            None if u64::from(address.to_bits().wrapping_sub(self.first)) < self.issued.min(self.size) => {
                Meaning::Stale
            }
            None => Meaning::Host(Host::Ip(ip)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_is_bounded_and_spares_kept_ones() {
        let host = |name: &str| name.parse::<Host>().unwrap();
        let mut table = StandIns::new("28.64.0.1/10".parse().unwrap());
        let kept = table.address_for(host("kept.example.com"), |_| true);
        let early = table.address_for(host("early.example.com"), |_| false);
        for number in 0..CAPACITY {
            table.address_for(host(&format!("n{number}.example.com")), |_| false);
        }
        assert_eq!(table.by_host.len(), CAPACITY + 1);
        assert_eq!(table.meaning(kept.into()), Meaning::Host(host("kept.example.com")));
        assert_eq!(table.meaning(early.into()), Meaning::Stale);
        assert_eq!(table.meaning("28.127.0.1".parse().unwrap()), Meaning::Host(host("28.127.0.1")));
    }
}
