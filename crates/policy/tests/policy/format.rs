use std::path::PathBuf;

use outgate_policy::*;

use crate::support::*;

pub const EVERYTHING: &str = include_str!("everything.yaml");

#[test]
fn every_key_loads() {
    let loaded = load(EVERYTHING);
    assert!(
        matches!(&loaded.diagnostics[..], [_, _])
            && ["SQL rules", "`credential_binding`", "`allow_uninspected_credentials` has no effect"]
                .iter()
                .all(|text| rendered(&loaded).contains(text)),
        "{}",
        rendered(&loaded)
    );
    let policy = loads(loaded);
    assert_eq!((policy.rule_count(), policy.endpoint_count()), (2, 10));
    assert_eq!(policy.process(), Process { uid: Some(1500), gid: None });
    assert!(policy.requires_landlock());
    assert!(connect(&policy, "db.corp.example:5432", "10.0.0.9").is_ok());
}

#[test]
fn untidy_files_read_like_clean_ones() {
    let clean = endpoint("host: a.example, port: 443");
    for file in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}...\n"),
        format!("{clean}---\n# nothing\n"),
        format!("{clean}process:\nlandlock: {{}}\n"),
        clean.replace("version: 1", "preset: {name: a, description: b}"),
        endpoint("host: A.Example., port: '443', protocol: TCP, tls: Skip, advisor_proposed: FALSE"),
        endpoint("host: !!str a.example, port: 0, ports: [443, 443], protocol: '', deny_rules: []"),
    ] {
        let loaded = load(&file);
        assert_eq!(rendered(&loaded), "");
        assert!(connect(&loads(loaded), "a.example", "10.0.0.1").is_ok(), "{file}");
    }
}

#[test]
fn filesystem_sections_add_up() {
    let section = |keys: &str| format!("version: 1\nfilesystem_policy: {keys}");
    let files = [
        section("{read_only: [/opt/, '~', /opt]}"),
        section("{read_only: [/opt], read_write: [~/./cache]}"),
        "version: 1".into(),
    ];
    let expected = Filesystem {
        include_workdir: false,
        read_only: ["/opt", "/home/[ada]"].map(PathBuf::from).into(),
        read_write: vec!["/home/[ada]/cache".into()],
    };
    assert_eq!(loads(load_all(&files, &[])).filesystem(), &expected);

    for (sections, included) in [
        (&[][..], true),
        (&[""], true),
        (&["{}"], false),
        (&["{include_workdir: true}", "{include_workdir: false}"], true),
    ] {
        let files: Vec<String> = sections.iter().map(|keys| section(keys)).collect();
        assert_eq!(loads(load_all(&files, &[])).filesystem().include_workdir, included, "{sections:?}");
    }
}

#[test]
fn files_must_agree_on_ids() {
    let user = |id: &str| format!("version: 1\nprocess: {{run_as_user: {id}}}");
    assert_eq!(loads(load_all(&[user("7"), user("sandbox"), user("7")], &[])).process().uid, Some(7));
    assert!(
        rendered(&load_all(&[user("7"), user("8")], &[]))
            .starts_with("error: an earlier policy file sets `run_as_user` to 7")
    );
}

#[test]
fn ten_thousand_endpoints_load() {
    let rules = (0..5000).map(|n| {
        format!("  r{n}:\n    binaries: [{CURL}]\n    endpoints:\n      - {{host: h{n}.example, port: 443}}\n      - {{host: '*.w{n}.example', port: 443}}\n")
    });
    let policy = policy(&format!("version: 1\nnetwork_policies:\n{}", rules.collect::<String>()));
    assert_eq!(policy.endpoint_count(), 10_000);
    for host in ["h4321.example", "a.w4321.example"] {
        assert_eq!(connect(&policy, host, "8.8.8.8").unwrap().targets()[0].grant().rule(), "r4321");
    }
}
