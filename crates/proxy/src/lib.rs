//! The way out: resolve, judge, dial and relay. Knows nothing of namespaces.

#![forbid(unsafe_code)]

mod dial;
mod dns;
mod egress;
mod front;
mod gate;
mod head;
mod hello;
mod inspect;
mod observer;
#[cfg(test)]
mod properties;
mod relay;
mod resolve;
mod tunnel;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use dns::{Meaning, Stub};
pub use egress::{Egress, Proxies, is_same_machine};
pub use front::{Door, TurnedAway, serve_client};
pub use gate::{Gate, Upstream};
pub use inspect::{Inspector, remove_hop_by_hop, upgrade};
pub use observer::{Advice, Advising, Observer};
pub use relay::Relay;
pub use resolve::{BLOCKING_THREADS, lookup, own_networks};

/// Accepts the next connection. Running out of descriptors passes, so it pauses and tries again.
pub async fn accept(listener: &tokio::net::TcpListener) -> (tokio::net::TcpStream, std::net::SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
