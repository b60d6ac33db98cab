//! Puts values into one request.

use std::fmt;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use memchr::memmem;

use crate::encode::{self, Escape};
use crate::forms::Form;
use crate::secrets::Secret;
use crate::value::History;
use crate::{Error, Scrubber, Spec, lock};

/// Headers that servers take as credentials, and so neither store nor show.
const AUTHENTICATION_HEADERS: &[&str] = &[
    "api-key",
    "apikey",
    "authorization",
    "circle-token",
    "dd-api-key",
    "dd-application-key",
    "deploy-token",
    "job-token",
    "ocp-apim-subscription-key",
    "private-token",
    "x-access-token",
    "x-amz-security-token",
    "x-api-key",
    "x-api-token",
    "x-auth-key",
    "x-auth-token",
    "x-consul-token",
    "x-goog-api-key",
    "x-jfrog-art-api",
    "x-nomad-token",
    "x-nuget-apikey",
    "x-subscription-token",
    "x-vault-token",
];

/// A value can be far longer than its placeholder, and this bounds how much a text grows.
const MAX_SWAPS: usize = 64;
const BASIC: &[u8] = b"basic ";

/// The secrets that are bound to one request's destination, with their values at that moment.
#[derive(Clone)]
pub struct Keys(Arc<Shared>);

struct Shared {
    keys: Vec<Key>,
    /// The Basic credentials that were made for this request.
    sent: Mutex<Vec<Arc<[Form]>>>,
}

pub(crate) struct Key {
    pub secret: Arc<Secret>,
    pub values: History,
    /// Those that let the value go to this destination. With none, it is only scrubbed.
    pub bindings: Vec<Arc<Spec>>,
}

impl Keys {
    pub(crate) fn new(keys: Vec<Key>) -> Self {
        Self(Arc::new(Shared { keys, sent: Mutex::default() }))
    }

    /// Fills authentication headers, and the path and query where a secret asks for that.
    pub fn fill_head(&self, head: &mut Parts) -> Result<(), Error> {
        for (name, value) in &mut head.headers {
            if let Some(filled) = self.fill_header(name, value.as_bytes()) {
                *value = sensitive(name, filled)?;
            }
        }
        self.fill_uri(&mut head.uri).ok_or(Error::TooLong)
    }

    /// Whether a body with these headers must be read for [`Keys::fill_body`].
    pub fn wants_body(&self, policy_asks: bool, headers: &HeaderMap) -> bool {
        body_escape(headers).is_some()
            && self.allowed(|spec| policy_asks || spec.places.body).next().is_some()
    }

    /// The new body, whose length the caller must declare. `None` leaves the body as it is, which is also
    /// the answer if it is compressed or of a type that is not text.
    pub fn fill_body(&self, policy_asks: bool, headers: &HeaderMap, body: &[u8]) -> Option<Vec<u8>> {
        self.swap(body, body_escape(headers)?, |spec| policy_asks || spec.places.body)
    }

    pub fn wants_messages(&self, policy_asks: bool) -> bool {
        self.allowed(|spec| policy_asks || spec.places.websocket).next().is_some()
    }

    /// The new text of a WebSocket message, if it changes.
    pub fn fill_message(&self, policy_asks: bool, text: &str) -> Option<String> {
        // Socket.IO puts a number before its JSON.
        let start = text.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        let escape = if start.starts_with(['{', '[', '"']) { encode::json } else { encode::verbatim };
        let filled = self.swap(text.as_bytes(), escape, |spec| policy_asks || spec.places.websocket)?;
        String::from_utf8(filled).ok()
    }

    /// Scrubs a response's headers or trailers.
    pub fn scrub_headers(&self, headers: &mut HeaderMap) {
        self.scrubber().scrub_headers(headers);
    }

    /// Call it after [`Keys::fill_head`], so that it knows what was sent.
    pub fn scrubber(&self) -> Scrubber {
        let mut forms: Vec<_> =
            self.0.keys.iter().flat_map(|key| key.values.forms(&key.secret.placeholder)).collect();
        forms.extend(lock(&self.0.sent).iter().cloned());
        Scrubber::new(forms)
    }

    /// The value of the secret with this name, if it may be used here.
    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.allowed(|spec| spec.name == name).next().map(|key| key.values.current())
    }

    fn fill_header(&self, name: &HeaderName, value: &[u8]) -> Option<Vec<u8>> {
        let is_standard = AUTHENTICATION_HEADERS.contains(&name.as_str());
        let swap = |text: &[u8]| {
            self.swap(text, encode::verbatim, |spec| is_standard || spec.headers.contains(name))
        };
        swap(value).or_else(|| {
            let (scheme, token) = value.split_at_checked(BASIC.len())?;
            let token = scheme.eq_ignore_ascii_case(BASIC).then(|| token.trim_ascii())?;
            let filled = STANDARD.encode(swap(&STANDARD_PAD_INDIFFERENT.decode(token).ok()?)?);
            lock(&self.0.sent).push([Form::new(&filled, token)].into());
            Some([scheme, filled.as_bytes()].concat())
        })
    }

    /// Fails if the result is too long for a URI.
    fn fill_uri(&self, uri: &mut Uri) -> Option<()> {
        let (path, query) = (uri.path().as_bytes(), uri.query().map(str::as_bytes));
        let new_path = self.swap(path, encode::segment, |spec| spec.places.path);
        let new_query = query.and_then(|query| self.swap(query, encode::component, |spec| spec.places.query));
        if new_path.is_some() || new_query.is_some() {
            let mut target = new_path.unwrap_or_else(|| path.into());
            if let Some(query) = new_query.as_deref().or(query) {
                target.push(b'?');
                target.extend(query);
            }
            let mut parts = uri.clone().into_parts();
            parts.path_and_query = Some(target.try_into().ok()?);
            *uri = Uri::from_parts(parts).ok()?;
        }
        Some(())
    }

    /// Swaps the placeholders of the secrets that have a binding that `allows` it, if there are any.
    fn swap(&self, text: &[u8], escape: Escape, allows: impl Fn(&Spec) -> bool) -> Option<Vec<u8>> {
        let mut swapped: Option<Vec<u8>> = None;
        for key in self.allowed(allows) {
            let (text, placeholder) = (swapped.as_deref().unwrap_or(text), &key.secret.placeholder);
            let Some(first) = memmem::find(text, placeholder.as_bytes()) else { continue };
            let value = escape(key.values.current());
            let (mut out, mut done) = (Vec::with_capacity(text.len() + value.len()), 0);
            for at in memmem::find_iter(&text[first..], placeholder).take(MAX_SWAPS) {
                out.extend(&text[done..first + at]);
                out.extend(value.as_bytes());
                done = first + at + placeholder.len();
            }
            out.extend(&text[done..]);
            swapped = Some(out);
        }
        swapped
    }

    fn allowed(&self, allows: impl Fn(&Spec) -> bool) -> impl Iterator<Item = &Key> {
        self.0.keys.iter().filter(move |key| key.bindings.iter().any(|spec| allows(spec)))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys.iter().map(|key| &key.secret.name)).finish()
    }
}

/// A header value that `Debug` hides and HTTP/2 does not index.
pub(crate) fn sensitive(name: &HeaderName, bytes: Vec<u8>) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(bytes).map_err(|_| Error::Header(name.clone()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn body_escape(headers: &HeaderMap) -> Option<Escape> {
    if headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .any(|value| !value.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return None;
    }
    let media = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_ascii_lowercase();
    let (kind, subtype) = media.split_once('/')?;
    match (kind, subtype.rsplit('+').next()?) {
        // Its messages carry their lengths.
        _ if subtype.starts_with("grpc") => None,
        (_, "json" | "x-ndjson" | "x-amz-json-1.0" | "x-amz-json-1.1") => Some(encode::json),
        (_, "xml") => Some(encode::xml),
        ("application", "x-www-form-urlencoded") => Some(encode::component),
        ("text", _) | ("multipart", "form-data") => Some(encode::verbatim),
        _ => None,
    }
}
