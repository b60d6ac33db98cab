//! The host's proxy variables.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::HeaderValue;
use ipnet::IpNet;
use outgate_policy::{Destination, Host};
use percent_encoding::percent_decode_str;
use url::Url;

#[derive(Default)]
pub struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    /// Each with the one port that it is for, if it names one.
    exceptions: Vec<(Exception, Option<u16>)>,
}

pub(crate) struct Proxy {
    pub at: Destination,
    pub is_tls: bool,
    pub authorization: Option<HeaderValue>,
}

enum Exception {
    Everything,
    /// A name, and all below it.
    Domain(String),
    Range(IpNet),
}

impl Proxies {
    /// `variable` reads the environment. No error shows a value, which may hold a password.
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Result<Proxies, String> {
        let find = |name: &str| {
            let set = [name.to_lowercase(), name.to_owned()]
                .into_iter()
                .filter_map(|name| Some((variable(&name)?, name)));
            set.map(|(value, name)| (value.trim().to_owned(), name)).find(|(value, _)| !value.is_empty())
        };
        let proxy = |name| {
            let parse = |(value, name): (String, String)| {
                Proxy::parse(&value).ok_or_else(|| {
                    format!("${name} is not a proxy that outgate can use. Write http://[USER:PASSWORD@]HOST:PORT or https://…, with special characters percent-encoded, or unset it")
                })
            };
            find(name).map(parse).transpose()
        };
        let exceptions = find("NO_PROXY").unwrap_or_default().0;
        let exceptions = exceptions.split([',', ' ']).filter_map(Exception::parse).collect();
        Ok(Proxies { http: proxy("HTTP_PROXY")?, https: proxy("HTTPS_PROXY")?, exceptions })
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// The proxy that listens on one of these ports of this machine's loopback.
    pub fn on_loopback(&self, ports: &[u16]) -> Option<&Destination> {
        self.places().find(|at| at.host.is_local() && ports.contains(&at.port))
    }

    /// Where they listen.
    pub fn places(&self) -> impl Iterator<Item = &Destination> {
        self.all().map(|proxy| &proxy.at)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Proxy> {
        self.https.iter().chain(&self.http)
    }

    /// Only the port says which protocol a connection will speak.
    pub(crate) fn for_connection(&self, to: &Destination, ip: Option<IpAddr>) -> Option<&Proxy> {
        let proxy = match to.port {
            80 => self.http.as_ref(),
            443 => self.https.as_ref(),
            _ => self.all().next(),
        };
        let applies = |(exception, port): &(Exception, Option<u16>)| {
            port.is_none_or(|port| port == to.port) && exception.covers(&to.host, ip)
        };
        proxy.filter(|_| !self.exceptions.iter().any(applies))
    }

    pub(crate) fn for_plain_http(&self, port: u16) -> Option<&Proxy> {
        self.http.as_ref().filter(|_| port != 443)
    }
}

impl Proxy {
    fn parse(text: &str) -> Option<Proxy> {
        let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") })
            .ok()?;
        let is_tls = ["http", "https"].iter().position(|scheme| *scheme == url.scheme())? == 1;
        // A `/`, `?` or `#` in the password would have made the user's name the host.
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            return None;
        }
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic =
            format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&credentials).collect::<Vec<_>>()));
        let mut authorization = HeaderValue::try_from(basic).ok()?;
        authorization.set_sensitive(true);
        Some(Proxy {
            at: Destination { host: url.host_str()?.parse().ok()?, port: url.port_or_known_default()? },
            is_tls,
            authorization: (credentials != ":").then_some(authorization),
        })
    }
}

impl Exception {
    /// Like other programs, it passes over what it cannot read.
    fn parse(text: &str) -> Option<(Exception, Option<u16>)> {
        match text {
            "*" => return Some((Exception::Everything, None)),
            _ if text.contains('/') => return Some((Exception::Range(text.parse().ok()?), None)),
            _ => {}
        }
        let text = text.trim_start_matches('*').trim_start_matches('.');
        let (host, port) = match Destination::parse(text, None) {
            Ok(to) => (to.host, Some(to.port)),
            Err(_) => (text.parse().ok()?, None),
        };
        Some(match host {
            Host::Ip(ip) => (Exception::Range(ip.into()), port),
            Host::Name(name) => (Exception::Domain(name.as_str().into()), port),
        })
    }

    fn covers(&self, host: &Host, ip: Option<IpAddr>) -> bool {
        match (self, host) {
            (Exception::Everything, _) => true,
            (Exception::Range(range), _) => ip.is_some_and(|ip| range.contains(&ip)),
            (Exception::Domain(domain), Host::Name(name)) => {
                name.as_str().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            (Exception::Domain(_), Host::Ip(_)) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(pairs: &[(&str, &str)]) -> Result<Proxies, String> {
        Proxies::from_environment(|name| {
            pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn exceptions_are_read_as_people_write_them() {
        let list = "localhost, .Corp.example,*.b.example c.example:8443,10.1.0.0/16,[fd00::1],::2,??";
        let proxies = proxies(&[("https_proxy", "u:p%40@proxy:3128"), ("NO_PROXY", list)]).unwrap();
        let is_direct = |to: &str, ip: &str| {
            proxies.for_connection(&Destination::parse(to, Some(443)).unwrap(), ip.parse().ok()).is_none()
        };
        for (to, ip) in [
            ("corp.example", ""),
            ("a.corp.example", ""),
            ("a.b.example", ""),
            ("c.example:8443", ""),
            ("x.example", "10.1.2.3"),
            ("[fd00::1]", "fd00::1"),
            ("x.example:80", ""),
        ] {
            assert!(is_direct(to, ip), "{to}");
        }
        for (to, ip) in [("notcorp.example", ""), ("c.example", ""), ("x.example:22", "10.2.0.1")] {
            assert!(!is_direct(to, ip), "{to}");
        }
        assert_eq!(proxies.https.unwrap().authorization.unwrap(), "Basic dTpwQA==");
    }

    #[test]
    fn an_unusable_proxy_is_an_error_that_hides_the_password() {
        for value in ["socks5://u:hunter2@proxy:1080", "http://u:1/hunter2@proxy", "http://u:hunter2@"] {
            let error = proxies(&[("HTTPS_PROXY", value)]).err().unwrap();
            assert!(error.contains("$HTTPS_PROXY") && !error.contains("hunter2"));
        }
    }
}
