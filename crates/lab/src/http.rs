//! HTTP/1.1 servers, in clear or over TLS, that record each request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustls::StreamOwned;
use rustls::server::Acceptor;

use crate::server::RequestLog;
use crate::{Identity, Lab, Server, lock};

/// A request as a server read it. A body is read only if `Content-Length` announces it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The request target as sent, with its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The name in the client's TLS hello.
    pub server_name: Option<String>,
}

/// What a handler answers.
pub struct Response {
    pub status: u16,
    pub content_type: Option<&'static str>,
    pub body: Vec<u8>,
}

impl Request {
    /// The value of the first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn read(stream: &mut impl BufRead, server_name: Option<String>) -> io::Result<Option<Self>> {
        let mut lines = stream.lines();
        let Some(first) = lines.next().transpose()? else { return Ok(None) };
        let [method, path, _version] = first.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut headers = Vec::new();
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            headers.push((name.into(), value.trim().into()));
        }
        let mut request =
            Self { method: method.into(), path: path.into(), headers, body: Vec::new(), server_name };
        let length = request.header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
        stream.take(length).read_to_end(&mut request.body)?;
        Ok(Some(request))
    }
}

impl Response {
    /// Status 200 with this body.
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, content_type: None, body: body.into() }
    }

    /// Status 404 with no body.
    pub fn not_found() -> Self {
        Self { status: 404, ..Self::ok("") }
    }

    /// Status 200 with this JSON.
    pub fn json(body: impl ToString) -> Self {
        Self { content_type: Some("application/json"), ..Self::ok(body.to_string()) }
    }
}

/// HTTP servers, on the side that [`Lab::listen`] chooses for `address`.
impl Lab {
    /// Answers every request with `hello from ADDRESS` and a newline.
    #[track_caller]
    pub fn http(&self, address: &str) -> Server {
        self.http_with(address, hello(address))
    }

    /// Like [`Lab::http`] over TLS, with a valid certificate for whatever name the client asks for.
    #[track_caller]
    pub fn https(&self, address: &str) -> Server {
        self.https_with(address, hello(address))
    }

    /// Answers requests with `handler`.
    #[track_caller]
    pub fn http_with(
        &self,
        address: &str,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Server {
        let site = Site::new(handler);
        self.serve(self.listen(address).into(), site.log.clone(), move |stream: TcpStream| {
            site.talk(stream, None)
        })
    }

    /// Like [`Lab::http_with`] over TLS.
    #[track_caller]
    pub fn https_with(
        &self,
        address: &str,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Server {
        let ca = self.ca.clone();
        self.https_site(address, Site::new(handler), move |name| ca.issue(name))
    }

    /// Like [`Lab::https`], with the certificate that `identity` gives for the name that the client asks for.
    #[track_caller]
    pub fn https_as(
        &self,
        address: &str,
        identity: impl Fn(&str) -> Identity + Send + Sync + 'static,
    ) -> Server {
        self.https_site(address, Site::new(hello(address)), identity)
    }

    #[track_caller]
    fn https_site(
        &self,
        address: &str,
        site: Site<impl Fn(&Request) -> Response + Send + Sync + 'static>,
        identity: impl Fn(&str) -> Identity + Send + Sync + 'static,
    ) -> Server {
        self.serve(self.listen(address).into(), site.log.clone(), move |stream| {
            site.talk_tls(stream, &identity)
        })
    }

    /// Like [`Lab::http_with`] on a Unix socket, placed as by [`Lab::unix`].
    #[track_caller]
    pub fn unix_http_with(
        &self,
        path: impl AsRef<Path>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Server {
        let site = Site::new(handler);
        self.serve(self.listen_unix(path.as_ref()), site.log.clone(), move |stream: UnixStream| {
            site.talk(stream, None)
        })
    }
}

fn hello(address: &str) -> impl Fn(&Request) -> Response + use<> {
    let greeting = format!("hello from {address}\n");
    move |_| Response::ok(greeting.as_str())
}

struct Site<H> {
    handler: H,
    log: RequestLog,
}

impl<H: Fn(&Request) -> Response> Site<H> {
    fn new(handler: H) -> Self {
        Self { handler, log: RequestLog::default() }
    }

    fn talk(&self, stream: impl Read + Write, server_name: Option<String>) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while let Some(request) = Request::read(&mut stream, server_name.clone())? {
            lock(&self.log).push(request.clone());
            let Response { status, content_type, body } = (self.handler)(&request);
            let kind = content_type.map(|kind| format!("Content-Type: {kind}\r\n")).unwrap_or_default();
            let mut reply =
                format!("HTTP/1.1 {status} Lab\r\n{kind}Content-Length: {}\r\n\r\n", body.len()).into_bytes();
            if request.method != "HEAD" {
                reply.extend(body);
            }
            stream.get_mut().write_all(&reply)?;
            stream.get_mut().flush()?;
            if request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")) {
                break;
            }
        }
        Ok(())
    }

    fn talk_tls(&self, mut stream: TcpStream, identity: impl Fn(&str) -> Identity) -> io::Result<()> {
        let mut acceptor = Acceptor::default();
        let hello = loop {
            if acceptor.read_tls(&mut stream)? == 0 {
                return Ok(());
            }
            if let Some(hello) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                break hello;
            }
        };
        let server_name = hello.client_hello().server_name().map(String::from);
        let identity = identity(&server_name.clone().unwrap_or(stream.local_addr()?.ip().to_string()));
        let config = identity.server_config().map_err(io::Error::other)?;
        let connection = hello.into_connection(config).map_err(|(error, _)| io::Error::other(error))?;
        let mut tls = StreamOwned::new(connection, stream);
        self.talk(&mut tls, server_name)?;
        tls.conn.send_close_notify();
        tls.flush()
    }
}
