//! Health, readiness, Prometheus metrics and the CA's certificate. None of it is secret.

use std::convert::Infallible;
use std::fmt::Write as _;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::listen::Server;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn serve(listener: TcpListener, server: Arc<Server>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let (client, server) = (outgate_proxy::accept(&listener).await.0, server.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(respond(&server, request.uri().path())))
            });
            let _ = tokio::time::timeout(
                PATIENCE,
                http1::Builder::new()
                    .keep_alive(false)
                    .max_header_size(MAX_HEAD_BYTES)
                    .serve_connection(TokioIo::new(client), service),
            )
            .await;
            drop(place);
        });
    }
}

fn respond(server: &Server, path: &str) -> Response<Full<Bytes>> {
    let (status, text) = match path {
        "/readyz" if server.is_draining.load(Relaxed) => {
            (StatusCode::SERVICE_UNAVAILABLE, "draining\n".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        "/metrics" => (StatusCode::OK, metrics(server)),
        "/ca.pem" => (StatusCode::OK, server.ca.clone()),
        _ => (StatusCode::NOT_FOUND, "the paths are /healthz, /readyz, /metrics and /ca.pem\n".into()),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}

/// No label holds anything that a client chooses, so the number of series is fixed.
fn metrics(server: &Server) -> String {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, series: Vec<(String, u64)>| {
        let _ = writeln!(text, "# HELP outgate_{name} {help}\n# TYPE outgate_{name} {kind}");
        series.iter().for_each(|(labels, value)| _ = writeln!(text, "outgate_{name}{labels} {value}"));
    };
    let alone = |value: u64| vec![(String::new(), value)];
    let decisions = server
        .audit
        .totals()
        .map(|(action, engine, count)| (format!("{{action=\"{action}\",engine=\"{engine}\"}}"), count));
    family("decisions_total", "counter", "Connections and requests that were judged.", decisions.collect());
    let reasons = ["unauthenticated", "malformed", "slow", "busy"].iter().zip(&server.turned_away);
    let reasons = reasons.map(|(reason, count)| (format!("{{reason=\"{reason}\"}}"), count.load(Relaxed)));
    family(
        "connections_turned_away_total",
        "counter",
        "Connections that got no further than their first request's head.",
        reasons.collect(),
    );
    family(
        "connections_open",
        "gauge",
        "Client connections that are open.",
        alone(server.open_connections() as u64),
    );
    let stale = server.clients.all.iter().filter(|client| client.policy.is_stale()).count();
    family("policies_stale", "gauge", "Clients whose latest policy files did not load.", alone(stale as u64));
    family(
        "log_records_lost_total",
        "counter",
        "Records that could not be written to the log.",
        alone(server.audit.lost()),
    );
    family(
        "draining",
        "gauge",
        "1 once the proxy has been told to stop.",
        alone(server.is_draining.load(Relaxed).into()),
    );
    text
}
