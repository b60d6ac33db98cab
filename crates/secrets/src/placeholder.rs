//! The text that stands for a value inside the sandbox.

use ring::rand::{SecureRandom, SystemRandom};

use crate::{Problem, encode};

const DEFAULT_PREFIX: &str = "outgate_";
const DEFAULT_RANDOM: usize = 32;
/// Enough that a placeholder does not occur in a request by chance.
pub const MIN_RANDOM: usize = 8;

/// A prefix, then random hex digits, which suit the most checks of a token's shape.
pub fn new(value: &str, prefix: Option<&str>, same_length: bool) -> Result<String, Problem> {
    let prefix = prefix.unwrap_or(if same_length { "" } else { DEFAULT_PREFIX });
    if prefix.contains(value) {
        return Err(Problem::Revealed);
    }
    let digits = if same_length { value.len().saturating_sub(prefix.len()) } else { DEFAULT_RANDOM };
    if digits < MIN_RANDOM {
        return Err(Problem::NoRoom);
    }
    let mut random = vec![0; digits.div_ceil(2)];
    SystemRandom::new().fill(&mut random).map_err(|_| Problem::Random)?;
    Ok([prefix, &encode::hex(&random)[..digits]].concat())
}
