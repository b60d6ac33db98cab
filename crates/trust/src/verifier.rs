//! Whom outgate trusts upstream.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::{ClientConfig, RootCertStore};

use crate::certificate::{Certificate, blocks};
use crate::{Error, H2, HTTP1, Result, provider};

/// The versions of HTTP to offer a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alpn {
    Any,
    Http1,
}

/// Verifies servers against the system's store and the user's own CAs.
pub struct Verifier {
    pub(crate) extra: Vec<Certificate>,
    extra_roots: RootCertStore,
    /// The system's store takes milliseconds to load, and most runs never need it.
    roots: OnceLock<Result<Arc<RootCertStore>, String>>,
    any: OnceLock<Arc<ClientConfig>>,
    http1: OnceLock<Arc<ClientConfig>>,
}

impl Verifier {
    /// Reads and checks the PEM files in `extra` at once.
    pub fn new(extra: &[PathBuf]) -> Result<Self> {
        let mut verifier = Self {
            extra: Vec::new(),
            extra_roots: RootCertStore::empty(),
            roots: OnceLock::new(),
            any: OnceLock::new(),
            http1: OnceLock::new(),
        };
        extra.iter().try_for_each(|path| verifier.add(path))?;
        Ok(verifier)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let pem = fs::read(path).map_err(|error| Error::Read { path: path.into(), error })?;
        if blocks(&pem).next().is_none() {
            return Err(Error::NoCertificate(path.into()));
        }
        for (block, number) in blocks(&pem).zip(1..) {
            let certificate = Certificate::decode(block)
                .filter(|certificate| self.extra_roots.add(certificate.der().into()).is_ok())
                .ok_or_else(|| Error::Damaged { path: path.into(), number })?;
            self.extra.push(certificate);
        }
        Ok(())
    }

    /// The first call loads the system's store, which blocks for some milliseconds.
    pub fn client_config(&self, alpn: Alpn) -> Result<Arc<ClientConfig>> {
        let (cell, protocols): (_, &[&[u8]]) = match alpn {
            Alpn::Any => (&self.any, &[H2, HTTP1]),
            Alpn::Http1 => (&self.http1, &[HTTP1]),
        };
        if let Some(config) = cell.get() {
            return Ok(config.clone());
        }
        let roots = self.roots.get_or_init(|| self.load_roots()).clone().map_err(Error::NoRoots)?;
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        Ok(cell.get_or_init(|| config.into()).clone())
    }

    /// A part of the store that cannot be read only makes for fewer roots.
    fn load_roots(&self) -> Result<Arc<RootCertStore>, String> {
        let system = rustls_native_certs::load_native_certs();
        let mut roots = self.extra_roots.clone();
        roots.add_parsable_certificates(system.certs);
        if roots.is_empty() {
            return Err(system
                .errors
                .first()
                .map_or("the system's store is empty".into(), |e| e.to_string()));
        }
        Ok(roots.into())
    }
}
