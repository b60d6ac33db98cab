//! What the command can and cannot touch.

mod calls;
mod files;
mod git;
mod governing;
mod mounts;
mod process;
mod sockets;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
