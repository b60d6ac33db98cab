//! What the supervisor tells init to build and to run.
//!
//! Init is forked before any of it is known, so that it makes the network while the supervisor reads the
//! policy, and the mounts while the supervisor makes the trust stores. It never holds the value of a `--secret`,
//! nor the key of the CA.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Environment;

/// The command, and the files that are made for it alone.
#[derive(Serialize, Deserialize)]
pub(crate) struct Command {
    pub words: Vec<OsString>,
    pub environment: Environment,
    /// Init mounts an empty file at each, and hands it to the supervisor to fill.
    pub files: Vec<OsString>,
}

/// The files are filled, and the command may start.
#[derive(Serialize, Deserialize)]
pub(crate) struct Go;

pub(crate) fn send(mut pipe: &PipeWriter, order: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(order).map_err(io::Error::other)?;
    pipe.write_all(&[&bytes.len().to_ne_bytes()[..], &bytes].concat())
}

pub(crate) fn receive<T: DeserializeOwned>(mut pipe: &PipeReader) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    pipe.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    pipe.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// serde's own form of a path refuses one that is not UTF-8.
pub(crate) mod path {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(path: &std::path::Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
