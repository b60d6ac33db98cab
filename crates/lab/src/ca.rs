//! A certificate authority that exists for one lab.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;

use crate::Step;

/// The lab's certificate authority.
pub struct Ca(CertifiedIssuer<'static, KeyPair>);

/// A server's certificate and key.
#[derive(Clone)]
pub struct Identity {
    certificate: rcgen::Certificate,
    key: Arc<KeyPair>,
}

impl Ca {
    /// Makes a CA that nothing trusts. [`Lab::ca`](crate::Lab::ca) is the one that commands do.
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Self(new_key().and_then(|key| CertifiedIssuer::self_signed(params, key)).or_panic("make a CA"))
    }

    /// The CA's own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a server certificate for a name or an IP address.
    #[track_caller]
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_until(name, 4096)
    }

    /// Like [`Ca::issue`], for a certificate that expires when this year begins.
    #[track_caller]
    pub fn issue_until(&self, name: &str, year: i32) -> Identity {
        let issued = CertificateParams::new([name.into()]).and_then(|mut params| {
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            let key = new_key()?;
            Ok(Identity { certificate: params.signed_by(&key, &self.0)?, key: key.into() })
        });
        issued.or_panic(format_args!("issue a certificate for {name}"))
    }
}

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

impl Identity {
    /// The certificate, in PEM.
    pub fn certificate_pem(&self) -> String {
        self.certificate.pem()
    }

    /// The private key, in PEM.
    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    pub(crate) fn server_config(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(self.key.serialize_der());
        #[expect(
            deprecated,
            reason = "test servers need no post-quantum key exchange, and ring builds quickly"
        )]
        let provider = rustls::crypto::ring::default_provider();
        ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.der().clone()], key.into())
            .map(Arc::new)
    }
}
