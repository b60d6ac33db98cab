//! Readers for outgate's denial lines and log records.

use outgate_lab::Outcome;
use serde_json::Value;

/// A line of the form `DENIED program(pid) -> target [policy:rule engine:engine] [reason:reason]`.
#[derive(Debug)]
pub struct Denial {
    pub program: String,
    pub pid: u32,
    /// `host:port`.
    pub target: String,
    /// The rule's key, or `-`.
    pub rule: String,
    pub engine: String,
    pub reason: String,
}

impl Denial {
    fn parse(line: &str) -> Option<Self> {
        let (caller, rest) = line.split_once("DENIED ")?.1.split_once(") -> ")?;
        let (program, pid) = caller.rsplit_once('(')?;
        let (target, rest) = rest.split_once(" [policy:")?;
        let (rule, rest) = rest.split_once(" engine:")?;
        let (engine, rest) = rest.split_once("] [reason:")?;
        Some(Self {
            program: program.into(),
            pid: pid.parse().ok()?,
            target: target.into(),
            rule: rule.into(),
            engine: engine.into(),
            reason: rest.rsplit_once(']')?.0.into(),
        })
    }

    /// Asserts that the reason holds `text`.
    #[track_caller]
    pub fn reason_has(&self, text: &str) -> &Self {
        assert!(self.reason.contains(text), "expected {text:?} in the reason: {self:?}");
        self
    }
}

/// Reads the denial lines on a run's stderr.
pub trait Denials {
    fn denials(&self) -> Vec<Denial>;

    /// Asserts that there is exactly one, and returns it.
    #[track_caller]
    fn denial(&self) -> Denial;

    /// Asserts that the command failed, with exactly one denial, of `target` by `engine`.
    #[track_caller]
    fn denied(&self, target: &str, engine: &str) -> Denial;

    /// Asserts that the command succeeded with no denial, and returns its output.
    #[track_caller]
    fn allowed(&self) -> &str;
}

impl Denials for Outcome {
    fn denials(&self) -> Vec<Denial> {
        self.stderr.lines().filter_map(Denial::parse).collect()
    }

    fn denial(&self) -> Denial {
        super::only(self.denials(), || self.to_string())
    }

    fn denied(&self, target: &str, engine: &str) -> Denial {
        let denial = self.failure().denial();
        assert_eq!((&*denial.target, &*denial.engine), (target, engine), "{self}");
        denial
    }

    fn allowed(&self) -> &str {
        assert!(!self.success().stderr.contains("DENIED"), "expected no denial: {self}");
        &self.stdout
    }
}

/// One OCSF record of a `--log` file.
#[derive(Debug)]
pub struct Record(pub Value);

impl Record {
    #[track_caller]
    pub fn parse(line: &str) -> Self {
        Self(serde_json::from_str(line).unwrap_or_else(|error| panic!("bad log line {line:?}: {error}")))
    }

    /// The value at a dotted path such as `dst_endpoint.port`, as text. It is empty if there is none.
    pub fn get(&self, path: &str) -> String {
        match path.split('.').fold(&self.0, |value, key| &value[key]) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// Asserts that each dotted path has the given value.
    #[track_caller]
    pub fn has(&self, fields: &[(&str, &str)]) -> &Self {
        for (path, value) in fields {
            assert_eq!(self.get(path), *value, "{path} in {}", self.0);
        }
        self
    }
}
