//! Messages between the supervisor and the sandbox's init, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::error::{Error, Step};
use crate::sys;

/// The most descriptors in one message.
pub const MAX_DESCRIPTORS: usize = 32;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const MAX_BYTES: usize = 2048;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $name,)* }
        const KINDS: &[Kind] = &[$(Kind::$name,)*];
    };
}

kinds! {
    /// To init: this pipe takes the place of descriptor `value`.
    Output,
    /// To init: the next tree to mount.
    Tree,
    /// To init: those were all.
    Go,
    /// To init: send signal `value` to the command.
    Signal,
    /// To init: send signal `value` to everything inside.
    SignalAll,
    /// To init: send signal `value` to the command's process group.
    SignalGroup,
    /// To init: continue everything inside, and if `value` is 1, give the command the terminal first.
    Resume,
    /// From init: the terminal sent signal `value` to the command's process group.
    FromTerminal,
    /// To init: make TCP sockets of family `value`. From init: here they are.
    Sockets,
    /// From init: the files to fill.
    Files,
    /// From init: the command is confined, and here are the descriptors to supervise it with.
    Ready,
    /// From init: a step failed with errno `value`.
    Failed,
    /// From init: `exec` failed with errno `value`.
    NotExecuted,
    /// From init: signal `value` stopped the command.
    Stopped,
    /// From init: the command ended with wait status `value`.
    Ended,
}

pub struct Message {
    pub kind: Kind,
    pub value: i32,
    pub descriptors: Vec<OwnedFd>,
    detail: Vec<u8>,
}

impl Message {
    /// The error in a [`Kind::Failed`] message.
    pub fn into_error(self) -> Error {
        let (step, text) = self.detail.split_first().unwrap_or((&u8::MAX, &[]));
        let step = Step::ALL.get(usize::from(*step)).copied().unwrap_or(Step::Supervise);
        let text = String::from_utf8_lossy(text).into_owned();
        match self.value {
            0 => Error::Step { step, subject: None, source: io::Error::other(text) },
            errno => {
                let subject = Some(text).filter(|text| !text.is_empty());
                Error::Step { step, subject, source: io::Error::from_raw_os_error(errno) }
            }
        }
    }
}

pub struct Channel(OwnedFd);

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        let (a, b) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Channel(a), Channel(b)))
    }

    pub fn send(&self, kind: Kind, value: i32) -> io::Result<()> {
        transmit(self.as_fd(), kind, value, &[], &[])
    }

    pub fn send_descriptors(&self, kind: Kind, value: i32, descriptors: &[impl AsFd]) -> io::Result<()> {
        transmit(self.as_fd(), kind, value, &[], &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>())
    }

    pub fn send_error(&self, error: &Error) -> io::Result<()> {
        let (step, errno, text) = match error {
            Error::Step { step, subject, source } => match source.raw_os_error() {
                Some(errno) => (*step, errno, subject.clone().unwrap_or_default()),
                None => (*step, 0, source.to_string()),
            },
            other => (Step::Supervise, 0, other.to_string()),
        };
        transmit(self.as_fd(), Kind::Failed, errno, &[&[step as u8], text.as_bytes()].concat(), &[])
    }

    /// Waits for a message. The other end's exit is an error.
    pub fn receive(&self) -> io::Result<Message> {
        receive(self.as_fd(), RecvFlags::empty())
    }

    pub fn try_receive(&self) -> Option<Message> {
        receive(self.as_fd(), RecvFlags::DONTWAIT).ok()
    }

    pub fn into_async(self) -> io::Result<AsyncChannel> {
        sys::watch(self.0, Interest::READABLE).map(AsyncChannel)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// The supervisor's end, once its runtime has started.
pub struct AsyncChannel(AsyncFd<OwnedFd>);

impl AsyncChannel {
    pub fn send(&self, kind: Kind, value: i32) -> io::Result<()> {
        transmit(self.0.as_fd(), kind, value, &[], &[])
    }

    pub async fn receive(&self) -> io::Result<Message> {
        self.0.async_io(Interest::READABLE, |socket| receive(socket.as_fd(), RecvFlags::DONTWAIT)).await
    }
}

fn transmit(
    socket: BorrowedFd,
    kind: Kind,
    value: i32,
    detail: &[u8],
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    let (kind, value) = ([kind as u8], value.to_ne_bytes());
    let parts = [IoSlice::new(&kind), IoSlice::new(&value), IoSlice::new(detail)];
    sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive(socket: BorrowedFd, flags: RecvFlags) -> io::Result<Message> {
    let mut bytes = [0; MAX_BYTES];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let length = loop {
        match recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut bytes)],
            &mut control,
            flags | RecvFlags::CMSG_CLOEXEC,
        ) {
            // A peer that left with mail unread reports that once, ahead of its last words.
            Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
            result => break result?.bytes,
        }
    };
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    let [kind, a, b, c, d, ref detail @ ..] = bytes[..length] else {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its init process ended"));
    };
    let kind = *KINDS.get(usize::from(kind)).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Message { kind, value: i32::from_ne_bytes([a, b, c, d]), descriptors, detail: detail.to_vec() })
}
