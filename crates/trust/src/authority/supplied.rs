//! A CA that the user supplies, so that several processes can share it.

use std::path::Path;
use std::sync::Mutex;

use rcgen::{CertificateParams, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use super::{Authority, new_key};
use crate::certificate::{Certificate, blocks};
use crate::der::{self, INTEGER, Layer, OCTET_STRING, SEQUENCE};
use crate::{Error, Result};

impl Authority {
    /// Reads PEM files. The CA's certificate comes first in its file, and those above it may follow.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let read =
            |path: &Path| std::fs::read(path).map_err(|error| Error::Read { path: path.into(), error });
        let damaged = |place: usize| Error::Damaged { path: certificate.into(), number: place + 1 };
        let pem = read(certificate)?;
        let all = blocks(&pem)
            .enumerate()
            .map(|(place, block)| Certificate::decode(block).ok_or_else(|| damaged(place)));
        let all = all.collect::<Result<Vec<_>>>()?;
        let own = all.first().ok_or_else(|| Error::NoCertificate(certificate.into()))?;
        let (_, parsed) = x509_parser::parse_x509_certificate(own.der()).map_err(|_| damaged(0))?;
        let key = key_pair(&read(key)?, parsed.public_key().raw).ok_or_else(|| Error::Key(key.into()))?;

        let unfit = |fault| Error::Unfit { path: certificate.into(), fault };
        let may_sign =
            parsed.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        let demands = [
            (
                *parsed.public_key().subject_public_key.data == *key.public_key_raw(),
                "the key does not belong to it",
            ),
            (parsed.is_ca(), "it is not a CA's certificate"),
            (may_sign, "its key usage lacks keyCertSign"),
            (parsed.validity().is_valid(), "it has expired, or is not valid yet"),
        ];
        if let Some((_, fault)) = demands.into_iter().find(|(is_met, _)| !is_met) {
            return Err(unfit(fault));
        }
        let issuer = Issuer::from_ca_cert_der(&own.der().into(), key)?;
        // Clients match names byte for byte, and rcgen keeps one attribute of each kind.
        let sample = CertificateParams::default().signed_by(&new_key()?, &issuer)?;
        if Certificate::new(sample.der().to_vec())
            .is_none_or(|sample| sample.names().issuer != own.names().subject)
        {
            return Err(unfit(
                "its subject repeats an attribute, such as OU or DC; issue it with one of each",
            ));
        }
        let below_root = all.iter().filter(|link| link.names().issuer != link.names().subject);
        let chain = below_root.map(|link| link.der().to_vec().into()).collect();
        Ok(Self { issuer, chain, certificate: own.clone(), leaves: Mutex::default() })
    }
}

/// PKCS #1 and SEC1 keys become PKCS #8 by gaining the algorithm that their public key names.
fn key_pair(pem: &[u8], mut public_key: &[u8]) -> Option<KeyPair> {
    let key = PrivateKeyDer::from_pem_slice(pem).ok()?;
    let mut bytes = key.secret_der().to_vec();
    if !matches!(key, PrivateKeyDer::Pkcs8(_)) {
        let algorithm = der::take(&mut der::take(&mut public_key, SEQUENCE)?.contents, SEQUENCE)?.whole;
        let before = [&[INTEGER, 1, 0], algorithm].concat();
        der::wrap(
            &mut bytes,
            0,
            &[Layer { tag: SEQUENCE, before: &before, after: &[] }, Layer::plain(OCTET_STRING)],
        );
    }
    KeyPair::try_from(&PrivatePkcs8KeyDer::from(bytes)).ok()
}
