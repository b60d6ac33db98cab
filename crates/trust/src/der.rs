//! The little of DER that certificates and key stores need.

pub const INTEGER: u8 = 0x02;
pub const OCTET_STRING: u8 = 0x04;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;
/// `[0] EXPLICIT`
pub const EXPLICIT: u8 = 0xa0;

pub struct Element<'a> {
    pub whole: &'a [u8],
    pub contents: &'a [u8],
}

/// Takes the first element off `input`, if it has this tag.
pub fn take<'a>(input: &mut &'a [u8], tag: u8) -> Option<Element<'a>> {
    let (&first, rest) = input.strip_prefix(&[tag])?.split_first()?;
    let (length, rest) = match first {
        0..=0x7f => (first.into(), rest),
        0x81..=0x83 => {
            let (digits, rest) = rest.split_at_checked((first - 0x80).into())?;
            (digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)), rest)
        }
        _ => return None,
    };
    let (contents, rest) = rest.split_at_checked(length)?;
    let whole = &input[..input.len() - rest.len()];
    *input = rest;
    Some(Element { whole, contents })
}

/// One of several nested elements. It holds `before`, the next layer in, and `after`.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub tag: u8,
    pub before: &'a [u8],
    pub after: &'a [u8],
}

impl Layer<'_> {
    pub const fn plain(tag: u8) -> Self {
        Self { tag, before: &[], after: &[] }
    }
}

/// Wraps all that `out` holds from `start` on in `layers`, the outermost first.
pub fn wrap(out: &mut Vec<u8>, start: usize, layers: &[Layer]) {
    let mut front = Vec::with_capacity(64);
    for layer in layers.iter().rev() {
        out.extend(layer.after);
        front.extend(layer.before.iter().rev());
        let length = front.len() + out.len() - start;
        if length < 0x80 {
            front.push(length as u8);
        } else {
            let digits = length.ilog(256) as u8 + 1;
            front.extend(&length.to_le_bytes()[..digits.into()]);
            front.push(0x80 | digits);
        }
        front.push(layer.tag);
    }
    out.splice(start..start, front.into_iter().rev());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_wrapped_can_be_taken_apart() {
        for length in [0, 0x7f, 0x80, 0xff, 0x100, 0xffff, 0x1_0000] {
            let mut out = vec![7; 1 + length];
            let outer = Layer { tag: SEQUENCE, before: b"ab", after: b"cd" };
            wrap(&mut out, 1, &[outer, Layer::plain(SET)]);
            let mut inside = take(&mut &out[1..], SEQUENCE).unwrap().contents.strip_prefix(b"ab").unwrap();
            assert_eq!(take(&mut inside, SET).unwrap().contents, vec![7; length]);
            assert_eq!(inside, b"cd");
            assert!(take(&mut &out[1..out.len() - 1], SEQUENCE).is_none());
        }
    }
}
