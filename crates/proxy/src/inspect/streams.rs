//! Two thin layers between hyper and a socket.

use std::io::{self, IoSlice};
use std::mem::take;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::header::{HeaderMap, TRANSFER_ENCODING};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;

use super::MAX_HEAD_BYTES;
use crate::lock;

/// How long one side of a connection may go on after the other has finished.
pub const LINGER: Duration = Duration::from_secs(10);

/// The latest bytes from an HTTP/1.1 client, which hold the head of the request that hyper has just parsed.
///
/// hyper quietly drops a `Content-Length` that stands beside `Transfer-Encoding`. That is safe to pass
/// on, but such a request is an attempt at smuggling, and is refused.
#[derive(Clone, Default)]
pub struct HeadTap(Arc<Mutex<Tail>>);

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    /// Where the latest read starts. hyper reads only when it must, so no later request starts before that.
    latest: usize,
}

impl HeadTap {
    /// Call it once for each request, as soon as that is parsed.
    pub fn has_two_lengths(&self, headers: &HeaderMap) -> bool {
        const KEPT_CAPACITY: usize = 4 << 10;
        let tail = &mut *lock(&self.0);
        let found = headers.contains_key(TRANSFER_ENCODING) && has_head_with_two_lengths(&tail.bytes);
        tail.bytes.drain(..take(&mut tail.latest));
        tail.bytes.shrink_to(KEPT_CAPACITY);
        found
    }

    fn push(&self, read: &[u8]) {
        let tail = &mut *lock(&self.0);
        if tail.bytes.len() > 4 * MAX_HEAD_BYTES {
            tail.bytes.drain(..tail.bytes.len() - MAX_HEAD_BYTES);
        }
        tail.latest = tail.bytes.len();
        tail.bytes.extend_from_slice(read);
    }
}

fn has_head_with_two_lengths(bytes: &[u8]) -> bool {
    let (mut is_head, mut has_length, mut has_coding) = (false, false, false);
    for line in bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end) {
        let names = |name: &str| {
            line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
        };
        has_length = is_head && (has_length || names("content-length:"));
        has_coding = is_head && (has_coding || names("transfer-encoding:"));
        is_head = is_head && !line.is_empty() || line.ends_with(b" HTTP/1.1");
        if has_length && has_coding {
            return true;
        }
    }
    false
}

/// A client's stream, feeding a [`HeadTap`].
pub struct Tapped<S> {
    pub stream: S,
    pub tap: HeadTap,
}

impl<S: AsyncRead + Unpin> AsyncRead for Tapped<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.tap.push(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

/// Whether a server speaks HTTP/2, once that is known.
pub type Spoken = watch::Sender<Option<bool>>;

/// A server's stream.
pub struct Served<S> {
    pub stream: S,
    /// If no version was agreed: whom to tell what the first bytes show, and whether HTTP/2 is being tried.
    pub guess: Option<(Spoken, bool)>,
}

/// A server may reset an attempt at HTTP/2 before anything is read, and whoever waits for its version must hear.
impl<S> Drop for Served<S> {
    fn drop(&mut self) {
        if let Some((spoken, true)) = &self.guess {
            spoken.send_replace(Some(false));
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Served<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let result = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        if let Some((spoken, is_http2)) = self.guess.take() {
            // HTTP/2 opens with the length of a short frame. A server that only hangs up may want the other version.
            spoken.send_replace(Some(buffer.filled().get(before).map_or(!is_http2, |&first| first == 0)));
        }
        // Many servers close without TLS's own goodbye, and clients accept that. A body with a length or chunks
        // is still known to be cut short.
        Poll::Ready(
            result.or_else(
                |error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) },
            ),
        )
    }
}

/// Reads for a while and discards. Closing a socket with bytes unread resets it, and the peer could lose the
/// last that it was sent.
pub async fn linger(mut stream: impl AsyncRead + Unpin) {
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

macro_rules! write_through {
    ($($layer:ident),*) => {$(
        impl<S: AsyncWrite + Unpin> AsyncWrite for $layer<S> {
            fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
                Pin::new(&mut self.stream).poll_write(context, bytes)
            }

            fn poll_write_vectored(mut self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
                Pin::new(&mut self.stream).poll_write_vectored(context, parts)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                Pin::new(&mut self.stream).poll_flush(context)
            }

            fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                Pin::new(&mut self.stream).poll_shutdown(context)
            }
        }
    )*};
}

write_through!(Tapped, Served);
