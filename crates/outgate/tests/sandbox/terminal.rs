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
    assert!(
        shown.contains("restored\nDENIED ")
            && shown.matches("DENIED").count() == 1
            && shown.contains("hint:"),
        "{shown}"
    );
    let shown = terminal.run("outgate run -- sh -c 'stty raw -echo; kill -KILL $$'; stty -a");
    assert!(shown.contains(" icanon") && shown.contains(" echo "), "{shown}");
}

#[test]
fn a_background_shell_stops_instead_of_taking_the_terminal() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    terminal.run("outgate run --env PS1=in''ner: -- sh &");
    eventually("the job to stop", || terminal.run("jobs").contains("Stopped").then_some(()));
    terminal.press("fg\n").until("inner:");
    terminal.press("exit 0\n").prompt();
    assert_eq!(terminal.run("echo $?"), "0\n");
}

#[test]
fn the_terminal_goes_to_whichever_end_of_a_pipeline_reads_it() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    bed.write(
        "pager.sh",
        "read first; echo \"inside $first\"; read second < /dev/tty; echo \"outside $second\"",
    );
    terminal
        .press("outgate run -- sh -c 'read line; echo $line; sleep 1' | sh pager.sh\none\n")
        .until("inside one");
    assert!(terminal.press("two\n").prompt().contains("outside two"));
}

#[test]
fn an_interrupt_also_ends_the_script_that_started_outgate() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    bed.write(
        "loop.sh",
        "for n in 1 2; do outgate run -- sh -c 'echo ready; exec sleep 600'; done; echo finished",
    );
    terminal.press("bash loop.sh\n").until("ready");
    assert!(!terminal.press("\x03").prompt().contains("ready"));
}

#[test]
fn a_background_sandbox_that_ends_leaves_the_terminal_with_another() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    terminal.run("mkfifo go; { outgate run -- cat go; echo en''ded; } &");
    terminal.press("outgate run -- sh -c 'echo > go; read a; read b; echo \"got $b\"'\n").until("ended");
    terminal.press("one\ntwo\n").until("got two");
}

#[test]
fn killing_outgate_or_its_init_leaves_no_process_in_a_terminal() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    for victim in 0..2 {
        terminal.press("sh -c 'echo $$ >pid; exec outgate run -- sh -c \"echo re\"\"ady; sleep 600\"'\n");
        terminal.until("ready");
        let outgate = bed.read("pid").trim().to_owned();
        let init = std::fs::read_to_string(format!("/proc/{outgate}/task/{outgate}/children")).unwrap();
        let processes = [outgate.trim(), init.trim()];
        bed.command("sh").args(["-c", &format!("kill -KILL {}", processes[victim])]).run().success();
        terminal.prompt();
        // A process 1 ends only after all else in its namespace.
        eventually("init to end", || {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", processes[1]));
            stat.ok().is_none_or(|stat| stat.contains(") Z ")).then_some(())
        });
    }
}
