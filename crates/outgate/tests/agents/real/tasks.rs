//! With its API key kept outside, each agent finishes a task, is restarted, and still knows what it did.

use super::desk::Desk;
use super::model::{FINISHED, QUESTION, REMEMBERED, TASK};

const KEY: &str = "the-real-key-0123456789abcdef";

struct Agent {
    presets: &'static str,
    /// The key's variable, and its host.
    key: (&'static str, &'static str),
    command: &'static str,
    resume: &'static str,
    /// What a first start asks, and the keys that answer.
    onboarding: &'static [(&'static str, &'static [&'static str])],
    /// What the screen shows once the agent takes a prompt.
    ready: &'static str,
    /// What it asks before it runs a command.
    approval: Option<&'static str>,
    quit: &'static str,
}

fn finishes_and_resumes(agent: &Agent) {
    let (variable, host) = agent.key;
    let desk = Desk::new(&[(variable, KEY)]);
    let outgate = format!("outgate run {} --secret {variable}@{host} --", agent.presets);

    desk.start(&format!("{outgate} {}", agent.command));
    agent.onboarding.iter().for_each(|(question, keys)| desk.answer(question, keys));
    desk.see(agent.ready);
    desk.enter(TASK);
    agent.approval.iter().for_each(|question| desk.answer(question, &["Enter"]));
    desk.see(FINISHED);
    desk.quit(agent.quit);
    assert_eq!(desk.bed.read("proof.txt"), "1\nlab\n");

    desk.start(&format!("{outgate} {} {}", agent.command, agent.resume));
    desk.see(FINISHED);
    desk.enter(QUESTION);
    desk.see(REMEMBERED);
    desk.quit(agent.quit);

    let mut prompts = desk.api.requests();
    prompts.retain(|request| {
        request.server_name.as_deref() == Some(host) && String::from_utf8_lossy(&request.body).contains(TASK)
    });
    assert!(prompts.len() >= 3);
    for request in prompts {
        assert!(
            request.headers.iter().any(|(_, value)| value.trim_start_matches("Bearer ") == KEY),
            "{}",
            request.path
        );
    }
    let holders = desk.bed.script_outside(&format!("grep -rlF {KEY} . \"$XDG_STATE_HOME\" || [ $? = 1 ]"));
    assert_eq!(holders, "");
    desk.assert_home_untouched();
}

#[test]
fn claude() {
    finishes_and_resumes(&Agent {
        presets: "--preset claude",
        key: ("ANTHROPIC_API_KEY", "api.anthropic.com"),
        command: "claude --permission-mode default",
        resume: "--continue",
        onboarding: &[
            ("Choose the text style", &["Enter"]),
            ("use this API key", &["Up", "Enter"]),
            ("Security notes", &["Enter"]),
            ("trust this folder", &["Down", "Enter"]),
        ],
        ready: "API Usage Billing",
        approval: Some("Do you want to proceed"),
        quit: "/exit",
    });
}

#[test]
fn codex() {
    finishes_and_resumes(&Agent {
        presets: "--preset codex",
        key: ("OPENAI_API_KEY", "api.openai.com"),
        command: "codex --no-daemon --sandbox danger-full-access",
        resume: "resume --last",
        onboarding: &[
            ("Sign in another way", &["3"]),
            ("Use an OpenAI API key", &["Enter"]),
            ("Detected OPENAI_API_KEY", &["Enter"]),
            ("Trust this folder", &["Enter"]),
        ],
        ready: "Ask Codex to do anything",
        approval: None,
        quit: "/quit",
    });
}

#[test]
fn gemini() {
    finishes_and_resumes(&Agent {
        presets: "--preset gemini",
        key: ("GEMINI_API_KEY", "generativelanguage.googleapis.com"),
        command: "gemini",
        resume: "--resume",
        onboarding: &[
            ("Do you trust the files", &["Enter"]),
            ("Existing API key detected", &["Enter"]),
            ("Enter Gemini API Key", &["Enter"]),
        ],
        ready: "Type your message",
        approval: Some("Allow once"),
        quit: "/quit",
    });
}

const OPENCODE: Agent = Agent {
    presets: "--preset opencode",
    key: ("OPENCODE_API_KEY", "opencode.ai"),
    command: "opencode --model opencode/claude-sonnet-4-6",
    resume: "--continue",
    onboarding: &[],
    ready: "Ask anything",
    approval: None,
    quit: "/exit",
};

#[test]
fn opencode() {
    finishes_and_resumes(&OPENCODE);
}

#[test]
fn opencode_with_another_provider() {
    finishes_and_resumes(&Agent {
        presets: "--preset opencode --preset claude",
        key: ("ANTHROPIC_API_KEY", "api.anthropic.com"),
        command: "opencode",
        ..OPENCODE
    });
}
