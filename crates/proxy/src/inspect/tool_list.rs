//! Leaves denied tools out of an MCP server's replies, whether they are JSON or an event stream.

use std::{io, mem};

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
    /// Whether the latest line ended in a CR, to which an LF may still belong.
    follows_cr: bool,
}

impl ToolList {
    pub fn new(filter: ToolFilter, is_event_stream: bool) -> ToolList {
        ToolList { filter, is_event_stream, held: Vec::new(), line: 0, searched: 0, follows_cr: false }
    }

    /// Returns the events that are now whole.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<Bytes> {
        self.held.extend_from_slice(bytes);
        let (mut output, mut event) = (Vec::new(), 0);
        while let Some(end) =
            memchr::memchr2(b'\n', b'\r', &self.held[self.searched..]).filter(|_| self.is_event_stream)
        {
            let end = self.searched + end;
            let (is_blank, is_cr) = (end == self.line, self.held[end] == b'\r');
            let is_rest_of_crlf = mem::replace(&mut self.follows_cr, is_cr) && is_blank && !is_cr;
            self.searched = end + 1;
            if is_blank && (!is_rest_of_crlf || end == event) {
                self.rewrite_event(&self.held[event..end], &mut output);
                output.push(self.held[end]);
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
        let (rest, mut output) = (mem::take(&mut self.held), Vec::new());
        (self.line, self.searched) = (0, 0);
        if !self.is_event_stream {
            return self.filter.apply(&rest).unwrap_or(rest).into();
        }
        self.rewrite_event(&rest, &mut output);
        output.into()
    }

    /// `event` lacks the blank line that ends it.
    fn rewrite_event(&self, event: &[u8], output: &mut Vec<u8>) {
        let lines = event.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
        let (data, others): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with(b"data:"));
        let data: Vec<_> = data.iter().map(|line| line[b"data:".len()..].trim_ascii_start()).collect();
        let Some(filtered) = self.filter.apply(&data.join(&b'\n')) else {
            return output.extend_from_slice(event);
        };
        output.extend(others.iter().flat_map(|line| [line, &b"\n"[..]]).flatten());
        for line in filtered.trim_ascii().split(|&byte| byte == b'\n') {
            output.extend([b"data: ", line.trim_ascii_end(), b"\n"].concat());
        }
    }
}

#[cfg(test)]
mod properties;
