//! What people read: denials, the log, `explain`, `check` and `doctor`.

mod bad_settings;
mod check;
mod denials;
mod doctor;
mod explain;
mod help;
mod init;
mod missing;
mod settings;
#[path = "../support/mod.rs"]
mod support;
