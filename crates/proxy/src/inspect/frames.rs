//! WebSocket's frames.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const CONTINUATION: u8 = 0;
pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
const PONG: u8 = 10;
pub const FINAL: u8 = 0x80;

pub struct Header {
    /// The final bit, the extension bits and the opcode.
    pub first: u8,
    pub length: u64,
    pub mask: Option<[u8; 4]>,
}

impl Header {
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Header>> {
        if from.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let [first, second] = from.read_u16().await?.to_be_bytes();
        let length = match second & 0x7f {
            126 => from.read_u16().await?.into(),
            127 => from.read_u64().await?,
            short => short.into(),
        };
        let mask = if second & 0x80 == 0 { None } else { Some(from.read_u32().await?.to_be_bytes()) };
        Ok(Some(Header { first, length, mask }))
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let (short, extended) = match self.length {
            length @ ..126 => (length as u8, 0),
            ..65_536 => (126, 2),
            _ => (127, 8),
        };
        let start = [self.first, short | self.mask.map_or(0, |_| 0x80)];
        to.write_all(
            &[
                &start[..],
                &self.length.to_be_bytes()[8 - extended..],
                self.mask.as_ref().map_or(&[][..], |mask| mask),
            ]
            .concat(),
        )
        .await
    }

    pub fn opcode(&self) -> u8 {
        self.first & 0x0f
    }

    pub fn is_final(&self) -> bool {
        self.first & FINAL != 0
    }

    /// Whether an extension, such as compression, has changed the payload.
    pub fn is_extended(&self) -> bool {
        self.first & 0x70 != 0
    }

    pub fn is_control(&self) -> bool {
        self.opcode() >= CLOSE
    }

    pub fn is_well_formed(&self) -> bool {
        match self.opcode() {
            CONTINUATION..=BINARY => true,
            CLOSE..=PONG => self.is_final() && self.length <= 125,
            _ => false,
        }
    }

    /// Reads `length` bytes of a payload, and fails if the stream ends first.
    pub async fn read_payload(
        from: &mut (impl AsyncBufRead + Unpin),
        length: u64,
        into: &mut Vec<u8>,
    ) -> io::Result<()> {
        let read = from.take(length).read_to_end(into).await?;
        if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Streams the frame, whatever its size.
    pub async fn pass(
        &self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        self.write(to).await?;
        if tokio::io::copy_buf(&mut from.take(self.length), to).await? != self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        to.flush().await
    }
}

pub async fn write_frame(
    to: &mut (impl AsyncWrite + Unpin),
    first: u8,
    key: Option<[u8; 4]>,
    mut payload: Vec<u8>,
) -> io::Result<()> {
    mask(&mut payload, key);
    Header { first, length: payload.len() as u64, mask: key }.write(to).await?;
    to.write_all(&payload).await?;
    to.flush().await
}

pub fn mask(payload: &mut [u8], key: Option<[u8; 4]>) {
    let key = key.unwrap_or_default();
    payload.chunks_mut(4).for_each(|word| word.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key));
}

#[cfg(test)]
mod properties;
