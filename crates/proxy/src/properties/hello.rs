//! The reader of TLS hellos, beside rustls's.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use tokio_rustls::rustls::server::Acceptor;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, crypto};

use super::mutated;
use crate::hello::{Opening, read};

const FRAGMENTS: &[&[u8]] = &[b"\0", b"\0\0", b"\x01", b"\xff\xff", b".", b"\x16\x03\x01\0\x01", b"\0\0\0\0"];

/// As rustls sends it, in records of at most this size.
#[allow(deprecated, reason = "nothing is encrypted")]
fn hello(record_size: Option<usize>) -> Vec<u8> {
    let config = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap();
    let mut config = config.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    config.max_fragment_size = record_size;
    let mut client = ClientConnection::new(config.into(), "api.example.com".try_into().unwrap()).unwrap();
    let mut bytes = Vec::new();
    while client.wants_write() {
        client.write_tls(&mut bytes).unwrap();
    }
    bytes
}

fn name_for_rustls(mut bytes: &[u8]) -> Option<String> {
    let mut acceptor = Acceptor::default();
    acceptor.read_tls(&mut bytes).ok()?;
    Some(acceptor.accept().ok()??.client_hello().server_name()?.into())
}

proptest! {
    #[test]
    fn no_server_finds_a_name_that_was_not_judged(
        bytes in mutated(vec![hello(None), hello(Some(64))], FRAGMENTS),
        cut in any::<Index>(),
    ) {
        let opening = read(&bytes);
        if let Some(name) = name_for_rustls(&bytes).filter(|_| opening != Opening::Malformed) {
            prop_assert_eq!(&opening, &Opening::Named(name.parse().unwrap()));
        }
        let early = read(&bytes[..cut.index(bytes.len())]);
        prop_assert!(early == Opening::Incomplete || early == opening, "{early:?}, then {opening:?}");
    }
}
