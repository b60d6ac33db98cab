//! What people read: denials, the log, `explain`, `check` and `doctor`.

mod check;
mod denials;
mod doctor;
mod explain;
#[path = "../support/mod.rs"]
mod support;
