//! Presets, and the real coding agents that they are for. `scripts/test` installs the agents.

mod notes;
mod presets;
#[cfg(feature = "full")]
mod real;
#[path = "../support/mod.rs"]
mod support;
