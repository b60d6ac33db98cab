//! The text that stands for a value inside the sandbox.

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

use crate::{Problem, encode};

const DEFAULT_PREFIX: &str = "outgate_";
const DEFAULT_RANDOM: usize = 32;
/// Enough that a placeholder does not occur in a request by chance.
pub const MIN_RANDOM: usize = 8;

/// A prefix, then hex digits, which suit the most checks of a token's shape. They follow from the seed and the
/// secret's name, and are random without a seed.
pub fn new(
    (name, seed): (&str, Option<&[u8]>),
    value: &str,
    prefix: Option<&str>,
    same_length: bool,
) -> Result<String, Problem> {
    let prefix = prefix.unwrap_or(if same_length { "" } else { DEFAULT_PREFIX });
    if prefix.contains(value) {
        return Err(Problem::Revealed);
    }
    let digits = if same_length { value.len().saturating_sub(prefix.len()) } else { DEFAULT_RANDOM };
    if digits < MIN_RANDOM {
        return Err(Problem::NoRoom);
    }
    let mut random = vec![0; digits.div_ceil(2)];
    match seed.map(|seed| hmac::Key::new(hmac::HMAC_SHA256, seed)) {
        Some(key) => {
            for (number, block) in random.chunks_mut(32).enumerate() {
                let tag = hmac::sign(&key, format!("{number} {name}").as_bytes());
                block.copy_from_slice(&tag.as_ref()[..block.len()]);
            }
        }
        None => SystemRandom::new().fill(&mut random).map_err(|_| Problem::Random)?,
    }
    Ok([prefix, &encode::hex(&random)[..digits]].concat())
}
