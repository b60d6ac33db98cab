//! Reads policy files for the loader, and answers its questions about this machine's files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use outgate_advisor::Proposal;
use outgate_audit::{Colour, paint};
use outgate_guardrails::Guardrails;
use outgate_policy::{FileId, Loaded, Loader, MAX_POLICY_BYTES, Machine, Policy, ProgramFile};

use crate::company::{ProxyFlags, RegoFlags};
use crate::output;
use crate::presets::{self, Preset};

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Flags {
    /// A policy file. Several add up
    #[arg(long = "policy", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// A built-in policy, such as claude or github. `outgate preset` lists them
    #[arg(long = "preset", value_name = "NAME")]
    pub presets: Vec<String>,
    /// Declare a host for every program. The port defaults to 443
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow: Vec<String>,
    /// Make this port of the host's loopback appear on the sandbox's
    #[arg(long = "host-port", value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub host_ports: Vec<u16>,
    #[command(flatten)]
    pub rego: RegoFlags,
    #[command(flatten)]
    pub proxy: ProxyFlags,
}

impl Flags {
    /// `mode` is the command, as guardrails are told it.
    pub fn read(&self, mode: &str) -> Result<Sources> {
        let sources = Sources::read(&self.files, &self.allow)?.with_presets(&self.presets)?;
        Ok(Sources { guardrails: self.rego.load(mode)?, ..sources })
    }
}

/// All that a policy is compiled from.
#[derive(Clone, Default)]
pub struct Sources {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub approvals: Vec<Proposal>,
    /// The name of a grant for all public destinations that no rule covers.
    pub any_public: Option<&'static str>,
    pub guardrails: Option<Guardrails>,
    pub ignores_binaries: bool,
    pub warns_of_risks: bool,
    allow: Vec<String>,
    presets: Vec<&'static Preset>,
    machine: Arc<ThisMachine>,
}

impl Sources {
    pub fn read(files: &[PathBuf], allow: &[String]) -> Result<Sources> {
        let read = |path: &PathBuf| {
            let bytes =
                read_file(path).with_context(|| format!("could not read the policy {}", path.display()))?;
            Ok((path.clone(), bytes))
        };
        Ok(Sources {
            files: files.iter().map(read).collect::<Result<_>>()?,
            allow: allow.to_vec(),
            ..Sources::default()
        })
    }

    pub fn with_presets(self, names: &[String]) -> Result<Sources> {
        Ok(Sources { presets: presets::find_all(names)?, ..self })
    }

    /// Leaves out the approvals that would now bypass inspection. Their next denial is proposed afresh.
    pub fn compile(&self) -> Loaded {
        let loaded = self.compile_with(self.approvals.iter());
        let is_outdated = |approval: &&Proposal| {
            loaded.policy.as_ref().is_some_and(|policy| approval.wish.is_outdated(policy))
        };
        match self.approvals.iter().any(|approval| is_outdated(&approval)) {
            true => self.compile_with(self.approvals.iter().filter(|approval| !is_outdated(approval))),
            false => loaded,
        }
    }

    fn compile_with<'a>(&self, approvals: impl Iterator<Item = &'a Proposal>) -> Loaded {
        let mut loader = Loader::new(&*self.machine);
        if self.ignores_binaries {
            loader.ignore_binaries();
        }
        if self.warns_of_risks {
            loader.warn_of_risks(public_suffix);
        }
        self.files.iter().for_each(|(path, bytes)| loader.add_file(&path.to_string_lossy(), bytes));
        self.presets.iter().for_each(|preset| loader.add_preset(preset.name, preset.text));
        self.allow.iter().for_each(|host| loader.add_allow(host));
        approvals.for_each(|approval| approval.load(&mut loader));
        self.any_public.into_iter().for_each(|rule| loader.add_any_public(rule));
        let mut loaded = loader.finish();
        if let Some((policy, guardrails)) = loaded.policy.as_mut().zip(self.guardrails.clone()) {
            policy.set_guard(Arc::new(guardrails));
        }
        loaded
    }

    /// Compiles, and prints errors and warnings on standard error.
    pub fn load(&self) -> Result<Policy> {
        let loaded = self.compile();
        for diagnostic in &loaded.diagnostics {
            let (text, colour) =
                (diagnostic.to_string(), if diagnostic.is_error() { Colour::Red } else { Colour::Yellow });
            let (title, rest) = text.split_once('\n').unwrap_or((&text, ""));
            output::err(format_args!("{}\n{rest}\n\n", paint(colour, title)));
        }
        loaded.policy.context("the policy has errors")
    }
}

/// The list is compiled to code, not to a table of pointers, so it costs nothing until it is asked.
fn public_suffix(name: &str) -> Option<&str> {
    let suffix = psl::suffix(name.as_bytes()).filter(|suffix| suffix.is_known())?;
    name.get(name.len() - suffix.as_bytes().len()..)
}

/// Reads one byte past the limit at most, which is enough for the loader to refuse the file.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Room for a usual file saves the small reads that would grow the buffer.
    let mut bytes = Vec::with_capacity(16 << 10);
    File::open(path)?.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// It keeps its first answer about each path, so a reload does not bless what the sandbox has put there since.
pub struct ThisMachine {
    home: Option<PathBuf>,
    programs: Mutex<HashMap<PathBuf, ProgramFile>>,
    directories: Mutex<HashMap<PathBuf, Option<PathBuf>>>,
}

impl Default for ThisMachine {
    fn default() -> ThisMachine {
        ThisMachine { home: std::env::home_dir(), programs: Mutex::default(), directories: Mutex::default() }
    }
}

fn first_answer<T: Clone>(answers: &Mutex<HashMap<PathBuf, T>>, path: &Path, find: fn(&Path) -> T) -> T {
    answers
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(path.to_owned())
        .or_insert_with(|| find(path))
        .clone()
}

impl Machine for ThisMachine {
    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    fn program(&self, path: &Path) -> ProgramFile {
        first_answer(&self.programs, path, program)
    }

    fn real_directory(&self, path: &Path) -> Option<PathBuf> {
        first_answer(&self.directories, path, |path| fs::canonicalize(path).ok())
    }
}

fn program(path: &Path) -> ProgramFile {
    let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return ProgramFile::Missing;
    };
    if let Some(interpreter) = interpreter(path) {
        return ProgramFile::Script { interpreter };
    }
    let id = FileId { device: metadata.dev(), inode: metadata.ino() };
    fs::canonicalize(path).map_or(ProgramFile::Missing, |real| ProgramFile::Native { real, id })
}

/// The program that runs a script, looking through `env`.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = File::open(script).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let first = Path::new(OsStr::from_bytes(words.next()?));
    let named = words
        .find(|word| !word.starts_with(b"-") && !word.contains(&b'='))
        .filter(|_| first.ends_with("env"));
    let program = named.map_or(first, |name| Path::new(OsStr::from_bytes(name)));
    Some(which(program).unwrap_or_else(|| program.to_owned()))
}

/// Finds a program as a shell would.
pub fn which(program: &Path) -> Option<PathBuf> {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return std::path::absolute(program).ok().filter(|path| path.exists());
    }
    let is_program =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(is_program)
}
