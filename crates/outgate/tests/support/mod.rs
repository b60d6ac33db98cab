//! What the black-box tests share: a lab with outgate in it, policies, and readers for what outgate reports.
#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod agent;
mod policy;
mod report;
mod site;
mod terminal;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use agent::Agent;
pub use outgate_lab::{Lab, Outcome, Run, Running, Server, Side, eventually};
pub use policy::{ANY_PROGRAM, rule};
pub use report::{Denial, Denials, Record};
pub use site::{dev_tools, listening, printed};
pub use terminal::Terminal;

pub const CURL: &str = "/usr/bin/curl";
pub const PYTHON: &str = "/usr/bin/python3";

/// The file, in the project, that [`Bed::policy`] writes.
pub const POLICY: &str = "policy.yaml";

/// A test bed: a [`Lab`], whose methods it shares, with the outgate under test on its `PATH`.
pub struct Bed {
    lab: Lab,
    binary: PathBuf,
}

impl Bed {
    pub fn new() -> Self {
        let lab = Lab::new();
        let binary = lab.install(env!("CARGO_BIN_EXE_outgate"), "outgate");
        Self { lab, binary }
    }

    /// Where the lab's commands find outgate.
    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// Writes [`POLICY`] with these [`rule`]s. For any other policy, `write` that file yourself.
    pub fn policy(&self, rules: &[String]) -> PathBuf {
        self.write(POLICY, policy::with_rules(rules))
    }

    /// Copies a file of `tests/programs` into the project, and returns its name.
    pub fn program<'a>(&self, name: &'a str) -> &'a str {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name);
        self.write(name, std::fs::read(source).expect("the program exists"));
        name
    }

    /// `outgate ARGS…` on the lab's host.
    pub fn outgate(&self, args: &[&str]) -> Command {
        let mut outgate = self.command(&self.binary);
        outgate.args(args);
        outgate
    }

    /// `outgate run FLAGS… -- COMMAND…`, with a fresh log for [`Bed::records`], and with [`POLICY`] if it
    /// has been written.
    pub fn sandbox(&self, flags: &[&str], command: &[&str]) -> Command {
        let _ = std::fs::remove_file(self.log());
        let mut outgate = self.outgate(&["run", "--log"]);
        outgate.arg(self.log());
        if self.project().join(POLICY).exists() {
            outgate.args(["--policy", POLICY]);
        }
        outgate.args(flags).arg("--").args(command);
        outgate
    }

    /// Runs a command in a [`Bed::sandbox`] with no further flags.
    #[track_caller]
    pub fn inside(&self, command: &[&str]) -> Outcome {
        self.sandbox(&[], command).run()
    }

    /// Runs a shell script in a sandbox. It stops at the first command that fails.
    #[track_caller]
    pub fn script_inside(&self, flags: &[&str], script: &str) -> Outcome {
        self.sandbox(flags, &["sh", "-ec", script]).run()
    }

    /// Runs a shell script on the lab's host, asserts that it succeeds, and returns its output.
    #[track_caller]
    pub fn script_outside(&self, script: &str) -> String {
        self.command("sh").args(["-ec", script]).run().success().stdout.clone()
    }

    /// Fetches a URL with curl in a sandbox.
    #[track_caller]
    pub fn curl(&self, url: &str) -> Outcome {
        self.inside(&[CURL, "-sS", url])
    }

    /// The `--log` file of the latest [`Bed::sandbox`].
    pub fn log(&self) -> PathBuf {
        self.state().join("decisions.jsonl")
    }

    /// The records in [`Bed::log`], in order.
    #[track_caller]
    pub fn records(&self) -> Vec<Record> {
        self.read(self.log()).lines().map(Record::parse).collect()
    }

    /// The one record in [`Bed::log`].
    #[track_caller]
    pub fn record(&self) -> Record {
        only(self.records(), || self.read(self.log()))
    }
}

impl Deref for Bed {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

/// The path that outgate reports for a program that is started through a symlink.
pub fn real_path(program: impl AsRef<Path>) -> String {
    std::fs::canonicalize(program).expect("the program is installed").display().to_string()
}

#[track_caller]
fn only<T>(mut items: Vec<T>, context: impl Fn() -> String) -> T {
    assert!(
        items.len() == 1,
        "expected one {}, found {}: {}",
        std::any::type_name::<T>(),
        items.len(),
        context()
    );
    items.remove(0)
}

/// The Landlock versions at which outgate works differently: the kernel's own, the one of Linux 6.1, and the first.
pub const KERNELS: [&str; 3] = ["99", "2", "1"];

impl Bed {
    /// Runs a program of `tests/programs` in a sandbox, on one of the [`KERNELS`].
    #[track_caller]
    pub fn python(&self, kernel: &str, flags: &[&str], program: &str, arguments: &[&str]) -> Outcome {
        let command = [&[PYTHON, self.program(program)], arguments].concat();
        self.sandbox(flags, &command).env("OUTGATE_LANDLOCK_ABI", kernel).run()
    }

    /// Asserts that each shell command fails in a sandbox.
    #[track_caller]
    pub fn all_fail_inside(&self, flags: &[&str], commands: &[&str]) {
        let tries = commands
            .iter()
            .enumerate()
            .map(|(number, command)| format!("({command}) && echo worked {number}\n"));
        let script = tries.collect::<String>() + "echo finished";
        let outcome = self.sandbox(flags, &["sh", "-c", &script]).run();
        assert_eq!(outcome.success().stdout, "finished\n", "{commands:#?}: {outcome}");
    }
}
