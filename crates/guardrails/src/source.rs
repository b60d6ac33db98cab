//! One file or folder of Rego, and its engine.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, Value};

use crate::{DENY, DENY_FLAGS, Error};

const PACKAGE: &str = "data.outgate";
/// Connections wait for an evaluation.
const TIME_LIMIT: Duration = Duration::from_millis(100);

pub struct Source {
    pub files: Vec<PathBuf>,
    /// Which of the two rules it defines.
    rules: Vec<&'static str>,
    engine: Mutex<Engine>,
}

impl Source {
    pub fn load(path: &Path) -> Result<Option<Source>, Error> {
        let unreadable = |path: &Path| {
            let path = path.to_owned();
            move |error| Error::Read { path, error }
        };
        let files = files_in(path).map_err(unreadable(path))?;
        let invalid =
            |message: &dyn ToString| Error::Invalid { path: path.into(), message: message.to_string() };
        let (mut engine, mut rules) = (Engine::new(), Vec::new());
        engine.set_strict_builtin_errors(true);
        engine.set_execution_timer_config(ExecutionTimerConfig {
            limit: TIME_LIMIT,
            check_interval: NonZeroU32::MIN.saturating_add(15),
        });
        for file in &files {
            let (name, text) =
                (file.display().to_string(), fs::read_to_string(file).map_err(unreadable(file))?);
            let package = engine
                .add_policy(name.clone(), text.trim_start_matches('\u{feff}').into())
                .map_err(|error| invalid(&error))?;
            let defines = |rule: &&str| {
                package == PACKAGE && engine.has_declared_rule_rooted_at(&name, rule).unwrap_or(true)
            };
            rules.extend([DENY, DENY_FLAGS].into_iter().filter(defines));
        }
        if files.is_empty() {
            return Ok(None);
        }
        if rules.is_empty() {
            return Err(Error::NoRules(path.into()));
        }
        // This finds what parsing does not, such as a variable that is never bound.
        engine.eval_query("true".into(), false).map_err(|error| invalid(&error))?;
        Ok(Some(Source { files, rules, engine: Mutex::new(engine) }))
    }

    /// An error, a time-out and an answer of the wrong kind each count as a message.
    pub fn messages(&self, rule: &str, input: &Value) -> Vec<String> {
        if !self.rules.contains(&rule) {
            return Vec::new();
        }
        let mut engine = self.engine.lock().unwrap_or_else(PoisonError::into_inner);
        engine.set_input(input.clone());
        let text =
            |message: &Value| message.as_string().map_or_else(|_| message.to_string(), ToString::to_string);
        match engine.eval_rule(format!("{PACKAGE}.{rule}")) {
            Ok(Value::Set(messages)) => messages.iter().map(text).collect(),
            Ok(_) => vec![format!(
                "`{rule}` in {} is not a set; write `{rule} contains msg if`",
                self.files[0].display()
            )],
            Err(error) => {
                // The first line of the message says where, and the last what.
                let error = error.to_string();
                let mut lines = error
                    .lines()
                    .map(|line| line.trim_start_matches(['-', '>', ' ']))
                    .filter(|line| !line.is_empty());
                let (place, what) = (lines.next().unwrap_or_default(), lines.next_back().unwrap_or_default());
                vec![format!("a guardrail failed: {what} {place}")]
            }
        }
    }
}

/// Like OPA's own tools, it leaves tests out.
fn files_in(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.ends_with(".rego") && !name.ends_with("_test.rego") && !name.starts_with('.')
    });
    files.sort();
    Ok(files)
}
