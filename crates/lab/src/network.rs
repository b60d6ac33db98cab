//! The two sides, their addresses and routes, and sockets on them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SocketType};
use serde::{Deserialize, Serialize};

use crate::keeper::Keeper;
use crate::netlink::{Netlink, Route};
use crate::{Lab, Step, TIME_LIMIT};

/// The host's own address, in a /24 that it shares with the gateway.
pub const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 2);
/// The host's own IPv6 address, in a /64.
pub const HOST_ADDRESS_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 2);
/// The world's end of the link, where the resolver listens.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 1);
const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 1);

const LOOPBACK_INDEX: u32 = 1;

/// One of the lab's two network namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    /// Where outgate runs. Its default routes lead to the world.
    Host,
    /// Where every other address is. It forwards nothing.
    World,
}

impl Side {
    /// The index of this side's end of the veth. Were they equal, the kernel would be slow to notice the
    /// carrier.
    fn link_index(self) -> u32 {
        100 + self as u32
    }

    fn netlink(self, keeper: &Keeper) -> io::Result<Netlink> {
        keeper.socket(self, AddressFamily::NETLINK, SocketType::RAW).map(Netlink)
    }
}

pub(crate) fn wire(keeper: &Keeper) -> io::Result<()> {
    let host = Side::Host.netlink(keeper)?;
    host.add_veth(Side::Host.link_index(), Side::World.link_index(), keeper.network(Side::World))?;
    for (side, v4, v6) in [(Side::Host, HOST_ADDRESS, HOST_ADDRESS_V6), (Side::World, GATEWAY, GATEWAY_V6)] {
        let netlink = side.netlink(keeper)?;
        netlink.set_up(LOOPBACK_INDEX)?;
        netlink.set_up(side.link_index())?;
        netlink.add_address(side.link_index(), v4.into(), 24)?;
        netlink.add_address(side.link_index(), v6.into(), 64)?;
    }
    host.add_route(Ipv4Addr::UNSPECIFIED.into(), 0, Route::Via(GATEWAY.into()))?;
    host.add_route(Ipv6Addr::UNSPECIFIED.into(), 0, Route::Via(GATEWAY_V6.into()))
}

/// Addresses and sockets. An `ip` is written like `"10.0.1.42"`, an `address` like `"[fd12::5]:443"`.
impl Lab {
    /// Gives the world an address. Servers and sockets made by the lab do this for themselves.
    #[track_caller]
    pub fn add_address(&self, ip: &str) {
        let ip = parse(ip);
        self.configure(Side::World, |netlink| netlink.add_address(LOOPBACK_INDEX, ip, full_prefix(ip)));
    }

    /// Gives the host one more address and subnet. A server at a neighbouring address is still in the world.
    #[track_caller]
    pub fn add_host_address(&self, ip: &str, prefix: u8) {
        let ip = parse(ip);
        self.configure(Side::Host, |netlink| netlink.add_address(Side::Host.link_index(), ip, prefix));
        self.configure(Side::World, |netlink| {
            let via = if ip.is_ipv4() { HOST_ADDRESS.into() } else { HOST_ADDRESS_V6.into() };
            netlink.add_route(ip, full_prefix(ip), Route::Via(via))
        });
    }

    /// Makes a connection from the host to `ip` fail at once, for want of a route.
    #[track_caller]
    pub fn make_unroutable(&self, ip: &str) {
        let ip = parse(ip);
        self.configure(Side::Host, |netlink| netlink.add_route(ip, full_prefix(ip), Route::Unreachable));
    }

    /// Makes packets to `ip` vanish in the world, so that a connection waits for ever.
    #[track_caller]
    pub fn make_black_hole(&self, ip: &str) {
        let ip = parse(ip);
        self.configure(Side::World, |netlink| netlink.add_route(ip, full_prefix(ip), Route::BlackHole));
    }

    /// A TCP listener. It is on the host if the address is loopback, unspecified or the host's own, and
    /// otherwise in the world.
    #[track_caller]
    pub fn listen(&self, address: &str) -> TcpListener {
        let socket = self.bind(parse(address), SocketType::STREAM);
        rustix::net::listen(&socket, 4096).or_panic(format_args!("listen on {address}"));
        socket.into()
    }

    /// A bound UDP socket, on the side that [`Lab::listen`] would choose.
    #[track_caller]
    pub fn udp(&self, address: &str) -> UdpSocket {
        self.bind(parse(address), SocketType::DGRAM).into()
    }

    /// Connects from one side, giving up after five seconds. Reads and writes give up after [`TIME_LIMIT`].
    #[track_caller]
    pub fn connect(&self, from: Side, address: &str) -> io::Result<TcpStream> {
        let address = parse(address);
        let socket = self.socket(from, address, SocketType::STREAM);
        sockopt::set_socket_timeout(&socket, Timeout::Send, Some(Duration::from_secs(5)))?;
        rustix::net::connect(&socket, &address)?;
        let stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(TIME_LIMIT))?;
        stream.set_write_timeout(Some(TIME_LIMIT))?;
        Ok(stream)
    }

    #[track_caller]
    fn bind(&self, address: SocketAddr, kind: SocketType) -> OwnedFd {
        let bind_on = |side| {
            let socket = self.socket(side, address, kind);
            sockopt::set_socket_reuseaddr(&socket, true)?;
            rustix::net::bind(&socket, &address).map(|()| socket)
        };
        let bound = match bind_on(Side::Host) {
            Err(rustix::io::Errno::ADDRNOTAVAIL) => {
                if address.ip() != GATEWAY && address.ip() != GATEWAY_V6 {
                    self.add_address(&address.ip().to_string());
                }
                // A new IPv6 address becomes usable a moment after it is added.
                crate::eventually("the new address to be usable", || match bind_on(Side::World) {
                    Err(rustix::io::Errno::ADDRNOTAVAIL) => None,
                    other => Some(other),
                })
            }
            other => other,
        };
        bound.or_panic(format_args!("bind {address}"))
    }

    #[track_caller]
    fn socket(&self, side: Side, address: SocketAddr, kind: SocketType) -> OwnedFd {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        self.keeper.socket(side, family, kind).or_panic("make a socket")
    }

    #[track_caller]
    fn configure(&self, side: Side, change: impl FnOnce(Netlink) -> io::Result<()>) {
        side.netlink(&self.keeper).and_then(change).or_panic("change an address or a route");
    }
}

#[track_caller]
pub(crate) fn parse<T: std::str::FromStr<Err = std::net::AddrParseError>>(text: &str) -> T {
    text.parse().or_panic(format_args!("read {text:?}"))
}

fn full_prefix(ip: IpAddr) -> u8 {
    if ip.is_ipv4() { 32 } else { 128 }
}
