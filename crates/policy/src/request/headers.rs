//! What a request's headers say about how to read it.

use http::HeaderMap;
use http::header::{AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};

use super::json::Flaw;

pub(super) const METHOD_OVERRIDES: &[&str] =
    &["x-http-method-override", "x-http-method", "x-method-override"];
pub(super) const PATH_OVERRIDES: &[&str] = &["x-original-url", "x-rewrite-url"];

/// The first of `names` that is present. CGI and its heirs take `_` for `-`.
pub(super) fn any_of(headers: &HeaderMap, names: &[&'static str]) -> Option<&'static str> {
    let unify = |byte| if byte == b'_' { b'-' } else { byte };
    headers.keys().map(|name| name.as_str()).find_map(|sent| {
        names
            .iter()
            .copied()
            .find(|name| name.len() == sent.len() && sent.bytes().map(unify).eq(name.bytes()))
    })
}

/// The value of a header that may come only once.
pub(super) fn single(headers: &HeaderMap, name: impl AsHeaderName) -> Result<Option<&str>, Flaw> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err("a header that is judged is repeated, or is not ASCII"),
    }
}

/// Checks that the body's bytes are its text, and returns its media type in lower case.
pub(super) fn plain_text_type(headers: &HeaderMap) -> Result<Option<String>, Flaw> {
    let only = |name, word: &str| {
        headers.get_all(name).iter().all(|value| value.as_bytes().eq_ignore_ascii_case(word.as_bytes()))
    };
    if !only(CONTENT_ENCODING, "identity") || !only(TRANSFER_ENCODING, "chunked") {
        return Err("the body is compressed");
    }
    let Some(content_type) = single(headers, CONTENT_TYPE)? else { return Ok(None) };
    let content_type = content_type.to_ascii_lowercase().replace([' ', '\t', '"'], "");
    let mut parts = content_type.split(';');
    let media_type = parts.next().map(String::from);
    if parts.any(|part| part.contains("charset") && !matches!(part, "charset=utf-8" | "charset=utf8")) {
        return Err("the body's charset is not UTF-8");
    }
    Ok(media_type)
}

pub(super) fn is_json(media_type: &str) -> bool {
    let subtype = media_type.strip_prefix("application/").filter(|subtype| !subtype.contains(','));
    subtype.is_some_and(|subtype| {
        matches!(subtype, "json" | "json-rpc" | "jsonrequest") || subtype.ends_with("+json")
    })
}
