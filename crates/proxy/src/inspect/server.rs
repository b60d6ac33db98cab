//! The side that faces the client.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use super::cork::Corked;
use super::exchange::{Answer, exchange};
use super::streams::{HeadTap, Tapped, linger};
use super::{CONNECTION_WINDOW, Connection, MAX_FRAME_BYTES, MAX_HEAD_BYTES, MAX_STREAMS, STREAM_WINDOW};
use crate::Gate;

/// How long an idle connection stays once the gate drains, in case a request is on its way.
const DRAIN_GRACE: Duration = Duration::from_secs(1);

pub(super) async fn serve(
    connection: Arc<Connection>,
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
) {
    let (gate, judged) = (connection.gate.clone(), connection.judged.clone());
    let on_malformed = |error: &hyper::Error| {
        gate.refuse(
            &judged,
            &format!("malformed HTTP request: {error}"),
            "Send well-formed HTTP/1.1 or HTTP/2.",
        );
    };
    if !is_http2 {
        let answer = move |request, has_two_lengths| exchange(connection.clone(), request, has_two_lengths);
        return serve_http1(&gate, client, answer, on_malformed).await;
    }
    let mut server = http2::Builder::new(TokioExecutor::new());
    server
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32);
    server
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME_BYTES);
    server.timer(TokioTimer::new()).keep_alive_interval(gate.patience);
    let service = service_fn(move |request| exchange(connection.clone(), request, false));
    let served = Corked::around(client, async |client| {
        let serving = pin!(server.serve_connection(TokioIo::new(client), service));
        until_drained(&gate, serving, |serving| serving.graceful_shutdown()).await
    });
    served.await.and_then(Result::err).filter(hyper::Error::is_parse).inspect(on_malformed);
}

/// `answer` is also told whether the request had both a length and chunks.
pub(super) async fn serve_http1<F: Future<Output = Answer> + Send + 'static>(
    gate: &Arc<Gate>,
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    answer: impl Fn(Request<Incoming>, bool) -> F + Send + 'static,
    on_malformed: impl Fn(&hyper::Error),
) {
    let (tap, shared) = (HeadTap::default(), gate.clone());
    let client = TokioIo::new(Tapped { stream: client, tap: tap.clone() });
    let service = service_fn(move |request: Request<Incoming>| {
        let has_two_lengths = tap.has_two_lengths(request.headers());
        let (answering, is_last) = (answer(request, has_two_lengths), *shared.is_draining.borrow());
        async move {
            let mut response = answering.await?;
            if is_last && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, h2::Error>(response)
        }
    });
    let mut server = http1::Builder::new();
    server
        .auto_date_header(false)
        .preserve_header_case(true)
        .title_case_headers(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .max_header_size(MAX_HEAD_BYTES);
    server.timer(TokioTimer::new()).header_read_timeout(gate.patience);
    let mut serving = server.serve_connection(client, service).with_upgrades();
    let error =
        until_drained(gate, Pin::new(&mut serving), |serving| serving.graceful_shutdown()).await.err();
    error.iter().filter(|error| error.is_parse()).for_each(on_malformed);
    let has_answered = error.as_ref().is_none_or(hyper::Error::is_parse);
    let unread = serving.into_parts().filter(|_| has_answered).map(|parts| parts.io.into_inner().stream);
    if let Some(client) = unread {
        linger(client).await;
    }
}

async fn until_drained<S: Future>(
    gate: &Gate,
    mut serving: Pin<&mut S>,
    shut_down: impl FnOnce(Pin<&mut S>),
) -> S::Output {
    let drained = async {
        let _ = gate.is_draining.subscribe().wait_for(|is_draining| *is_draining).await;
        tokio::time::sleep(DRAIN_GRACE).await;
    };
    tokio::select! {
        biased;
        served = serving.as_mut() => return served,
        () = drained => shut_down(serving.as_mut()),
    }
    serving.await
}
