//! Joins an HTTP/2 connection's small writes. h2 flushes after each DATA frame, which would cost a TLS record and a
//! packet for each of the responses that are ready together.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lock;

/// With this much waiting, a write waits for the socket.
const MAX_HELD_BYTES: usize = 48 << 10;

/// A stream whose flushes are put off until the future in [`Corked::around`] has nothing more to do.
pub struct Corked<S>(Arc<Mutex<Held<S>>>);

struct Held<S> {
    stream: S,
    bytes: BytesMut,
}

impl<S: AsyncWrite + Unpin> Held<S> {
    fn poll_release(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.bytes.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.bytes.advance(written),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    /// Runs the future that `user` makes of the stream. `None` means that a write failed.
    pub async fn around<F: Future>(stream: S, user: impl FnOnce(Corked<S>) -> F) -> Option<F::Output> {
        let held = Arc::new(Mutex::new(Held { stream, bytes: BytesMut::new() }));
        let mut using = pin!(user(Corked(held.clone())));
        poll_fn(|context| {
            let polled = using.as_mut().poll(context);
            match lock(&held).poll_release(context) {
                Poll::Ready(Err(_)) if polled.is_pending() => Poll::Ready(None),
                _ => polled.map(Some),
            }
        })
        .await
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let mut held = lock(&self.0);
        if held.bytes.len() >= MAX_HELD_BYTES {
            ready!(held.poll_release(context))?;
        }
        parts.iter().for_each(|part| held.bytes.extend_from_slice(part));
        Poll::Ready(Ok(parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let mut held = lock(&self.0);
        ready!(held.poll_release(context))?;
        Pin::new(&mut held.stream).poll_shutdown(context)
    }
}
