//! From the bytes of a file to its text.

use super::odd_space;
use crate::diagnostic::{Diagnostic, Report, Span};
use crate::text::inert;

/// The size of the largest file that loads. Read one byte more to have a larger one refused.
pub const MAX_POLICY_BYTES: usize = 4 << 20;

/// Hands the text to `read`, and returns all that is wrong with the file. `name` is for messages.
pub(crate) fn read_file(name: &str, bytes: &[u8], read: impl FnOnce(&str, &mut Report)) -> Vec<Diagnostic> {
    let name = inert(name, 512);
    if bytes.len() > MAX_POLICY_BYTES {
        let message = format!("{name} is larger than {} MiB", MAX_POLICY_BYTES >> 20);
        let fix = "check that it is the right file; if so, split it into several files";
        return vec![Diagnostic::new(true, &message, fix)];
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match str::from_utf8(bytes) {
        Ok(source) => {
            let mut report = Report::new(&name, source);
            read(source, &mut report);
            odd_space::explain_errors(source, &mut report);
            report.finish()
        }
        Err(error) => {
            let valid = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
            let shown = format!("{valid}{}", char::REPLACEMENT_CHARACTER);
            let mut report = Report::new(&name, &shown);
            report.error(Span::after(&valid), "the file is not UTF-8 text", "save it as UTF-8");
            report.finish()
        }
    }
}
