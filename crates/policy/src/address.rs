//! Sorts addresses into public, private and forbidden.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Public,
    /// Not globally reachable, or on one of this machine's subnets.
    Private,
    /// No rule can allow it. The text says what it is, such as `loopback`.
    Forbidden(&'static str),
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Class::Public => "public",
            Class::Private => "private",
            Class::Forbidden(_) => "forbidden",
        }
    }

    fn strictness(&self) -> u8 {
        match self {
            Class::Public => 0,
            Class::Private => 1,
            Class::Forbidden(_) => 2,
        }
    }
}

/// The class of an address. `own` holds this machine's addresses and subnets.
pub fn classify(ip: IpAddr, own: &[IpNet]) -> Class {
    classify_range(ip.to_canonical().into(), own)
}

/// The least strict class of any address in the range.
pub(crate) fn classify_range(range: IpNet, own: &[IpNet]) -> Class {
    if let Some((_, what)) = FORBIDDEN.iter().find(|(block, _)| block.contains(&range)) {
        return Class::Forbidden(what);
    }
    let inside = |blocks: &[IpNet]| blocks.iter().any(|block| block.contains(&range));
    let reachable = || REACHABLE.iter().any(|block| block.contains(&range) || range.contains(block));
    let private = inside(own) || (inside(PRIVATE) && !reachable());
    let class = wrapped(range)
        .map(|inner| classify_range(inner, own))
        .chain(private.then_some(Class::Private))
        .max_by_key(Class::strictness)
        .unwrap_or(Class::Public);
    if class == Class::Public && is_tiled(range, own) { Class::Private } else { class }
}

/// Blocks that are private, or nearly all private, on any machine. The last stands for those that wrap IPv4.
pub(crate) fn private_blocks() -> impl Iterator<Item = IpNet> {
    PRIVATE.iter().copied().chain([v6([0x64, 0xff9b, 0, 0, 0, 0, 0xa00, 0], 104)])
}

/// Whether smaller blocks together leave no public address in the range.
fn is_tiled(range: IpNet, own: &[IpNet]) -> bool {
    let Ok(mut halves) = range.subnets(range.prefix_len() + 1) else { return false };
    PRIVATE.iter().chain(own).any(|block| range.contains(block))
        && halves.all(|half| classify_range(half, own) != Class::Public)
}

/// The IPv4 ranges that an IPv6 range stands for.
fn wrapped(range: IpNet) -> impl Iterator<Item = IpNet> {
    WRAPPERS.iter().filter_map(move |(block, offset, flipped)| {
        let IpNet::V6(outer) = range else { return None };
        block.contains(&range).then(|| {
            let bits = (outer.addr().to_bits() >> (96 - offset)) as u32 ^ flipped;
            let length = outer.prefix_len().saturating_sub(*offset).min(32);
            Ipv4Net::new_assert(bits.into(), length).trunc().into()
        })
    })
}

const fn v4([a, b, c, d]: [u8; 4], length: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), length))
}

const fn v6([a, b, c, d, e, f, g, h]: [u16; 8], length: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(a, b, c, d, e, f, g, h), length))
}

const METADATA: &str = "cloud metadata";

const FORBIDDEN: &[(IpNet, &str)] = &[
    (v4([0, 0, 0, 0], 8), "unspecified"),
    (v4([127, 0, 0, 0], 8), "loopback"),
    (v4([169, 254, 0, 0], 16), "link-local"),
    (v4([224, 0, 0, 0], 4), "multicast"),
    (v4([255, 255, 255, 255], 32), "broadcast"),
    (v4([100, 100, 100, 200], 32), METADATA), // Alibaba
    (v4([168, 63, 129, 16], 32), METADATA),   // Azure
    (v4([192, 0, 0, 192], 32), METADATA),     // Oracle
    (v6([0, 0, 0, 0, 0, 0, 0, 0], 128), "unspecified"),
    (v6([0, 0, 0, 0, 0, 0, 0, 1], 128), "loopback"),
    (v6([0xfe80, 0, 0, 0, 0, 0, 0, 0], 10), "link-local"),
    (v6([0xff00, 0, 0, 0, 0, 0, 0, 0], 8), "multicast"),
    (v6([0xfd00, 0xec2, 0, 0, 0, 0, 0, 0], 32), METADATA), // AWS
    (v6([0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254], 128), METADATA), // Google
    (v6([0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe], 128), METADATA), // Oracle
    (v6([0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42], 128), METADATA), // Scaleway
    (v6([0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1], 128), METADATA), // Akamai
    (v6([0xfd00, 0x100, 0, 0, 0, 0, 0x100, 0x200], 128), METADATA), // Alibaba
];

/// What IANA's special-purpose registries mark as not globally reachable, and the retired site-local block.
const PRIVATE: &[IpNet] = &[
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 2], 32),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([240, 0, 0, 0], 4),
    v6([0x64, 0xff9b, 1, 0, 0, 0, 0, 0], 48),
    v6([0x100, 0, 0, 0, 0, 0, 0, 0], 63),
    v6([0x2001, 0, 0, 0, 0, 0, 0, 0], 23),
    v6([0x2001, 0xdb8, 0, 0, 0, 0, 0, 0], 32),
    v6([0x3fff, 0, 0, 0, 0, 0, 0, 0], 20),
    v6([0x5f00, 0, 0, 0, 0, 0, 0, 0], 16),
    v6([0xfc00, 0, 0, 0, 0, 0, 0, 0], 7),
    v6([0xfec0, 0, 0, 0, 0, 0, 0, 0], 10),
];

/// The globally reachable exceptions inside [`PRIVATE`].
const REACHABLE: &[IpNet] = &[
    v4([192, 0, 0, 9], 32),
    v4([192, 0, 0, 10], 32),
    v6([0x2001, 1, 0, 0, 0, 0, 0, 1], 128),
    v6([0x2001, 1, 0, 0, 0, 0, 0, 2], 127),
    v6([0x2001, 3, 0, 0, 0, 0, 0, 0], 32),
    v6([0x2001, 4, 0x112, 0, 0, 0, 0, 0], 48),
    v6([0x2001, 0x20, 0, 0, 0, 0, 0, 0], 27),
];

/// IPv6 blocks that carry an IPv4 address: the bit at which it starts, and the bits of it that are flipped.
const WRAPPERS: &[(IpNet, u8, u32)] = &[
    (v6([0, 0, 0, 0, 0, 0, 0, 0], 96), 96, 0),             // compatible
    (v6([0, 0, 0, 0, 0xffff, 0, 0, 0], 96), 96, 0),        // translated
    (v6([0x64, 0xff9b, 0, 0, 0, 0, 0, 0], 96), 96, 0),     // NAT64
    (v6([0x64, 0xff9b, 1, 0, 0, 0, 0, 0], 48), 96, 0),     // local NAT64
    (v6([0x2002, 0, 0, 0, 0, 0, 0, 0], 16), 16, 0),        // 6to4
    (v6([0x2001, 0, 0, 0, 0, 0, 0, 0], 32), 32, 0),        // Teredo server
    (v6([0x2001, 0, 0, 0, 0, 0, 0, 0], 32), 96, u32::MAX), // Teredo client
];
