//! A trust store for Java: PKCS #12 with no encryption and no MAC, which opens under any password.

use crate::certificate::Certificate;
use crate::der::{self, EXPLICIT, Layer, OCTET_STRING, SEQUENCE, SET};

const VERSION_3: &[u8] = b"\x02\x01\x03";
/// 1.2.840.113549.1.7.1
const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
/// 1.2.840.113549.1.12.10.1.3
const CERTIFICATE_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03";
/// 1.2.840.113549.1.9.22.1
const X509: &[u8] = b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";
/// 2.16.840.1.113894.746875.1.1, without which Java ignores a certificate.
const TRUSTED_FOR: &[u8] = b"\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01";
/// 2.5.29.37.0
const ANY_USE: &[u8] = b"\x06\x04\x55\x1d\x25\x00";

pub fn store(certificates: impl Iterator<Item = Certificate>, size_hint: usize) -> Vec<u8> {
    let typed = |before| Layer { tag: SEQUENCE, before, after: &[] };
    let [sequence, set, explicit, octets] = [SEQUENCE, SET, EXPLICIT, OCTET_STRING].map(Layer::plain);

    let mut attributes = ANY_USE.to_vec();
    der::wrap(&mut attributes, 0, &[set, typed(TRUSTED_FOR), set]);
    let bag = Layer { after: &attributes, ..typed(CERTIFICATE_BAG) };

    let mut out = Vec::with_capacity(size_hint);
    for certificate in certificates {
        let start = out.len();
        out.extend(certificate.der());
        der::wrap(&mut out, start, &[bag, explicit, typed(X509), explicit, octets]);
    }
    let list = [typed(DATA), explicit, octets, sequence];
    der::wrap(&mut out, 0, &[&[typed(VERSION_3)][..], &list, &list].concat());
    out
}
