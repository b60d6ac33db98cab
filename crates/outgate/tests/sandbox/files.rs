//! The file view: grants, private directories, the home and toolchains.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn by_default_only_the_project_is_shared() {
    let bed = Bed::new();
    for secret in ["../.ssh/id_ed25519", "../.aws/credentials", "../sibling/notes"] {
        bed.write(secret, "secret");
    }
    bed.script_inside(&[], "echo made > new; mkdir d; mv new d/; head -c1 /usr/bin/env /etc/passwd")
        .success();
    assert_eq!(bed.read("d/new"), "made\n");
    bed.all_fail_inside(
        &[],
        &[
            "cat ~/.ssh/id_ed25519",
            "cat ~/.aws/credentials",
            "ls ../sibling",
            "ls /var/log",
            "touch /new",
            "touch /etc/new",
        ],
    );
}

#[test]
fn flags_grant_reading_and_writing() {
    let bed = Bed::new();
    bed.write("../docs/page", "text");
    bed.write("../single", "one");
    bed.mkdir("../out");
    let flags = ["--read", "../docs", "--read", "../single", "--write", "../out", "--read", "../absent"];
    let outcome = bed.script_inside(&flags, "cat ../docs/page ../single; echo result > ../out/file");
    assert_eq!(outcome.success().stderr_has("absent does not exist").stdout, "textone");
    assert_eq!(bed.read("../out/file"), "result\n");
    bed.all_fail_inside(
        &flags,
        &["echo > ../docs/page", "touch ../docs/new", "echo > ../single", "chmod 777 ../docs"],
    );
}

#[test]
fn a_read_only_path_inside_a_writable_one_stays_put() {
    let bed = Bed::new();
    bed.write("a/b/fixed/file", "kept");
    let flags = ["--read", "a/b/fixed"];
    bed.all_fail_inside(
        &flags,
        &["echo > a/b/fixed/file", "rm -r a/b/fixed", "mv a/b/fixed x", "mv a/b x", "mv a x"],
    );
    let rename = "import os; os.rename('top', 'a/b/moved'); os.rename('a/b/moved', 'back')";
    bed.script_inside(&flags, &format!("touch top; {PYTHON} -c \"{rename}\"")).success();
    assert_eq!(bed.read("a/b/fixed/file"), "kept");
}

#[test]
fn renames_between_directories_work_on_every_kernel() {
    let bed = Bed::new();
    for kernel in KERNELS {
        let rename = "import os; os.makedirs('d', exist_ok=True); open('f', 'w'); os.rename('f', 'd/f')";
        bed.sandbox(&[], &[PYTHON, "-c", rename]).env("OUTGATE_LANDLOCK_ABI", kernel).run().success();
    }
}

#[test]
fn a_filesystem_policy_replaces_the_working_directory() {
    let bed = Bed::new();
    bed.write("file", "project");
    bed.write("../data/file", "data");
    bed.write(POLICY, "version: 1\nfilesystem_policy:\n  read_only: [~/data, /proc, /missing]\n  read_write: [/tmp, /dev/null]\n");
    let outcome =
        bed.script_inside(&[], "cat ~/data/file; test ! -e ~/project/file; ls /proc | grep -c '^[0-9]'");
    let processes = outcome.success().stderr_has("include_workdir").stdout.strip_prefix("data").unwrap();
    assert!(processes.trim().parse::<u32>().unwrap() <= 4, "{outcome}");
}

#[test]
fn the_whole_machine_can_be_readable_while_home_stays_private() {
    let bed = Bed::new();
    bed.write("../.aws/credentials", "secret");
    bed.script_inside(&["--read", "/"], "ls /var/lib; touch ~/own /tmp/own file; test ! -e ~/.aws").success();
    bed.script_inside(&["--write", "/"], "true").exits(125).stderr_has("/ cannot be writable");
}

#[test]
fn the_home_directory_is_not_granted_for_being_the_working_directory() {
    let bed = Bed::new();
    bed.write("../secret", "secret");
    for directory in [bed.home(), bed.home().join(".."), "/".into()] {
        let look = ["sh", "-c", "test ! -e ~/secret && touch ~/made"];
        bed.sandbox(&[], &look).current_dir(directory).run().success().stderr_has("too broad");
    }
    assert!(!bed.home().join("made").exists());
}

#[test]
fn scratch_directories_are_private_and_fresh() {
    let bed = Bed::new();
    let mark = |directory| format!("{directory}/outgate-mark-{}", std::process::id());
    let files = ["/tmp", "/run", "/dev/shm", "/var/tmp"].map(mark).join(" ");
    let absent = format!("for file in {files}; do test ! -e $file; done");
    bed.script_inside(&["--write", "/tmp"], &format!("touch {files}")).success();
    bed.script_inside(&[], &absent).success();
    bed.script_outside(&absent);
}

#[test]
fn each_project_keeps_a_home_that_starts_with_identity_and_no_credentials() {
    let bed = Bed::new();
    bed.write("../.ssh/known_hosts", "git.example.com ssh-ed25519 AAAA\n");
    bed.script_inside(&[], "grep -q git.example.com ~/.ssh/known_hosts; echo login > ~/.agent").success();
    assert_eq!(bed.inside(&["sh", "-c", "cat ~/.agent"]).success().stdout, "login\n");
    bed.sandbox(&[], &["sh", "-c", "test ! -e ~/.agent"]).current_dir(bed.mkdir("../other")).run().success();
    assert!(!bed.home().join(".agent").exists());
}

#[test]
fn links_left_in_the_private_home_do_not_redirect_mounts() {
    let bed = Bed::new();
    bed.write("../docs/deep/page", "text");
    bed.script_inside(&[], "ln -s ~/project ~/docs").success();
    assert_eq!(
        bed.script_inside(&["--read", "../docs/deep"], "cat ~/docs/deep/page").success().stdout,
        "text"
    );
    assert!(!bed.project().join("deep").exists());
}

#[test]
fn a_link_that_the_sandbox_could_have_planted_grants_nothing() {
    let bed = Bed::new();
    bed.write_with_mode("../.ssh/id_ed25519", "secret", 0o700);
    bed.script_inside(&[], "ln -s ~/.ssh data; mkdir bin; ln -s ~/.ssh/id_ed25519 bin/tool").success();
    bed.script_inside(&["--read", "data"], "true").exits(125).stderr_has("symbolic link");
    let path = format!("{0}/bin:{0}/data:{1}", bed.project().display(), bed.path());
    bed.sandbox(&[], &["cat", "bin/tool"]).env("PATH", path).run().exits(1);
}

#[test]
fn toolchains_in_the_real_home_run_without_the_secrets_beside_them() {
    let bed = Bed::new();
    let script = |path: &str, body: &str| bed.write_with_mode(path, format!("#!/bin/sh\n{body}\n"), 0o755);
    script("../.cargo/bin/rustup", "cat ~/.rustup/toolchains/stable/version");
    bed.write("../.rustup/toolchains/stable/version", "rust ");
    script("../sdk/bin/compiler", "cat ~/sdk/lib/version");
    bed.write("../sdk/lib/version", "sdk ");
    let agent = script("../.local/share/agent/versions/2.1", "echo agent");
    symlink(agent, bed.mkdir("../.local/bin").join("agent")).unwrap();
    let secrets =
        [".cargo/credentials.toml", "sdk/.env", ".local/share/agent/token", ".local/share/keyrings/login"];
    secrets.iter().for_each(|secret| drop(bed.write(bed.home().join(secret), "secret")));

    let path = format!("{0}/.cargo/bin:{0}/sdk/bin:{0}/.local/bin:{0}:{1}", bed.home().display(), bed.path());
    let run =
        format!("rustup; compiler; agent; cd; cat {}; touch sdk/bin/new && echo written", secrets.join(" "));
    assert_eq!(bed.sandbox(&[], &["sh", "-c", &run]).env("PATH", path).run().stdout, "rust sdk agent\n");
}

#[test]
fn an_input_file_cannot_be_written_through_proc() {
    let bed = Bed::new();
    bed.write("../input", "kept");
    for kernel in KERNELS {
        let inner = format!(
            "cat /dev/stdin; echo > /dev/stdin; {PYTHON} -c \"import os; os.truncate(\\\"/dev/stdin\\\", 0)\"; true"
        );
        let run = format!("OUTGATE_LANDLOCK_ABI={kernel} outgate run -- sh -c '{inner}' < ../input");
        assert_eq!(bed.script_outside(&run), "kept");
        assert_eq!(bed.read("../input"), "kept");
    }
    bed.script_outside("outgate run -- sh -c 'echo reopened > /dev/stdout' > ../output");
    assert_eq!(bed.read("../output"), "reopened\n");
}

#[test]
fn data_on_path_and_sibling_projects_stay_hidden() {
    let bed = Bed::new();
    bed.write_with_mode("../tools/helper", "#!/bin/sh\necho helper\n", 0o755);
    ["../tools/.env", "../other/lib/source", "../other/.git/HEAD", "../other/bin/rails"]
        .iter()
        .for_each(|file| drop(bed.write(file, "secret")));
    let path = format!("{0}/tools:{0}/other/bin:{1}", bed.home().display(), bed.path());
    let outcome = bed
        .sandbox(&[], &["sh", "-c", "helper; cat ~/tools/.env ~/other/lib/source"])
        .env("PATH", path)
        .run();
    assert_eq!(outcome.stdout, "helper\n");
}

#[test]
fn a_file_that_was_granted_once_leaves_nothing_in_the_private_home() {
    let bed = Bed::new();
    bed.write("../.settings.json", "{}");
    bed.script_inside(&["--read", "../.settings.json"], "test -s ~/.settings.json").success();
    bed.script_inside(&[], "test ! -e ~/.settings.json").success();
}
