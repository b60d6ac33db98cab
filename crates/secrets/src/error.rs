//! What can go wrong with a secret. The messages name no value, command or path, so the sandbox may
//! read them.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use crate::SigningError;
use crate::placeholder::MIN_RANDOM;
use crate::value::{MAX_BYTES, MIN_BYTES};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("secret {name}: {problem}")]
    Secret { name: String, problem: Problem },
    #[error("cannot sign for AWS: {0}")]
    Signing(#[from] SigningError),
    #[error("the request is too long with its secrets filled in")]
    TooLong,
    #[error("the header `{0}` cannot hold a secret")]
    Header(http::HeaderName),
}

/// Why a secret has no usable value.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Problem {
    #[error("the variable is not set; export it, or add `file=PATH` or `command=COMMAND`")]
    Unset,
    #[error("cannot read its file: {0}")]
    File(Arc<io::Error>),
    #[error("cannot run its command: {0}")]
    Spawn(Arc<io::Error>),
    #[error("its command failed ({0}); the output may hold the value, so run it by hand to see why")]
    Failed(ExitStatus),
    #[error("its command did not finish within {0} seconds")]
    TimedOut(u64),
    #[error("the value is empty")]
    Empty,
    #[error(
        "the value is shorter than {MIN_BYTES} bytes; it would occur in responses by chance, and masking it \
         there would damage them"
    )]
    Short,
    #[error("the value is longer than {MAX_BYTES} bytes")]
    Long,
    #[error("the value is not UTF-8")]
    Encoding,
    #[error("the value holds a line break or another control character, which could split a request")]
    Control,
    #[error("the value begins or ends with white space, which a server would drop")]
    Padded,
    #[error("two of its bindings disagree on {0}; give that once, or the same each time")]
    Conflict(&'static str),
    #[error("`same-length` needs a value that is at least {MIN_RANDOM} bytes longer than the prefix")]
    NoRoom,
    #[error("the prefix holds the value")]
    Revealed,
    #[error("the system has no random numbers for a placeholder")]
    Random,
}

impl Problem {
    pub(crate) fn of(self, name: &str) -> Error {
        Error::Secret { name: name.into(), problem: self }
    }
}
