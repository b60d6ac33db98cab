//! Logging in with an account: the browser is outside, and the login lasts in the private home.

use super::accounts::token;
use super::desk::Desk;
use super::model::FINISHED;
use crate::support::{CURL, Run};

/// Starts the agent afresh, with no screen, and expects it to do the task with the saved token.
#[track_caller]
fn works_with_the_login(desk: &Desk, command: &str, host: &str) {
    desk.start(&format!("outgate run {command} '{}'", super::model::TASK));
    assert!(desk.see("status=0.").contains(FINISHED));
    assert_eq!(desk.bed.read("proof.txt"), "1\nlab\n");
    let bearer = format!("Bearer {}", token());
    assert!(desk.api.requests().iter().any(|request| {
        request.server_name.as_deref() == Some(host) && request.header("authorization") == Some(&bearer)
    }));
    desk.assert_home_untouched();
}

#[test]
fn claude_takes_a_pasted_code() {
    let desk = Desk::new(&[]);
    desk.start("outgate run --preset claude -- claude auth login");
    desk.answer("Paste code", &["code#state", "Enter"]);
    desk.see("status=0.");
    works_with_the_login(
        &desk,
        "--preset claude -- claude --permission-mode default --allowedTools Bash -p",
        "api.anthropic.com",
    );
}

#[test]
fn codex_gets_the_callback_on_a_published_port() {
    let desk = Desk::new(&[]);
    desk.start("outgate run --preset codex --publish 1455 -- codex login");
    let screen = desk.see("state=");
    let state =
        screen.split(['&', '\n']).find(|part| part.starts_with("state=")).expect("it is in the address");
    let callback = format!("http://localhost:1455/auth/callback?code=code&{state}");
    desk.bed.command(CURL).args(["-sSfL", &callback]).run().success();
    desk.see("status=0.");
    let codex =
        "--preset codex -- codex --sandbox danger-full-access --disable enable_request_compression exec";
    works_with_the_login(&desk, codex, "chatgpt.com");
}

#[test]
fn gemini_takes_a_pasted_code() {
    let desk = Desk::new(&[]);
    desk.start("outgate run --preset gemini -- gemini");
    desk.answer("Do you trust the files", &["Enter"]);
    desk.answer("Sign in with Google", &["Enter"]);
    desk.answer("authorization code", &["code", "Enter"]);
    desk.see("Type your message");
    desk.quit("/quit");
    works_with_the_login(&desk, "--preset gemini -- gemini --yolo -p", "cloudcode-pa.googleapis.com");
}
