//! The reader of HTTP heads, beside httparse.

use proptest::prelude::*;
use proptest::sample::Index;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{block_on, mutated};
use crate::head::{consume, peek_head};

const HEADS: [&str; 3] = [
    "CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n\x16\x03\x01",
    "POST http://a.example/ HTTP/1.1\nContent-Length: 4\n\n\r\n\r\n",
    "\r\nGET / HTTP/1.0\r\n\r\n",
];
const FRAGMENTS: &[&[u8]] = &[b"\r", b"\n", b"\r\n", b" ", b":", b"\0", b"\t"];

/// Sends the bytes in two writes. Returns the head, and what is left to read after it.
async fn split(bytes: &[u8], cut: usize) -> Option<(Vec<u8>, Vec<u8>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let mut server = listener.accept().await.unwrap().0;
    // A reset at the end leaves no port in TIME-WAIT.
    rustix::net::sockopt::set_socket_linger(&server, Some(Default::default())).unwrap();
    client.write_all(&bytes[..cut]).await.unwrap();
    let (head, ()) = tokio::join!(peek_head(&server), async {
        client.write_all(&bytes[cut..]).await.unwrap();
        client.shutdown().await.unwrap();
    });
    let (head, mut rest) = (head.ok()?, Vec::new());
    consume(&server, head.len()).unwrap();
    server.read_to_end(&mut rest).await.unwrap();
    Some((head, rest))
}

proptest! {
    #[test]
    fn a_head_ends_where_a_server_ends_it_and_no_byte_is_lost(
        bytes in mutated(HEADS.map(Vec::from).into(), FRAGMENTS),
        cut in any::<Index>(),
    ) {
        let found = block_on(split(&bytes, cut.index(bytes.len() + 1)));
        if let Some((head, rest)) = &found {
            prop_assert_eq!(&[&head[..], rest].concat(), &bytes);
        }
        let parsed = httparse::Request::new(&mut [httparse::EMPTY_HEADER; 16]).parse(&bytes);
        if let Ok(httparse::Status::Complete(length)) = parsed && bytes[0].is_ascii_alphabetic() {
            prop_assert_eq!(found.map(|(head, _)| head.len()), Some(length));
        }
    }
}
