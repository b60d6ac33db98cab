//! The spellings in which a server may send a value back.
//!
//! Libraries disagree on which characters to escape, so each character is matched by itself, in any of its escapes.
//! Letters and digits of ASCII are taken never to be escaped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::{iter, mem};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use memchr::memmem::Finder;

const MASK: u8 = b'*';

/// Text to find however it is escaped.
pub struct Form {
    pieces: Vec<Piece>,
    /// The letters and digits with which every spelling starts, which may be none.
    lead: Finder<'static>,
    shortest: usize,
    stand_in: Box<[u8]>,
}

enum Piece {
    Plain(Box<str>),
    /// The spellings of one character. Their letter case is free.
    Escapable(Arc<[String]>),
}

/// How far a form reaches into a text, from its start.
#[derive(Default)]
struct Reach {
    /// The length of the longest spelling that is there.
    whole: Option<usize>,
    /// Whether the text ends inside a spelling.
    is_unfinished: bool,
}

impl Form {
    /// The stand-in replaces a spelling of its own length. Any other is masked.
    pub fn new(secret: &str, stand_in: &[u8]) -> Self {
        let (mut pieces, mut known) = (Vec::new(), BTreeMap::new());
        for part in secret.split_inclusive(is_escapable) {
            let plain = part.trim_end_matches(is_escapable);
            pieces.extend((!plain.is_empty()).then(|| Piece::Plain(plain.into())));
            let escapable = part[plain.len()..].chars();
            pieces.extend(
                escapable.map(|c| Piece::Escapable(known.entry(c).or_insert_with(|| spellings(c)).clone())),
            );
        }
        let lead = Finder::new(secret.split(is_escapable).next().unwrap_or_default()).into_owned();
        Self { shortest: secret.len(), pieces, lead, stand_in: stand_in.into() }
    }

    /// Copies `raw` into `scrubbed` only at the first match. Returns where the longest end of `raw` starts that more
    /// bytes could make into this form.
    pub fn replace(&self, raw: &[u8], scrubbed: &mut Option<Vec<u8>>) -> Option<usize> {
        let (mut unfinished, mut ends) = (None, Default::default());
        for at in self.starts(raw) {
            let reach = self.reach(&raw[at..], <[u8]>::eq, &mut ends);
            unfinished = unfinished.or(reach.is_unfinished.then_some(at));
            let Some(length) = reach.whole else { continue };
            let found = &mut scrubbed.get_or_insert_with(|| raw.into())[at..][..length];
            if length == self.stand_in.len() {
                found.copy_from_slice(&self.stand_in)
            } else {
                found.fill(MASK)
            }
        }
        unfinished
    }

    pub fn occurs_in_any_case(&self, text: &[u8]) -> bool {
        let mut ends = Default::default();
        (0..(text.len() + 1).saturating_sub(self.shortest))
            .any(|at| self.reach(&text[at..], <[u8]>::eq_ignore_ascii_case, &mut ends).whole.is_some())
    }

    /// The places where a spelling might start, in order. They may overlap.
    fn starts<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> {
        let lead = self.lead.needle();
        let next = move |from: usize| {
            let rest = text.get(from..).filter(|rest| !rest.is_empty())?;
            let found = match self.pieces.first()? {
                Piece::Plain(_) => self.lead.find(rest).or_else(|| {
                    let tail = rest.len().saturating_sub(lead.len() - 1);
                    memchr::memchr_iter(lead[0], &rest[tail..])
                        .map(|at| tail + at)
                        .find(|&at| lead.starts_with(&rest[at..]))
                }),
                Piece::Escapable(spellings) => {
                    let own = spellings[0].as_bytes()[0];
                    rest.iter().position(|&byte| byte == own || matches!(byte, b'%' | b'&' | b'\\'))
                }
            };
            Some(from + found?)
        };
        iter::successors(next(0), move |at| next(at + 1))
    }

    /// Follows every reading at once, since `%`, `&` and `\` both stand for themselves and begin escapes.
    fn reach(
        &self,
        text: &[u8],
        is_same: fn(&[u8], &[u8]) -> bool,
        [ends, further]: &mut [Vec<usize>; 2],
    ) -> Reach {
        let mut reach = Reach::default();
        ends.clear();
        ends.push(0);
        for piece in &self.pieces {
            further.clear();
            for &end in ends.iter() {
                let mut follow = |spelling: &[u8], is_same: fn(&[u8], &[u8]) -> bool| {
                    let length = spelling.len().min(text.len() - end);
                    if is_same(&text[end..][..length], &spelling[..length]) {
                        reach.is_unfinished |= length < spelling.len();
                        further.extend((length == spelling.len()).then_some(end + length));
                    }
                };
                match piece {
                    Piece::Plain(plain) => follow(plain.as_bytes(), is_same),
                    Piece::Escapable(spellings) => spellings
                        .iter()
                        .for_each(|spelling| follow(spelling.as_bytes(), <[u8]>::eq_ignore_ascii_case)),
                }
            }
            if further.is_empty() {
                return reach;
            }
            further.sort_unstable();
            further.dedup();
            mem::swap(ends, further);
        }
        Reach { whole: ends.last().copied(), ..reach }
    }
}

/// The value, and the value in base64.
pub fn of(value: &str, placeholder: &str) -> Arc<[Form]> {
    let encoded: BTreeSet<_> = base64_cores(value).collect();
    encoded
        .iter()
        .map(|core| Form::new(core, b""))
        .chain([Form::new(value, placeholder.as_bytes())])
        .collect()
}

/// The base64 characters that depend on the value alone, for each offset at which it can lie in longer
/// text. These find it in Basic credentials whatever the user name, also those of an earlier request.
fn base64_cores(value: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |offset: usize| {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        let core = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD]
            .map(|engine| engine.encode(&bytes)[core.clone()].into())
    })
}

fn is_escapable(c: char) -> bool {
    !c.is_ascii_alphanumeric()
}

/// The character itself comes first. A URL inside a URL, or JSON inside a JSON string, is escaped twice.
fn spellings(c: char) -> Arc<[String]> {
    let (text, code) = (c.to_string(), u32::from(c));
    let percent = |mark: &str| text.bytes().map(|byte| format!("{mark}{byte:02x}")).collect();
    let unicode =
        |mark: &str| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("{mark}u{unit:04x}")).collect();
    let mut all = vec![text.clone(), percent("%"), percent("%25"), unicode(r"\"), unicode(r"\\")];
    all.extend([format!("&#{code};"), format!("&#0{code};"), format!("&#x{code:x};")]);
    let others: &[&str] = match c {
        ' ' => &["+", "%2b"],
        '"' => &[r#"\""#, r#"\\\""#, "&quot;"],
        '\\' => &[r"\\", r"\\\\"],
        '/' => &[r"\/", r"\\/", r"\\\/"],
        '\'' => &[r"\'", "&apos;"],
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        _ => &[],
    };
    all.into_iter().chain(others.iter().map(|&other| other.into())).collect()
}
