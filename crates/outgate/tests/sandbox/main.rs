//! What the command can and cannot touch.

mod files;
mod git;
mod governing;
mod process;
mod sockets;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
