//! The way out: resolve, judge, dial and relay. Knows nothing of namespaces.

#![forbid(unsafe_code)]

mod dial;
mod dns;
mod gate;
mod hello;
mod inspect;
mod observer;
mod relay;
mod resolve;
mod tunnel;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use dns::{Meaning, Stub};
pub use gate::{Gate, Upstream};
pub use inspect::Inspector;
pub use observer::{Advice, Advising, Observer};
pub use relay::Relay;
pub use resolve::{lookup, own_networks};

/// Accepts the next connection. Running out of descriptors passes, so it pauses and tries again.
pub async fn accept(listener: &tokio::net::TcpListener) -> tokio::net::TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
