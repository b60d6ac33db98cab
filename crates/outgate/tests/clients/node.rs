//! Node, which ignores proxy settings, and how scripts and symlinks in `binaries` are matched.

use crate::NODE;
use crate::support::{Bed, Denials, PYTHON, Run, real_path, rule};

const NPM: &str = "/usr/bin/npm";

#[test]
fn a_script_that_resolves_a_name_and_opens_its_own_socket_is_known_by_that_name() {
    let bed = Bed::new();
    bed.policy(&[rule("api", NODE, &["host: api.example.com, port: 443"])]);
    let server = bed.https("93.184.216.34:443");
    bed.dns().set("api.example.com", &["93.184.216.34"]);
    bed.dns().set("other.example.com", &["93.184.216.34"]);
    let script = bed.program("tls_socket.mjs");

    bed.inside(&[NODE, script, "api.example.com"]).stdout_has("hello from 93.184.216.34:443").allowed();
    bed.record()
        .has(&[("dst_endpoint.domain", "api.example.com"), ("actor.process.file.path", &real_path(NODE))]);

    let refused = bed.inside(&[NODE, script, "other.example.com"]);
    refused.stderr_has("EACCES").denied("other.example.com:443", "policy");
    assert!(refused.stdout.trim().parse::<u32>().unwrap() < 1000, "{refused}");
    assert_eq!(server.connections(), 1);
}

#[test]
fn a_symlink_in_binaries_matches_the_file_that_it_leads_to() {
    assert_ne!(real_path(PYTHON), PYTHON);
    let bed = Bed::new();
    bed.policy(&[rule("api", PYTHON, &["host: api.example.com, port: 80"])]);
    bed.http("93.184.216.34:80");
    bed.dns().set("api.example.com", &["93.184.216.34"]);

    bed.inside(&["python3", bed.program("fetch.py"), "api.example.com"]).stdout_has("hello from").allowed();
    bed.record().has(&[("actor.process.file.path", &real_path(PYTHON))]);
    bed.curl("http://api.example.com/").denied("api.example.com:80", "policy");
}

#[test]
fn a_script_in_binaries_grants_nothing_and_the_warning_names_its_interpreter() {
    let bed = Bed::new();
    let server = bed.https_with("93.184.216.34:443", |_| outgate_lab::Response::ok("{}"));
    bed.dns().set("packages.example.com", &["93.184.216.34"]);
    let allow =
        |program| bed.policy(&[rule("packages", program, &["host: packages.example.com, port: 443"])]);

    allow(NPM);
    let load = bed.sandbox(&[], &["true"]).run();
    load.success().stderr_has("warning").stderr_has(NPM).stderr_has("node");
    let unrelated = bed.inside(&[NODE, bed.program("tls_socket.mjs"), "packages.example.com"]);
    unrelated.denied("packages.example.com:443", "policy");
    assert_eq!(server.connections(), 0);

    allow(NODE);
    bed.write(".npmrc", "registry=https://packages.example.com/\nupdate-notifier=false\n");
    bed.inside(&[NPM, "ping"]).allowed();
    assert!(server.requests()[0].path.starts_with("/-/ping"));
}
