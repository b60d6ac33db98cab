//! The request that a user describes, as the proxy would hand it to the policy.

use anyhow::{Result, anyhow};
use hyper::HeaderMap;
use outgate_policy::{Destination, Sample};

/// Where a URL leads.
pub fn url_destination(url: &str) -> Result<Destination> {
    anyhow::ensure!(url.contains("://"), "it has no scheme");
    let url = url::Url::parse(url)?;
    let port = url.port_or_known_default().or((url.scheme() == "ssh").then_some(22));
    let port = port.ok_or_else(|| anyhow!("the scheme {} has no usual port, so give one", url.scheme()))?;
    Ok(Destination::parse(&format!("{}:{port}", url.host_str().unwrap_or_default()), None)?)
}

/// The request that a user describes. The method defaults to GET, or to POST with a body.
pub fn sample(url: Option<&str>, method: Option<&str>, body: Option<&str>) -> Sample {
    let url = url.and_then(|url| url.split_once("://"));
    // The path as it was written, since its spelling is part of what is judged.
    let target = url
        .and_then(|(_, rest)| rest.split('#').next())
        .and_then(|rest| Some(&rest[rest.find(['/', '?'])?..]));
    let target = format!("/{}", target.map_or("", |target| target.strip_prefix('/').unwrap_or(target)));
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let websocket = url.is_some_and(|(scheme, _)| ["ws", "wss"].contains(&&*scheme.to_lowercase()));
    Sample { body: body.map(String::from), websocket, ..Sample::new(&method, &target) }
}

/// Takes out the headers that end at outgate. An upgrade to WebSocket makes the sample one, and the flag tells of
/// an upgrade to anything else.
pub fn received(sample: &Sample) -> (Sample, bool) {
    let mut headers: HeaderMap = sample.headers.iter().cloned().collect();
    let upgrade = outgate_proxy::upgrade(&headers);
    outgate_proxy::remove_hop_by_hop(&mut headers);
    let mut sample = sample.clone();
    sample.headers.retain(|(name, _)| headers.contains_key(name));
    sample.websocket |=
        upgrade.as_ref().is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let is_opaque = upgrade.is_some() && !sample.websocket;
    (sample, is_opaque)
}
