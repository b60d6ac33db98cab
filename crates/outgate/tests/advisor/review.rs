//! `advisor review` in a real terminal.

use crate::bed;
use crate::support::*;

#[test]
fn review_needs_a_terminal() {
    Bed::new().advisor("review").exits(1).stderr_has("needs a terminal");
}

/// Presses a key until it is taken, since one that comes before a proposal could be read is not.
fn insist(bed: &Bed, terminal: &mut Terminal, keys: &str, status: &str) {
    eventually(status, || {
        terminal.press(keys);
        std::thread::sleep(std::time::Duration::from_millis(150));
        (bed.proposals()[0].get("status") == status).then_some(())
    });
}

#[test]
fn both_steps_and_a_rejection_are_taken_as_proposals_arrive() {
    let bed = bed();
    let (mut agent, mut terminal) = (bed.agent(&[]), Terminal::open(&bed));
    terminal.press("outgate advisor review\n").until("Nothing");
    agent.run("curl -sA \"$(printf '\\033]0;x')\" private.example.com");
    assert!(!terminal.until("advisor_proposed").contains("\x1b]0;"));
    std::thread::sleep(std::time::Duration::from_millis(600));
    terminal.press("\x01\x1b[200~paste\x1b[201~r").until("Esc");
    terminal.press("\x1b").until("↑↓");
    assert_eq!(bed.proposals()[0].get("status"), "pending", "a control key or a paste approved it");
    insist(&bed, &mut terminal, "a", "approved");

    assert!(!agent.reaches("private.example.com"));
    terminal.until("10.0.1.42");
    terminal.press("aaa     ").until("adopts");
    assert!(!agent.reaches("private.example.com"));
    insist(&bed, &mut terminal, "p\r", "approved");
    assert!(agent.reaches("private.example.com") && bed.proposals()[0].0["pinned"][0] == "10.0.1.42/32");

    agent.reaches("public.example.com");
    terminal.until("public.example.com");
    terminal.press("rnot needed\r");
    bed.proposal("public.example.com", "rejected").has(&[("reason", "not needed")]);
    terminal.press("q").prompt();
    assert!(terminal.run("stty -a").contains(" icanon"));
}
