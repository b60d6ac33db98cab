//! A secret's value, and the values that it has lately replaced.

use std::sync::{Arc, OnceLock};

use crate::Problem;
use crate::forms::{self, Form};

pub const MIN_BYTES: usize = 8;
pub const MAX_BYTES: usize = 16 * 1024;
/// Each costs a few more passes over every response.
const REPLACED_VALUES: usize = 4;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Text that is safe to put in a request and to mask in a response.
pub struct Value {
    text: String,
    forms: OnceLock<Arc<[Form]>>,
}

/// The current value first, then those before it.
#[derive(Clone)]
pub struct History(Arc<[Arc<Value>]>);

impl Value {
    /// Enough of a file or an output to tell that it is too long.
    pub const READ_LIMIT: usize = BYTE_ORDER_MARK.len() + MAX_BYTES + "\r\n".len() + 1;

    pub fn new(bytes: Vec<u8>) -> Result<Self, Problem> {
        if bytes.len() > MAX_BYTES {
            return Err(Problem::Long);
        }
        let text = String::from_utf8(bytes).map_err(|_| Problem::Encoding)?;
        if text.is_empty() {
            Err(Problem::Empty)
        } else if text.contains(char::is_control) {
            Err(Problem::Control)
        } else if text.trim() != text {
            Err(Problem::Padded)
        } else if text.len() < MIN_BYTES {
            Err(Problem::Short)
        } else {
            Ok(Self { text, forms: OnceLock::new() })
        }
    }

    /// Reads a file's contents or a command's output.
    pub fn from_line(mut bytes: Vec<u8>) -> Result<Self, Problem> {
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        if bytes.pop_if(|last| *last == b'\n').is_some() {
            bytes.pop_if(|last| *last == b'\r');
        }
        Self::new(bytes)
    }

    #[cfg(test)]
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl History {
    pub fn new(value: Value) -> Self {
        Self([value.into()].into())
    }

    pub fn current(&self) -> &str {
        &self.0[0].text
    }

    pub fn replace(&mut self, value: Value) {
        if value.text != self.current() {
            let value = Arc::new(value);
            let earlier = self.0.iter().filter(|old| old.text != value.text).take(REPLACED_VALUES);
            self.0 = [&value].into_iter().chain(earlier).cloned().collect();
        }
    }

    /// What to look for in a response. A secret has the same placeholder throughout.
    pub fn forms(&self, placeholder: &str) -> impl Iterator<Item = Arc<[Form]>> {
        self.0
            .iter()
            .map(move |value| value.forms.get_or_init(|| forms::of(&value.text, placeholder)).clone())
    }
}
