//! Carries bytes between two sockets, untouched. An idle tunnel holds no buffer.

mod pipes;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Poll, ready};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{SendFlags, Shutdown, send, shutdown, sockopt};
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::watch;
use tokio::time::timeout;

use self::pipes::Pipes;
use crate::hello::{self, Opening};

/// A read that fills this much starts a burst of `splice`.
const COPY_BYTES: usize = 16 << 10;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stalled server may keep outgate from exiting.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// The client's own keep-alive probes end at the relay, so the relay sends some.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; COPY_BYTES]);
}

/// A future that is passed by value takes its room twice, in each open tunnel.
type Pinned<'a, T> = Pin<&'a mut (dyn Future<Output = T> + Send)>;
type Check<'a> = &'a (dyn Fn(Opening) -> io::Result<()> + Sync);

#[derive(Default)]
pub struct Relay {
    pipes: Pipes,
    /// Each tunnel holds a receiver until all that the sandbox sent has been passed on.
    sending: watch::Sender<()>,
    bytes_sent: AtomicU64,
}

impl Relay {
    /// `inner` leads into the sandbox.
    pub async fn join(&self, inner: TcpStream, outer: TcpStream) {
        self.join_checked(inner, outer, None, None, pin!(std::future::pending())).await;
    }

    /// Nothing from `inner` is passed on until `check` has accepted its opening. `outer` may speak first.
    /// Both are reset when `revoked` ends, or if neither has spoken within `patience`.
    pub(crate) async fn join_checked(
        &self,
        inner: TcpStream,
        mut outer: TcpStream,
        check: Option<Check<'_>>,
        patience: Option<Duration>,
        revoked: Pinned<'_, ()>,
    ) {
        let sending = self.sending();
        let (mut inner, has_spoken, received) =
            (Unfinished(inner, true), AtomicBool::new(false), AtomicU64::new(0));
        let result = {
            let ((mut from_inner, to_inner), (mut from_outer, to_outer)) = (inner.0.split(), outer.split());
            let (to_inner, to_outer) = (to_inner.as_ref(), to_outer.as_ref());
            let outward = pin!(async {
                let _sending = sending;
                if let Some(check) = check {
                    let opening = read_opening(&mut from_inner, check).await.map_err(|_| Broken::Source)?;
                    write_all(to_outer, &opening).await.map_err(|_| Broken::Sink)?;
                }
                has_spoken.store(true, Relaxed);
                keep_alive(to_outer);
                self.pump(&mut from_inner, to_outer, &self.bytes_sent).await
            });
            let inward = pin!(self.pump(&mut from_outer, to_inner, &received));
            let silent = async {
                if let Some(patience) = patience {
                    tokio::time::sleep(patience).await;
                }
                if patience.is_none() || has_spoken.load(Relaxed) || received.load(Relaxed) > 0 {
                    std::future::pending().await
                }
            };
            tokio::select! {
                biased;
                () = revoked => Err(Broken::Source),
                result = both(outward, inward, to_inner) => result,
                () = silent => Err(Broken::Source),
            }
        };
        // A broken stream must not look like a complete one.
        inner.1 = result.is_err();
        if result.is_err() {
            let _ = outer.set_zero_linger();
        }
    }

    /// [`Relay::flush`] waits until the result is dropped.
    pub(crate) fn sending(&self) -> watch::Receiver<()> {
        self.sending.subscribe()
    }

    /// Waits for what the sandbox sent before it ended to be passed on, as long as that makes progress.
    pub async fn flush(&self) -> io::Result<()> {
        loop {
            let before = self.bytes_sent.load(Relaxed);
            match timeout(FLUSH_PATIENCE, self.sending.closed()).await {
                Err(stalled) if self.bytes_sent.load(Relaxed) == before => return Err(stalled.into()),
                Err(_) => {}
                Ok(()) => return Ok(()),
            }
        }
    }

    async fn pump(&self, from: &mut ReadHalf<'_>, to: &TcpStream, count: &AtomicU64) -> Result<(), Broken> {
        loop {
            let read = read(from, |bytes| {
                let sent = send(to, bytes, SendFlags::NOSIGNAL)
                    .or_else(|error| if error == Errno::AGAIN { Ok(0) } else { Err(error) });
                (bytes.len(), sent.map(|sent| bytes[sent..].to_vec()))
            });
            let Some((length, unsent)) = read.await.map_err(|_| Broken::Source)? else {
                return shutdown(to, Shutdown::Write).map_err(|_| Broken::Sink);
            };
            write_all(to, &unsent.map_err(|_| Broken::Sink)?).await.map_err(|_| Broken::Sink)?;
            count.fetch_add(length as u64, Relaxed);
            if length == COPY_BYTES {
                Box::pin(self.pipes.splice(from.as_ref(), to, count)).await?;
            }
        }
    }
}

/// A stream that is reset if it is dropped while the flag is set, as when its relay is cancelled.
struct Unfinished(TcpStream, bool);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if self.1 {
            let _ = self.0.set_zero_linger();
        }
    }
}

/// Which end of one direction failed.
enum Broken {
    Source,
    Sink,
}

/// Runs both directions. When a peer is gone, what it sent before is still delivered to the other.
async fn both<'a>(
    mut outward: Pinned<'a, Result<(), Broken>>,
    mut inward: Pinned<'a, Result<(), Broken>>,
    inner: &TcpStream,
) -> Result<(), Broken> {
    let (first, rest) = tokio::select! {
        biased;
        result = &mut outward => (result, inward),
        result = &mut inward => (result, outward),
    };
    match first {
        Err(Broken::Source) => return first,
        Err(Broken::Sink) => return rest.await.and(first),
        Ok(()) => {}
    }
    // A client that has closed looks like one that only stopped sending, until it is probed.
    let gone = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        keep_alive(inner);
        inner.ready(Interest::ERROR).await
    };
    tokio::select! {
        biased;
        result = rest => result,
        _ = gone => Err(Broken::Sink),
    }
}

pub(crate) fn keep_alive(stream: &TcpStream) {
    let _ = sockopt::set_tcp_keepidle(stream, KEEP_ALIVE)
        .and_then(|()| sockopt::set_socket_keepalive(stream, true));
}

/// Lends the next bytes to `consume`. `None` is the end of the stream.
async fn read<T>(from: &mut ReadHalf<'_>, mut consume: impl FnMut(&[u8]) -> T) -> io::Result<Option<T>> {
    poll_fn(|context| {
        BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut *from).poll_read(context, &mut buffer))?;
            Poll::Ready(Ok(Some(buffer.filled()).filter(|bytes| !bytes.is_empty()).map(&mut consume)))
        })
    })
    .await
}

async fn write_all(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[write_with(to, || send(to, bytes, SendFlags::NOSIGNAL)).await?..];
    }
    Ok(())
}

/// Tries first and waits after, since a new socket is writable before the runtime has heard so.
async fn write_with(to: &TcpStream, mut write: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
    match write() {
        Err(Errno::AGAIN) => to.async_io(Interest::WRITABLE, || Ok(write()?)).await,
        result => Ok(result?),
    }
}

/// Returns the client's first bytes, once they have passed the check.
async fn read_opening(from: &mut ReadHalf<'_>, check: Check<'_>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut more = async |bytes: &mut Vec<u8>| read(from, |more| bytes.extend_from_slice(more)).await;
    if more(&mut bytes).await?.is_none() {
        return Ok(bytes);
    }
    let mut opening = hello::read(&bytes);
    if opening == Opening::Incomplete {
        let rest = async {
            while opening == Opening::Incomplete && matches!(more(&mut bytes).await, Ok(Some(()))) {
                opening = hello::read(&bytes);
            }
        };
        let _ = timeout(HELLO_TIMEOUT, rest).await;
    }
    check(opening).map(|()| bytes)
}
