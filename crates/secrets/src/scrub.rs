//! Takes values out of a response, keeping its length.

use std::sync::Arc;
use std::{fmt, mem};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};

use crate::forms::Form;

/// Scrubs one stream. All that `push` and `finish` return is exactly as long as all that was pushed.
pub struct Scrubber {
    /// Where forms overlap, the later one's replacement is seen.
    forms: Vec<Arc<[Form]>>,
    /// The end of the stream so far, if a form begins that way.
    held: Vec<u8>,
    /// The same bytes, with the forms that are already complete replaced.
    held_scrubbed: Vec<u8>,
}

impl Scrubber {
    pub(crate) fn new(forms: Vec<Arc<[Form]>>) -> Self {
        Self { forms, held: Vec::new(), held_scrubbed: Vec::new() }
    }

    /// Returns what is now safe to pass on, which may be nothing.
    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        let raw = if self.held.is_empty() { chunk } else { [&self.held, &chunk[..]].concat().into() };
        let mut scrubbed = (self.held != self.held_scrubbed)
            .then(|| [&self.held_scrubbed, &raw[self.held.len()..]].concat());
        let safe = self.replace(&raw, &mut scrubbed).unwrap_or(raw.len());
        let mut out = scrubbed.map_or_else(|| raw.clone(), Bytes::from);
        raw[safe..].clone_into(&mut self.held);
        out[safe..].clone_into(&mut self.held_scrubbed);
        out.truncate(safe);
        out
    }

    /// Returns what was held back, at the end of a body or a message. The scrubber can then be used again.
    pub fn finish(&mut self) -> Bytes {
        self.held.clear();
        mem::take(&mut self.held_scrubbed).into()
    }

    /// A header with a value in its name is removed.
    pub(crate) fn scrub_headers(&self, headers: &mut HeaderMap) {
        let spoilt: Vec<_> =
            headers.keys().filter(|name| self.occurs_in_name(name.as_str())).cloned().collect();
        for name in spoilt {
            headers.remove(name);
        }
        for value in headers.values_mut() {
            let mut scrubbed = None;
            self.replace(value.as_bytes(), &mut scrubbed);
            if let Some(scrubbed) = scrubbed {
                *value = HeaderValue::try_from(scrubbed).unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// Names have lost their letter case.
    fn occurs_in_name(&self, name: &str) -> bool {
        self.forms().any(|form| form.occurs_in_any_case(name.as_bytes()))
    }

    /// Searching `raw` finds overlapping forms too. Returns where the bytes start that must be held back.
    fn replace(&self, raw: &[u8], scrubbed: &mut Option<Vec<u8>>) -> Option<usize> {
        self.forms().filter_map(|form| form.replace(raw, scrubbed)).min()
    }

    fn forms(&self) -> impl Iterator<Item = &Form> {
        self.forms.iter().flat_map(|forms| forms.iter())
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}
