//! A resolver that logs every query. It shares no code with outgate's, so their mistakes can't cancel out.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex, OnceLock};

use crate::netlink::octets;
use crate::network::parse;
use crate::{GATEWAY, Lab, lock};

const HEADER: usize = 12;
const UDP_LIMIT: usize = 512;
const TTL_SECONDS: u32 = 1;

/// The lab's resolver, on UDP and TCP. Records can change at any time; other names don't exist.
#[derive(Clone, Default)]
pub struct Resolver(Arc<State>);

#[derive(Default)]
struct State {
    records: Mutex<HashMap<String, Vec<Record>>>,
    queries: Mutex<Vec<Query>>,
    socket: OnceLock<UdpSocket>,
}

/// One record of a name.
#[derive(Clone, Debug)]
pub enum Record {
    /// An A or AAAA record.
    Address(IpAddr),
    Txt(String),
    Srv {
        port: u16,
        target: String,
    },
}

/// What a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordType {
    A,
    Aaaa,
    Txt,
    Srv,
    Other(u16),
}

/// A query that reached the resolver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// In lower case, with no trailing dot.
    pub name: String,
    pub kind: RecordType,
}

impl Resolver {
    /// Replaces all of a name's records with these IPv4 and IPv6 addresses, which are answered in order.
    #[track_caller]
    pub fn set(&self, name: &str, ips: &[&str]) {
        lock(&self.0.records).insert(name.into(), ips.iter().map(|ip| Record::Address(parse(ip))).collect());
    }

    /// Adds one record to a name.
    pub fn add(&self, name: &str, record: Record) {
        lock(&self.0.records).entry(name.into()).or_default().push(record);
    }

    /// Every query so far. Each is logged before it is answered.
    pub fn queries(&self) -> Vec<Query> {
        lock(&self.0.queries).clone()
    }

    /// Whether any query's name has held `text`.
    pub fn was_asked(&self, text: &str) -> bool {
        self.queries().iter().any(|query| query.name.contains(text))
    }

    pub(crate) fn serve(&self, lab: &Lab) {
        let address = format!("{GATEWAY}:53");
        self.0.socket.get_or_init(|| lab.udp(&address));
        let (udp, tcp) = (self.0.clone(), self.0.clone());
        std::thread::spawn(move || udp.serve_udp());
        lab.tcp(&address, move |stream| tcp.serve_tcp(stream));
    }

    pub(crate) fn stop(&self) {
        if let Some(socket) = self.0.socket.get() {
            // This reports that the socket is not connected, and wakes its reader all the same.
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Read);
        }
    }
}

impl State {
    fn serve_udp(&self) {
        let socket = self.socket.wait();
        let mut query = [0; 4096];
        // Only a socket that has been shut down reads with no sender.
        while let Ok((length, _, Some(client))) = rustix::io::retry_on_intr(|| {
            rustix::net::recvfrom(socket, &mut query, rustix::net::RecvFlags::empty())
        }) {
            if let Some(reply) = self.reply(&query[..length], UDP_LIMIT) {
                let _ = rustix::net::sendto(socket, &reply, rustix::net::SendFlags::empty(), &client);
            }
        }
    }

    fn serve_tcp(&self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut length = [0; 2];
            stream.read_exact(&mut length)?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            stream.read_exact(&mut query)?;
            let reply = self.reply(&query, u16::MAX.into()).ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&with_length(&reply))?;
        }
    }

    fn reply(&self, message: &[u8], limit: usize) -> Option<Vec<u8>> {
        let (name, code, question) = read_question(message)?;
        let kind = RecordType::from_code(code);
        let records = lock(&self.records).get(&name).cloned();
        lock(&self.queries).push(Query { name, kind });

        // Each answer points back at the question's name, and has class IN.
        let prefix =
            [&[0xc0, HEADER as u8][..], &code.to_be_bytes(), &[0, 1], &TTL_SECONDS.to_be_bytes()].concat();
        let matching = records.iter().flatten().filter(|record| record.kind() == kind);
        let mut answers: Vec<_> =
            matching.map(|record| [&prefix[..], &with_length(&record.data())].concat()).collect();
        // A response, authoritative, with recursion desired and available.
        let mut flags: u16 = 0x8580;
        if records.is_none() {
            flags |= 3; // No such name.
        }
        if HEADER + question.len() + answers.concat().len() > limit {
            flags |= 0x0200; // Truncated.
            answers.clear();
        }
        let header = [flags, 1, answers.len() as u16, 0, 0].map(u16::to_be_bytes).concat();
        Some([&message[..2], &header, question, &answers.concat()].concat())
    }
}

impl Record {
    fn kind(&self) -> RecordType {
        match self {
            Self::Address(IpAddr::V4(_)) => RecordType::A,
            Self::Address(IpAddr::V6(_)) => RecordType::Aaaa,
            Self::Txt(_) => RecordType::Txt,
            Self::Srv { .. } => RecordType::Srv,
        }
    }

    fn data(&self) -> Vec<u8> {
        let counted = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        match self {
            Self::Address(ip) => octets(*ip),
            Self::Txt(text) => text.as_bytes().chunks(255).flat_map(counted).collect(),
            Self::Srv { port, target } => {
                let name = target.split('.').chain([""]).flat_map(|label| counted(label.as_bytes()));
                [0, 0, *port].into_iter().flat_map(u16::to_be_bytes).chain(name).collect()
            }
        }
    }
}

impl RecordType {
    fn from_code(code: u16) -> Self {
        match code {
            1 => Self::A,
            16 => Self::Txt,
            28 => Self::Aaaa,
            33 => Self::Srv,
            other => Self::Other(other),
        }
    }
}

/// The name, type code and raw bytes of a message's first question.
fn read_question(message: &[u8]) -> Option<(String, u16, &[u8])> {
    let mut labels = Vec::new();
    let mut at = HEADER;
    while let length @ 1.. = usize::from(*message.get(at)?) {
        labels.push(String::from_utf8_lossy(message.get(at + 1..=at + length)?).to_ascii_lowercase());
        at += 1 + length;
    }
    let question = message.get(HEADER..at + 5)?;
    Some((labels.join("."), u16::from_be_bytes([message[at + 1], message[at + 2]]), question))
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}
