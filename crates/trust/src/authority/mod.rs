//! The run's certificate authority, and the server certificates that it issues.

mod supplied;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use outgate_policy::Host;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, SanType, SerialNumber,
};
use ring::rand::{SystemRandom, generate};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};

use crate::certificate::Certificate;
use crate::{H2, HTTP1, Result, provider};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const CA_DAYS: u32 = 3650;
const LEAF_DAYS: u32 = 45;
const RENEW_AFTER_DAYS: u32 = 14;
/// A wildcard rule lets the sandbox choose any number of names.
const MAX_LEAVES: usize = 1024;
const MAX_SESSIONS: usize = 1024;
const MAX_COMMON_NAME_BYTES: usize = 64;

/// A CA that exists for one run. Its key never leaves memory.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// What follows each leaf, for clients that trust only the root above a supplied CA.
    chain: Vec<CertificateDer<'static>>,
    pub(crate) certificate: Certificate,
    /// Made on first use, since most runs terminate no TLS.
    leaves: Mutex<Option<Leaves>>,
}

struct Leaves {
    key: KeyPair,
    signer: Arc<dyn SigningKey>,
    provider: Arc<CryptoProvider>,
    sessions: Arc<dyn StoresServerSessions>,
    issued: HashMap<Host, Leaf>,
}

struct Leaf {
    config: Arc<ServerConfig>,
    issued: SystemTime,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = params(SystemTime::now(), CA_DAYS)?;
        // Clients find an issuer by name, and may know the CA of another run.
        let name = format!("outgate run {:016x}", u64::from_be_bytes(random()?));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        let certificate = Certificate::new(params.self_signed(&key)?.der().to_vec())
            .ok_or(rcgen::Error::CouldNotParseCertificate)?;
        Ok(Self {
            issuer: Issuer::new(params, key),
            chain: Vec::new(),
            certificate,
            leaves: Mutex::default(),
        })
    }

    /// The CA's own certificate.
    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// How to answer as `host`, offering HTTP/2 and then HTTP/1.1.
    pub fn server_config(&self, host: &Host) -> Result<Arc<ServerConfig>> {
        self.server_config_at(host, SystemTime::now())
    }

    fn server_config_at(&self, host: &Host, now: SystemTime) -> Result<Arc<ServerConfig>> {
        let mut leaves = self.leaves.lock().unwrap_or_else(PoisonError::into_inner);
        let leaves = match &mut *leaves {
            Some(leaves) => leaves,
            none => none.insert(Leaves::new()?),
        };
        let is_fresh =
            |leaf: &&Leaf| now.duration_since(leaf.issued).is_ok_and(|age| age < DAY * RENEW_AFTER_DAYS);
        if let Some(leaf) = leaves.issued.get(host).filter(is_fresh) {
            return Ok(leaf.config.clone());
        }
        let config = Arc::new(leaves.issue(host, self, now)?);
        if leaves.issued.len() >= MAX_LEAVES {
            leaves.issued.clear();
        }
        leaves.issued.insert(host.clone(), Leaf { config: config.clone(), issued: now });
        Ok(config)
    }
}

impl Leaves {
    fn new() -> Result<Self> {
        let (key, provider) = (new_key()?, provider());
        let signer =
            provider.key_provider.load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        let sessions = ServerSessionMemoryCache::new(MAX_SESSIONS);
        Ok(Self { key, signer, provider, sessions, issued: HashMap::new() })
    }

    fn issue(&self, host: &Host, authority: &Authority, now: SystemTime) -> Result<ServerConfig> {
        let mut params = params(now, LEAF_DAYS)?;
        let text = host.to_string();
        if text.len() <= MAX_COMMON_NAME_BYTES {
            params.distinguished_name.push(DnType::CommonName, text);
        }
        params.subject_alt_names = vec![match host {
            Host::Name(name) => SanType::DnsName(name.as_str().try_into()?),
            Host::Ip(ip) => SanType::IpAddress(*ip),
        }];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let leaf = params.signed_by(&self.key, &authority.issuer)?.into();
        let chain = [leaf].into_iter().chain(authority.chain.iter().cloned());
        let leaf = CertifiedKey::new(chain.collect(), self.signer.clone());

        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(leaf)));
        config.alpn_protocols = vec![H2.into(), HTTP1.into(), b"http/1.0".into()];
        config.session_storage = self.sessions.clone();
        Ok(config)
    }
}

/// What every certificate has. Validity starts a day early, in case the clock is set back.
fn params(now: SystemTime, days: u32) -> Result<CertificateParams> {
    let now =
        rcgen::date_time_ymd(1970, 1, 1) + now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut params = CertificateParams::default();
    params.not_before = now - DAY;
    params.not_after = now + DAY * days;
    // The default serial comes from the key, which all leaves share.
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "outgate");
    Ok(params)
}

/// P-256 is over ten times as fast as rcgen's default curve, in every start and every handshake.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn random<const N: usize>() -> Result<[u8; N]> {
    Ok(generate(&SystemRandom::new()).map_err(|_| rustls::Error::FailedToGetRandomBytes)?.expose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leaf_is_reused_until_it_ages_or_the_clock_goes_back() {
        let (authority, host) = (Authority::new().unwrap(), "a.example".parse().unwrap());
        let now = SystemTime::now();
        let at = |time| authority.server_config_at(&host, time).unwrap();
        let first = at(now);
        assert!(Arc::ptr_eq(&first, &at(now + DAY)));
        let renewed = at(now + DAY * RENEW_AFTER_DAYS);
        assert!(!Arc::ptr_eq(&first, &renewed));
        assert!(!Arc::ptr_eq(&renewed, &at(now)));
    }

    #[test]
    fn the_cache_is_bounded() {
        let authority = Authority::new().unwrap();
        for number in 0..=MAX_LEAVES {
            authority.server_config(&format!("h{number}.example").parse().unwrap()).unwrap();
        }
        assert!(authority.leaves.lock().unwrap().as_ref().unwrap().issued.len() <= MAX_LEAVES);
    }
}
