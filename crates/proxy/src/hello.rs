//! Finds the server name in the first bytes that a client sends.

use outgate_policy::Host;

/// The most that is buffered for one hello, record headers included.
pub const MAX_BYTES: usize = 64 << 10;

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: [u8; 2] = [0, 0];

#[derive(Debug, PartialEq, Eq)]
pub enum Opening {
    /// Too short to tell.
    Incomplete,
    /// Another protocol, or a hello that names no server.
    Nameless,
    Named(Host),
    /// TLS, but a server might read it differently than this module does.
    Malformed,
}

pub fn read(bytes: &[u8]) -> Opening {
    match *bytes {
        [] | [20..=24] => Opening::Incomplete,
        // Some servers skip other records ahead of the hello, so those count as TLS too.
        [20..=24, 3, ..] => read_records(bytes),
        // Some accept any low version.
        [HANDSHAKE, 0..16, _, _, _, CLIENT_HELLO, ..] => Opening::Malformed,
        [HANDSHAKE, 0..16, ..] if bytes.len() < 6 => Opening::Incomplete,
        _ => Opening::Nameless,
    }
}

/// A hello may be spread over any number of records.
fn read_records(bytes: &[u8]) -> Opening {
    let (mut records, mut handshake) = (Reader(bytes), Vec::new());
    while let Some(header) = records.take(3) {
        if header[..2] != [HANDSHAKE, 3] {
            return Opening::Malformed;
        }
        let Some(fragment) = records.vector(2) else { break };
        handshake.extend_from_slice(fragment.0);
        if fragment.0.is_empty() || handshake[0] != CLIENT_HELLO {
            return Opening::Malformed;
        }
        if let Some(hello) = Reader(&handshake[1..]).vector(3) {
            return read_hello(hello).unwrap_or(Opening::Malformed);
        }
    }
    if bytes.len() < MAX_BYTES { Opening::Incomplete } else { Opening::Malformed }
}

fn read_hello(mut hello: Reader) -> Option<Opening> {
    let _version_and_random = hello.take(34)?;
    let _session_ciphers_and_compression = (hello.vector(1)?, hello.vector(2)?, hello.vector(1)?);
    if hello.0.is_empty() {
        return Some(Opening::Nameless);
    }
    let (mut extensions, mut opening) = (hello.last_vector()?, Opening::Nameless);
    while !extensions.0.is_empty() {
        let (kind, body) = (extensions.take(2)?, extensions.vector(2)?);
        if kind == SERVER_NAME {
            let mut names = body.last_vector()?;
            // Exactly one name, since servers disagree on which of several counts.
            if opening != Opening::Nameless || names.take(1)? != [0] {
                return None;
            }
            let name = str::from_utf8(names.last_vector()?.0).ok().filter(|name| name.is_ascii())?;
            opening = Opening::Named(name.parse().ok()?);
        }
    }
    Some(opening)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// A field whose length comes first, in `width` bytes.
    fn vector(&mut self, width: usize) -> Option<Reader<'a>> {
        let length = self.take(width)?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        self.take(length).map(Reader)
    }

    /// A field with a two-byte length, after which nothing may follow.
    fn last_vector(mut self) -> Option<Reader<'a>> {
        self.vector(2).filter(|_| self.0.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vector(width: usize, body: &[u8]) -> Vec<u8> {
        [&body.len().to_be_bytes()[size_of::<usize>() - width..], body].concat()
    }

    fn server_name(names: &[&str]) -> Vec<u8> {
        let names: Vec<u8> =
            names.iter().flat_map(|name| [vec![0], vector(2, name.as_bytes())].concat()).collect();
        [SERVER_NAME.to_vec(), vector(2, &vector(2, &names))].concat()
    }

    fn hello(extensions: &[Vec<u8>], record_size: usize) -> Vec<u8> {
        let body = [
            vec![3; 34],
            vector(1, &[]),
            vector(2, &[0x13, 1]),
            vector(1, &[0]),
            vector(2, &extensions.concat()),
        ];
        let handshake = [vec![CLIENT_HELLO], vector(3, &body.concat())].concat();
        handshake
            .chunks(record_size)
            .flat_map(|part| [vec![HANDSHAKE, 3, 1], vector(2, part)].concat())
            .collect()
    }

    #[test]
    fn the_name_is_found_however_the_hello_is_cut() {
        for record_size in [1, 3, 40, 16_384] {
            let bytes = hello(&[vec![0, 43, 0, 0], server_name(&["API.example.com"])], record_size);
            assert_eq!(read(&bytes), Opening::Named("api.example.com".parse().unwrap()));
            assert!((0..bytes.len()).all(|end| read(&bytes[..end]) == Opening::Incomplete));
        }
    }

    #[test]
    fn other_protocols_and_hellos_without_a_name_pass() {
        for bytes in [&b"GET / HTTP/1.1\r\n"[..], b"S", b"\x16\0\0\0\x07\0\0\0", &hello(&[], 512)] {
            assert_eq!(read(bytes), Opening::Nameless);
        }
    }

    #[test]
    fn what_a_server_could_read_differently_is_malformed() {
        let good = hello(&[server_name(&["a.example.com"])], 512);
        let cases = [
            hello(&[server_name(&["a.example.com", "b.example.com"])], 512),
            hello(&[server_name(&["a.example.com"]), server_name(&["b.example.com"])], 512),
            hello(&[server_name(&["a.example.com\0.b.example.com"])], 512),
            hello(&[server_name(&["ａ.example.com"])], 512),
            hello(&[vec![0, 9, 0xff, 0xff]], 512),
            [&[21, 3, 1, 0, 2, 1, 90][..], &good].concat(),
            [&[HANDSHAKE, 3, 1, 0, 0][..], &good].concat(),
            [&[HANDSHAKE, 2][..], &good[2..]].concat(),
            hello(&[[vec![0, 21], vector(2, &[0; 60_000])].concat()], 8)[..MAX_BYTES].to_vec(),
        ];
        for bytes in cases {
            assert_eq!(read(&bytes), Opening::Malformed, "{:?}", &bytes[..bytes.len().min(100)]);
        }
    }

    #[test]
    fn no_damaged_byte_panics() {
        let good = hello(&[server_name(&["a.example.com"])], 20);
        let damage = (0..good.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)));
        let malformed = damage.filter(|&(at, byte)| {
            read(&[&good[..at], &[byte], &good[at + 1..]].concat()) == Opening::Malformed
        });
        assert!(malformed.count() > 1000);
    }
}
