//! A client's tokens, kept in step with their file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use outgate_policy::MAX_POLICY_BYTES;
use sha2::{Digest as _, Sha256};

use crate::live::{Version, version};
use crate::policies::read_file;

const MIN_TOKEN_BYTES: usize = 16;

/// Only digests are compared, so that it takes the same time whatever a guess has right.
type Digest = [u8; 32];

pub struct Tokens {
    file: PathBuf,
    digests: RwLock<HashSet<Digest>>,
    /// What `digests` was read from. `None` while the file is unusable.
    version: Mutex<Option<Version>>,
}

impl Tokens {
    pub fn read(file: &Path) -> Result<Tokens> {
        Ok(Tokens { file: file.into(), version: version(file).into(), digests: read(file)?.into() })
    }

    pub fn holds(&self, token: &Digest) -> bool {
        self.digests.read().unwrap_or_else(PoisonError::into_inner).contains(token)
    }

    pub fn shares_one_with(&self, other: &Tokens) -> bool {
        self.digests.read().unwrap_or_else(PoisonError::into_inner).iter().any(|token| other.holds(token))
    }

    /// Returns the outcome if the tokens have changed. A file that is missing or unusable holds none.
    ///
    /// An unchanged file is not opened, so that running out of descriptors locks nobody out.
    pub fn refresh(&self) -> Option<Result<()>> {
        let (mut known, now) =
            (self.version.lock().unwrap_or_else(PoisonError::into_inner), version(&self.file));
        if now.is_some() && now == *known {
            return None;
        }
        let (digests, outcome) =
            read(&self.file).map_or_else(|error| (HashSet::new(), Err(error)), |read| (read, Ok(())));
        *known = now.filter(|_| outcome.is_ok());
        let mut current = self.digests.write().unwrap_or_else(PoisonError::into_inner);
        (std::mem::replace(&mut *current, digests) != *current).then_some(outcome)
    }
}

/// One token a line, so that an old and a new one can be valid together.
fn read(file: &Path) -> Result<HashSet<Digest>> {
    ensure!(file.is_file(), "the token file {} is missing, or is not a regular file", file.display());
    let text = read_file(file).with_context(|| format!("could not read the token in {}", file.display()))?;
    ensure!(
        text.len() <= MAX_POLICY_BYTES,
        "the token file {} is larger than {} MiB",
        file.display(),
        MAX_POLICY_BYTES >> 20
    );
    let text = String::from_utf8_lossy(&text);
    let lines = text.trim_start_matches('\u{feff}').lines();
    let tokens: Vec<_> = lines.map(str::trim).filter(|token| !token.is_empty()).collect();
    ensure!(
        !tokens.is_empty() && tokens.iter().all(|token| token.len() >= MIN_TOKEN_BYTES),
        "a token in {} needs {MIN_TOKEN_BYTES} characters at least. Make one with `openssl rand -hex 24`",
        file.display()
    );
    Ok(tokens.into_iter().map(|token| Sha256::digest(token).into()).collect())
}

/// Reads a `Proxy-Authorization`. Only Basic names the client.
pub fn credentials(authorization: &[u8]) -> Option<(Option<String>, Digest)> {
    let (scheme, rest) = str::from_utf8(authorization).ok()?.trim().split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
        pair.split_once(':').map(|(name, token)| (Some(name.to_owned()), Sha256::digest(token).into()))
    } else {
        scheme.eq_ignore_ascii_case("bearer").then(|| (None, Sha256::digest(rest.trim()).into()))
    }
}
