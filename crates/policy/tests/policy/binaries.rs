use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use outgate_policy::*;

use crate::support::*;

fn listing(binaries: &str) -> String {
    rule("r", "host: a.example, port: 443", binaries)
}

#[test]
fn paths_globs_and_symlinks() {
    for (entry, matches, misses) in [
        ("/usr/bin/curl", &[CURL][..], &["/usr/bin/curl2", "/usr/bin/Curl", "/x/usr/bin/curl"][..]),
        ("{path: //usr/./bin/curl, harness: true}", &[CURL], &["/usr/bin"]),
        ("/usr/bin/python3", &["/usr/bin/python3.12"], &["/usr/bin/python3.11"]),
        (
            "/bin/python3*",
            &["/usr/bin/python3", "/usr/bin/python3.11"],
            &["/usr/bin/python2", "/usr/bin/python3/x"],
        ),
        ("/opt/**", &["/opt/a", "/opt/a/b"], &["/opt", "/optional/a"]),
        ("/opt/*/java", &["/opt/a/java"], &["/opt/a/b/java", "/opt/java"]),
        ("/opt/**/java", &["/opt/java", "/opt/a/b/java"], &["/opt/ajava"]),
        ("/opt**", &["/optional"], &["/opt/a"]),
        ("'**/java'", &["/java", "/a/b/java"], &["/a/javac"]),
        ("'/opt/{a,b}/v[0-9]?*'", &["/opt/b/v1x"], &["/opt/c/v1x", "/opt/a/v1"]),
        ("'/opt/v?'", &["/opt/v?"], &["/opt/v1"]),
        ("~/bin/tool", &["/home/[ada]/bin/tool"], &["/bin/tool"]),
        ("~/*/tool", &["/home/[ada]/bin/tool"], &["/home/a/bin/tool"]),
    ] {
        let loaded = load(listing(entry));
        assert_eq!(rendered(&loaded), "");
        let policy = loads(loaded);
        for path in matches.iter().chain(misses) {
            assert_eq!(
                policy.permit(&to("a.example"), Some(&lineage(&[path]))).is_ok(),
                matches.contains(path),
                "{entry} {path}"
            );
        }
    }
}

#[test]
fn a_path_need_not_be_text() {
    let program = [Executable {
        path: std::ffi::OsStr::from_bytes(b"/opt/\xff\n/java").into(),
        integrity: Integrity::Fixed,
    }];
    assert!(policy(&listing("/opt/*/java")).permit(&to("a.example"), Some(&program)).is_ok());
    let denial = policy(&listing(CURL)).permit(&to("a.example"), Some(&program)).unwrap_err();
    assert!(denial.reason().starts_with("/opt/\u{fffd}\\n/java may not reach"));
}

#[test]
fn an_ancestor_counts() {
    let policy = policy(&listing("/opt/agent"));
    assert!(policy.permit(&to("a.example"), Some(&lineage(&[CURL, "/bin/sh", "/opt/agent"]))).is_ok());
    assert!(policy.permit(&to("a.example"), Some(&lineage(&[CURL, "/bin/sh"]))).is_err());
    assert!(policy.permit(&to("a.example"), Some(&[])).is_err());
    assert!(policy.permit(&to("a.example"), None).is_ok());
}

#[test]
fn an_altered_file_stops_matching() {
    use Integrity::*;
    let other = Unchanged(FileId { device: 1, inode: 8 });
    let path = Path::new("/usr/bin/python3.12");
    for (entry, integrity, matches) in [
        ("/usr/bin/python3", Unchanged(PYTHON_ID), true),
        ("/usr/bin/python3", other, false),
        ("/usr/bin/python3", Changed, false),
        ("/usr/bin/python3.12", other, true), // missing at load
        ("/usr/bin/python3.12", Changed, false),
        ("/usr/**", other, true),
        ("/usr/**", Changed, false),
        ("/**/*", Changed, false),
        ("/**", Changed, true),
    ] {
        let outcome = policy(&listing(entry))
            .permit(&to("a.example"), Some(&[Executable { path: path.into(), integrity }]));
        assert_eq!(
            refusal(outcome),
            (!matches).then(|| DenialKind::ChangedExecutable { path: path.into() }),
            "{entry} {integrity:?}"
        );
    }
}

#[test]
fn a_script_names_its_interpreter_and_grants_it_nothing() {
    let loaded = load(listing("/usr/bin/npm"));
    assert!(loaded.diagnostics[0].fix().starts_with("list `/usr/bin/node`"));
    let policy = loads(loaded);
    assert_eq!(
        refusal(policy.permit(&to("a.example"), Some(&lineage(&["/usr/bin/node", "/usr/bin/npm"])))),
        Some(DenialKind::NoBinaries)
    );
    assert_eq!(refusal(policy.permit(&to("a.example"), None)), Some(DenialKind::NoBinaries));
}

#[test]
fn entries_that_can_never_match_warn_and_grant_nothing() {
    for entry in ["curl", "curl*", "'*'", "bin/*", "~ada/curl", "/usr/bin/", "'/usr/bin/[*'"] {
        let loaded = load(listing(entry));
        assert!(rendered(&loaded).contains("never matches"), "{entry}");
        assert!(loads(loaded).permit(&to("a.example"), None).is_err(), "{entry}");
    }
}

#[test]
fn the_machine_is_asked_about_each_path_once() {
    let machine = Imaginary::default();
    let mut loader = Loader::new(&machine);
    for name in ["a", "b"] {
        loader.add_file(name, listing("/usr/bin/curl, /usr/bin/curl, /bin/a*, /bin/b*, /**").as_bytes());
    }
    assert_eq!(*machine.asked.borrow(), [CURL, "/bin"].map(Path::new));
}
