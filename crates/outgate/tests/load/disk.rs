//! A full disk under the log and the store.

use crate::*;

/// A shell on the host for which the state directory is a small file system of its own.
fn with_small_disk(bed: &Bed) -> Agent {
    let script =
        "mount -t tmpfs -o size=1m disk $XDG_STATE_HOME; exec setpriv --inh-caps=-all --ambient-caps=-all sh";
    Agent(
        bed.command("unshare")
            .args(["--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script])
            .start(),
    )
}

const FILL: &str = "cat /dev/zero > $XDG_STATE_HOME/filler";
const FREE: &str = "rm $XDG_STATE_HOME/filler";

/// Starts a sandbox that runs each script when a line comes through `next`, and then prints `done`.
fn begin_sandbox(shell: &mut Agent, scripts: &[&str]) {
    let script: String = scripts.iter().map(|script| format!("read _; {script}; echo done; ")).collect();
    let run = format!("outgate run --policy {POLICY} --log $XDG_STATE_HOME/log -- sh -c '{script}'");
    shell.run(&format!("mkfifo next said; {run} < next > said 2> errors & exec 3> next 4< said"));
}

/// What its next script prints.
fn step(shell: &mut Agent) -> String {
    shell.run("echo >&3; while read -r line <&4 && [ $line != done ]; do echo $line; done")
}

#[test]
fn a_full_disk_stops_no_connection_and_each_record_is_logged_or_counted() {
    let bed = bed();
    let mut shell = with_small_disk(&bed);
    let churn = load("churn", 100);
    begin_sandbox(&mut shell, &[&churn, &churn, &churn]);
    for change in [FILL, FREE, "wait"] {
        assert_eq!(step(&mut shell), "100");
        shell.run(change);
    }

    let errors = bed.read("errors");
    let lost =
        errors.lines().find_map(|line| line.split_once("/log lacks ")?.1.split_once(" records: No space"));
    let lost: usize = lost.unwrap_or_else(|| panic!("{errors}")).0.parse().unwrap();
    let log = shell.run("cat $XDG_STATE_HOME/log");
    let logged = log.lines().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()).count();
    assert!(logged >= 100 && logged + lost >= 300, "{logged} logged, {lost} lost");
}

#[test]
fn a_store_on_a_full_disk_confirms_nothing_keeps_what_it_had_and_recovers() {
    let bed = bed();
    bed.echo("93.184.216.34:7");
    (0..2).for_each(|number| bed.dns().set(&format!("n{number}.example.com"), &["93.184.216.34"]));
    let (mut shell, both) = (with_small_disk(&bed), "python3 load.py storm example.com 7 2");
    shell.run(&format!("outgate run --policy {POLICY} -- {both}; outgate advisor approve 1"));
    begin_sandbox(&mut shell, &[both, both, both]);
    assert_eq!(step(&mut shell), "1");

    // SQLite writes over its log where it can, so that has to be empty.
    shell.run("outgate advisor reject 2");
    shell.run(FILL);
    let refused = shell.run("outgate advisor approve 2 2>&1; echo $?");
    assert!(refused.ends_with("disk is full\n1") && !refused.contains("is approved"), "{refused}");
    assert_eq!(step(&mut shell), "1");

    shell.run(FREE);
    assert!(shell.run("outgate advisor approve 2").contains("is approved"));
    assert_eq!(step(&mut shell), "2");
}
