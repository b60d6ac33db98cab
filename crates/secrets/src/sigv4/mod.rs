//! AWS Signature Version 4.

mod canonical;
mod scope;

use std::time::SystemTime;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use ring::{digest, hmac};

use crate::encode::hex;
use crate::keys::sensitive;
use crate::{Error, Keys};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");
const CONTENT_HASH: HeaderName = HeaderName::from_static("x-amz-content-sha256");

const UNSIGNED: &str = "UNSIGNED-PAYLOAD";
/// The body is in chunks with a checksum at the end, so the server must go on seeing this marker.
const UNSIGNED_CHUNKS: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signing {
    pub service: String,
    /// Without one, the host name gives it.
    pub region: Option<String>,
    pub payload: Payload,
}

/// Whether the signature covers the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// As the client chose.
    Auto,
    Body,
    Unsigned,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SigningError {
    #[error("no secret named {0} may be used for this host; add --secret {0}@HOST")]
    Missing(&'static str),
    #[error("the host name does not give the region; set `signing_region`")]
    Region,
    #[error("the client signs the body chunk by chunk; turn off its chunked encoding")]
    SignedChunks,
    #[error("the client sends the body in unsigned chunks, but the policy asks for a signed body")]
    UnsignedChunks,
    #[error("`x-amz-content-sha256` is neither a hash nor a known marker")]
    ContentHash,
    #[error("the signature must cover the body, which was not read")]
    NoBody,
    #[error("the URL is presigned")]
    Presigned,
}

struct Credentials<'a> {
    id: &'a str,
    secret: &'a str,
    token: Option<&'a str>,
}

impl Keys {
    /// Whether [`Keys::sign`] needs the whole body.
    pub fn signs_body(&self, signing: &Signing, headers: &HeaderMap) -> Result<bool, Error> {
        self.credentials()?;
        Ok(signing.marker(headers)?.is_none())
    }

    /// Replaces the client's signature, and so comes after every other change to the request. `host` is
    /// the authority as the server will see it, with the port if that is sent.
    pub fn sign(
        &self,
        signing: &Signing,
        head: &mut Parts,
        host: &str,
        body: Option<&[u8]>,
    ) -> Result<(), Error> {
        signing.sign(&self.credentials()?, head, host, body, SystemTime::now())
    }

    fn credentials(&self) -> Result<Credentials<'_>, SigningError> {
        let required = |name| self.value(name).ok_or(SigningError::Missing(name));
        Ok(Credentials {
            id: required("AWS_ACCESS_KEY_ID")?,
            secret: required("AWS_SECRET_ACCESS_KEY")?,
            token: self.value("AWS_SESSION_TOKEN"),
        })
    }
}

impl Signing {
    fn is_s3(&self) -> bool {
        matches!(self.service.as_str(), "s3" | "s3-object-lambda" | "s3-outposts" | "s3express")
    }

    /// What to sign in place of the body's hash, if anything.
    fn marker(&self, headers: &HeaderMap) -> Result<Option<&'static str>, SigningError> {
        let claim = headers.get(CONTENT_HASH).map(|claim| claim.to_str().unwrap_or_default());
        match (self.payload, claim) {
            (Payload::Body, Some(UNSIGNED_CHUNKS)) => Err(SigningError::UnsignedChunks),
            (_, Some(UNSIGNED_CHUNKS)) => Ok(Some(UNSIGNED_CHUNKS)),
            (_, Some(claim)) if claim.starts_with("STREAMING-") => Err(SigningError::SignedChunks),
            (Payload::Body, _) => Ok(None),
            (Payload::Unsigned, _) | (Payload::Auto, Some(UNSIGNED)) => Ok(Some(UNSIGNED)),
            (Payload::Auto, Some(claim)) if is_hash(claim) => Ok(None),
            (Payload::Auto, Some(_)) => Err(SigningError::ContentHash),
            // Most services but S3 refuse an unsigned body, even an empty one.
            (Payload::Auto, None) => {
                Ok((self.is_s3() && !headers.contains_key(CONTENT_LENGTH)).then_some(UNSIGNED))
            }
        }
    }

    fn sign(
        &self,
        credentials: &Credentials,
        head: &mut Parts,
        host: &str,
        body: Option<&[u8]>,
        now: SystemTime,
    ) -> Result<(), Error> {
        let region = self.region.as_deref().or_else(|| scope::region(host)).ok_or(SigningError::Region)?;
        let query = canonical::query(head.uri.query().unwrap_or_default())?;
        let marker = self.marker(&head.headers)?;
        let payload = marker.map(String::from).or_else(|| body.map(sha256)).ok_or(SigningError::NoBody)?;
        let time = scope::timestamp(now);

        let headers = &mut head.headers;
        set(headers, DATE, &time)?;
        if headers.contains_key(HOST) {
            set(headers, HOST, host)?;
        }
        if self.is_s3() || marker.is_some() || headers.contains_key(CONTENT_HASH) {
            set(headers, CONTENT_HASH, &payload)?;
        }
        headers.remove(TOKEN);
        if let Some(token) = credentials.token {
            set(headers, TOKEN, token)?;
        }

        let path = canonical::path(head.uri.path(), self.is_s3());
        let (lines, names) = canonical::headers(headers, host);
        let request = [head.method.as_ref(), &path, &query].map(str::as_bytes).join(&b'\n');
        let request = [&request, &lines, names.as_bytes(), payload.as_bytes()].join(&b'\n');

        let steps = [&time[.."YYYYMMDD".len()], region, &self.service, "aws4_request"];
        let scope = steps.join("/");
        let text = [ALGORITHM, &time, &scope, &sha256(&request)].join("\n");
        let key = steps.into_iter().fold(format!("AWS4{}", credentials.secret).into_bytes(), mac);
        let (id, signature) = (credentials.id, hex(&mac(key, &text)));
        let value =
            format!("{ALGORITHM} Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
        set(headers, AUTHORIZATION, &value)
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) -> Result<(), Error> {
    let value = sensitive(&name, text.into())?;
    headers.try_insert(name, value).map(drop).map_err(|_| Error::TooLong)
}

fn is_hash(text: &str) -> bool {
    text.len() == 2 * digest::SHA256_OUTPUT_LEN && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn mac(key: Vec<u8>, text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().into()
}

/// Examples from AWS's SigV4 test suite and from its S3 reference.
#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn signature(service: &str, secret: &str, seconds: u64, method: &str, url: &str) -> String {
        let mut head = http::Request::builder().method(method).uri(url).body(()).unwrap().into_parts().0;
        let host = head.uri.host().unwrap().to_owned();
        let signing = Signing { service: service.into(), region: None, payload: Payload::Body };
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        signing
            .sign(&Credentials { id: "id", secret, token: None }, &mut head, &host, Some(b""), now)
            .unwrap();
        head.headers[AUTHORIZATION].to_str().unwrap().rsplit('=').next().unwrap().into()
    }

    #[test]
    fn the_test_suite() {
        let vanilla = "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31";
        let sorted = "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500";
        for (method, target, expected) in [
            ("GET", "/", vanilla),
            ("GET", "//", vanilla),
            ("GET", "/./", vanilla),
            ("GET", "/example1/example2/../..", vanilla),
            ("GET", "/?Param2=value2&Param1=value1", sorted),
            ("POST", "/", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"),
        ] {
            let url = format!("https://example.amazonaws.com{target}");
            let secret = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY";
            assert_eq!(signature("service", secret, 1_440_938_160, method, &url), expected, "{target}");
        }
    }

    #[test]
    fn the_s3_examples() {
        for (query, expected) in [
            ("lifecycle", "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"),
            ("max-keys=2&prefix=J", "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"),
        ] {
            let url = format!("https://examplebucket.s3.amazonaws.com/?{query}");
            let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
            assert_eq!(signature("s3", secret, 1_369_353_600, "GET", &url), expected, "{query}");
        }
    }
}
