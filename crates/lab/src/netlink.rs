//! The few requests of rtnetlink(7) that the lab needs.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{RecvFlags, SendFlags};

const VETH_INFO_PEER: u16 = 1;
const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_EXCL;

/// A routing socket, which acts on the network namespace that it was made in.
pub struct Netlink(pub OwnedFd);

/// What becomes of packets that match a route.
pub enum Route {
    Via(IpAddr),
    /// Refused with an error.
    Unreachable,
    /// Dropped in silence.
    BlackHole,
}

impl Netlink {
    /// Makes a veth pair with these interface indexes, the second end in the namespace `peer_network`.
    pub fn add_veth(&self, index: u32, peer_index: u32, peer_network: &OwnedFd) -> io::Result<()> {
        let name = attribute(libc::IFLA_IFNAME, b"lab0\0");
        let network = attribute(libc::IFLA_NET_NS_FD, &peer_network.as_raw_fd().to_ne_bytes());
        let peer = attribute(VETH_INFO_PEER, &[link(peer_index, 0), name.clone(), network].concat());
        let info =
            [attribute(libc::IFLA_INFO_KIND, b"veth"), attribute(libc::IFLA_INFO_DATA, &peer)].concat();
        self.request(
            libc::RTM_NEWLINK,
            CREATE,
            &[link(index, 0), name, attribute(libc::IFLA_LINKINFO, &info)],
        )
    }

    pub fn set_up(&self, index: u32) -> io::Result<()> {
        self.request(libc::RTM_NEWLINK, 0, &[link(index, libc::IFF_UP as u32)])
    }

    /// Adds an address to an interface, unless it is there already.
    pub fn add_address(&self, index: u32, address: IpAddr, prefix: u8) -> io::Result<()> {
        let header = [[family(address), prefix, libc::IFA_F_NODAD as u8, 0], index.to_ne_bytes()].concat();
        let body = [header, attribute(libc::IFA_LOCAL, &octets(address))];
        self.request(libc::RTM_NEWADDR, libc::NLM_F_CREATE | libc::NLM_F_REPLACE, &body)
    }

    pub fn add_route(&self, destination: IpAddr, prefix: u8, route: Route) -> io::Result<()> {
        let (kind, gateway) = match route {
            Route::Via(gateway) => (libc::RTN_UNICAST, attribute(libc::RTA_GATEWAY, &octets(gateway))),
            Route::Unreachable => (libc::RTN_UNREACHABLE, Vec::new()),
            Route::BlackHole => (libc::RTN_BLACKHOLE, Vec::new()),
        };
        let (table, protocol, scope) = (libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RT_SCOPE_UNIVERSE);
        let header = vec![family(destination), prefix, 0, 0, table, protocol, scope, kind, 0, 0, 0, 0];
        self.request(
            libc::RTM_NEWROUTE,
            CREATE,
            &[header, attribute(libc::RTA_DST, &octets(destination)), gateway],
        )
    }

    fn request(&self, kind: u16, flags: i32, body: &[Vec<u8>]) -> io::Result<()> {
        const HEADER: usize = size_of::<libc::nlmsghdr>();
        let body = body.concat();
        let length = (HEADER + body.len()) as u32;
        let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
        let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body];
        rustix::net::send(&self.0, &message.concat(), SendFlags::empty())?;

        // The acknowledgement opens with an error number, and the rest is not needed.
        let mut reply = [0; HEADER + 4];
        rustix::net::recv(&self.0, &mut reply, RecvFlags::empty())?;
        let [.., a, b, c, d] = reply;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }
}

/// A `struct ifinfomsg` that sets `flags` and leaves the others alone.
fn link(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
