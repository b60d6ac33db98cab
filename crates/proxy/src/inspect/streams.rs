//! Two thin layers between hyper and a socket.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lock;

/// The bytes of the request head that follows the latest response.
///
/// hyper quietly drops a `Content-Length` that stands beside `Transfer-Encoding`. That is safe to pass
/// on, but such a request is an attempt at smuggling, and is refused.
#[derive(Clone, Default)]
pub struct HeadTap(Arc<Mutex<Vec<u8>>>);

impl HeadTap {
    pub fn had_content_length(&self) -> bool {
        let bytes = lock(&self.0);
        let lines = bytes
            .trim_ascii_start()
            .split(|&byte| byte == b'\n')
            .take_while(|line| !line.trim_ascii().is_empty());
        lines.filter_map(|line| line.get(..15)).any(|start| start.eq_ignore_ascii_case(b"content-length:"))
    }
}

/// A client's stream, feeding a [`HeadTap`].
pub struct Tapped<S> {
    stream: S,
    tap: HeadTap,
    /// How much has been read since the last write.
    read: usize,
}

impl<S> Tapped<S> {
    pub fn new(stream: S, tap: HeadTap) -> Tapped<S> {
        Tapped { stream, tap, read: 0 }
    }

    fn writing(&mut self) -> Pin<&mut S>
    where
        S: Unpin,
    {
        self.read = 0;
        Pin::new(&mut self.stream)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Tapped<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        const TAPPED_BYTES: usize = 16 << 10;
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let new = &buffer.filled()[before..];
        if self.read < TAPPED_BYTES {
            let mut bytes = lock(&self.tap.0);
            bytes.truncate(self.read);
            bytes.extend_from_slice(&new[..new.len().min(TAPPED_BYTES - self.read)]);
        }
        self.read = self.read.saturating_add(new.len());
        Poll::Ready(Ok(()))
    }
}

/// A server's TLS stream. Many servers close without TLS's own goodbye, and clients accept that; a body
/// with a length or chunks is still known to be cut short.
pub struct Lenient<S> {
    pub stream: S,
}

impl<S: Unpin> Lenient<S> {
    fn writing(&mut self) -> Pin<&mut S> {
        Pin::new(&mut self.stream)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Lenient<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            result => Poll::Ready(result),
        }
    }
}

macro_rules! write_through {
    ($($layer:ident),*) => {$(
        impl<S: AsyncWrite + Unpin> AsyncWrite for $layer<S> {
            fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
                self.writing().poll_write(context, bytes)
            }

            fn poll_write_vectored(mut self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
                self.writing().poll_write_vectored(context, parts)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                Pin::new(&mut self.stream).poll_flush(context)
            }

            fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                self.writing().poll_shutdown(context)
            }
        }
    )*};
}

write_through!(Tapped, Lenient);
