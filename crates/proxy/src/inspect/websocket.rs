//! What follows an upgrade. Bytes pass as they are, unless WebSocket messages must be read or scrubbed.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use outgate_audit::Verdict;
use outgate_policy::{MAX_MESSAGE_BYTES, Refusal};
use outgate_secrets::Keys;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, split};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::frames::{BINARY, CLOSE, CONTINUATION, FINAL, Header, TEXT, mask, write_frame};
use super::passage::{Passage, Revocation};
use super::refuse::Fault;
use super::streams::{LINGER, linger};

const BUFFER_BYTES: usize = 32 << 10;
/// Where secrets are scrubbed, a longer frame from the server is split.
const MAX_SCRUBBED_BYTES: u64 = 1 << 20;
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
            if self.0.question.framing.is_websocket() {
                return self.converse(client, server).await;
            }
            let _ = tokio::io::copy_bidirectional_with_sizes(
                &mut client,
                &mut server,
                BUFFER_BYTES,
                BUFFER_BYTES,
            )
            .await;
        };
        tokio::select! {
            biased;
            () = revocation => {}
            () = relaying => {}
        }
    }

    async fn converse(&mut self, client: impl AsyncRead + AsyncWrite, server: impl AsyncRead + AsyncWrite) {
        let ((from_client, to_client), (from_server, to_server)) = (split(client), split(server));
        let mut from_client = BufReader::with_capacity(BUFFER_BYTES, from_client);
        let (to_client, keys) = (Mutex::new(BufWriter::new(to_client)), self.0.keys.clone());
        let mut inward = pin!(async {
            let _ =
                inward(BufReader::with_capacity(BUFFER_BYTES, from_server), &to_client, keys.as_ref()).await;
            let _ = to_client.lock().await.shutdown().await;
        });
        let mut outward = pin!(async {
            let mut to_server = BufWriter::new(to_server);
            if let Err(End::Refused(reason)) = self.outward(&mut from_client, &mut to_server).await {
                let reason = &reason.as_bytes()[..reason.floor_char_boundary(123)];
                let payload = [&POLICY_VIOLATION.to_be_bytes(), reason].concat();
                let mut client = to_client.lock().await;
                let _ = write_frame(&mut *client, FINAL | CLOSE, None, payload).await;
                let _ = client.shutdown().await;
            }
            let _ = to_server.shutdown().await;
            linger(from_client).await;
        });
        // When one side has finished, the other may still be saying goodbye.
        tokio::select! {
            () = &mut inward => drop(timeout(LINGER, outward).await),
            () = &mut outward => drop(timeout(LINGER, inward).await),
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
            let (opcode, is_final) = (frame.opcode(), frame.is_final());
            let is_in_order = if opcode == CONTINUATION {
                text.is_some() || is_passing
            } else {
                frame.is_control() || text.is_none() && !is_passing
            };
            if !is_in_order || !frame.is_well_formed() {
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
            let Some(gathered) = text.as_mut().filter(|_| !frame.is_control()) else {
                is_passing = if frame.is_control() { is_passing } else { !is_final };
                frame.pass(&mut from, &mut to).await?;
                continue;
            };
            if frame.is_extended() || frame.length > (MAX_MESSAGE_BYTES - gathered.len()) as u64 {
                return Err(self.fault("a WebSocket text message is compressed, or larger than 4 MiB"));
            }
            let start = gathered.len();
            Header::read_payload(&mut from, frame.length, gathered).await?;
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
        Ok(())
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
    let mut scrubber = None;
    while let Some(frame) = Header::read(&mut from).await? {
        let Some(keys) = keys else {
            frame.pass(&mut from, &mut *to.lock().await).await?;
            continue;
        };
        if frame.mask.is_some() || frame.is_extended() || !frame.is_well_formed() {
            return Err(io::Error::other("a masked or compressed frame could hide a secret"));
        }
        // A secret can span a message's fragments, so what may start one moves on to the next fragment.
        let mut own = None;
        let scrubber =
            if frame.is_control() { &mut own } else { &mut scrubber }.get_or_insert_with(|| keys.scrubber());
        let (mut opcode, mut remaining) = (frame.opcode(), frame.length);
        loop {
            let (length, mut piece) = (remaining.min(MAX_SCRUBBED_BYTES), Vec::new());
            Header::read_payload(&mut from, length, &mut piece).await?;
            remaining -= length;
            let mut piece = Vec::from(scrubber.push(piece.into()));
            if remaining == 0 && frame.is_final() {
                piece.extend_from_slice(&scrubber.finish());
                opcode |= FINAL;
            }
            write_frame(&mut *to.lock().await, opcode, None, piece).await?;
            opcode = CONTINUATION;
            if remaining == 0 {
                break;
            }
        }
    }
    Ok(())
}
