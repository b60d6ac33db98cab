//! Turns denials into proposals, and keeps what people decided about them.
//!
//! A proposal that is approved once reaches public addresses. A private address takes a second decision,
//! which only [`Store::decide`] can record and nothing inside a sandbox can ask for.

#![forbid(unsafe_code)]

mod api;
mod mapper;
mod merge;
mod moot;
mod proposal;
mod risk;
mod session;
mod store;
mod yaml;

pub use api::{Api, MAX_BODY_BYTES};
pub use mapper::{Sighting, request_sighting, sighting};
pub use merge::{MergeError, merge, replace_file};
pub use proposal::{Keys, Proposal, Reach, Scope, Status, Wish, exported_keys};
pub use risk::GUARDRAIL;
pub use session::{Hooks, Session};
pub use store::{Decision, Error, HistoryEntry, Store, has_room};
pub use yaml::document;
