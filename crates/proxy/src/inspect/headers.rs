//! Brings a message's head into the one form that is both judged and sent.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::{Authority, PathAndQuery, Scheme};
use hyper::{Method, Uri, Version};
use outgate_policy::{Destination, Host};

use super::refuse::Fault;
use crate::egress::Forwarding;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
    "http2-settings",
];
const TRAILERS: HeaderValue = HeaderValue::from_static("trailers");

/// What was taken out of a request's head, to be put back as the next hop needs it.
pub struct Framing {
    pub authority: Authority,
    pub upgrade: Option<HeaderValue>,
    pub expects_continue: bool,
    takes_trailers: bool,
}

impl Framing {
    pub fn is_websocket(&self) -> bool {
        self.upgrade.as_ref().is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
    }
}

/// Refuses a request that two servers could read differently, or that is meant for another host.
pub fn normalise(
    head: &mut Parts,
    to: &Destination,
    has_body: bool,
    has_two_lengths: bool,
) -> Result<Framing, Fault> {
    if head.method == Method::CONNECT {
        return Err(Fault::invalid("CONNECT would open a tunnel that cannot be inspected"));
    }
    if has_two_lengths {
        return Err(Fault::invalid("the request has both Content-Length and Transfer-Encoding"));
    }
    if head.headers.get_all(header::CONTENT_LENGTH).iter().nth(1).is_some() {
        return Err(Fault::invalid("the request has more than one Content-Length"));
    }
    if head.headers.contains_key(header::TRANSFER_ENCODING)
        && !tokens(&head.headers, &header::TRANSFER_ENCODING).map(str::to_ascii_lowercase).eq(["chunked"])
    {
        return Err(Fault::invalid("the request has a Transfer-Encoding other than chunked"));
    }
    let has =
        |name, token: &str| tokens(&head.headers, name).any(|listed| listed.eq_ignore_ascii_case(token));
    let framing = Framing {
        authority: authority(head, to)?,
        upgrade: upgrade(&head.headers).filter(|_| head.version == Version::HTTP_11),
        expects_continue: has(&header::EXPECT, "100-continue"),
        takes_trailers: has(&header::TE, "trailers"),
    };
    // Rules read no body in an upgrade, and a server that ignores the upgrade would act on one.
    if framing.is_websocket() && (head.method != Method::GET || has_body) {
        return Err(Fault::invalid("a WebSocket upgrade must be a GET with no body"));
    }
    remove_hop_by_hop(&mut head.headers);
    if framing.expects_continue {
        head.headers.remove(header::EXPECT);
    }
    // HTTP/2 may split the cookies, and HTTP/1.1 may not.
    if head.version == Version::HTTP_2 && head.headers.get_all(header::COOKIE).iter().nth(1).is_some() {
        let cookies: Vec<_> =
            head.headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
            .map_err(|_| Fault::invalid("a cookie is malformed"))?;
        head.headers.insert(header::COOKIE, joined);
    }
    Ok(framing)
}

/// The protocol that a request asks to switch to, but for those that would go on to carry unjudged requests.
pub fn upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let carries_http = |protocol: &str| {
        ["h2", "http", "tls"].iter().any(|start| protocol.to_ascii_lowercase().starts_with(start))
    };
    let protocol = tokens(headers, &header::UPGRADE).find(|protocol| !carries_http(protocol))?;
    let is_asked = tokens(headers, &header::CONNECTION).any(|token| token.eq_ignore_ascii_case("upgrade"));
    protocol.parse().ok().filter(|_| is_asked)
}

fn authority(head: &Parts, to: &Destination) -> Result<Authority, Fault> {
    let mut hosts =
        head.headers.get_all(header::HOST).iter().map(|host| Authority::try_from(host.as_bytes()));
    let (host, None) =
        (hosts.next().transpose().map_err(|_| Fault::invalid("the Host header is malformed"))?, hosts.next())
    else {
        return Err(Fault::invalid("the request has more than one Host header"));
    };
    for named in head.uri.authority().into_iter().chain(&host) {
        let is_host = match &to.host {
            Host::Name(name) if named.host().eq_ignore_ascii_case(name.as_str()) => true,
            host => named.host().parse::<Host>().is_ok_and(|named| named == *host),
        };
        let is_port = named.as_str().strip_prefix(named.host()).is_some_and(str::is_empty)
            || named.port_u16() == Some(to.port);
        if !is_host || !is_port || named.as_str().contains('@') {
            return Err(Fault::foreign_authority(named.as_str(), to));
        }
    }
    head.uri
        .authority()
        .cloned()
        .or(host)
        .or_else(|| to.to_string().parse().ok())
        .ok_or_else(|| Fault::invalid("the request has no Host"))
}

/// Writes the parts of the head that depend on the server's version.
pub fn address(head: &mut Parts, framing: &Framing, is_tls: bool, is_http2: bool) -> Result<(), Fault> {
    let unsendable = |_| Fault::invalid("the request's target cannot be sent");
    if framing.takes_trailers {
        head.headers.insert(header::TE, TRAILERS);
    }
    if is_http2 {
        let target = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let uri = Uri::builder().scheme(if is_tls { Scheme::HTTPS } else { Scheme::HTTP });
        head.uri =
            uri.authority(framing.authority.clone()).path_and_query(target).build().map_err(unsendable)?;
        head.version = Version::HTTP_2;
        head.headers.remove(header::HOST);
        return Ok(());
    }
    head.version = Version::HTTP_11;
    if head.headers.get(header::HOST).is_none_or(|host| host != framing.authority.as_str()) {
        head.headers.insert(
            header::HOST,
            framing.authority.as_str().parse().map_err(|_| Fault::invalid("the Host is malformed"))?,
        );
    }
    if let Some(protocol) = &framing.upgrade {
        set_upgrade(&mut head.headers, protocol.clone());
    }
    Ok(())
}

/// Writes the whole URL and the credentials, for an upstream proxy that gives no tunnel.
pub fn address_to_proxy(head: &mut Parts, forwarding: &Forwarding) -> Result<(), Fault> {
    if head.method.as_str().eq_ignore_ascii_case("TRACE") || head.headers.contains_key(header::MAX_FORWARDS) {
        return Err(Fault::denied(
            "the upstream proxy would answer this request itself",
            "Send it without TRACE and Max-Forwards.",
        ));
    }
    // The program would go on to write to the proxy itself.
    if head.headers.contains_key(header::UPGRADE) {
        return Err(Fault::upstream("the upstream proxy gives no tunnel, which an upgrade needs"));
    }
    let target = head
        .uri
        .path_and_query()
        .filter(|target| target.as_str().starts_with('/') && head.version == Version::HTTP_11);
    let url = target.and_then(|target| format!("http://{}{target}", forwarding.authority).parse().ok());
    head.uri = url
        .ok_or_else(|| Fault::upstream("the upstream proxy gives no tunnel, and cannot take this request"))?;
    head.headers.extend(
        forwarding.authorization.clone().map(|credentials| (header::PROXY_AUTHORIZATION, credentials)),
    );
    Ok(())
}

pub fn is_proxys_own<B>(response: &hyper::Response<B>) -> bool {
    response.status() == hyper::StatusCode::PROXY_AUTHENTICATION_REQUIRED
        || response.headers().contains_key("x-squid-error")
        || response.status().as_u16() >= 400
            && tokens(response.headers(), &header::SERVER).any(|server| server.starts_with("squid"))
}

pub fn set_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // Dropping the length would change where the body ends.
    let named = tokens(headers, &header::CONNECTION).filter_map(|name| name.parse::<HeaderName>().ok());
    let standard = headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str())).cloned();
    for name in named.chain(standard).filter(|name| name != header::CONTENT_LENGTH).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// The items of a comma-separated header. One that is not text counts as an unknown item.
pub fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or("?"));
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|token| !token.is_empty())
}

pub fn has_type(headers: &HeaderMap, start: &str) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..start.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(start.as_bytes()))
}

/// gRPC with binary messages. Its text variant for browsers is not framed on the wire.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    has_type(headers, "application/grpc") && !has_type(headers, "application/grpc-web-text")
}
