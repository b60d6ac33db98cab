//! The built-in policies, for `--preset` and `outgate preset`.

use anyhow::{Result, anyhow};

use crate::output;

pub struct Preset {
    pub name: &'static str,
    aliases: &'static [&'static str],
    /// An ordinary policy, whose first line is a comment that sums it up.
    pub text: &'static str,
}

macro_rules! preset {
    ($name:literal $(, $alias:literal)*) => {
        Preset { name: $name, aliases: &[$($alias),*], text: include_str!(concat!("../presets/", $name, ".yaml")) }
    };
}

pub const ALL: &[Preset] = &[
    preset!("claude", "claude-code"),
    preset!("codex", "codex-cli", "openai-codex"),
    preset!("gemini", "gemini-cli"),
    preset!("opencode", "opencode-ai", "open-code"),
    preset!("github", "github-read", "github-read-only"),
    preset!("github-write", "github-read-write"),
];

impl Preset {
    fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

pub fn find(name: &str) -> Result<&'static Preset> {
    let is_named = |preset: &&Preset| {
        preset.aliases.iter().chain([&preset.name]).any(|known| known.eq_ignore_ascii_case(name))
    };
    ALL.iter().find(is_named).ok_or_else(|| {
        let known: Vec<_> = ALL.iter().map(|preset| preset.name).collect();
        anyhow!("there is no preset `{name}`. The presets are {}", known.join(", "))
    })
}

/// Each preset once, however often and by whichever name it is given.
pub fn find_all(names: &[String]) -> Result<Vec<&'static Preset>> {
    let mut found: Vec<&Preset> = Vec::new();
    for name in names {
        let preset = find(name)?;
        if !found.iter().any(|earlier| earlier.name == preset.name) {
            found.push(preset);
        }
    }
    Ok(found)
}

/// The short names, so that a guardrail need not know every spelling.
pub fn names(given: &[String]) -> Vec<&str> {
    given.iter().map(|name| find(name).map_or(name.as_str(), |preset| preset.name)).collect()
}

#[derive(clap::Args)]
pub struct Flags {
    /// The preset to print as a policy. Without it, all are listed
    name: Option<String>,
}

pub fn preset(flags: &Flags) -> Result<u8> {
    match &flags.name {
        Some(name) => output::out(find(name)?.text),
        None => {
            let rows = ALL.iter().map(|preset| [preset.name.into(), preset.summary().into()]);
            output::out(output::table(["NAME", "GRANTS"], rows.collect()));
        }
    }
    Ok(0)
}
