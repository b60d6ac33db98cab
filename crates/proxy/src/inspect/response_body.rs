//! A response's body on its way to the client. Nothing is held but what a filter has not finished with.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use h2::Reason;
use http_body_util::{Either, Full};
use hyper::HeaderMap;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use outgate_audit::Verdict;
use outgate_secrets::{Keys, Scrubber};
use tokio::time::{Sleep, sleep};

use super::cause;
use super::passage::{Passage, Revocation};
use super::tool_list::ToolList;

pub type ResponseBody = Either<Full<Bytes>, Box<Relayed>>;

/// hyper discards what it has not yet written when a body fails, so the failure waits this long.
const LAST_WRITES: Duration = Duration::from_millis(100);

pub struct Relayed {
    /// `None` once it has ended.
    body: Option<Incoming>,
    passage: Passage,
    revocation: Revocation,
    scrub: Option<Scrub>,
    tools: Option<ToolList>,
    trailers: Option<HeaderMap>,
    /// Why it is cut short, and when the client is told.
    failure: Option<(Reason, Pin<Box<Sleep>>)>,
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
    pub(super) fn new(
        body: Incoming,
        passage: Passage,
        revocation: Revocation,
        scrub: Option<Scrub>,
        tools: Option<ToolList>,
    ) -> Relayed {
        Relayed { body: Some(body), passage, revocation, scrub, tools, trailers: None, failure: None }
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

    /// Takes in what came from the server, and returns the bytes that may pass now.
    fn accept(&mut self, frame: Option<hyper::Result<Frame<Bytes>>>) -> Bytes {
        let (bytes, is_last) = match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(bytes))) => (bytes, self.body.as_ref().is_none_or(Incoming::is_end_stream)),
            Some(Ok(Err(frame))) => {
                self.trailers = frame.into_trailers().ok();
                (Bytes::new(), true)
            }
            Some(Err(error)) => {
                // To some clients, a reset without an error is a tidy end.
                let reset = cause::<h2::Error>(&error).filter(|error| error.is_reset() && error.is_remote());
                let reason = reset.and_then(h2::Error::reason).filter(|&reason| reason != Reason::NO_ERROR);
                return self.fail("the server broke its response off".into(), reason);
            }
            None => (Bytes::new(), true),
        };
        self.body.take_if(|_| is_last);
        self.filter(bytes, is_last).unwrap_or_else(|error| self.fail(error.to_string(), None))
    }

    fn fail(&mut self, reason: String, code: Option<Reason>) -> Bytes {
        let Passage { connection, question, judged, .. } = &self.passage;
        connection.gate.audit.record(connection.event(&question.head, judged, Verdict::Failed { reason }));
        self.cut_short(code);
        Bytes::new()
    }

    fn cut_short(&mut self, code: Option<Reason>) {
        self.body = None;
        self.failure = Some((code.unwrap_or(Reason::INTERNAL_ERROR), Box::pin(sleep(LAST_WRITES))));
    }
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let this = &mut *self;
        while let Some(body) = &mut this.body {
            if this.revocation.as_mut().poll(context).is_ready() {
                this.cut_short(None);
                break;
            }
            let frame = ready!(Pin::new(body).poll_frame(context));
            let bytes = this.accept(frame);
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
        }
        if let Some((reason, delay)) = &mut this.failure {
            return delay.as_mut().poll(context).map(|()| Some(Err((*reason).into())));
        }
        let Some(mut trailers) = this.trailers.take() else { return Poll::Ready(None) };
        this.scrub.iter().for_each(|scrub| scrub.keys.scrub_headers(&mut trailers));
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
            && self.trailers.is_none()
            && self.failure.is_none()
    }

    /// Scrubbing keeps the length, and hyper asks before the first frame.
    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().filter(|_| self.tools.is_none()).map(Incoming::size_hint).unwrap_or_default()
    }
}

pub fn joined(first: Bytes, second: Bytes) -> Bytes {
    if second.is_empty() { first } else { [first, second].concat().into() }
}
