//! A request's body, which streams unless something must read it first.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

use super::refuse::Fault;

/// How long a server has to answer `Expect: 100-continue`, which is what curl allows.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

pub enum RequestBody {
    Whole(Bytes),
    Stream(Incoming),
    /// hyper tells the client to continue when the body is first read, so that waits for the server's word.
    Held(Incoming, Pin<Box<dyn Future<Output = ()> + Send + Sync>>),
}

impl Default for RequestBody {
    fn default() -> RequestBody {
        RequestBody::Whole(Bytes::new())
    }
}

impl RequestBody {
    pub fn new(body: Incoming) -> RequestBody {
        if body.is_end_stream() { RequestBody::default() } else { RequestBody::Stream(body) }
    }

    /// The whole body, or `None` if it is longer than `limit`. Trailers are dropped, since no rule saw them.
    pub async fn read(&mut self, limit: usize) -> Result<Option<Bytes>, Fault> {
        let mut bytes = BytesMut::new();
        while !matches!(self, RequestBody::Whole(_)) {
            if bytes.len() as u64 + self.size_hint().lower() > limit as u64 {
                return Ok(None);
            }
            match self
                .frame()
                .await
                .transpose()
                .map_err(|_| Fault::invalid("the request's body is malformed or cut short"))?
            {
                Some(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                None => *self = RequestBody::Whole(bytes.split().freeze()),
            }
        }
        Ok(self.whole().filter(|bytes| bytes.len() <= limit))
    }

    pub fn whole(&self) -> Option<Bytes> {
        match self {
            RequestBody::Whole(bytes) => Some(bytes.clone()),
            _ => None,
        }
    }

    /// Holds a stream back until the result is used, or a second has passed.
    pub fn hold(&mut self) -> Option<oneshot::Sender<()>> {
        let (release, released) = oneshot::channel();
        let RequestBody::Stream(_) = self else { return None };
        if let RequestBody::Stream(body) = std::mem::take(self) {
            *self = RequestBody::Held(
                body,
                Box::pin(async { drop(tokio::time::timeout(CONTINUE_TIMEOUT, released).await) }),
            );
        }
        Some(release)
    }

    /// Closing a socket with a body unread resets it, and the client would never see the refusal.
    pub async fn drain(&mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), async {
            while let Some(Ok(_)) = self.frame().await {}
        })
        .await;
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let RequestBody::Held(_, released) = &mut *self {
            ready!(released.as_mut().poll(context));
        }
        match std::mem::take(&mut *self) {
            RequestBody::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes)))),
            RequestBody::Stream(mut body) | RequestBody::Held(mut body, _) => {
                let frame = Pin::new(&mut body).poll_frame(context);
                *self = RequestBody::Stream(body);
                frame
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            RequestBody::Whole(bytes) => bytes.is_empty(),
            RequestBody::Stream(body) | RequestBody::Held(body, _) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            RequestBody::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            RequestBody::Stream(body) | RequestBody::Held(body, _) => body.size_hint(),
        }
    }
}
