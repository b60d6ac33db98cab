//! Which program is calling.

use crate::support::*;
use crate::{HOST, bed};

const FETCH: &str = "-sS http://app.example.com/";

fn bed_for(program: &str) -> Bed {
    let bed = bed();
    bed.http("10.0.1.42:80");
    bed.script_outside("mkdir tools spare; cp /usr/bin/curl tools/fetch; cp /usr/bin/curl spare/fetch");
    bed.policy(&[rule("app", program, &["host: app.example.com, port: 80"])]);
    bed
}

#[test]
fn a_listed_program_covers_all_that_it_starts() {
    let bed = bed_for("/usr/bin/timeout");
    bed.script_inside(&[], &format!("timeout 10 sh -c 'sh -c \"curl {FETCH}; :\"; :'")).allowed();
    bed.record().has(&[("actor.process.file.path", CURL), ("firewall_rule.name", "app")]);
    bed.script_inside(&[], &format!("curl {FETCH}")).denied(&format!("{HOST}:80"), "policy");
}

#[test]
fn nothing_outside_the_sandbox_counts_as_an_ancestor() {
    let bed = bed_for("/usr/bin/timeout");
    let run = format!("timeout 10 outgate run --policy {POLICY} -- curl {FETCH}");
    bed.command("sh").args(["-c", &run]).run().denied("app.example.com:80", "policy");
}

#[test]
fn a_listed_executable_stops_matching_once_it_changes() {
    let changes =
        ["echo >> tools/fetch", "cp spare/fetch new; mv new tools/fetch", "mv tools old; mv spare tools"];
    for (listed, changes) in [("~/project/tools/fetch", &changes[..]), ("~/project/tools/*", &changes[..2])] {
        for change in changes {
            let bed = bed_for(listed);
            let outcome =
                bed.script_inside(&[], &format!("tools/fetch {FETCH}; {change}; tools/fetch {FETCH}"));
            outcome.denied("app.example.com:80", "policy").reason_has("has changed");
            assert_eq!(outcome.stdout, "hello from 10.0.1.42:80\n");
        }
    }
}

#[test]
fn a_program_built_inside_matches_a_rule_for_every_program() {
    let bed = bed_for(ANY_PROGRAM);
    bed.script_inside(&[], &format!("cp /usr/bin/curl /tmp/new; /tmp/new {FETCH}")).allowed();
}

#[test]
fn a_programs_name_stays_text() {
    let bed = bed_for(CURL);
    let outcome = bed.script_inside(
        &[],
        &format!("n=$(printf 'a\\033[2J\\nDENIED'); cp /usr/bin/curl \"$n\"; \"./$n\" -s {HOST}"),
    );
    assert!(
        outcome.denial().program.ends_with(r"a\u{1b}[2J\nDENIED") && !outcome.stderr.contains('\x1b'),
        "{outcome}"
    );
    assert!(bed.record().get("actor.process.name").contains('\x1b'));
}

#[test]
fn a_name_or_a_deleted_file_does_not_pose_as_a_listed_program() {
    let bed = bed_for("~/project/tools/*fetch");
    let listed = real_path(bed.project().join("tools/fetch"));
    let poses = [
        format!("bash -c 'exec -a {listed} spare/fetch {FETCH}'"),
        format!("'tools/fetch (deleted)' {FETCH}"),
        format!("mv spare/fetch tools/fetch; exec 3< tools/fetch; rm tools/fetch; /dev/fd/3 {FETCH}"),
    ];
    bed.script_outside("cp spare/fetch 'tools/fetch (deleted)'");
    for pose in poses {
        bed.script_inside(&[], &pose).denied("app.example.com:80", "policy");
    }
}

#[test]
fn a_read_only_program_stops_matching_once_it_is_changed_through_a_hard_link() {
    let bed = bed_for("~/shared/fetch");
    bed.script_outside("mkdir ../shared; ln tools/fetch ../shared/fetch");
    let script = format!("~/shared/fetch {FETCH}; echo >> tools/fetch; ~/shared/fetch {FETCH}");
    let outcome = bed.script_inside(&["--read", "../shared"], &script);
    outcome.stdout_has("hello").denied("app.example.com:80", "policy").reason_has("has changed");
}
