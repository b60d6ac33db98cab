//! The built-in middleware, which takes API keys out of what the sandbox sends.

use http::header::CONTENT_LENGTH;

use super::cause::Cause;
use super::json::Flaw;
use super::{Head, headers};
use crate::inspection::Middleware;

const MAX_BYTES: usize = 256 << 10;
const TOO_LARGE: Flaw = "it is larger than 256 KiB";
const PREFIX: &str = "sk-";
const MIN_KEY_CHARACTERS: usize = 16;

/// `None` if there is no body, or one that the middleware cannot read and lets pass.
pub(super) fn body_limit(middleware: &Middleware, head: &Head) -> Result<Option<usize>, Cause> {
    if !head.has_body || head.websocket {
        return Ok(None);
    }
    let length =
        head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    match headers::plain_text_type(head.headers) {
        Err(flaw) => unreadable(middleware, flaw),
        Ok(_) if length.is_some_and(|length| length > MAX_BYTES as u64) => unreadable(middleware, TOO_LARGE),
        Ok(_) => Ok(Some(MAX_BYTES)),
    }
}

pub(super) fn too_large(middleware: &Middleware) -> Cause {
    Cause::Unredactable(middleware.key.clone(), TOO_LARGE)
}

/// `None` if it stays as it is.
pub(super) fn body(middleware: &Middleware, body: &[u8]) -> Result<Option<Vec<u8>>, Cause> {
    match str::from_utf8(body) {
        Ok(body) => Ok(text(middleware, body)?.map(String::into_bytes)),
        Err(_) => unreadable(middleware, "it is not UTF-8 text"),
    }
}

/// `None` if it stays as it is.
pub(super) fn text(middleware: &Middleware, text: &str) -> Result<Option<String>, Cause> {
    if text.len() > MAX_BYTES && middleware.fails_closed {
        return Err(too_large(middleware));
    }
    let mut redacted = String::new();
    let (mut copied, mut searched) = (0, 0);
    while let Some(found) = text[searched..].find(PREFIX) {
        let start = searched + found;
        let key = &text.as_bytes()[start + PREFIX.len()..];
        let length =
            key.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
        searched = start + PREFIX.len() + length;
        if length >= MIN_KEY_CHARACTERS {
            redacted.extend([&text[copied..start], "[REDACTED]"]);
            copied = searched;
        }
    }
    Ok((copied > 0).then(|| redacted + &text[copied..]))
}

fn unreadable<T>(middleware: &Middleware, flaw: Flaw) -> Result<Option<T>, Cause> {
    if middleware.fails_closed { Err(Cause::Unredactable(middleware.key.clone(), flaw)) } else { Ok(None) }
}
