//! The sandbox as a job of an interactive shell.

use crate::support::*;

#[test]
fn a_job_stops_resumes_and_is_interrupted_as_outside() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    terminal
        .press("outgate run -- sh -c 'echo re\"\"ady; read line; echo \"got $line\"; exec sleep 600'\n")
        .until("ready");
    assert!(terminal.press("\x1a").prompt().contains("Stopped"));
    assert_eq!(terminal.run("echo $?"), "148\n");
    terminal.press("fg\n").until("sleep 600");
    terminal.press("word\n").until("got word");
    terminal.press("\x03").prompt();
    assert_eq!(terminal.run("echo $?; jobs"), "130\n");
}

#[test]
fn an_interrupt_reaches_the_command_once_and_leaves_outgate_running() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    bed.write(
        "count.sh",
        "n=0; trap 'n=$((n+1)); echo caught' INT; echo ready; until read line; do :; done; echo total $n",
    );
    terminal.press("outgate run -- sh count.sh\n").until("ready");
    terminal.press("\x03").until("caught");
    assert!(terminal.press("\n").prompt().contains("total 1"));
}

#[test]
fn a_program_that_suspends_itself_suspends_the_job() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    for kernel in KERNELS {
        let run =
            format!("OUTGATE_LANDLOCK_ABI={kernel} outgate run -- sh -c 'kill -TSTP 0; sleep 0.2; exit 5'");
        assert!(terminal.run(&run).contains("Stopped"));
        assert!(terminal.run("fg; echo $?").ends_with("\n5\n"));
    }
}

#[test]
fn signals_to_the_process_group_stay_inside() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    for kernel in KERNELS {
        let inner = format!("OUTGATE_LANDLOCK_ABI={kernel} outgate run -- sh -c \"kill -KILL 0; sleep 5\"");
        assert_eq!(terminal.run(&format!("sh -c '{inner}; echo survived $?'")), "survived 137\n");
    }
}

#[test]
fn the_command_cannot_type_into_the_terminal() {
    let bed = Bed::new();
    let run = format!("outgate run -- {PYTHON} {} type", bed.program("guards.py"));
    assert_eq!(Terminal::open(&bed).run(&run), "type=EPERM\n");
}

#[test]
fn a_shell_inside_has_job_control_and_gives_the_terminal_back() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    terminal.press(
        "sh -c 'outgate run --env PS1=in\"\"ner: -- bash --norc --noediting; read a; echo \"got $a\"'\n",
    );
    terminal.until("inner:");
    terminal.press("tty; sh -c 'echo re\"\"ady; exec sleep 600'\n").until("/dev/console\r\nready");
    assert!(terminal.press("\x1a").until("inner:").contains("Stopped"));
    terminal.press("kill -KILL %1; wait; exec true\nword\n").until("got word");
}

#[test]
fn denials_wait_while_the_terminal_is_raw() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    let shown = terminal
        .run("outgate run -- sh -c 'stty raw; curl -s a.example.com; sleep 0.1; stty sane; echo restored'");
    assert!(shown.starts_with("restored\nDENIED ") && shown.contains("hint:"), "{shown}");
    let shown = terminal.run("outgate run -- sh -c 'stty raw -echo; kill -KILL $$'; stty -a");
    assert!(shown.contains(" icanon") && shown.contains(" echo "), "{shown}");
}
