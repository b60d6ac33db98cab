//! Looks at an HTTP head without taking more from the socket than the head.

use std::io::{self, ErrorKind};

use rustix::net::{RecvFlags, recv};
use tokio::io::Interest;
use tokio::net::TcpStream;

const MAX_BYTES: usize = 32 << 10;

/// Returns the head with its blank line, and leaves it to be read. One that is too long or not HTTP is `InvalidData`.
pub async fn peek_head(stream: &TcpStream) -> io::Result<Vec<u8>> {
    let (mut bytes, mut has_ended) = (Vec::with_capacity(2048), false);
    let mut look = |has_ended: bool| loop {
        bytes.clear();
        let length = recv(stream, rustix::buffer::spare_capacity(&mut bytes), RecvFlags::PEEK)?.0;
        let ends = memchr::memchr_iter(b'\n', &bytes).find_map(|at| match bytes[at + 1..] {
            [b'\n', ..] => Some(at + 2),
            [b'\r', b'\n', ..] => Some(at + 3),
            _ => None,
        });
        match ends {
            Some(end) => return Ok(bytes[..end].to_vec()),
            // Such as a TLS hello, whose sender would wait for an answer.
            None if bytes.trim_ascii_start().first().is_some_and(|first| !first.is_ascii_alphabetic()) => {
                return Err(io::Error::new(ErrorKind::InvalidData, "it is not HTTP"));
            }
            None if length >= MAX_BYTES => {
                return Err(io::Error::new(ErrorKind::InvalidData, "the head is longer than 32 KiB"));
            }
            None if length == bytes.capacity() => bytes.reserve(MAX_BYTES - length),
            None if length == 0 || has_ended => return Err(ErrorKind::UnexpectedEof.into()),
            None => return Err(ErrorKind::WouldBlock.into()),
        }
    };
    // It has often arrived before the runtime has heard of it.
    let mut result = look(false);
    while result.as_ref().is_err_and(|error: &io::Error| error.kind() == ErrorKind::WouldBlock) {
        has_ended = has_ended || stream.ready(Interest::READABLE).await?.is_read_closed();
        result = stream.try_io(Interest::READABLE, || look(has_ended));
    }
    result
}

/// Takes bytes that have been peeked at.
pub fn consume(stream: &TcpStream, length: usize) -> io::Result<()> {
    recv(stream, &mut vec![0; length][..], RecvFlags::empty())?;
    Ok(())
}
