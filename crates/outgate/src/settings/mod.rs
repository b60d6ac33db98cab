//! Settings files: defaults and named profiles for `run`'s flags.
//!
//! A setting is the flag of the same name, so each is turned into that flag and parsed like one.

mod file;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Command;
use serde_json::{Map, Value};

use self::file::Section;
use crate::output::{say, without_secret};

const MACHINE: &str = "/etc/outgate";
const FILE: &str = "settings.yaml";
const MAX_KEY_BYTES: usize = 256;
/// The flags whose values are paths, and those of them whose files govern a run.
const PATHS: [&str; 8] = ["policy", "rego", "ca", "log", "learn", "read", "write", "socket"];
const GOVERNING: [&str; 3] = ["policy", "rego", "ca"];

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Flags {
    /// Apply this profile of the settings files. Without it, the one named like the command
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Ignore the settings files
    #[arg(long, conflicts_with = "profile")]
    no_settings: bool,
}

#[derive(Default)]
pub struct Settings {
    /// To go ahead of the command line's own.
    pub arguments: Vec<OsString>,
    /// The files that the settings name, in any section, and that govern some run.
    pub governing: Vec<PathBuf>,
}

/// Where the settings are: the machine's, then the user's.
pub fn directories() -> Vec<PathBuf> {
    [MACHINE.into()].into_iter().chain(crate::state::xdg_directory("XDG_CONFIG_HOME", ".config")).collect()
}

pub fn user_file() -> PathBuf {
    directories().pop().unwrap_or_default().join(FILE)
}

impl Settings {
    /// `definitions` gives `run`, which says what settings exist, and the command that is to take them.
    pub fn load(
        flags: &Flags,
        program: Option<&Path>,
        definitions: impl Fn() -> (Command, Command),
    ) -> Result<Settings> {
        let mut settings = Settings::default();
        let automatic = program.and_then(Path::file_name).map(|name| name.to_string_lossy());
        let (profile, mut known) = (flags.profile.as_deref().or(automatic.as_deref()), Vec::new());
        for directory in directories() {
            let path = directory.join(FILE);
            let Some(file) = file::read(&path)? else { continue };
            let (run, used) = &definitions();
            let mut add = |name: &str, section: Section, base: &Path, applies: bool| {
                let added = settings.add(
                    section.unwrap_or_default(),
                    base,
                    run,
                    (applies && !flags.no_settings).then_some(used),
                );
                added.with_context(|| format!("{}, in {name}", path.display()))
            };
            add("defaults", file.defaults, &directory, true)?;
            for (name, section) in file.profiles.unwrap_or_default() {
                add(&format!("profile {name}"), section, &directory, profile == Some(&name))?;
                known.push(name);
            }
            // The home directory may itself be behind a link, which no sandbox can change.
            let home = env::home_dir().and_then(|home| home.canonicalize().ok());
            let mut projects: Vec<_> = file
                .projects
                .into_iter()
                .flatten()
                .map(|(name, section)| (expand(&name, home.as_deref(), Path::new("")), name, section))
                .collect();
            projects.sort_by(|(one, ..), (other, ..)| one.cmp(other));
            for (project, name, section) in projects {
                ensure!(
                    project.is_absolute(),
                    "{}: the project {name} needs a full path, or one that starts with ~",
                    path.display()
                );
                // A sandbox may have made a link, so none is followed.
                let is_in = |tree: &Path| env::current_dir().is_ok_and(|here| here.starts_with(tree));
                let is_here = is_in(&project);
                if let Some(real) = project.canonicalize().ok().filter(|real| !is_here && is_in(real)) {
                    say(format_args!(
                        "the settings for {name} are left out, since it leads through a link. If you mean {}, write that",
                        real.display()
                    ));
                }
                add(&format!("project {name}"), section, &project, is_here)?;
            }
            settings.governing.push(path);
        }
        match &flags.profile {
            Some(name) if known.is_empty() => {
                bail!("there is no profile {name}. Add it under `profiles` in {}", user_file().display())
            }
            Some(name) if !known.contains(name) => {
                bail!("there is no profile {name}, only {}", known.join(", "))
            }
            _ => Ok(settings),
        }
    }

    /// A section that does not apply is still checked for unknown keys.
    fn add(
        &mut self,
        section: Map<String, Value>,
        base: &Path,
        run: &Command,
        used: Option<&Command>,
    ) -> Result<()> {
        let has = |command: &Command, name: &str| {
            command.get_arguments().any(|argument| argument.get_long() == Some(name))
        };
        let mut arguments = Vec::new();
        for (key, value) in section {
            ensure!(key.len() <= MAX_KEY_BYTES, "the key `{key:.40}...` is too long to be a flag");
            let name = key.trim_start_matches('-').replace('_', "-").to_lowercase();
            if !has(run, &name) || ["profile", "no-settings"].contains(&&*name) {
                let names = run.get_arguments().filter_map(clap::Arg::get_long);
                let nearest =
                    names.min_by_key(|known| strsim::osa_distance(known, &name)).unwrap_or_default();
                bail!(
                    "`{key}` is not a flag that `outgate run` takes from settings. Did you mean `{nearest}`?"
                );
            }
            let (flag, applies) = (format!("--{name}"), used.is_some_and(|used| has(used, &name)));
            for value in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                let text = match value {
                    Value::Bool(true) => None,
                    Value::Bool(false) => {
                        let is_this =
                            |earlier: &OsString| earlier.to_string_lossy().split('=').next() == Some(&flag);
                        self.arguments.retain(|earlier| !(applies && is_this(earlier)));
                        continue;
                    }
                    Value::String(text) => Some(text.clone()),
                    // YAML has already turned `1.10` into `1.1`, and `010` into `10.0`.
                    Value::Number(number) if number.is_f64() => {
                        bail!("YAML reads a value of `{key}` as the number {number}. Put it in quotes")
                    }
                    Value::Number(number) => Some(number.to_string()),
                    _ => bail!("`{key}` needs a value as the flag takes it, a list of them, or `true`"),
                };
                let text = text.map(|text| match PATHS.contains(&&*name) {
                    true => expand(&text, env::home_dir().as_deref(), base).into_os_string(),
                    false => text.into(),
                });
                self.governing.extend(
                    text.iter()
                        .map(PathBuf::from)
                        .filter(|path| GOVERNING.contains(&&*name) && path.exists()),
                );
                let argument =
                    text.map_or(flag.clone().into(), |text| [OsString::from(&flag), text].join("=".as_ref()));
                arguments.extend(applies.then_some(argument));
            }
        }
        if !arguments.is_empty() {
            let trial = [OsString::from("run")]
                .into_iter()
                .chain(arguments.clone())
                .chain(["--".into(), "true".into()]);
            run.clone().args_override_self(true).try_get_matches_from(trial).map_err(first_line)?;
        }
        self.arguments.extend(arguments);
        Ok(())
    }
}

pub fn first_line(error: clap::Error) -> anyhow::Error {
    anyhow!(without_secret(error).to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1))
}

/// A relative path starts at `base`, so that nothing is picked up from the working directory.
fn expand(text: &str, home: Option<&Path>, base: &Path) -> PathBuf {
    match (Path::new(text).strip_prefix("~"), home) {
        (Ok(below), Some(home)) => home.join(below),
        _ => base.join(text),
    }
}
