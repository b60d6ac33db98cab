//! One address for each way in which some grants can treat an address.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::address::{Class, classify, classify_range, private_blocks};
use crate::grant::Grant;
use crate::host::Host;

/// Familiar addresses, which make the best examples.
const USUAL: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)),
    IpAddr::V4(Ipv4Addr::new(93, 184, 216, 34)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1)),
    IpAddr::V6(Ipv6Addr::new(0x2600, 0, 0, 0, 0, 0, 0, 1)),
];

/// Remembers the examples for each set of ranges. It takes the machine to have no subnets of its own.
#[derive(Default)]
pub(crate) struct Addresses(HashMap<BTreeSet<IpNet>, Rc<[(IpAddr, Class)]>>);

impl Addresses {
    /// Private addresses come first, and none is forbidden.
    pub fn examples<'g>(
        &mut self,
        host: &Host,
        grants: impl Iterator<Item = &'g Grant>,
    ) -> Rc<[(IpAddr, Class)]> {
        if let Host::Ip(ip) = *host {
            return [(ip, classify(ip, &[]))].into();
        }
        let limits = grants.filter_map(|grant| grant.0.allowed_ips.as_ref());
        let ranges = limits.flat_map(|limit| limit.ranges.iter().copied()).collect();
        self.0.entry(ranges).or_insert_with_key(|ranges| examples(ranges).into()).clone()
    }
}

/// A range admits only the least strict class in it, so each class is cut up by its own ranges.
fn examples(ranges: &BTreeSet<IpNet>) -> Vec<(IpAddr, Class)> {
    let everything = vec![Ipv4Net::default().into(), Ipv6Net::default().into()];
    let mut examples = Vec::new();
    for (class, whole) in [(Class::Private, private_blocks().collect()), (Class::Public, everything)] {
        let cuts: BTreeSet<IpNet> =
            ranges.iter().copied().filter(|range| classify_range(*range, &[]) == class).collect();
        let unlisted = |ip: &IpAddr| classify(*ip, &[]) == class && innermost(*ip, &cuts).is_none();
        let outside = USUAL.into_iter().find(unlisted).or_else(|| {
            let is_free = |block: &&IpNet| !cuts.iter().any(|cut| cut.contains(*block));
            whole.iter().filter(is_free).find_map(|block| search(*block, class, &cuts))
        });
        let inside = cuts.iter().filter_map(|range| {
            let is_own = |ip: &IpAddr| classify(*ip, &[]) == class && innermost(*ip, &cuts) == Some(*range);
            let usual = USUAL.into_iter().chain(range.hosts().take(1));
            usual.filter(|ip| range.contains(ip)).find(is_own).or_else(|| search(*range, class, &cuts))
        });
        examples.extend(outside.into_iter().chain(inside).map(|ip| (ip, class)));
    }
    examples
}

fn innermost(ip: IpAddr, ranges: &BTreeSet<IpNet>) -> Option<IpNet> {
    std::iter::successors(Some(IpNet::from(ip)), IpNet::supernet).find(|range| ranges.contains(range))
}

/// An address of the class that is in `range`, and in none of the smaller `cuts`.
fn search(range: IpNet, class: Class, cuts: &BTreeSet<IpNet>) -> Option<IpAddr> {
    if classify_range(range, &[]) != class {
        return None;
    }
    let Ok(halves) = range.subnets(range.prefix_len() + 1) else {
        return Some(range.addr()).filter(|ip| ip.to_canonical() == *ip);
    };
    let is_mapped = |half: &IpNet| half.prefix_len() >= 96 && half.addr().to_canonical() != half.addr();
    halves.filter(|half| !cuts.contains(half) && !is_mapped(half)).find_map(|half| search(half, class, cuts))
}
