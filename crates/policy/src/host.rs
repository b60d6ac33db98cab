//! Host names, addresses and destinations, each with one spelling.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// A name or an address. Parsing lower-cases, drops a trailing dot, applies IDNA, and reads every
/// numeric spelling as the address it stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Host {
    Name(Name),
    Ip(IpAddr),
}

/// A DNS name of `a-z 0-9 . _ -` that no resolver reads as a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(Arc<str>);

/// Where a program wants to connect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

/// Why text is not a host, a host pattern or a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    #[error("the host is empty")]
    Empty,
    #[error("a host name has at most 253 characters, and 63 between dots")]
    TooLong,
    #[error("a dot must stand between two labels")]
    EmptyLabel,
    #[error("a host name cannot hold {0:?}")]
    Character(char),
    #[error("it is not a valid international name")]
    International,
    #[error("it looks like an IP address but is not a valid one")]
    Address,
    #[error("only the first label may be `**` or mix `*` with other characters")]
    Wildcard,
    #[error("a wildcard needs three labels or more")]
    BroadWildcard,
    #[error("it is a URL")]
    Url,
    #[error("the port is missing")]
    MissingPort,
    #[error("a port is a number from 1 to 65535")]
    Port,
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Host {
    /// Whether a sandbox takes this host to be itself.
    pub fn is_local(&self) -> bool {
        match self {
            Host::Ip(ip) => ip.is_loopback(),
            Host::Name(name) => {
                matches!(name.as_str(), "localhost" | "host.openshell.internal")
                    || name.0.ends_with(".localhost")
            }
        }
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if bracketed.is_some() || has_several_colons(text) {
            let ip: Ipv6Addr = bracketed.unwrap_or(text).parse().map_err(|_| HostError::Address)?;
            return Ok(Host::Ip(ip.to_canonical()));
        }
        let name = normalise(text)?;
        if name.contains('*') {
            return Err(HostError::Character('*'));
        }
        if name.rsplit('.').next().is_some_and(is_number) {
            return inet_aton(&name).map(|ip| Host::Ip(ip.into())).ok_or(HostError::Address);
        }
        Ok(Host::Name(Name(name.into())))
    }
}

impl Destination {
    /// Reads `HOST:PORT` or `[V6]:PORT`. With a default, the port may be left out.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, HostError> {
        let (host, port) = split_port(text)?;
        Ok(Self { host: host.parse()?, port: port.or(default_port).ok_or(HostError::MissingPort)? })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Name(name) => name.fmt(f),
            Host::Ip(ip) => ip.fmt(f),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

/// Splits off a port, if there is one. An IPv6 address without brackets has none.
pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), HostError> {
    if text.contains("://") {
        return Err(HostError::Url);
    }
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !has_several_colons(text) => {
            let number = port.parse().ok().filter(|&number| number != 0 && !port.starts_with('+'));
            Ok((host, Some(number.ok_or(HostError::Port)?)))
        }
        _ => Ok((text, None)),
    }
}

/// The lower-case ASCII form of a name or wildcard, without its trailing dot.
pub(crate) fn normalise(text: &str) -> Result<String, HostError> {
    // IDNA takes quadratic time, and no character of a valid name is longer than four bytes.
    if text.len() > 4 * (MAX_NAME_BYTES + 1) {
        return Err(HostError::TooLong);
    }
    if text.contains("://") {
        return Err(HostError::Url);
    }
    let ascii = if text.is_ascii() {
        Cow::Borrowed(text)
    } else {
        idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::EMPTY)
            .map_err(|_| HostError::International)?
    };
    let name = ascii.strip_suffix('.').unwrap_or(&ascii);
    if name.is_empty() {
        return Err(HostError::Empty);
    }
    if let Some(c) = name.chars().find(|&c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-' | '*'))
    {
        return Err(HostError::Character(c));
    }
    if name.split('.').any(str::is_empty) {
        return Err(HostError::EmptyLabel);
    }
    if name.len() > MAX_NAME_BYTES || name.split('.').any(|label| label.len() > MAX_LABEL_BYTES) {
        return Err(HostError::TooLong);
    }
    Ok(name.to_ascii_lowercase())
}

fn has_several_colons(text: &str) -> bool {
    text.find(':') != text.rfind(':')
}

fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
        None => label.bytes().all(|b| b.is_ascii_digit()),
    }
}

/// One to four numbers in decimal, octal or hexadecimal. The last fills the bytes that remain.
fn inet_aton(name: &str) -> Option<Ipv4Addr> {
    let number = |label: &str| match label.strip_prefix("0x") {
        Some("") => Some(0),
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(label, if label.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers: Vec<u32> = name.split('.').map(number).collect::<Option<_>>()?;
    let (last, leading) = numbers.split_last()?;
    if leading.len() > 3 {
        return None;
    }
    let mut octets = last.to_be_bytes();
    for (octet, &number) in octets.iter_mut().zip(leading) {
        if *octet != 0 {
            return None;
        }
        *octet = number.try_into().ok()?;
    }
    Some(octets.into())
}
