//! The crate through its public API, with real YAML and an imaginary machine. Nothing here opens a socket.

mod addresses;
mod advisor;
mod bad_input;
mod binaries;
mod denials;
mod diagnostics;
mod format;
mod hosts;
mod inspection;
mod properties;
mod requests;
mod support;
mod trust;
