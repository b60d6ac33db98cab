//! Settings files stand in for flags.

use crate::support::*;

const USER: &str = "../.config/outgate/settings.yaml";
const URL: &str = "http://wiki.corp.example.com/";

fn bed() -> Bed {
    let bed = Bed::new();
    bed.http("10.20.0.5:80");
    bed.dns().set("wiki.corp.example.com", &["10.20.0.5"]);
    let rule = rule("wiki", CURL, &["host: wiki.corp.example.com, port: 80"]);
    bed.write("../.config/outgate/wiki.yaml", bed.read(bed.policy(&[rule])));
    std::fs::remove_file(bed.project().join(POLICY)).unwrap();
    bed
}

fn variables(bed: &Bed, flags: &[&str]) -> String {
    bed.script_inside(flags, "echo $A $B $C $D").success().stdout.trim().into()
}

#[test]
fn a_profile_named_like_the_command_applies_by_itself_to_run_and_explain() {
    let bed = bed();
    bed.write(USER, "profiles:\n  curl:\n    policy: wiki.yaml\n    ssh-agent: false\n");
    bed.curl(URL).allowed();
    bed.outgate(&["explain", "--binary", CURL, URL]).run().success();
    bed.script_inside(&[], &format!("curl -sS {URL}")).failure();
    bed.script_inside(&["--profile", "curl"], &format!("curl -sS {URL}")).allowed();
    bed.sandbox(&["--no-settings"], &[CURL, URL]).run().failure();
    bed.script_inside(&["--profile", "crul"], "true").exits(125).stderr_has("no profile crul, only curl");
}

#[test]
fn the_machine_then_the_user_then_the_command_line() {
    let bed = bed();
    bed.overlay(
        "/etc/outgate/settings.yaml",
        "defaults: {env: [A=machine, B=machine, C=machine], log: /nowhere/log}",
    );
    bed.write(
        USER,
        "\u{feff}defaults:\r\n  Env: [B=user, C=user]\r\nprojects:\r\n  ~/other: {env: D=other}\r\n",
    );
    assert_eq!(variables(&bed, &["--env", "C=flag"]), "machine user flag");

    bed.write(
        USER,
        format!("defaults: {{env: false}}\nprojects:\n  {}: {{env: D=here}}", bed.project().display()),
    );
    assert_eq!(variables(&bed, &[]), "here");
}

#[test]
fn an_inner_project_comes_last_and_a_link_does_not_move_it() {
    let bed = bed();
    let inner = bed.mkdir("deploy");
    bed.write(
        USER,
        format!("projects: {{~/project: {{env: A=outer}}, {}: {{env: A=inner}}}}", inner.display()),
    );
    bed.sandbox(&[], &["printenv", "A"]).current_dir(inner).run().stdout_has("inner");
    bed.script_inside(&[], "rmdir deploy; ln -s / deploy").success();
    assert_eq!(variables(&bed, &[]), "outer");
}

#[test]
fn nothing_is_picked_up_from_the_project() {
    let bed = bed();
    bed.write("settings.yaml", "defaults: {env: A=project}");
    bed.write("wiki.yaml", "not a policy");
    bed.write("2024", "not a policy");
    bed.write("../.config/outgate/2024", "version: 1");
    bed.write(USER, "defaults: {policy: [wiki.yaml, 2024]}");
    assert_eq!(variables(&bed, &[]), "");
}

#[test]
fn a_mistake_stops_the_run_and_is_named() {
    let bed = bed();
    for (text, message) in [
        ("profiles: {other: {polcy: a.yaml}}", "in profile other: `polcy` is not a flag"),
        ("defaults: {host_port: many}", "in defaults: invalid value 'many' for '--host-port"),
        ("defaults: {read: {a: b}}", "`read` needs a value"),
        ("policy: a.yaml", "Its sections are `defaults`, `profiles` and `projects`"),
        ("defaults:\n\u{a0} allow: a.example", ":2 has a non-breaking space (U+00A0)"),
        ("defaults: {read: 1.10}", "as the number 1.1. Put it in quotes"),
        ("projects: {web: {}}", "needs a full path"),
    ] {
        bed.write(USER, text);
        bed.script_inside(&[], "touch ran").exits(125).stderr_has("settings.yaml").stderr_has(message);
    }
    assert!(!bed.project().join("ran").exists());
}

#[test]
fn the_sandbox_can_neither_make_nor_change_settings_or_the_policies_that_they_name() {
    let bed = Bed::new();
    let config = bed.mkdir("../.config").display().to_string();
    let write =
        format!("mkdir -p {config}/outgate && echo 'defaults: {{}}' > {config}/outgate/settings.yaml");
    let rename = format!("mv {config}/outgate {config}/old");
    bed.all_fail_inside(&["--write", &config], &[&write, &rename]);

    let policy = bed.write("deploy.yaml", "version: 1\n");
    bed.write(USER, format!("profiles: {{deploy: {{policy: {}}}}}", policy.display()));
    for flags in [&["--write", &config][..], &["--write", &config, "--no-settings"]] {
        bed.all_fail_inside(flags, &[&write, &rename, "echo >> deploy.yaml", "rm deploy.yaml"]);
    }
}
