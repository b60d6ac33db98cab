//! Confines a command and hands its outbound connections to the caller. Knows nothing of rules.
//!
//! [`View::plan`] decides what the command sees, [`Namespaces::build`] and [`Building::start`] run it,
//! and [`Capture`] yields each `connect` that would leave. All `unsafe` is in `sys`.

mod account;
mod capture;
mod channel;
mod environment;
mod error;
mod git;
mod inside;
mod job;
mod kernel;
mod launch;
mod orders;
mod stamp;
mod stdio;
#[allow(unsafe_code)]
mod sys;
mod view;

pub use account::Account;
pub use capture::{Attempt, Caller, Capture, Captured, InnerSockets, Program, Trace, Traced};
pub use environment::Environment;
pub use error::{Error, Step};
pub use git::{GitChanges, GitWatch};
pub use inside::network::{STAND_IN_PREFIX, STAND_INS};
pub use job::{Job, Outcome};
pub use kernel::Kernel;
pub use launch::{Building, Namespaces, Running, Sandbox, Started};
pub use sys::counters::lasting_counters;
pub use view::grants::{SCRATCH, SYSTEM, is_private};
pub use view::resolve::steps_to;
pub use view::{Access, Grant, Note, View, ViewRequest};
