//! Where confinement cannot be set up, the command never runs, and outgate says what to change.

use crate::support::*;

#[test]
fn doctor_passes_where_a_sandbox_starts() {
    let bed = Bed::new();
    bed.outgate(&["doctor"]).run().success().stdout_has("a sandbox started here");
    let profile = bed.outgate(&["doctor", "--apparmor-profile"]).run();
    profile
        .success()
        .stdout_has(&format!("profile outgate \"{}\"", bed.binary().display()))
        .stdout_has("userns,");
}

#[test]
fn each_missing_feature_stops_the_run_and_names_its_fix() {
    let bed = Bed::new();
    let cases = [
        ("user-namespaces", "could not create a user namespace", "apparmor_parser"),
        ("capabilities", "could not use privileges", "apparmor_parser"),
        ("landlock", "Landlock", "lsm="),
        ("landlock-enforcement", "Landlock", "lsm="),
        ("seccomp", "could not install the seccomp filter", "seccomp"),
        ("ptrace", "could not inspect", "ptrace_scope"),
    ];
    for (missing, cause, fix) in cases {
        let restricted = |arguments: &[&str]| {
            bed.command(PYTHON)
                .args([bed.program("restrict.py"), missing])
                .arg(bed.binary())
                .args(arguments)
                .run()
        };
        restricted(&["run", "--", "touch", "ran"]).exits(125).stderr_has(cause).stderr_has(fix);
        restricted(&["doctor"]).exits(1).stdout_has(cause).stdout_has(fix);
        assert!(!bed.project().join("ran").exists(), "it ran without {missing}");
    }
}

#[test]
fn a_sandbox_inside_a_sandbox_says_so() {
    Bed::new().inside(&["outgate", "run", "--", "true"]).exits(125).stderr_has("do not nest");
}
