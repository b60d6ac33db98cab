//! Asks an upstream proxy for a tunnel.

use std::io::{self, ErrorKind};
use std::time::Duration;

use outgate_policy::{Host, Permit, Target};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::plain::RENAMED;
use super::settings::Proxy;
use super::{Forwarding, Opened};
use crate::Gate;
use crate::dial::dial;
use crate::head::{consume, peek_head};

/// The proxy has its own server to wait for.
const TIMEOUT: Duration = Duration::from_secs(40);

impl Gate {
    /// An error of kind `HostUnreachable` means that the proxy works, and could not reach this address.
    pub(super) async fn through(
        &self,
        proxy: &Proxy,
        permit: &Permit,
        target: &Target,
    ) -> io::Result<Opened> {
        let (to, at) = (permit.destination(), &proxy.at);
        let authority = if target.is_unresolved() { to.to_string() } else { target.address().to_string() };
        let is_renamed = !target.is_unresolved() && matches!(to.host, Host::Name(_));
        let plain = self.egress.proxies.for_plain_http(to.port);
        if !self.egress.plain.was_refused(&authority) {
            match using(proxy, self.ask_for_tunnel(proxy, &authority)).await? {
                (200..300, stream) => return Ok((stream, None)),
                (407, _) => {
                    let text = format!(
                        "the upstream proxy {at} wants other credentials (407). Put them in its URL; outgate speaks Basic authentication"
                    );
                    return Err(io::Error::new(ErrorKind::ConnectionRefused, text));
                }
                // Many proxies open tunnels to port 443 only.
                (400 | 403 | 405 | 501, _) if plain.is_some() => self.egress.plain.note_refusal(&authority),
                (status, _) => {
                    let advice = if is_renamed && status < 500 {
                        ". If it takes only names, see --proxy-resolves"
                    } else {
                        ""
                    };
                    let text = format!(
                        "the upstream proxy {at} answered {status} to a tunnel to {authority}{advice}"
                    );
                    return Err(io::Error::new(ErrorKind::HostUnreachable, text));
                }
            }
        }
        if is_renamed && (permit.is_inspected() || self.inspector.secrets.bound(to)) {
            let text = format!(
                "{RENAMED}, so the rules and secrets for {to} could apply to another site. Use port 443, or see --proxy-resolves"
            );
            return Err(io::Error::new(ErrorKind::ConnectionRefused, text));
        }
        let plain = plain.unwrap_or(proxy);
        let stream = using(plain, self.dial_proxy(plain)).await?;
        Ok((stream, Some(Forwarding { authority, authorization: plain.authorization.clone(), is_renamed })))
    }

    async fn ask_for_tunnel(&self, proxy: &Proxy, authority: &str) -> io::Result<(u16, TcpStream)> {
        let mut stream = self.dial_proxy(proxy).await?;
        let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n").into_bytes();
        request.extend(
            proxy
                .authorization
                .iter()
                .flat_map(|value| [b"Proxy-Authorization: ", value.as_bytes(), b"\r\n"].concat()),
        );
        stream.write_all(&[&request[..], b"\r\n"].concat()).await?;
        loop {
            // What follows the last head is the server's.
            let head = peek_head(&stream).await?;
            consume(&stream, head.len())?;
            // With no room for headers, parsing stops after the status line.
            let mut response = httparse::Response::new(&mut []);
            let _ = response.parse(&head);
            match response.code.ok_or_else(|| io::Error::other("its answer is not HTTP"))? {
                100..200 => tokio::task::yield_now().await,
                status => return Ok((status, stream)),
            }
        }
    }

    async fn dial_proxy(&self, proxy: &Proxy) -> io::Result<TcpStream> {
        let addresses: Vec<_> =
            self.resolver.of_proxy(&proxy.at).await?.iter().map(|&ip| (ip, proxy.at.port).into()).collect();
        let stream = dial(&addresses).await.1?;
        if proxy.is_tls { self.bridge(stream, &proxy.at.host).await } else { Ok(stream) }
    }
}

/// Limits the time of a step, and names the proxy in its errors.
async fn using<T>(proxy: &Proxy, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let result = timeout(TIMEOUT, step).await.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()));
    result.map_err(|error| {
        let text = format!("could not use the upstream proxy {}: {error}", proxy.at);
        io::Error::new(ErrorKind::ConnectionRefused, text)
    })
}
