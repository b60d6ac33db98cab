//! What follows an upgrade. Bytes pass as they are, unless WebSocket messages must be read or scrubbed.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use outgate_audit::Verdict;
use outgate_policy::{MAX_MESSAGE_BYTES, Refusal};
use outgate_secrets::Keys;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, split,
};
use tokio::sync::Mutex;

use super::exchange::Passage;
use super::refuse::Fault;
use super::response_body::Revocation;

const BUFFER_BYTES: usize = 32 << 10;

const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const FINAL: u8 = 0x80;
const POLICY_VIOLATION: u16 = 1008;

pub struct Upgrade(Passage);

/// Why a message from the client ends the conversation.
enum End {
    Refused(String),
    Broken,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> End {
        End::Broken
    }
}

impl Upgrade {
    pub(super) fn new(passage: Passage) -> Upgrade {
        Upgrade(passage)
    }

    pub async fn relay(mut self, client: OnUpgrade, server: OnUpgrade, revocation: Revocation) {
        let (Ok(client), Ok(server)) = tokio::join!(client, server) else { return };
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let relaying = async {
            if !self.0.question.framing.is_websocket() {
                return drop(
                    tokio::io::copy_bidirectional_with_sizes(
                        &mut client,
                        &mut server,
                        BUFFER_BYTES,
                        BUFFER_BYTES,
                    )
                    .await,
                );
            }
            let ((from_client, to_client), (from_server, to_server)) = (split(client), split(server));
            let (to_client, keys) = (Mutex::new(BufWriter::new(to_client)), self.0.keys.clone());
            let inward =
                inward(BufReader::with_capacity(BUFFER_BYTES, from_server), &to_client, keys.as_ref());
            let outward = async {
                match self
                    .outward(BufReader::with_capacity(BUFFER_BYTES, from_client), BufWriter::new(to_server))
                    .await
                {
                    // The server may still be saying goodbye.
                    Ok(()) => tokio::time::sleep(std::time::Duration::from_secs(5)).await,
                    Err(End::Broken) => {}
                    Err(End::Refused(reason)) => {
                        let payload = [
                            &POLICY_VIOLATION.to_be_bytes(),
                            &reason.as_bytes()[..reason.floor_char_boundary(123)],
                        ]
                        .concat();
                        let mut client = to_client.lock().await;
                        let _ = write_frame(&mut *client, FINAL | CLOSE, None, payload)
                            .await
                            .and(client.shutdown().await);
                    }
                }
            };
            tokio::select! {
                _ = inward => {}
                () = outward => {}
            }
        };
        tokio::select! {
            biased;
            () = revocation => {}
            () = relaying => {}
        }
    }

    async fn outward(
        &mut self,
        mut from: impl AsyncBufRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<(), End> {
        // The text message that is being gathered, and whether a message is passing frame by frame.
        let (mut text, mut is_passing) = (None::<Vec<u8>>, false);
        while let Some(frame) = Header::read(&mut from).await? {
            let (opcode, is_final) = (frame.first & 0x0f, frame.first & FINAL != 0);
            let is_in_order = if opcode == CONTINUATION {
                text.is_some() || is_passing
            } else {
                opcode >= CLOSE || text.is_none() && !is_passing
            };
            if !is_in_order || (BINARY + 1..CLOSE).contains(&opcode) {
                return Err(self.fault("a WebSocket frame is malformed or out of order"));
            }
            if opcode == TEXT && self.reads_text()? {
                text = Some(Vec::new());
            }
            if opcode == BINARY {
                self.catch_up()?;
                if let Err(refusal) = self.0.allowed.judge_binary() {
                    return Err(self.refuse(&refusal).await);
                }
            }
            let Some(gathered) = text.as_mut().filter(|_| opcode < CLOSE) else {
                is_passing = if opcode < CLOSE { !is_final } else { is_passing };
                frame.pass(&mut from, &mut to, None).await?;
                continue;
            };
            if frame.first & 0x70 != 0 || frame.length > (MAX_MESSAGE_BYTES - gathered.len()) as u64 {
                return Err(self.fault("a WebSocket text message is compressed, or larger than 4 MiB"));
            }
            let start = gathered.len();
            if (&mut from).take(frame.length).read_to_end(gathered).await? as u64 != frame.length {
                return Err(End::Broken);
            }
            mask(&mut gathered[start..], frame.mask);
            if let Some(whole) = text.take_if(|_| is_final) {
                let whole = String::from_utf8(whole)
                    .map_err(|_| self.fault("a WebSocket text message is not UTF-8"))?;
                write_frame(
                    &mut to,
                    FINAL | TEXT,
                    frame.mask.or(Some([0; 4])),
                    self.judge(whole).await?.into(),
                )
                .await?;
            }
        }
        Ok(to.shutdown().await?)
    }

    /// Each message is judged by the policy in force when it comes.
    fn catch_up(&mut self) -> Result<(), End> {
        let Passage { connection, question, judged, allowed, policy, .. } = &mut self.0;
        let current = connection.gate.policy();
        if !Arc::ptr_eq(policy, &current) {
            *allowed =
                connection.judge_again(&current, question, judged, Some(&Bytes::new())).ok_or(End::Broken)?;
            *policy = current;
        }
        Ok(())
    }

    fn reads_text(&mut self) -> Result<bool, End> {
        self.catch_up()?;
        let Passage { allowed, keys, .. } = &self.0;
        Ok(allowed.inspects_messages()
            || keys.as_ref().is_some_and(|keys| keys.wants_messages(allowed.credentials().in_websocket)))
    }

    async fn judge(&mut self, text: String) -> Result<String, End> {
        self.catch_up()?;
        let Passage { connection, question, judged, allowed, keys, .. } = &self.0;
        let message = match allowed.judge_message(&text) {
            Ok(message) => message,
            Err(refusal) => return Err(self.refuse(&refusal).await),
        };
        if let Some(refusal) = &message.audited {
            let verdict = Verdict::Audited { reason: refusal.reason() };
            connection.gate.audit.record(connection.event(&question.head, judged, verdict));
        }
        let text = message.redacted.unwrap_or(text);
        Ok(keys
            .as_ref()
            .and_then(|keys| keys.fill_message(allowed.credentials().in_websocket, &text))
            .unwrap_or(text))
    }

    async fn refuse(&self, refusal: &Refusal) -> End {
        let Passage { connection, question, judged, .. } = &self.0;
        let mut record = connection.gate.pending(connection.refusal_event(question, judged, refusal));
        let advice = connection.advise(judged, refusal, Instant::now()).await;
        record.update(|event| advice.add_to(event));
        End::Refused(refusal.reason())
    }

    fn fault(&self, reason: &str) -> End {
        let Passage { connection, question, judged, .. } = &self.0;
        connection.gate.audit.record(connection.event(
            &question.head,
            judged,
            Fault::invalid(reason).verdict(),
        ));
        End::Refused(reason.into())
    }
}

/// Frame by frame, so that a refusal can be put between two.
async fn inward(
    mut from: impl AsyncBufRead + Unpin,
    to: &Mutex<impl AsyncWrite + Unpin>,
    keys: Option<&Keys>,
) -> io::Result<()> {
    while let Some(frame) = Header::read(&mut from).await? {
        if keys.is_some() && (frame.mask.is_some() || frame.first & 0x70 != 0) {
            return Err(io::Error::other("a masked or compressed frame could hide a secret"));
        }
        frame.pass(&mut from, &mut *to.lock().await, keys).await?;
    }
    to.lock().await.shutdown().await
}

struct Header {
    /// The final bit, the extension bits and the opcode.
    first: u8,
    length: u64,
    mask: Option<[u8; 4]>,
}

impl Header {
    async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Header>> {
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

    /// Streams the frame, whatever its size.
    async fn pass(
        &self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
        keys: Option<&Keys>,
    ) -> io::Result<()> {
        self.write(to).await?;
        let (mut payload, mut scrubber) = (from.take(self.length), keys.map(Keys::scrubber));
        while payload.limit() > 0 {
            let chunk = payload.fill_buf().await?;
            let length = chunk.len();
            match &mut scrubber {
                _ if length == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                Some(scrubber) => to.write_all(&scrubber.push(Bytes::copy_from_slice(chunk))).await?,
                None => to.write_all(chunk).await?,
            }
            payload.consume(length);
        }
        to.write_all(&scrubber.map(|mut scrubber| scrubber.finish()).unwrap_or_default()).await?;
        to.flush().await
    }
}

async fn write_frame(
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

fn mask(payload: &mut [u8], key: Option<[u8; 4]>) {
    let key = key.unwrap_or_default();
    payload.chunks_mut(4).for_each(|word| word.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key));
}
