//! Asks the host's name servers for SRV and TXT records, which `getaddrinfo` cannot fetch.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use hickory_proto::op::{Header, Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
use hickory_proto::serialize::binary::BinDecodable;
use outgate_policy::Host;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::{MAX_DATAGRAM, PORT, read_frame, write_frame};

const TIMEOUT: Duration = Duration::from_secs(2);

/// The query is built afresh from the name and the type, so nothing else that the sandbox wrote leaves.
pub async fn ask(host: &Host, kind: RecordType) -> io::Result<(ResponseCode, Vec<Record>)> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(format!("{host}.")).map_err(io::Error::other)?, kind));
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for server in name_servers(&std::fs::read("/etc/resolv.conf").unwrap_or_default()) {
        match timeout(TIMEOUT, exchange(server, &query)).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(mut reply) => {
                // Addresses stay behind, since only stand-ins work inside.
                reply.answers.retain(|record| [kind, RecordType::CNAME].contains(&record.record_type()));
                let code = reply.metadata.response_code;
                outcome = Ok((code, reply.answers));
                if matches!(code, ResponseCode::NoError | ResponseCode::NXDomain) {
                    break;
                }
            }
            Err(error) => outcome = outcome.or(Err(error)),
        }
    }
    outcome
}

/// As in resolv.conf(5): the first three, or else this machine.
fn name_servers(settings: &[u8]) -> Vec<SocketAddr> {
    let server = |line: &str| {
        let address = line.strip_prefix("nameserver")?.split_whitespace().next()?;
        // The system reads a scope such as `%eth0`, and must not be given a name.
        address.split('%').next()?.parse::<IpAddr>().ok()?;
        (address, PORT).to_socket_addrs().ok()?.next()
    };
    let servers: Vec<_> = String::from_utf8_lossy(settings).lines().filter_map(server).take(3).collect();
    if servers.is_empty() { vec![(Ipv4Addr::LOCALHOST, PORT).into()] } else { servers }
}

async fn exchange(server: SocketAddr, query: &Message) -> io::Result<Message> {
    let header_in = |bytes: &[u8]| {
        let metadata = Header::from_bytes(bytes).ok()?.metadata;
        ((metadata.id, metadata.message_type) == (query.metadata.id, MessageType::Response))
            .then_some(metadata)
    };
    let reply_in = |bytes: &[u8]| {
        header_in(bytes).and(Message::from_vec(bytes).ok()).filter(|reply| reply.queries == query.queries)
    };
    let any =
        if server.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query.to_vec().map_err(io::Error::other)?).await?;
    let mut datagram = vec![0; MAX_DATAGRAM];
    loop {
        let length = socket.recv(&mut datagram).await?;
        // A truncated reply may end in the middle of a record.
        if header_in(&datagram[..length]).is_some_and(|header| header.truncation) {
            break;
        }
        if let Some(reply) = reply_in(&datagram[..length]) {
            return Ok(reply);
        }
    }
    let mut stream = TcpStream::connect(server).await?;
    write_frame(&mut stream, query).await?;
    reply_in(&read_frame(&mut stream).await?).ok_or(io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn name_servers_are_those_that_the_system_would_ask() {
        let servers = |settings| format!("{:?}", super::name_servers(settings));
        assert_eq!(servers(b"search example.com\nnameserver a.example\n"), "[127.0.0.1:53]");
        let settings =
            b"# caf\xe9\nnameserver\t::2 # a\nnameserver fe80::1%lo\nnameserver ::3\nnameserver ::4";
        assert_eq!(servers(settings), "[[::2]:53, [fe80::1%1]:53, [::3]:53]");
    }
}
