//! The sandbox's network: a loopback device and nothing else. Having no way out is the boundary.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, bind, listen, netlink, recv, send,
    socket_with, sockopt,
};

use crate::channel::MAX_DESCRIPTORS;
use crate::error::{During, Error, Step};
use crate::sys;

pub const HOST_NAME: &str = "outgate";
/// Also where resolvers look when there is no `resolv.conf`.
pub const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53);

/// The sandbox's own address. Those that follow it, to the end of the prefix, stand in for names.
///
/// Programs' own SSRF checks take the block for public, and no public service lives in it.
pub const STAND_INS: Ipv4Addr = Ipv4Addr::new(28, 64, 0, 1);
pub const STAND_IN_PREFIX: u8 = 10;

/// Where a captured socket waits for the real connection. IANA assigns it to nothing.
pub const WAITING_PORT: u16 = 4;

const LOOPBACK_INDEX: u32 = 1;

pub struct Network {
    dns_udp: UdpSocket,
    dns_tcp: TcpListener,
    socket_list: OwnedFd,
    _reserved: Vec<OwnedFd>,
}

/// Sets up the device, which takes no knowledge of the sandbox.
pub fn prepare() -> Result<(), Error> {
    // This is the first use of a capability, which AppArmor may have withheld.
    rustix::system::sethostname(HOST_NAME.as_bytes()).during(Step::Privileges)?;
    raise_loopback().and_then(|()| tune()).during(Step::Network)
}

fn tune() -> io::Result<()> {
    // Servers may use ports 80 and 443, and nothing can take the resolver's.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", (RESOLVER.port() + 1).to_string())?;
    // No stray packets exist on a loopback, and a lingering address pair could not be joined again.
    fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0")?;
    // The supervisor says when a captured `connect` has waited long enough.
    fs::write("/proc/sys/net/ipv4/tcp_syn_retries", "127")
}

impl Network {
    /// Call it as the command's user, since only one user's sockets can share the waiting port.
    pub fn listen(host_ports: &[u16]) -> io::Result<Network> {
        let waiting_room = tcp_socket(AddressFamily::INET)?;
        sys::drop_all_packets(waiting_room.as_fd())?;
        bind(&waiting_room, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, WAITING_PORT))?;
        listen(&waiting_room, 1)?;
        let mut reserved = vec![waiting_room];
        // A server inside could never be reached on a forwarded port, so it is told that the port is taken.
        for &port in host_ports {
            let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
            bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
            reserved.push(socket);
        }
        Ok(Network {
            dns_udp: UdpSocket::bind(RESOLVER)?,
            dns_tcp: TcpListener::bind(RESOLVER)?,
            socket_list: netlink_socket(Some(netlink::SOCK_DIAG))?,
            _reserved: reserved,
        })
    }

    pub fn for_supervisor(&self) -> [BorrowedFd<'_>; 3] {
        [self.dns_udp.as_fd(), self.dns_tcp.as_fd(), self.socket_list.as_fd()]
    }
}

/// Sockets in this namespace for the supervisor, which cannot enter it.
pub fn tcp_sockets(family: i32) -> Vec<OwnedFd> {
    let (family, count) = match family {
        libc::AF_INET => (AddressFamily::INET, MAX_DESCRIPTORS),
        _ => (AddressFamily::INET6, 1),
    };
    (0..count).map_while(|_| tcp_socket(family).ok()).collect()
}

fn tcp_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseport(&socket, true)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

fn netlink_socket(protocol: Option<rustix::net::Protocol>) -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?)
}

/// One netlink request: a `struct nlmsghdr`, then the parts of its body.
pub fn netlink_request(kind: u16, flags: libc::c_int, body: &[&[u8]]) -> Vec<u8> {
    let body = body.concat();
    let (length, flags) = (16 + body.len() as u32, (libc::NLM_F_REQUEST | flags) as u16);
    [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat()
}

/// An address on a loopback device makes its whole prefix local.
fn raise_loopback() -> io::Result<()> {
    let (index, up) = (LOOPBACK_INDEX.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    let link = netlink_request(libc::RTM_SETLINK, libc::NLM_F_ACK, &[&[0; 4], &index, &up, &up]);
    let header = [libc::AF_INET as u8, STAND_IN_PREFIX, 0, libc::RT_SCOPE_UNIVERSE];
    let local = [&8u16.to_ne_bytes()[..], &libc::IFA_LOCAL.to_ne_bytes(), &STAND_INS.octets()].concat();
    let address =
        netlink_request(libc::RTM_NEWADDR, libc::NLM_F_ACK | libc::NLM_F_CREATE, &[&header, &index, &local]);

    let route = netlink_socket(None)?;
    for request in [link, address] {
        send(&route, &request, SendFlags::empty())?;
        let mut reply = [0; 20];
        recv(&route, &mut reply, RecvFlags::empty())?;
        match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
            0 => {}
            error => return Err(io::Error::from_raw_os_error(-error)),
        }
    }
    Ok(())
}
