//! The sandbox's resolver. It answers address queries with stand-ins and looks nothing up, so a name
//! that is never allowed never leaves the machine.

mod forward;
#[cfg(test)]
mod properties;
mod stand_ins;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::A;
use hickory_proto::rr::{DNSClass, RData, Record, RecordType};
use ipnet::Ipv4Net;
use outgate_audit::{Event, Rule, Verdict};
use outgate_policy::{Destination, Engine, Host};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::stand_ins::Meaning;
use self::stand_ins::StandIns;
use crate::{Gate, lock};

const PORT: u16 = 53;
const TTL: u32 = 30;
const MAX_DATAGRAM: usize = 4096;
/// How many TCP clients, and how many forwarded queries, are served at once.
const MAX_CONCURRENT: usize = 64;
const TCP_IDLE: Duration = Duration::from_secs(10);

/// The SRV services that may be asked of a declared name. A free choice of label would carry data out.
const SERVICES: &[&str] = &[
    "_etcd-client",
    "_etcd-client-ssl",
    "_grpc",
    "_grpclb",
    "_http",
    "_https",
    "_imaps",
    "_kerberos",
    "_ldap",
    "_ldaps",
    "_mongodb",
    "_mysql",
    "_mysqlx",
    "_postgresql",
    "_redis",
    "_sip",
    "_sips",
    "_submission",
    "_xmpp-client",
];

pub struct Stub {
    gate: Arc<Gate>,
    stand_ins: Mutex<StandIns>,
    forwarding: Arc<Semaphore>,
}

enum Answer {
    Now(Message),
    /// The reply, which still lacks the upstream resolver's records.
    Forward(Message, Host),
    Silence,
}

impl Stub {
    pub fn new(gate: Arc<Gate>, block: Ipv4Net) -> Stub {
        let (stand_ins, forwarding) =
            (Mutex::new(StandIns::new(block)), Arc::new(Semaphore::new(MAX_CONCURRENT)));
        Stub { gate, stand_ins, forwarding }
    }

    pub fn meaning(&self, ip: IpAddr) -> Meaning {
        lock(&self.stand_ins).meaning(ip)
    }

    pub async fn serve_udp(self: Arc<Self>, socket: UdpSocket) {
        let (socket, mut datagram) = (Arc::new(socket), vec![0; MAX_DATAGRAM]);
        loop {
            let Ok((length, client)) = socket.recv_from(&mut datagram).await else { continue };
            match self.answer(&datagram[..length]) {
                Answer::Now(reply) => drop(socket.send_to(&for_udp(&reply), client).await),
                Answer::Forward(reply, host) => {
                    // Beyond the limit, the query is dropped and the client asks again.
                    let Ok(permit) = self.forwarding.clone().try_acquire_owned() else { continue };
                    let (stub, socket) = (self.clone(), socket.clone());
                    tokio::spawn(async move {
                        let _ = socket.send_to(&for_udp(&stub.forward(reply, host).await), client).await;
                        drop(permit);
                    });
                }
                Answer::Silence => {}
            }
        }
    }

    pub async fn serve_tcp(self: Arc<Self>, listener: TcpListener) {
        let clients = Arc::new(Semaphore::new(MAX_CONCURRENT));
        while let Ok(permit) = clients.clone().acquire_owned().await {
            let (stub, client) = (self.clone(), crate::accept(&listener).await.0);
            tokio::spawn(async move { (stub.converse(client).await, permit).0 });
        }
    }

    async fn converse(&self, mut client: TcpStream) -> io::Result<()> {
        loop {
            let reply = match self.answer(&timeout(TCP_IDLE, read_frame(&mut client)).await??) {
                Answer::Now(reply) => reply,
                Answer::Forward(reply, host) => self.forward(reply, host).await,
                Answer::Silence => return Ok(()),
            };
            timeout(TCP_IDLE, write_frame(&mut client, &reply)).await??;
        }
    }

    fn answer(&self, bytes: &[u8]) -> Answer {
        let is_question = |message: &Message| {
            let Message { metadata, queries, .. } = message;
            (metadata.message_type, metadata.op_code, queries.len()) == (MessageType::Query, OpCode::Query, 1)
        };
        let Some(request) = Message::from_vec(bytes).ok().filter(is_question) else {
            self.deny(
                None,
                "malformed DNS query".into(),
                "Send standard DNS queries with one question each.",
            );
            return match *bytes {
                // Answering an answer could start an endless exchange.
                [high, low, flags, ..] if flags & 0x80 == 0 => Answer::Now(Message::error_msg(
                    u16::from_be_bytes([high, low]),
                    OpCode::Query,
                    ResponseCode::FormErr,
                )),
                _ => Answer::Silence,
            };
        };
        let mut reply = Message::response(request.metadata.id, OpCode::Query);
        reply.metadata.recursion_desired = request.metadata.recursion_desired;
        reply.metadata.recursion_available = true;
        reply.queries = request.queries;
        let query = &reply.queries[0];
        let Some(host) = host_of(query) else {
            let reason = format!("DNS query for {:.100}, which is not a host name", query.name.to_ascii());
            self.deny(None, reason, "A host name holds only letters, digits, `-`, `_` and dots.");
            reply.metadata.response_code = ResponseCode::NXDomain;
            return Answer::Now(reply);
        };
        match query.query_type {
            RecordType::A => {
                reply.answers.push(Record::from_rdata(
                    query.name.clone(),
                    TTL,
                    RData::A(A(self.address_for(host))),
                ));
            }
            // Clients ask for these along with an address, and do without.
            RecordType::AAAA | RecordType::HTTPS | RecordType::SVCB => {}
            RecordType::PTR => reply.metadata.response_code = ResponseCode::NXDomain,
            RecordType::SRV | RecordType::TXT if self.may_forward(&host, query.query_type) => {
                return Answer::Forward(reply, host);
            }
            kind => {
                let reason = format!("DNS query of type {kind} is not sent upstream");
                self.deny(
                    Some(host),
                    reason,
                    "Only SRV and TXT queries go upstream, and only for exact names that a policy declares.",
                );
            }
        }
        Answer::Now(reply)
    }

    fn address_for(&self, host: Host) -> Ipv4Addr {
        let is_loopback = |name: &str| name == "localhost" || name.ends_with(".localhost");
        match &host {
            Host::Name(name) if is_loopback(name.as_str()) => Ipv4Addr::LOCALHOST,
            Host::Ip(IpAddr::V4(literal)) => *literal,
            _ => lock(&self.stand_ins).address_for(host, |host| self.is_declared(host)),
        }
    }

    fn is_declared(&self, host: &Host) -> bool {
        matches!(host, Host::Name(name) if self.gate.policy().declares(name))
    }

    fn may_forward(&self, host: &Host, kind: RecordType) -> bool {
        let name = host.to_string();
        let of_service = name
            .split_once("._tcp.")
            .filter(|(service, _)| kind == RecordType::SRV && SERVICES.contains(service));
        self.is_declared(host)
            || of_service.is_some_and(|(_, name)| name.parse().is_ok_and(|host| self.is_declared(&host)))
    }

    async fn forward(&self, mut reply: Message, host: Host) -> Message {
        let unanswered = Verdict::Failed { reason: "the run ended before the resolver answered".into() };
        let event = Event::new(Arc::default(), Destination { host: host.clone(), port: PORT }, unanswered);
        let mut record = self.gate.pending(Event { rule: Some(Rule::Flag("dns")), ..event });
        let verdict = match forward::ask(&host, reply.queries[0].query_type).await {
            Ok((code, records)) => {
                (reply.metadata.response_code, reply.answers) = (code, records);
                Verdict::Allowed
            }
            Err(error) => {
                reply.metadata.response_code = ResponseCode::ServFail;
                Verdict::Failed { reason: format!("no resolver answered the DNS query: {error}") }
            }
        };
        record.update(|event| event.verdict = verdict);
        reply
    }

    /// A query with no usable name is recorded against the resolver's own address.
    fn deny(&self, host: Option<Host>, reason: String, hint: &str) {
        let to = Destination { host: host.unwrap_or(Host::Ip(Ipv4Addr::LOCALHOST.into())), port: PORT };
        let verdict = Verdict::Denied { engine: Engine::Policy, reason, hint: hint.into() };
        self.gate.audit.record(Event::new(Arc::default(), to, verdict));
    }
}

fn host_of(query: &Query) -> Option<Host> {
    let labels =
        query.name.iter().map(|label| str::from_utf8(label).ok().filter(|label| !label.contains('.')));
    labels.collect::<Option<Vec<_>>>().filter(|_| query.query_class == DNSClass::IN)?.join(".").parse().ok()
}

/// A reply that is too long for a plain datagram tells the client to ask over TCP.
fn for_udp(reply: &Message) -> Vec<u8> {
    reply
        .to_vec()
        .ok()
        .filter(|bytes| bytes.len() <= 512)
        .or_else(|| reply.truncate().to_vec().ok())
        .unwrap_or_default()
}

async fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut frame).await?;
    Ok(frame)
}

async fn write_frame(stream: &mut TcpStream, message: &Message) -> io::Result<()> {
    let bytes = message.to_vec().map_err(io::Error::other)?;
    stream.write_all(&[&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()).await
}
