//! The canonical form of a request's target, which is both what rules see and what goes upstream.

use percent_encoding::percent_encode_byte;

use super::query::Query;

const MAX_PATH_BYTES: usize = 4096;
const ENCODED_SLASH: &str = "%2F";

#[derive(Clone, Debug)]
pub(crate) struct Target {
    /// The path, and the query as it was received.
    text: String,
    path_length: usize,
    /// The path as read by a server that decodes `%2F` before it routes, if the path has one.
    decoded: Option<String>,
    /// The target as received, if that is canonical but for `%2f` in lower case.
    spelt: Option<String>,
}

impl Target {
    /// The error says what is wrong with the target.
    pub fn parse(received: &str) -> Result<Self, &'static str> {
        if received.bytes().any(|byte| !byte.is_ascii_graphic() || byte == b'#') {
            return Err("holds a space, `#`, a control character or raw non-ASCII text");
        }
        let (path, query) = split(received);
        let Some(segments) = path.strip_prefix('/') else { return Err("does not start with `/`") };
        if path.len() > MAX_PATH_BYTES {
            return Err("has a path of over 4096 bytes");
        }
        let mut text = String::with_capacity(received.len() + 1);
        let mut ends_in_slash = false;
        for segment in segments.split('/') {
            let start = text.len();
            text.push('/');
            push_segment(&mut text, segment.as_bytes())?;
            let (end, is_name) = match &text[start + 1..] {
                "" | "." => (start, false),
                ".." => (text[..start].rfind('/').ok_or("climbs above the root")?, false),
                _ => (text.len(), true),
            };
            text.truncate(end);
            ends_in_slash = !is_name;
        }
        if ends_in_slash {
            text.push('/');
        }
        let decoded = (text.contains('%') && text.contains(ENCODED_SLASH)).then(|| decode_slashes(&text));
        let path_length = text.len();
        let is_spelt = decoded.is_some() && path.replace("%2f", ENCODED_SLASH) == text;
        let spelt = is_spelt.then(|| [path, query].concat());
        text.push_str(query);
        Ok(Self { text, path_length, decoded: decoded.transpose()?, spelt })
    }

    /// The path and the query to send. npm's `%2f` keeps its letter case.
    pub fn as_str(&self) -> &str {
        self.spelt.as_ref().unwrap_or(&self.text)
    }

    pub fn path(&self) -> &str {
        &self.text[..self.path_length]
    }

    pub fn query(&self) -> Query<'_> {
        Query(self.text.get(self.path_length + 1..).unwrap_or_default())
    }

    pub fn has_encoded_slash(&self) -> bool {
        self.decoded.is_some()
    }

    /// The path, and the others that a server might take it for.
    pub fn readings(&self) -> impl Iterator<Item = &str> {
        [Some(self.path()), self.decoded.as_deref()].into_iter().flatten().flat_map(|path| {
            let shorter = Some(without_last_slash(path)).filter(|shorter| shorter.len() < path.len());
            [path].into_iter().chain(shorter)
        })
    }
}

/// The path, cut out of an absolute URL if need be, and the query with its `?`.
pub(super) fn split(received: &str) -> (&str, &str) {
    let (path, query) = received.split_at(received.find('?').unwrap_or(received.len()));
    let url = if path.starts_with('/') { None } else { path.split_once("://") };
    match url {
        Some((scheme, rest)) if scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            (rest.find('/').map_or("/", |slash| &rest[slash..]), query)
        }
        _ => (path, query),
    }
}

/// The root keeps its slash.
pub(crate) fn without_last_slash(path: &str) -> &str {
    path.strip_suffix('/').filter(|shorter| !shorter.is_empty()).unwrap_or(path)
}

/// The byte that two hexadecimal digits stand for.
pub(crate) fn escaped_byte(high: u8, low: u8) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    Some((digit(high)? * 16 + digit(low)?) as u8)
}

/// Spells one byte of a segment.
pub(crate) fn push_encoded(text: &mut String, byte: u8) {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' => text.push(byte.into()),
        b'!' | b'$' | b'&'..=b',' | b';' | b'=' | b':' | b'@' => text.push(byte.into()),
        _ => text.push_str(percent_encode_byte(byte)),
    }
}

/// Decodes a segment once, cuts it at `;`, and encodes it again.
fn push_segment(text: &mut String, mut rest: &[u8]) -> Result<(), &'static str> {
    const BAD_ESCAPE: &str = "has a `%` that two hexadecimal digits do not follow";
    let mut is_cut = false;
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return Ok(()),
            [b'%', high, low, rest @ ..] => (escaped_byte(*high, *low).ok_or(BAD_ESCAPE)?, rest),
            [b'%', ..] => return Err(BAD_ESCAPE),
            [byte, rest @ ..] => (*byte, rest),
        };
        match byte {
            b'\\' => return Err("has a backslash, which some servers take for a slash"),
            b';' => is_cut = true,
            _ if byte.is_ascii_control() => return Err("has an encoded control character"),
            _ if is_cut => {}
            _ => push_encoded(text, byte),
        }
    }
}

fn decode_slashes(path: &str) -> Result<String, &'static str> {
    let mut decoded = String::with_capacity(path.len());
    for segment in path.replace(ENCODED_SLASH, "/").split('/') {
        match segment {
            "." | ".." => return Err("has `.` or `..` beside an encoded slash"),
            _ if decoded.ends_with('/') => decoded.push_str(segment),
            _ => decoded.extend(["/", segment]),
        }
    }
    Ok(decoded)
}
