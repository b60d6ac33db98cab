//! A user's machine with an agent installed in the home directory, and a tmux window to type in.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{Bed, Run, Running, Server, dev_tools, eventually};

/// Public, as every preset demands. It exists only in the lab.
const API: &str = "93.184.216.34";
const HOSTS: &[&str] = &[
    "api.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
    "opencode.ai",
];
/// An agent is slow to start on a small machine that runs other tests too.
const PATIENCE: Duration = Duration::from_secs(180);
/// Agents take keys that come faster for pasted text, and ignore those that come just as a dialog opens.
const PAUSE: Duration = Duration::from_secs(1);
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

pub struct Desk {
    pub bed: Bed,
    pub api: Server,
    _tmux: Running,
}

impl Desk {
    /// The shell has these variables.
    pub fn new(variables: &[(&str, &str)]) -> Desk {
        let bed = Bed::new();
        let api = bed.https_with(&format!("{API}:443"), super::model::answer);
        HOSTS.iter().for_each(|host| bed.dns().set(host, &[API]));
        install(&bed);
        bed.script_outside("git init -q");
        let directories = [".local/bin", ".npm-global/bin", ".opencode/bin"];
        let path = directories.map(|directory| format!("{}:", bed.home().join(directory).display())).concat();
        let mut tmux = bed.command("tmux");
        tmux.args(["-D", "-f", "/dev/null", "-S"]).arg(socket(&bed));
        let tmux = tmux.envs(variables.iter().copied()).env("SHELL", "/bin/bash").start();
        eventually("tmux", || socket(&bed).exists().then_some(()));
        let desk = Desk { bed, api, _tmux: tmux };
        let path = format!("PATH={path}{}", desk.bed.path());
        desk.tmux(&["new-session", "-d", "-x", "160", "-y", "50", "env", &path, "bash", "--norc"]);
        desk
    }

    /// Waits until the screen shows `text`, and returns all of it.
    #[track_caller]
    pub fn see(&self, text: &str) -> String {
        self.wait(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn wait(&self, what: &str, is_there: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if is_there(&screen) {
                return screen;
            }
            if started.elapsed() > PATIENCE {
                let requests: Vec<_> = self.api.requests().into_iter().map(|request| request.path).collect();
                panic!("the screen never showed {what}:\n{}\nrequests: {requests:#?}", screen.trim_end());
            }
            sleep(Duration::from_millis(200));
        }
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    /// Answers a dialog with these keys.
    #[track_caller]
    pub fn answer(&self, question: &str, keys: &[&str]) {
        self.see(question);
        for key in keys {
            sleep(PAUSE);
            self.tmux(&["send-keys", key]);
        }
    }

    /// Types a line, and presses Enter once its start is on the screen.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        let start = &line[..line.len().min(40)];
        let before = self.screen().matches(start).count();
        self.tmux(&["send-keys", "-l", line]);
        self.wait(line, |screen| screen.matches(start).count() > before);
        self.answer("", &["Enter"]);
    }

    /// Runs a command at the shell, on an empty screen.
    #[track_caller]
    pub fn start(&self, command: &str) {
        self.tmux(&["send-keys", "clear", "Enter"]);
        self.wait("an empty screen", |screen| screen.trim().lines().count() == 1);
        self.enter(&format!("{command}; echo status=$?."));
    }

    /// Leaves the agent with its own command, and expects the shell back.
    #[track_caller]
    pub fn quit(&self, command: &str) {
        self.enter(command);
        self.see("status=0.");
    }

    /// The agent's settings, which it would act on outside, must have gone to the private home.
    #[track_caller]
    pub fn assert_home_untouched(&self) {
        let listing =
            self.bed.script_outside("cd; LC_ALL=C ls -A . .local/share .local/state .opencode | xargs");
        assert_eq!(
            listing,
            ".: .local .npm-global .opencode project tmux.socket .local/share: claude .local/state: outgate .opencode: bin\n"
        );
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        self.bed
            .command("tmux")
            .arg("-S")
            .arg(socket(&self.bed))
            .args(arguments)
            .run()
            .success()
            .stdout
            .clone()
    }
}

fn socket(bed: &Bed) -> PathBuf {
    bed.home().join("tmux.socket")
}

/// Lays the agents out as their own installers do, and as npm does with a prefix in the home directory.
fn install(bed: &Bed) {
    let modules = dev_tools().join("agents/node_modules");
    let place = |source: &str, target: &str| {
        let target = bed.home().join(target);
        bed.mkdir(target.parent().expect("it is below the home"));
        bed.expose(modules.join(source), target.to_str().expect("the lab's paths are text"))
    };
    let link = |target: PathBuf, directory: &str, name: &str| {
        symlink(target, bed.mkdir(bed.home().join(directory)).join(name)).expect("the link is new");
    };
    let claude = place(
        &format!("@anthropic-ai/claude-code-linux-{ARCH}/claude"),
        ".local/share/claude/versions/current",
    );
    link(claude, ".local/bin", "claude");
    place(&format!("opencode-linux-{ARCH}/bin"), ".opencode/bin");
    let global = place("", ".npm-global/lib/node_modules");
    link(global.join("@openai/codex/bin/codex.js"), ".npm-global/bin", "codex");
    link(global.join("@google/gemini-cli/bundle/gemini.js"), ".npm-global/bin", "gemini");
}
