//! Asks the host's name servers for SRV and TXT records, which `getaddrinfo` cannot fetch.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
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
    let mut failure = io::Error::other("/etc/resolv.conf names none");
    for server in name_servers()? {
        match timeout(TIMEOUT, exchange(server, &query)).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(mut reply) => {
                // Addresses stay behind, since only stand-ins work inside.
                reply.answers.retain(|record| [kind, RecordType::CNAME].contains(&record.record_type()));
                return Ok((reply.metadata.response_code, reply.answers));
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn name_servers() -> io::Result<Vec<SocketAddr>> {
    let settings = std::fs::read_to_string("/etc/resolv.conf")?;
    let servers =
        settings.lines().filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next());
    Ok(servers.filter_map(|server| Some(SocketAddr::new(server.parse().ok()?, PORT))).collect())
}

async fn exchange(server: SocketAddr, query: &Message) -> io::Result<Message> {
    let reply_in = |bytes: &[u8]| {
        Message::from_vec(bytes)
            .ok()
            .filter(|reply| reply.metadata.id == query.metadata.id && reply.queries == query.queries)
    };
    let any =
        if server.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query.to_vec().map_err(io::Error::other)?).await?;
    let mut datagram = vec![0; MAX_DATAGRAM];
    loop {
        let length = socket.recv(&mut datagram).await?;
        match reply_in(&datagram[..length]) {
            Some(reply) if reply.metadata.truncation => break,
            Some(reply) => return Ok(reply),
            None => {}
        }
    }
    let mut stream = TcpStream::connect(server).await?;
    write_frame(&mut stream, query).await?;
    reply_in(&read_frame(&mut stream).await?).ok_or(io::ErrorKind::InvalidData.into())
}
