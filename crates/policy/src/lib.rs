//! Reads OpenShell policy files and decides which program may reach which address.
//!
//! A [`Loader`] turns files and `--allow` flags into a [`Policy`]. A connection then passes two steps:
//! [`Policy::permit`] judges program, host and port before any name is looked up, and [`Permit::vet`]
//! judges each address that the name resolves to. Only a [`Vetted`] holds addresses to dial.
//! On an inspected connection, [`Permit::request`] and [`Request::judge`] then judge each request.
//!
//! The crate does no I/O. What it needs to know about files, it asks of a [`Machine`].

#![forbid(unsafe_code)]

mod address;
mod affixes;
mod allowed_ips;
mod cases;
mod classes;
mod denial;
mod diagnostic;
mod diff;
mod glob;
mod grant;
mod guard;
mod hash;
mod host;
mod host_pattern;
mod index;
mod inspection;
mod json_schema;
mod load;
mod permit;
mod policy;
mod program;
mod request;
mod rules;
mod text;
mod unresolved;
mod yaml;

pub use address::{Class, classify};
pub use cases::{Case, Expect, read_cases};
pub use denial::{Denial, DenialKind, Engine};
pub use diagnostic::Diagnostic;
pub use diff::{Baseline, Change, Diff, Example, Kind, Outcome};
pub use grant::{Grant, Origin};
pub use guard::{CallFacts, Facts, GrantFacts, Guard, RequestFacts};
pub use host::{Destination, Host, HostError, Name};
pub use inspection::{Credentials, Payload, Signing, Unenforceable};
pub use json_schema::{cases_schema, policy_schema};
pub use load::{Loaded, Loader, literal_program, parse_allowed_ip};
pub use permit::{Permit, Target, Vetted};
pub use policy::{Filesystem, Policy, Process};
pub use program::{AsWritten, Executable, FileId, Integrity, Machine, ProgramFile};
pub use request::{
    Allowed, Head, MAX_MESSAGE_BYTES, Message, Passing, Refusal, Reply, Request, Sample, Sent, ToolFilter,
};
pub use unresolved::Unresolved;
pub use yaml::{MAX_POLICY_BYTES, OddSpace, odd_space};
