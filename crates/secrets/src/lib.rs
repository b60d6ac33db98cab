//! Credentials that stay outside the sandbox.
//!
//! Each `--secret` is a [`Spec`]. [`Secrets`] holds their values and gives the sandbox placeholders. For
//! one request, [`Secrets::open`] gives the [`Keys`] that are bound to its destination. They swap
//! placeholders for values on the way out, and a [`Scrubber`] takes the values out of the response.
//!
//! No `Debug`, `Display` or error of this crate shows a value.

#![forbid(unsafe_code)]

mod command;
mod encode;
mod error;
mod exposure;
mod forms;
mod keys;
mod placeholder;
mod scrub;
mod secrets;
mod sigv4;
mod source;
mod spec;
mod value;

pub use error::{Error, Problem};
pub use keys::Keys;
pub use scrub::Scrubber;
pub use secrets::Secrets;
pub use sigv4::{Payload, Signing, SigningError};
pub use spec::{Spec, SpecError};

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
