//! The addresses to which an endpoint is limited.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::address::{Class, classify_range};
use crate::denial::DenialKind;
use crate::text::list;

#[derive(Debug)]
pub(crate) struct AllowedIps {
    /// The word `public` is listed.
    pub public: bool,
    /// As they are written, without host bits.
    pub ranges: Vec<IpNet>,
    sorted: Vec<IpNet>,
    /// The lengths of their prefixes, sorted.
    lengths: Vec<u8>,
}

impl AllowedIps {
    pub fn new(public: bool, ranges: Vec<IpNet>) -> Self {
        let (mut sorted, mut lengths) =
            (ranges.clone(), Vec::from_iter(ranges.iter().map(IpNet::prefix_len)));
        sorted.sort_unstable();
        lengths.sort_unstable();
        lengths.dedup();
        Self { public, ranges, sorted, lengths }
    }

    /// The ranges that hold the address, widest first.
    pub fn holding(&self, ip: IpAddr) -> impl Iterator<Item = IpNet> {
        let around =
            self.lengths.iter().filter_map(move |&length| Some(IpNet::new(ip, length).ok()?.trunc()));
        around.filter(|range| self.sorted.binary_search(range).is_ok())
    }

    /// Reads an address or a CIDR range, keeping any host bits. A mapped IPv4 range becomes IPv4.
    pub fn parse_range(text: &str) -> Option<IpNet> {
        let Some((ip, length)) = text.split_once('/') else {
            return Some(text.parse::<IpAddr>().ok()?.to_canonical().into());
        };
        let (ip, length): (IpAddr, u8) = (ip.parse().ok()?, length.parse().ok()?);
        match ip.to_canonical() {
            IpAddr::V4(mapped) if ip.is_ipv6() && length >= 96 => IpNet::new(mapped.into(), length - 96).ok(),
            _ => IpNet::new(ip, length).ok(),
        }
    }

    /// Judges an address that is public or private.
    pub fn admit(&self, ip: IpAddr, class: Class, own: &[IpNet]) -> Result<(), DenialKind> {
        if class == Class::Public && self.public {
            return Ok(());
        }
        let mut refusal =
            if self.ranges.is_empty() { DenialKind::PublicOnly } else { DenialKind::OutsideAllowedIps };
        for range in self.holding(ip) {
            if class == Class::Public || classify_range(range, own) != Class::Public {
                return Ok(());
            }
            refusal = DenialKind::RangeNotPrivate { range };
        }
        Err(refusal)
    }
}

impl fmt::Display for AllowedIps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let public = self.public.then_some(&"public" as &dyn fmt::Display);
        f.write_str(&list(public.into_iter().chain(self.ranges.iter().map(|range| range as _)), 4))
    }
}
