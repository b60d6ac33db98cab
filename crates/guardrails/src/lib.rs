//! Rego rules that can only narrow a policy.
//!
//! They run in a process of their own, since only the kernel can bound the time and memory of a built-in
//! function. There, each source has its own engine, so that a user's file cannot redefine what an
//! administrator's rules rely on.

#![forbid(unsafe_code)]

mod check;
mod evaluator;
mod glob;
mod input;
mod source;
mod syntax;
mod worker;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use outgate_policy::{Facts, Guard};
use serde_json::{Map, Value};

use crate::evaluator::Evaluator;
use crate::source::Source;
pub use crate::source::files_in;
pub use crate::worker::{WORKER_ARGUMENT, work};

/// The rule that is asked about connections and requests, and the one for a command's own flags.
const DENY: &str = "deny";
const DENY_FLAGS: &str = "deny_flags";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not read the guardrails in {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("{} holds no .rego file, so it would guard nothing", .0.display())]
    NoFiles(PathBuf),
    #[error("{} holds more than {} MiB of guardrails", .0.display(), source::MAX_MIB)]
    TooLarge(PathBuf),
    /// The message has several lines, and quotes the faulty one.
    #[error("the guardrails in {} do not load. They are Rego v1, as in `deny contains msg if {{ … }}`", path.display())]
    Invalid { path: PathBuf, message: String },
    #[error("could not load the guardrails: {0}")]
    Worker(io::Error),
}

#[derive(Clone)]
pub struct Guardrails {
    evaluator: Arc<Mutex<Evaluator>>,
    /// The part of the input that never changes.
    context: Map<String, Value>,
}

impl Guardrails {
    /// Each path is a file, or a folder whose `.rego` files belong together. `None` if there are no paths.
    ///
    /// This starts the running program again with [`WORKER_ARGUMENT`], which must make it call [`work`].
    pub fn load(paths: &[PathBuf], mode: &str) -> Result<Option<Guardrails>, Error> {
        if paths.is_empty() {
            return Ok(None);
        }
        let sources = paths.iter().map(|path| Source::read(path)).collect::<Result<_, _>>()?;
        let evaluator = Arc::new(Mutex::new(Evaluator::start(sources)?));
        Ok(Some(Guardrails { evaluator, context: Map::new() }.with("mode", mode)))
    }

    /// The same rules, with one more field in their input.
    pub fn with(mut self, field: &str, value: &str) -> Guardrails {
        self.context.insert(field.into(), value.into());
        self
    }

    /// Why outgate must not start with these flags, if so.
    pub fn refusal(&self, flags: Value) -> Option<String> {
        self.ask(DENY_FLAGS, Map::from_iter([("flags".into(), flags)]))
    }

    fn ask(&self, rule: &str, mut input: Map<String, Value>) -> Option<String> {
        input.extend(self.context.clone());
        self.evaluator.lock().unwrap_or_else(PoisonError::into_inner).objection(rule, &input.into())
    }
}

impl Guard for Guardrails {
    fn objection(&self, facts: &Facts) -> Option<String> {
        self.ask(DENY, input::of(facts))
    }
}

impl fmt::Debug for Guardrails {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Guardrails").field("context", &self.context).finish_non_exhaustive()
    }
}
