//! The sandbox cannot change what governs it, now or at the next start.

use std::os::unix::fs::symlink;

use crate::support::*;

const EMPTY: &str = "version: 1\n";

#[test]
fn policy_log_and_binary_in_a_writable_tree_cannot_be_changed() {
    let bed = Bed::new();
    bed.write("conf/deep/policy.yaml", EMPTY);
    bed.script_outside("mkdir bin; cp \"$(command -v outgate)\" bin/outgate");
    let tries = [
        "echo >> conf/deep/policy.yaml",
        "rm conf/deep/policy.yaml",
        "ln conf/deep/policy.yaml link",
        "touch new && mv new conf/deep/policy.yaml",
        "mv conf/deep conf/other",
        "mv conf other",
        "echo forged >> run.log",
        "rm run.log",
        "rm bin/outgate",
        "mv bin other",
    ];
    let script =
        tries.map(|command| format!("({command}) && echo '{command}'\n")).concat() + "touch conf/deep/beside";
    let run = ["run", "--policy", "conf/deep/policy.yaml", "--log", "run.log", "--", "sh", "-c", &script];
    assert_eq!(bed.command(bed.project().join("bin/outgate")).args(run).run().success().stdout, "");
    assert_eq!((bed.read("conf/deep/policy.yaml"), bed.read("run.log")), (EMPTY.into(), String::new()));
}

#[test]
fn a_policy_or_log_behind_a_writable_link_is_refused() {
    let bed = Bed::new();
    symlink(bed.write("../real.yaml", EMPTY), bed.project().join("link.yaml")).unwrap();
    symlink(bed.mkdir("../elsewhere"), bed.project().join("logs")).unwrap();
    for flags in [["--policy", "link.yaml"], ["--log", "logs/run.log"]] {
        bed.outgate(&["run"])
            .args(flags)
            .args(["--", "touch", "ran"])
            .run()
            .exits(125)
            .stderr_has("symbolic link");
    }
    assert!(!bed.project().join("ran").exists() && !bed.home().join("elsewhere/run.log").exists());
}

#[test]
fn a_policy_with_a_second_hard_link_is_refused() {
    let bed = Bed::new();
    std::fs::hard_link(bed.write("../real.yaml", EMPTY), bed.project().join("twin")).unwrap();
    bed.sandbox(&["--policy", "../real.yaml"], &["true"]).run().exits(125).stderr_has("hard link");
}

#[test]
fn the_state_directory_stays_hidden_when_all_of_home_is_writable() {
    let bed = Bed::new();
    let home = bed.home().display().to_string();
    bed.all_fail_inside(
        &["--write", &home],
        &[
            "ls ~/.local/state/outgate/projects",
            "touch ~/.local/state/outgate/x",
            "mv ~/.local ~/other",
            "find /.outgate -name state | grep .",
        ],
    );
    bed.sandbox(&["--read", &format!("{home}/.local/state/outgate/projects")], &["true"]).run().exits(125);
}

#[test]
fn a_policy_that_the_host_replaces_is_sealed_again_and_reported() {
    for replace in ["mv draft policy.yaml", "rm policy.yaml; sleep 0.1; cp draft policy.yaml"] {
        let bed = Bed::new();
        bed.write(POLICY, EMPTY);
        let script =
            "echo ready; read go; while test -w policy.yaml; do sleep 0.01; done; ! echo >> policy.yaml";
        let mut run = bed.sandbox(&[], &["sh", "-c", script]).start();
        run.read_line();
        bed.script_outside(&format!("echo 'version: 1 # new' > draft; {replace}"));
        run.send_line("");
        run.finish().success().stderr_has("policy.yaml changed during the run");
        assert_eq!(bed.read(POLICY), "version: 1 # new\n");
    }
}

#[test]
fn a_policy_can_come_from_a_pipe() {
    let bed = Bed::new();
    assert_eq!(
        bed.script_outside("echo 'version: 1' | outgate run --policy /dev/stdin -- echo ran"),
        "ran\n"
    );
}
