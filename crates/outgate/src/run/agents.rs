//! The flags that a known coding agent is about to miss. None is ever added unasked.

use std::env;
use std::path::Path;

use outgate_policy::Policy;

use super::Flags;

/// Each agent's command, which is also its preset's name, the variable for its API key, and the key's host.
const AGENTS: &[(&str, &str, &str)] = &[
    ("claude", "ANTHROPIC_API_KEY", "api.anthropic.com"),
    ("codex", "OPENAI_API_KEY", "api.openai.com"),
    ("gemini", "GEMINI_API_KEY", "generativelanguage.googleapis.com"),
    ("opencode", "OPENCODE_API_KEY", "opencode.ai"),
];

/// Arguments with which Codex starts no sandbox of its own.
const CODEX_UNNESTED: &[&str] =
    &["danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];

pub fn notes(flags: &Flags, policy: &Policy) -> Vec<String> {
    let name = Path::new(&flags.command[0]).file_name().unwrap_or_default();
    let Some(&(agent, key, host)) = AGENTS.iter().find(|(agent, ..)| name == *agent) else {
        return Vec::new();
    };
    let mut notes = Vec::new();
    let has_other_way = flags.learn.is_some() || flags.ask.is_some() || !flags.policy.host_ports.is_empty();
    if policy.rule_count() == 0 && !has_other_way {
        notes.push(format!("{agent} has no network here. To let it reach its model, add --preset {agent}"));
    }
    let is_given = flags.inspection.secrets.iter().any(|secret| secret.name() == key)
        || flags.variables().any(|(name, _)| name == key);
    if env::var_os(key).is_some_and(|value| !value.is_empty()) && !is_given {
        notes.push(format!("${key} stays outside. To let {agent} use it unseen, add --secret {key}@{host}"));
    }
    let has_word = |part: &&str| flags.command.iter().any(|word| word.to_string_lossy().contains(part));
    let runs_nothing = flags.command.get(1).is_some_and(|word| word == "login" || word == "logout");
    if agent == "codex" && !runs_nothing && !CODEX_UNNESTED.iter().any(has_word) {
        notes.push("Codex's own sandbox cannot start inside this one. To leave confinement to outgate, give codex --sandbox danger-full-access".into());
    }
    notes
}
