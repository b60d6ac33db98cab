//! The tests that start containers as an engine does, which takes real root.

mod container;
mod kubernetes;
mod seccomp;

use super::*;
