//! A response's body on its way to the client. Nothing is held but what a filter has not finished with.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http_body_util::{Either, Full};
use hyper::HeaderMap;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use outgate_secrets::{Keys, Scrubber};

use super::tool_list::ToolList;

pub type ResponseBody = Either<Full<Bytes>, Box<Relayed>>;

/// Ends when a new policy denies the request.
pub type Revocation = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct Relayed {
    /// `None` once it has ended.
    body: Option<Incoming>,
    revocation: Revocation,
    scrub: Option<Scrub>,
    tools: Option<ToolList>,
    trailers: Option<HeaderMap>,
}

pub struct Scrub {
    keys: Keys,
    scrubber: Scrubber,
    grpc: Option<Messages>,
}

impl Scrub {
    pub fn new(keys: Keys, is_grpc: bool) -> Scrub {
        Scrub { scrubber: keys.scrubber(), keys, grpc: is_grpc.then(Messages::default) }
    }

    /// The end of a gRPC message is never held back, since the next may wait for the client's answer to it.
    fn push(&mut self, bytes: Bytes) -> io::Result<Bytes> {
        let ends_message = self.grpc.as_mut().map(|messages| messages.pass(&bytes)).transpose()?;
        let scrubbed = self.scrubber.push(bytes);
        Ok(if ends_message == Some(true) { joined(scrubbed, self.scrubber.finish()) } else { scrubbed })
    }
}

/// Follows gRPC's framing: a flag, four bytes of length, and the message.
#[derive(Default)]
struct Messages {
    header: Vec<u8>,
    remaining: usize,
}

impl Messages {
    /// Returns whether the bytes end where a message does.
    fn pass(&mut self, mut bytes: &[u8]) -> io::Result<bool> {
        while !bytes.is_empty() {
            if self.remaining > 0 {
                let length = self.remaining.min(bytes.len());
                (self.remaining, bytes) = (self.remaining - length, &bytes[length..]);
                continue;
            }
            self.header.push(bytes.get_u8());
            if let [flags, a, b, c, d] = self.header[..] {
                if flags & 1 != 0 {
                    return Err(io::Error::other("a compressed gRPC message could hide a secret"));
                }
                self.remaining = u32::from_be_bytes([a, b, c, d]) as usize;
                self.header.clear();
            }
        }
        Ok(self.remaining == 0 && self.header.is_empty())
    }
}

impl Relayed {
    pub fn new(
        body: Incoming,
        revocation: Revocation,
        scrub: Option<Scrub>,
        tools: Option<ToolList>,
    ) -> Relayed {
        Relayed { body: Some(body), revocation, scrub, tools, trailers: None }
    }

    fn filter(&mut self, mut bytes: Bytes, is_last: bool) -> io::Result<Bytes> {
        if let Some(tools) = &mut self.tools {
            bytes = tools.push(&bytes)?;
            bytes = if is_last { joined(bytes, tools.finish()) } else { bytes };
        }
        if let Some(scrub) = &mut self.scrub {
            bytes = scrub.push(bytes)?;
            bytes = if is_last { joined(bytes, scrub.scrubber.finish()) } else { bytes };
        }
        Ok(bytes)
    }
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = &mut *self;
        while let Some(body) = &mut this.body {
            if this.revocation.as_mut().poll(context).is_ready() {
                this.body = None;
                return Poll::Ready(Some(Err(io::ErrorKind::PermissionDenied.into())));
            }
            let frame =
                ready!(Pin::new(&mut *body).poll_frame(context)).transpose().map_err(io::Error::other)?;
            let (bytes, is_last) = match frame.map(Frame::into_data) {
                Some(Ok(bytes)) => (bytes, body.is_end_stream()),
                Some(Err(frame)) => {
                    this.trailers = frame.into_trailers().ok();
                    (Bytes::new(), true)
                }
                None => (Bytes::new(), true),
            };
            this.body.take_if(|_| is_last);
            let bytes = this.filter(bytes, is_last)?;
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
        }
        let Some(mut trailers) = this.trailers.take() else { return Poll::Ready(None) };
        this.scrub.iter().for_each(|scrub| scrub.keys.scrub_headers(&mut trailers));
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream) && self.trailers.is_none()
    }

    /// Scrubbing keeps the length, and hyper asks before the first frame.
    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().filter(|_| self.tools.is_none()).map(Incoming::size_hint).unwrap_or_default()
    }
}

pub fn joined(first: Bytes, second: Bytes) -> Bytes {
    if second.is_empty() { first } else { [first, second].concat().into() }
}
