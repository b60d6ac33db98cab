//! Trust on both sides of an inspected connection.
//!
//! An [`Authority`] vouches for outgate to the sandbox, and [`stores`] lists the files and variables that
//! make clients accept it. A [`Verifier`] checks the real server.

#![forbid(unsafe_code)]

mod authority;
mod certificate;
mod der;
mod host;
mod java;
mod nss;
mod stores;
mod verifier;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use authority::Authority;
use rustls::crypto::CryptoProvider;
pub use stores::{Stores, stores};
pub use verifier::{Alpn, Verifier};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error(
        "{} holds no PEM certificate; if it is DER, convert it with `openssl x509 -inform der -in FILE`",
        .0.display()
    )]
    NoCertificate(PathBuf),
    #[error("certificate {number} in {} is damaged", path.display())]
    Damaged { path: PathBuf, number: usize },
    #[error("{} holds no usable key; it must be unencrypted PEM, and P-256, P-384, Ed25519 or RSA of 2048 to 4096 bits", .0.display())]
    Key(PathBuf),
    #[error("{} cannot sign certificates: {fault}", path.display())]
    Unfit { path: PathBuf, fault: &'static str },
    #[error("no CA is trusted: {0}; install the system's CA certificates, or name a CA with --ca")]
    NoRoots(String),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot make Chromium's certificate database: {0}")]
    Database(#[from] rusqlite::Error),
}

const H2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it starts in microseconds")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
