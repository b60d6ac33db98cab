//! The process that runs the rules. It reads lines of JSON, first the sources and then questions, and
//! answers each with one line.

use std::io::{self, BufRead, Write};

use anyhow::{Result, ensure};
use regorus::{Engine, Value};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::source::Source;
use crate::{DENY, DENY_FLAGS, check, glob};

pub const WORKER_ARGUMENT: &str = "--guardrail-worker";
pub const MEMORY_MIB: u64 = 256;
const MAX_OBJECTION_BYTES: usize = 2048;

/// The rules that the sources define, or the position of one that does not load and why.
pub type Loaded = Result<Vec<String>, (usize, String)>;

struct Rules {
    engine: Engine,
    defined: Vec<&'static str>,
}

/// Answers on standard output until standard input ends.
pub fn work() -> io::Result<()> {
    limit(Resource::Core, 0)?;
    limit(Resource::Data, MEMORY_MIB << 20)?;
    std::thread::Builder::new().spawn(end_with_outgate)?;
    let mut sources: Option<Vec<Rules>> = None;
    for line in io::stdin().lock().lines() {
        let line = line?;
        let answer = match &mut sources {
            Some(sources) => {
                let (rule, input): (String, Value) = serde_json::from_str(&line)?;
                serde_json::to_string(&objection(sources, &rule, &input))
            }
            None => {
                let load = |(place, source)| Rules::load(source).map_err(|error| (place, error.to_string()));
                let given: Vec<Source> = serde_json::from_str(&line)?;
                let loaded: Result<_, _> = given.into_iter().enumerate().map(load).collect();
                serde_json::to_string::<Loaded>(&loaded.map(|loaded| {
                    sources
                        .insert(loaded)
                        .iter()
                        .flat_map(|rules| &rules.defined)
                        .map(|&rule| rule.into())
                        .collect()
                }))
            }
        };
        io::stdout().write_all((answer? + "\n").as_bytes())?;
    }
    Ok(())
}

/// Also in the middle of an evaluation. `poll` reports a hang-up unasked.
fn end_with_outgate() {
    let _ = retry_on_intr(|| poll(&mut [PollFd::new(&io::stdin(), PollFlags::empty())], None));
    std::process::exit(0);
}

fn limit(resource: Resource, value: u64) -> io::Result<()> {
    let maximum = getrlimit(resource).maximum;
    Ok(setrlimit(resource, Rlimit { current: Some(value.min(maximum.unwrap_or(value))), maximum })?)
}

fn objection(sources: &mut [Rules], rule: &str, input: &Value) -> Option<String> {
    let messages: Vec<_> = sources.iter_mut().flat_map(|rules| rules.messages(rule, input)).collect();
    let text = messages.join("; ");
    (!messages.is_empty()).then(|| text[..text.floor_char_boundary(MAX_OBJECTION_BYTES)].into())
}

impl Rules {
    fn load(source: Source) -> Result<Rules> {
        let mut engine = Engine::new();
        engine.set_strict_builtin_errors(true);
        engine.add_extension(glob::NAME.into(), glob::ARGUMENTS, Box::new(glob::matcher()))?;
        for (name, text) in source.files {
            engine.add_policy(name, text)?;
        }
        let defined = check::modules(engine.get_modules())?;
        ensure!(
            !defined.is_empty(),
            "{} has no `{DENY}` or `{DENY_FLAGS}` rule in `package outgate`, so it would guard nothing",
            source.path
        );
        // This finds what parsing does not, such as a variable that is never bound.
        engine.eval_query("true".into(), false)?;
        Ok(Rules { engine, defined })
    }

    /// An error and an answer of the wrong kind each count as a message.
    fn messages(&mut self, rule: &str, input: &Value) -> Vec<String> {
        if !self.defined.contains(&rule) {
            return Vec::new();
        }
        self.engine.set_input(input.clone());
        let text =
            |message: &Value| message.as_string().map_or_else(|_| message.to_string(), ToString::to_string);
        match self.engine.eval_rule(format!("{}.{rule}", check::PACKAGE.join("."))) {
            Ok(Value::Set(messages)) => messages.iter().map(text).collect(),
            Ok(_) => vec![format!("a guardrail failed: `{rule}` is not a set")],
            Err(error) => {
                // The first line of the message says where, and the last what.
                let error = error.to_string();
                let mut lines = error
                    .lines()
                    .map(|line| line.trim_start_matches(['-', '>', ' ']).trim_start_matches("error: "))
                    .filter(|line| !line.is_empty());
                let (place, what) = (lines.next().unwrap_or_default(), lines.next_back());
                vec![format!(
                    "a guardrail failed: {place}{}",
                    what.map(|what| format!(": {what}")).unwrap_or_default()
                )]
            }
        }
    }
}
