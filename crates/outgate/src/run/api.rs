//! Serves the agent's API on a connection to `http://policy.local`.

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use outgate_advisor::{Api, MAX_BODY_BYTES};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub const PORT: u16 = 80;
/// How many connections are served at once. Further ones wait.
pub const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn serve(api: &Api<'_>, client: TcpStream) {
    let service = service_fn(async |request| Ok::<_, Infallible>(respond(api, request).await));
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_header_size(MAX_HEAD_BYTES);
    let _ = server.serve_connection(TokioIo::new(client), service).await;
}

async fn respond(api: &Api<'_>, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let (head, body) = request.into_parts();
    let body = timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    let (method, path, query) = (head.method.as_str(), head.uri.path(), head.uri.query().unwrap_or_default());
    let (status, json) = match body {
        Ok(Ok(body)) => api.handle(method, path, query, &body.to_bytes()).await,
        _ => Api::error(400, "invalid_proposal", "the body is unfinished, or larger than 64 KiB"),
    };
    let mut response = Response::new(Full::from(json.to_string() + "\n"));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
