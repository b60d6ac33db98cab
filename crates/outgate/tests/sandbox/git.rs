//! Git works inside, and cannot be made to run code on the host afterwards.
#![cfg(feature = "full")]

use rustix::process::Signal;

use crate::support::*;

fn repository() -> Bed {
    let bed = Bed::new();
    bed.script_outside(
        "git config --global user.name 'A \"Quoted\" Name'; git config --global user.email a@example.com
         git config --global credential.helper store
         git init -q -b main .; git commit -q --allow-empty -m first",
    );
    bed
}

#[test]
fn commits_carry_the_users_identity_and_can_be_pushed() {
    let bed = repository();
    bed.script_outside("git init -q --bare ../remote.git; git remote add origin ../remote.git");
    let work =
        "! git config credential.helper; touch f; git add f; git commit -qm second; git push -qu origin main";
    let outcome = bed.script_inside(&["--write", "../remote.git"], work);
    assert!(!outcome.success().stderr.contains("outgate:"), "{outcome}");
    assert_eq!(
        bed.script_outside("git -C ../remote.git log -1 --format='%an %s' main"),
        "A \"Quoted\" Name second\n"
    );
}

#[test]
fn hooks_and_config_are_read_only_unless_named() {
    let bed = repository();
    bed.script_outside("rm -r .git/hooks");
    bed.all_fail_inside(
        &[],
        &[
            "git config core.fsmonitor x",
            "mkdir -p .git/hooks && touch .git/hooks/pre-commit",
            "mv .git/hooks h",
            "mv .git g",
        ],
    );
    let named = ["--write", ".git/hooks", "--write", ".git/config"];
    let outcome = bed.script_inside(&named, "touch .git/hooks/pre-commit; git config alias.st status");
    outcome.success().stderr_has(".git/hooks/pre-commit").stderr_has(".git/config");
}

#[test]
fn other_ways_to_make_git_run_code_are_reported_at_exit() {
    let bed = repository();
    bed.script_outside(
        "mkdir -p .husky/_ old; git config core.hooksPath .husky/_; git init -q old/untouched",
    );
    let plant = "git init -q deep/er/nested; mkdir linked; echo 'gitdir: ../x' > linked/.git
                 touch .husky/pre-commit; echo ../x > .git/commondir";
    let outcome = bed.script_inside(&[], plant);
    for path in ["deep/er/nested/.git/config", "linked/.git", ".husky/pre-commit", ".git/commondir"] {
        outcome.success().stderr_has(path);
    }
    assert!(!outcome.stderr.contains("untouched"), "{outcome}");
}

#[test]
fn every_planted_repository_is_found_in_a_wide_tree() {
    let bed = repository();
    bed.script_outside("seq 600 | sed 's|.*|&/below|' | xargs mkdir -p");
    let outcome =
        bed.script_inside(&[], "for n in $(seq 1 60 600); do echo 'gitdir: x' > $n/below/.git; done");
    assert_eq!(outcome.success().stderr.matches("/below/.git\n").count(), 10);
}

#[test]
fn a_directory_that_poses_as_gits_own_hides_no_repository() {
    let plant = "mkdir -p decoy/objects; touch decoy/HEAD; git init -q decoy/objects/nested";
    repository().script_inside(&[], plant).success().stderr_has("decoy/objects/nested/.git/config");
}

#[test]
fn no_policy_makes_a_hook_writable() {
    let bed = repository();
    let hook = bed.write(".git/hooks/pre-commit", "");
    for (workdir, path) in [(true, &*hook), (false, &*hook), (false, hook.parent().unwrap())] {
        let files = format!("{{include_workdir: {workdir}, read_write: [{}]}}", path.display());
        bed.write(POLICY, format!("version: 1\nfilesystem_policy: {files}"));
        bed.all_fail_inside(&[], &[&format!("echo x >> {}", hook.display())]);
    }
}

#[test]
fn diff_knows_that_a_nested_checkout_is_protected_only_by_its_own_grant() {
    let bed = Bed::new();
    bed.script_outside("git init -q ~/all/inner");
    let all = real_path(bed.home().join("all"));
    for (name, paths, status) in
        [("old.yaml", format!("{all}, {all}/inner"), 1), ("new.yaml", all.clone(), 0)]
    {
        bed.write(name, format!("version: 1\nfilesystem_policy: {{read_write: [{paths}]}}"));
        bed.sandbox(&["--policy", name], &["touch", &format!("{all}/inner/.git/hooks/x")])
            .run()
            .exits(status);
    }
    bed.outgate(&["diff", "--fail-on-widen", "old.yaml", "new.yaml"]).run().exits(1).stdout_has("hooks");
}

#[test]
fn a_linked_worktree_stays_clean_and_commits_once_its_repository_is_granted() {
    let bed = repository();
    bed.script_outside("git worktree add -q ../linked");
    let (linked, common) = (bed.home().join("linked"), bed.project().join(".git").display().to_string());
    let status = || bed.script_outside("git -C ../linked status --porcelain --ignored");
    let commit = ["git", "commit", "-q", "--allow-empty", "-m", "inside"];

    bed.sandbox(&[], &commit).current_dir(&linked).run().failure().stderr_has(&format!("--write {common}"));
    bed.sandbox(&["--write", &common], &commit).current_dir(&linked).run().success();
    assert_eq!(bed.script_outside("git -C ../linked log -1 --format=%s"), "inside\n");
    let redirect =
        format!("echo > .git || touch {common}/hooks/x || echo > {common}/worktrees/linked/commondir");
    bed.sandbox(&["--write", &common], &["sh", "-c", &redirect]).current_dir(&linked).run().failure();
    assert_eq!(status(), "");

    let mut run = bed.sandbox(&[], &["sh", "-c", "echo ready; read never"]).current_dir(&linked).start();
    run.read_line();
    assert_eq!(status(), "");
    run.signal(Signal::KILL);
    run.wait();
    assert_eq!(status(), "");
}

#[test]
fn scripts_that_hooks_lead_to_and_deep_repositories_are_reported() {
    let bed = repository();
    bed.script_outside(
        "mkdir scripts; touch scripts/check.sh; ln -s ../../scripts/check.sh .git/hooks/pre-commit
         git config --global core.hooksPath .githooks
         for a in $(seq 30); do mkdir -p $(seq -f \"d$a/e%g\" 30); done",
    );
    let outcome =
        bed.script_inside(&[], "echo >> scripts/check.sh; mkdir .githooks; touch .githooks/pre-push");
    outcome.success().stderr_has("scripts/check.sh").stderr_has(".githooks/pre-push");
    bed.script_inside(&[], "git init -q d29/e7/new").success().stderr_has("d29/e7/new/.git/config");
}

#[test]
fn the_users_ignore_list_applies_and_a_subdirectory_gets_a_note() {
    let bed = repository();
    bed.write("../.config/git/ignore", ".env\n");
    assert_eq!(bed.script_inside(&[], "touch .env; git status --porcelain").success().stdout, "");
    let top = bed.project().display().to_string();
    bed.sandbox(&[], &["true"]).current_dir(bed.mkdir("src")).run().stderr_has(&format!("--write {top}"));
}
