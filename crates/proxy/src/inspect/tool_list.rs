//! Leaves denied tools out of an MCP server's replies, whether they are JSON or an event stream.

use std::io;

use bytes::Bytes;
use outgate_policy::ToolFilter;

/// The largest reply or event that is read.
const MAX_BYTES: usize = 16 << 20;

pub struct ToolList {
    filter: ToolFilter,
    is_event_stream: bool,
    held: Vec<u8>,
    /// Where the line that is not yet whole starts, and how far it has been searched for its end.
    line: usize,
    searched: usize,
}

impl ToolList {
    pub fn new(filter: ToolFilter, is_event_stream: bool) -> ToolList {
        ToolList { filter, is_event_stream, held: Vec::new(), line: 0, searched: 0 }
    }

    /// Returns the events that are now whole.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<Bytes> {
        self.held.extend_from_slice(bytes);
        let (mut output, mut event) = (Vec::new(), 0);
        while let Some(newline) =
            memchr::memchr(b'\n', &self.held[self.searched..]).filter(|_| self.is_event_stream)
        {
            self.searched += newline + 1;
            if matches!(&self.held[self.line..self.searched], b"\n" | b"\r\n") {
                self.rewrite_event(&self.held[event..self.searched], &mut output);
                event = self.searched;
            }
            self.line = self.searched;
        }
        self.held.drain(..event);
        (self.line, self.searched) = (self.line - event, self.held.len());
        if self.held.len() > MAX_BYTES {
            return Err(io::Error::other("an MCP reply is too large to filter"));
        }
        Ok(output.into())
    }

    pub fn finish(&mut self) -> Bytes {
        let (rest, mut output) = (std::mem::take(&mut self.held), Vec::new());
        (self.line, self.searched) = (0, 0);
        if !self.is_event_stream {
            return self.filter.apply(&rest).unwrap_or(rest).into();
        }
        self.rewrite_event(&rest, &mut output);
        output.into()
    }

    fn rewrite_event(&self, event: &[u8], output: &mut Vec<u8>) {
        let lines = || event.split_inclusive(|&byte| byte == b'\n');
        let data: Vec<u8> =
            lines().filter_map(|line| line.strip_prefix(b"data:")).flatten().copied().collect();
        let Some(filtered) = self.filter.apply(&data) else { return output.extend_from_slice(event) };
        output.extend(
            lines().filter(|line| !line.starts_with(b"data:") && !line.trim_ascii().is_empty()).flatten(),
        );
        for line in filtered.trim_ascii().split(|&byte| byte == b'\n') {
            output.extend([b"data: ", line.trim_ascii_end(), b"\n"].concat());
        }
        output.push(b'\n');
    }
}
