//! A request's body, which streams unless it is small or something must read it first.

use std::error::Error;
use std::io;
use std::mem::take;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{EXPECT, HeaderValue};
use hyper::{HeaderMap, Request, StatusCode};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::cause;
use super::passage::Revocation;
use super::refuse::Fault;

/// How long a server has to answer `Expect: 100-continue`, which is what curl allows.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);
const READ_AHEAD_BYTES: usize = 64 << 10;
/// How long a request waits for its body. Over HTTP/2 it is common for the server to speak first.
const READ_AHEAD_TIME: Duration = Duration::from_millis(50);
const READ_AHEAD_TIME_HTTP2: Duration = Duration::from_millis(5);
const RESET_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RequestBody {
    /// What has been read and not yet sent.
    start: Bytes,
    rest: Option<Incoming>,
    trailers: Option<Box<HeaderMap>>,
    /// hyper tells the client to continue when the body is first read, so that waits for the server's word.
    hold: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    revocation: Option<Revocation>,
    is_http2: bool,
}

impl From<Bytes> for RequestBody {
    fn from(start: Bytes) -> RequestBody {
        let mut body = RequestBody::default();
        body.start = start;
        body
    }
}

/// An HTTP/2 stream is reset when its body is dropped, and curl then discards the answer that came with that.
impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut rest) = self.rest.take().filter(|rest| self.is_http2 && !rest.is_end_stream())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(timeout(RESET_DELAY, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        }
    }
}

impl RequestBody {
    pub fn new(body: Incoming, is_http2: bool) -> RequestBody {
        let rest = Some(body).filter(|body| !body.is_end_stream());
        RequestBody { start: Bytes::new(), rest, trailers: None, hold: None, revocation: None, is_http2 }
    }

    /// Reads a small body that is already on its way. A request that is whole can be sent again, and one that is
    /// malformed is not sent at all.
    pub async fn read_ahead(&mut self) -> Result<(), Fault> {
        let patience = if self.is_http2 { READ_AHEAD_TIME_HTTP2 } else { READ_AHEAD_TIME };
        timeout(patience, self.gather(READ_AHEAD_BYTES)).await.unwrap_or(Ok(()))
    }

    /// The whole body, or `None` if it is longer than `limit`. Trailers are dropped, since no rule saw them.
    pub async fn read(&mut self, limit: usize) -> Result<Option<Bytes>, Fault> {
        self.gather(limit).await?;
        self.trailers = None;
        Ok(self.whole().filter(|bytes| bytes.len() <= limit))
    }

    /// Reads to the end, or until the body is known to be longer than `limit`. Cancelling it loses nothing.
    async fn gather(&mut self, limit: usize) -> Result<(), Fault> {
        while let Some(rest) = &mut self.rest
            && (self.start.len() as u64).saturating_add(rest.size_hint().lower()) <= limit as u64
        {
            let frame = rest.frame().await.transpose().map_err(|error| match is_malformed(&error) {
                true => Fault::malformed_body(),
                false => Fault::abandoned(),
            })?;
            self.rest.take_if(|rest| rest.is_end_stream() || !frame.as_ref().is_some_and(Frame::is_data));
            match frame.map(Frame::into_data) {
                Some(Ok(bytes)) if self.start.is_empty() => self.start = bytes,
                Some(Ok(bytes)) => {
                    let mut start = BytesMut::from(take(&mut self.start));
                    start.extend_from_slice(&bytes);
                    self.start = start.freeze();
                }
                Some(Err(frame)) => self.trailers = frame.into_trailers().ok().map(Box::new),
                None => {}
            }
        }
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.rest.is_none() && self.trailers.is_none()
    }

    pub fn whole(&self) -> Option<Bytes> {
        self.is_whole().then(|| self.start.clone())
    }

    /// Takes the stream, which fails once `revocation` ends.
    pub fn take_until(&mut self, revocation: Revocation) -> RequestBody {
        (self.revocation, self.hold) = (Some(revocation), None);
        take(self)
    }
}

/// Whether the client's chunks could not be parsed, as opposed to its having left.
pub fn is_malformed(error: &hyper::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput};
    cause(error).is_some_and(|error: &io::Error| matches!(error.kind(), InvalidData | InvalidInput))
}

/// An `Expect: 100-continue` that has been passed on.
pub struct Expectation(Arc<(AtomicBool, Notify)>);

impl Expectation {
    /// Holds the body back until the server asks for it, or a second has passed.
    pub fn put_to_server(request: &mut Request<RequestBody>) -> Expectation {
        let shared = Arc::new((AtomicBool::new(false), Notify::new()));
        let (answered, awaited) = (shared.clone(), shared.clone());
        request.headers_mut().insert(EXPECT, HeaderValue::from_static("100-continue"));
        request.body_mut().hold =
            Some(Box::pin(async move { drop(timeout(CONTINUE_TIMEOUT, awaited.1.notified()).await) }));
        hyper::ext::on_informational(request, move |response| {
            if response.status() == StatusCode::CONTINUE {
                answered.0.store(true, Ordering::Relaxed);
                answered.1.notify_one();
            }
        });
        Expectation(shared)
    }

    pub fn is_met(&self) -> bool {
        self.0.0.load(Ordering::Relaxed)
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.revocation.as_mut().is_some_and(|revocation| revocation.as_mut().poll(context).is_ready()) {
            self.revocation = Some(Box::pin(std::future::poll_fn(|_| Poll::Ready(()))));
            return Poll::Ready(Some(Err("the policy no longer allows the request".into())));
        }
        if let Some(hold) = &mut self.hold {
            ready!(hold.as_mut().poll(context));
            self.hold = None;
        }
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(take(&mut self.start)))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(context).map_err(Into::into),
            None => Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty()
            && self.trailers.is_none()
            && self.rest.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(self.is_whole().then_some(0), |rest| rest.size_hint().exact());
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + self.start.len() as u64))
    }
}
