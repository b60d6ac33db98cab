//! The parts of a request, spelt as AWS spells them before it checks a signature.

use std::collections::BTreeMap;

use http::HeaderMap;

use super::SigningError;
use crate::encode::{percent, unpercent};

/// S3 keeps empty and dot segments and encodes once. Other services drop them and encode what was sent again.
pub fn path(path: &str, is_s3: bool) -> String {
    if is_s3 {
        return path.split('/').map(recode).collect::<Vec<_>>().join("/");
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    if path.ends_with('/') {
        segments.push("");
    }
    format!("/{}", percent(segments.join("/").as_bytes(), b"/"))
}

pub fn query(query: &str) -> Result<String, SigningError> {
    let query = query.replace('+', " ");
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| [name, value].map(recode)).collect();
    if pairs.iter().any(|[name, _]| name.eq_ignore_ascii_case("x-amz-signature")) {
        return Err(SigningError::Presigned);
    }
    pairs.sort();
    Ok(pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&"))
}

/// The signed headers as lines, and their names. They are those that AWS requires to be signed, which
/// no HTTP library changes on the way.
pub fn headers(headers: &HeaderMap, host: &str) -> (Vec<u8>, String) {
    let mut signed = BTreeMap::from([("host", vec![Vec::from(host)])]);
    for (name, value) in headers {
        let name = name.as_str();
        if name.starts_with("x-amz") && name != "x-amzn-trace-id"
            || matches!(name, "content-md5" | "content-type")
        {
            let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            signed.entry(name).or_default().push(words.collect::<Vec<_>>().join(&b' '));
        }
    }
    let line =
        |(name, values): (&&str, &Vec<Vec<u8>>)| [name.as_bytes(), b":", &values.join(&b','), b"\n"].concat();
    (signed.iter().flat_map(line).collect(), signed.into_keys().collect::<Vec<_>>().join(";"))
}

fn recode(text: &str) -> String {
    percent(&unpercent(text), b"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths() {
        assert_eq!(path("/a%20b//./c=%3d%2F/", true), "/a%20b//./c%3D%3D%2F/");
        assert_eq!(path("/a%20b//./c=%3d%2F/", false), "/a%2520b/c%3D%253d%252F/");
    }

    #[test]
    fn queries() {
        assert_eq!(query("b=%7e+/&a-b=%&&a=2&a=1=&c").unwrap(), "a=1%3D&a=2&a-b=%25&b=~%20%2F&c=");
        assert_eq!(query("X-Amz-Signature=0"), Err(SigningError::Presigned));
    }
}
