//! Recognises the output of `openshell policy get`.

use crate::diagnostic::{Report, Span};

/// If the text starts with that command's header, the same text with the header blanked out, so that
/// every place in it stays where it was.
pub(super) fn without_header(source: &str, report: &mut Report) -> Option<String> {
    let mut length = 0;
    let mut version_at = None;
    let mut has_hash = false;
    for line in source.split_inclusive('\n') {
        let start = length;
        length += line.len();
        match line.trim_end() {
            "---" if has_hash => {
                let span = Span::after(&source[..version_at?]);
                report.warn_always(
                    Span { end: span.start + "Version".len() as u32, ..span },
                    "this is the output of `openshell policy get`, which does not say who wrote each rule, so its endpoints load as proposed and reach private addresses only through `allowed_ips`",
                    "to adopt it, check that you trust every host in it, then delete the header down to and including `---`",
                );
                let blank = source[..length].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
                return Some(blank.collect::<String>() + &source[length..]);
            }
            line if line.starts_with("Version:") => version_at = Some(start),
            line if line.starts_with("Hash:") => has_hash = true,
            line if line.is_empty() || line.starts_with(|c: char| c == '#' || c.is_ascii_uppercase()) => {}
            _ => return None,
        }
    }
    None
}
