//! Certificates, in and out of PEM.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;

use crate::der::{self, EXPLICIT, INTEGER, SEQUENCE};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";
const BYTES_PER_LINE: usize = 48;

/// DER that has the outline of an X.509 certificate.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificate(Vec<u8>);

/// The fields that identify a certificate, each a whole DER element.
pub struct Names<'a> {
    pub serial: &'a [u8],
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
}

impl Certificate {
    pub fn new(der: Vec<u8>) -> Option<Self> {
        names(&der)?;
        Some(Self(der))
    }

    /// Reads one of [`blocks`].
    pub fn decode(block: &[u8]) -> Option<Self> {
        let (mut text, mut start) = (Vec::with_capacity(block.len()), 0);
        for end in memchr::memchr_iter(b'\n', block).chain([block.len()]) {
            text.extend(block[start..end].trim_ascii());
            start = end;
        }
        Self::new(BASE64_STANDARD.decode(text).ok()?)
    }

    pub fn der(&self) -> &[u8] {
        &self.0
    }

    pub fn names(&self) -> Names<'_> {
        names(&self.0).expect("`new` has checked the outline")
    }

    pub fn pem(&self) -> String {
        let mut text = format!("{BEGIN}\n");
        for line in self.0.chunks(BYTES_PER_LINE) {
            BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text + END + "\n"
    }
}

/// The base64 text of each certificate in a PEM file. Whatever else it holds, such as a key, is left out.
pub fn blocks(pem: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(pem, BEGIN).map(|at| {
        let rest = &pem[at + BEGIN.len()..];
        &rest[..memchr::memchr(b'-', rest).unwrap_or(rest.len())]
    })
}

fn names(mut der: &[u8]) -> Option<Names<'_>> {
    let mut signed = der::take(&mut der, SEQUENCE).filter(|_| der.is_empty())?.contents;
    let fields = &mut der::take(&mut signed, SEQUENCE)?.contents;
    let _version = der::take(fields, EXPLICIT);
    let serial = der::take(fields, INTEGER)?.whole;
    let _algorithm = der::take(fields, SEQUENCE)?;
    let issuer = der::take(fields, SEQUENCE)?.whole;
    let _validity = der::take(fields, SEQUENCE)?;
    Some(Names { serial, issuer, subject: der::take(fields, SEQUENCE)?.whole })
}
