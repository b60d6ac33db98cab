//! Rego rules that can only narrow a policy.
//!
//! Each source has an engine of its own, so that a user's file cannot redefine what an administrator's
//! rules rely on.

#![forbid(unsafe_code)]

mod input;
mod source;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use outgate_policy::{Facts, Guard};
use serde_json::{Map, Value};

use crate::source::Source;

/// The rule that is asked about connections and requests, and the one for a command's own flags.
const DENY: &str = "deny";
const DENY_FLAGS: &str = "deny_flags";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not read the guardrails in {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    /// The message has several lines, and quotes the faulty one.
    #[error("the guardrails in {} do not load. They are Rego v1, as in `deny contains msg if {{ … }}`", path.display())]
    Invalid { path: PathBuf, message: String },
    #[error("{} has no `{DENY}` or `{DENY_FLAGS}` rule in `package outgate`, so it would guard nothing", .0.display())]
    NoRules(PathBuf),
}

#[derive(Clone)]
pub struct Guardrails {
    sources: Arc<[Source]>,
    /// The part of the input that never changes.
    context: Map<String, Value>,
}

impl Guardrails {
    /// Each path is a file, or a folder whose `.rego` files belong together. `None` if there are no files.
    pub fn load(paths: &[PathBuf], mode: &str) -> Result<Option<Guardrails>, Error> {
        let sources: Arc<[_]> =
            paths.iter().filter_map(|path| Source::load(path).transpose()).collect::<Result<_, _>>()?;
        Ok((!sources.is_empty()).then(|| Guardrails { sources, context: Map::new() }.with("mode", mode)))
    }

    /// The same rules, with one more field in their input.
    pub fn with(mut self, field: &str, value: &str) -> Guardrails {
        self.context.insert(field.into(), value.into());
        self
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().flat_map(|source| &source.files)
    }

    /// Why outgate must not start with these flags, if so.
    pub fn refusal(&self, flags: Value) -> Option<String> {
        self.ask(DENY_FLAGS, Map::from_iter([("flags".into(), flags)]))
    }

    fn ask(&self, rule: &'static str, mut input: Map<String, Value>) -> Option<String> {
        input.extend(self.context.clone());
        let input = regorus::Value::from(Value::Object(input));
        let messages: Vec<_> = self.sources.iter().flat_map(|source| source.messages(rule, &input)).collect();
        (!messages.is_empty()).then(|| messages.join("; "))
    }
}

impl Guard for Guardrails {
    fn objection(&self, facts: &Facts) -> Option<String> {
        self.ask(DENY, input::of(facts))
    }
}

impl fmt::Debug for Guardrails {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.files()).finish()
    }
}
