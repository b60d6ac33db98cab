//! From flags and policy to what the sandbox is given.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use outgate_policy::Policy;
use outgate_sandbox::{Access, Account, Environment, Grant, Kernel, Sandbox, View, ViewRequest};
use rustix::fs::{OFlags, fcntl_setfl};

use super::inspection::Prepared;
use super::{Flags, learn};
use crate::output::say;
use crate::{settings, state};

pub struct Plan {
    pub sandbox: Sandbox,
    pub log: Option<File>,
    pub state: PathBuf,
    pub workdir: PathBuf,
    /// What `--env` and `--secret` set, which outranks all else.
    chosen: Vec<(OsString, OsString)>,
}

impl Plan {
    pub fn new(flags: &Flags, policy: &Policy) -> Result<(Plan, Prepared)> {
        let mut account = Account::current()?;
        account.appear_as(policy.process().uid, policy.process().gid);
        let (workdir, state) = (state::project()?, state::directory()?);
        let agent = flags.ssh_agent.then(ssh_agent).transpose()?;
        let log = flags.log.as_deref().map(|path| Output::open(path, "log")).transpose()?;
        let draft = flags.learn.as_deref().map(|path| Output::open(path, "draft")).transpose()?;
        let governing = flags.policy.files.iter().chain(&flags.log).chain(&flags.learn).cloned();
        let governing = governing
            .chain(flags.inspection.governing())
            .chain(flags.policy.rego.governing())
            .chain(flags.governing.iter().cloned())
            .map(|path| workdir.join(path));
        let view = View::plan(&ViewRequest {
            account: &account,
            workdir: &workdir,
            include_workdir: policy.filesystem().include_workdir,
            grants: &grants(flags, policy, agent.as_ref(), &workdir),
            governing: &governing.collect::<Vec<_>>(),
            reserved: &settings::directories(),
            state: &state,
            program: &flags.command[0],
        })?;

        let prepared = flags.inspection.prepare(policy, &state, &view)?;
        let mut chosen = Vec::from_iter(agent.map(|socket| ("SSH_AUTH_SOCK".into(), socket.into())));
        for (name, value) in flags.variables() {
            chosen.extend(passed(name, value)?);
        }
        // Last, so that no `--env` passes a secret's value.
        chosen.extend(prepared.secrets.placeholders().map(|(name, text)| (name.into(), text.into())));
        flags.learn.iter().try_for_each(|path| learn::draft(path, &[]).map(drop))?;
        draft.map(Output::keep).transpose()?;
        let mut host_ports = flags.policy.host_ports.clone();
        host_ports.sort_unstable();
        host_ports.dedup();
        let sandbox = Sandbox {
            account,
            view,
            kernel: Kernel::detect(),
            require_landlock: policy.requires_landlock(),
            host_ports,
            trace_files: flags.trace_files,
        };
        Ok((Plan { sandbox, log: log.map(Output::keep).transpose()?, state, workdir, chosen }, prepared))
    }

    /// The command's environment, with the variables that make clients trust the run's CA.
    pub fn environment(&self, trust: Vec<(&str, OsString)>) -> Environment {
        let mut environment = Environment::harmless(&self.sandbox.account, &self.sandbox.view);
        trust.into_iter().for_each(|(name, value)| environment.set(name, value));
        self.chosen.iter().for_each(|(name, value)| environment.set(name, value));
        environment
    }
}

fn grants(flags: &Flags, policy: &Policy, agent: Option<&PathBuf>, workdir: &Path) -> Vec<Grant> {
    let lists = [
        (&policy.filesystem().read_only[..], Access::Read, false),
        (&policy.filesystem().read_write, Access::Write, false),
        (&flags.read, Access::Read, true),
        (&flags.write, Access::Write, true),
        (&flags.sockets, Access::Socket, true),
        (agent.map_or(&[], std::slice::from_ref), Access::Socket, true),
    ];
    let grants = lists.map(|(paths, access, named)| {
        paths.iter().map(move |path| Grant { path: workdir.join(path), access, named })
    });
    grants.into_iter().flatten().collect()
}

fn ssh_agent() -> Result<PathBuf> {
    let socket = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
    Ok(absolute(
        socket.context("--ssh-agent needs $SSH_AUTH_SOCK. Start an agent with: eval \"$(ssh-agent)\"")?,
    )?)
}

/// What one `--env` sets.
fn passed(name: &OsStr, value: Option<&OsStr>) -> Result<Option<(OsString, OsString)>> {
    ensure!(!name.is_empty(), "--env needs a variable's name, as in --env NAME or --env NAME=VALUE");
    let value = value.map(OsStr::to_owned).or_else(|| env::var_os(name));
    if value.is_none() {
        say(format_args!("--env {} has no effect, since that variable is not set", name.display()));
    }
    Ok(value.map(|value| (name.into(), value)))
}

/// The file of `--log` or `--learn`. Its path is untrusted until the view has been planned, so nothing is written
/// before, and a file made for it is removed again if the plan fails.
struct Output<'a> {
    file: File,
    made: Option<&'a Path>,
}

impl<'a> Output<'a> {
    fn open(path: &'a Path, what: &str) -> Result<Output<'a>> {
        let mut options = File::options();
        options.append(true).mode(0o600).custom_flags((OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32);
        let opened = match options.clone().create_new(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                options.open(path).map(|file| Output { file, made: None })
            }
            result => result.map(|file| Output { file, made: Some(path) }),
        };
        opened.with_context(|| format!("could not open the {what} {}", path.display()))
    }

    fn keep(mut self) -> io::Result<File> {
        self.made = None;
        fcntl_setfl(&self.file, OFlags::APPEND)?;
        self.file.try_clone()
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.made.map(fs::remove_file);
    }
}
