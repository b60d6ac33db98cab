//! A sandbox that keeps running, and the commands that act on it from outside.

use outgate_lab::{Outcome, Run, Running, eventually};
use serde_json::Value;

use super::{Bed, Record};

const END: &str = "<end>";

/// A shell in a sandbox.
pub struct Agent(pub Running);

impl Agent {
    pub fn begin(&mut self, command: &str) {
        self.0.send_line(&format!("{command}; echo; echo '{END}'"));
    }

    /// What the command that was begun printed, without blank lines.
    pub fn result(&mut self) -> String {
        let lines = std::iter::repeat_with(|| self.0.read_line()).take_while(|line| line != END);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }

    pub fn run(&mut self, command: &str) -> String {
        self.begin(command);
        self.result()
    }

    pub fn reaches(&mut self, url: &str) -> bool {
        self.run(&format!("curl -s {url}")).starts_with("hello from")
    }

    /// Runs curl, and reads what it prints as JSON.
    #[track_caller]
    pub fn json(&mut self, arguments: &str) -> Record {
        Record::parse(&self.run(&format!("curl -sS {arguments}")))
    }
}

impl Bed {
    pub fn agent(&self, flags: &[&str]) -> Agent {
        let mut agent = Agent(self.sandbox(flags, &["sh"]).start());
        agent.run("true");
        agent
    }

    /// `outgate advisor WORDS…`.
    #[track_caller]
    pub fn advisor(&self, words: &str) -> Outcome {
        self.outgate(&["advisor"]).args(words.split(' ')).run()
    }

    #[track_caller]
    pub fn proposals(&self) -> Vec<Record> {
        let listed: Vec<Value> = serde_json::from_str(&self.advisor("list --json").success().stdout).unwrap();
        listed.into_iter().map(Record).collect()
    }

    /// Waits for a proposal for this host to have this status.
    #[track_caller]
    pub fn proposal(&self, host: &str, status: &str) -> Record {
        let is_wanted = |proposal: &Record| proposal.get("host") == host && proposal.get("status") == status;
        eventually(&format!("a proposal for {host} that is {status}"), || {
            self.proposals().into_iter().find(is_wanted)
        })
    }

    /// Gives the first approval to the pending proposal for this host, and returns its id.
    #[track_caller]
    pub fn approve(&self, host: &str) -> String {
        let id = self.proposal(host, "pending").get("id");
        self.advisor(&format!("approve {id}")).success();
        id
    }
}
