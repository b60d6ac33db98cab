//! Asks an upstream proxy for a tunnel.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use outgate_policy::Destination;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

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
        to: &Destination,
        authority: String,
    ) -> io::Result<Opened> {
        let (plain, at) = (self.egress.proxies.for_plain_http(to.port), &proxy.at);
        if plain.is_none() || to.port != 80 || !proxy.refuses_port_80.load(Relaxed) {
            let asked = timeout(TIMEOUT, self.ask_for_tunnel(proxy, &authority))
                .await
                .unwrap_or_else(|late| Err(late.into()));
            match asked.map_err(|error| unusable(proxy, &error))? {
                (200..300, stream) => return Ok((stream, None)),
                (407, _) => {
                    let text = format!(
                        "the upstream proxy {at} wants other credentials (407). Put them in its URL; outgate speaks Basic authentication"
                    );
                    return Err(io::Error::new(ErrorKind::ConnectionRefused, text));
                }
                // Many proxies open tunnels to port 443 only.
                (400 | 403 | 405 | 501, _) if plain.is_some() => {
                    proxy.refuses_port_80.fetch_or(to.port == 80, Relaxed);
                }
                (status, _) => {
                    let is_address = authority.parse::<SocketAddr>().is_ok()
                        && authority != to.to_string()
                        && status < 500;
                    let advice =
                        if is_address { ". If it takes only names, see --proxy-resolves" } else { "" };
                    let text = format!(
                        "the upstream proxy {at} answered {status} to a tunnel to {authority}{advice}"
                    );
                    return Err(io::Error::new(ErrorKind::HostUnreachable, text));
                }
            }
        }
        let plain = plain.unwrap_or(proxy);
        let stream = self.dial_proxy(plain).await.map_err(|error| unusable(plain, &error))?;
        Ok((stream, Some(Forwarding { authority, authorization: plain.authorization.clone() })))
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
        // What follows the head is the server's.
        let head = peek_head(&stream).await?;
        consume(&stream, head.len())?;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let status = response.parse(&head).ok().and(response.code);
        Ok((status.ok_or_else(|| io::Error::other("its answer is not HTTP"))?, stream))
    }

    async fn dial_proxy(&self, proxy: &Proxy) -> io::Result<TcpStream> {
        let addresses: Vec<_> =
            self.resolver.of_proxy(&proxy.at).await?.iter().map(|&ip| (ip, proxy.at.port).into()).collect();
        let stream = dial(&addresses).await.1?;
        if proxy.is_tls { self.bridge(stream, &proxy.at.host).await } else { Ok(stream) }
    }
}

fn unusable(proxy: &Proxy, error: &io::Error) -> io::Error {
    io::Error::new(
        ErrorKind::ConnectionRefused,
        format!("could not use the upstream proxy {}: {error}", proxy.at),
    )
}
