//! `outgate init` finds hosts, and declares none without the user's word.

use crate::support::*;

fn project() -> Bed {
    let bed = Bed::new();
    bed.script_outside(
        "git init -q; git remote add origin git@git.corp.example.com:team/app.git
        git remote add mirror https://user:hunter2@code.example.com:8443/app.git",
    );
    bed.write(
        "package-lock.json",
        "\u{feff}{\r\n  \"resolved\": \"https://Packages.Corp.Example.com/a/-/a-1.tgz\",\r\n  \"url\": \"https://sponsor.example.com\"\r\n}",
    );
    bed
}

fn origin(bed: &Bed, target: &str) -> String {
    let arguments =
        ["explain", "--json", "--policy", "outgate.yaml", "--resolves-to", "93.184.215.14", target];
    let answer: serde_json::Value = serde_json::from_str(&bed.outgate(&arguments).run().stdout).unwrap();
    if answer["allowed"] == true { answer["origin"].as_str().unwrap().into() } else { "denied".into() }
}

#[test]
fn with_no_terminal_every_host_is_proposed_and_so_reaches_no_private_address() {
    let bed = project();
    bed.outgate(&["init"]).run().success().stdout_has("3 hosts, 3 of them proposed");
    for target in ["git.corp.example.com:22", "code.example.com:8443", "packages.corp.example.com:443"] {
        assert_eq!(origin(&bed, target), "proposed");
    }
    assert_eq!(origin(&bed, "sponsor.example.com:443"), "denied");
    assert!(!bed.read("outgate.yaml").contains("hunter2"));

    let registry = bed.https("10.20.0.5:443");
    bed.dns().set("packages.corp.example.com", &["10.20.0.5"]);
    let fetch =
        bed.sandbox(&["--policy", "outgate.yaml"], &[CURL, "https://packages.corp.example.com"]).run();
    fetch.denied("packages.corp.example.com:443", "ssrf");
    assert_eq!(registry.connections(), 0);
}

#[test]
fn at_a_terminal_it_asks_about_each_host() {
    let bed = project();
    let mut terminal = Terminal::open(&bed);
    terminal.press("outgate init\n").until("code.example.com:8443 (from git remotes)");
    terminal.press("s\n").until("git.corp.example.com:22");
    terminal.press("what\nD\n").until("packages.corp.example.com:443 (from package-lock.json)");
    terminal.press("\n").until("2 hosts, 1 of them proposed");
    let targets = ["code.example.com:8443", "git.corp.example.com:22", "packages.corp.example.com:443"];
    assert_eq!(targets.map(|target| origin(&bed, target)), ["denied", "declared", "proposed"]);
}

#[test]
fn an_existing_policy_stays() {
    let bed = project();
    bed.write("outgate.yaml", "mine");
    bed.outgate(&["init"]).run().exits(1).stderr_has("--output");
    assert_eq!(bed.read("outgate.yaml"), "mine");
    bed.outgate(&["init", "--output", "-"]).run().success().stdout_has("git.corp.example.com");
}

#[test]
fn a_projects_files_add_no_rule_of_their_own_and_run_nothing() {
    let bed = Bed::new();
    let hosts =
        ["*.example.com", "localhost:4873", "0.0.0.0", "a\\\", allowed_ips: [10.0.0.0/8]", "ok.example.com"];
    bed.write(
        "requirements.txt",
        hosts.map(|host| format!("--extra-index-url https://{host}/simple\n")).concat(),
    );
    bed.write("package.json", "{}");
    for program in ["npm", "pip3", "git"] {
        bed.write_with_mode(format!("bin/{program}"), "#!/bin/sh\ntouch ~/ran\n", 0o755);
    }
    let path = format!("{}/bin:bin:{}", bed.project().display(), bed.path());
    bed.outgate(&["init"]).env("PATH", path).run().success().stderr_has("--host-port 4873");

    let policy = bed.read("outgate.yaml");
    assert!(policy.contains("ok.example.com") && !bed.home().join("ran").exists());
    assert!(
        ["*.example", "localhost", "0.0.0.0", "allowed_ips"].iter().all(|text| !policy.contains(text)),
        "{policy}"
    );
    bed.outgate(&["check", "outgate.yaml"]).run().success();
}

#[test]
fn credentials_however_they_are_written_are_neither_hosts_nor_shown() {
    let bed = Bed::new();
    let logins =
        ["al:p@secret(w0rd", "secret,x", "${USER}:${TOKEN}", "secret/x", "a.b:secret/x", "al:secret'#?"];
    let lines =
        logins.iter().enumerate().map(|(n, login)| format!("-i https://{login}@h{n}.example.com/simple\n"));
    bed.write("requirements/base.txt", lines.collect::<String>());
    bed.write(
        "package-lock.json",
        r#"{"a":{"version":"1","resolved":"https://h6.example.com/@a/b.tgz?t=secret"}}"#,
    );
    bed.write("package.json", "{}");
    bed.write("../.npmrc", "registry=https://u:secret@h7.example.com/\n");
    let printed =
        r"global.extra-index-url='\nhttps://h8.example.com/a?t=secret\nhttps://u:secret@h9.example.com/b'";
    let pip = bed.write_with_mode("../bin/pip3", format!("#!/bin/sh\ncat <<'END'\n{printed}\nEND\n"), 0o755);
    let path = format!("{}:{}", real_path(pip.parent().unwrap()), bed.path());

    let outcome = bed.outgate(&["init"]).env("PATH", path).run();
    outcome
        .stdout_has("10 hosts")
        .stdout_has("'PIP_EXTRA_INDEX_URL=https://h8.example.com/a https://h9.example.com/b'");
    let policy = bed.read("outgate.yaml");
    assert!((0..10).all(|n| policy.contains(&format!("h{n}.example.com"))), "{policy}");
    assert!(
        ![&policy, &outcome.stdout, &outcome.stderr].iter().any(|text| text.contains("secret")),
        "{outcome}"
    );
}

#[test]
fn an_empty_project_gets_a_policy_that_loads() {
    let bed = Bed::new();
    bed.outgate(&["init"]).run().success().stdout_has("0 hosts");
    bed.script_inside(&["--policy", "outgate.yaml"], "touch made").allowed();
}

#[test]
fn a_token_in_a_mirrors_path_is_not_shown() {
    let bed = Bed::new();
    let token = "kQ3xv9LmT2aw7RbZ";
    ["package.json", "Cargo.toml"].iter().for_each(|name| drop(bed.write(name, "")));
    let scopes = [
        format!("@a:registry=https://a.example.com/{token}/team/npm/"),
        "@b:registry=https://b.example.com/auth/3f2b8c1e-77aa-4d0e-9b1c-0a5d6e7f8a9b/".into(),
        "@c:registry=https://c.example.com/artifactory/api/npm/npm-virtual-release2/".into(),
    ];
    bed.write("../.npmrc", scopes.join("\n"));
    bed.write("../.cargo/config.toml", format!("index = \"sparse+https://d.example.com/{token}/cargo/\""));

    let outcome = bed.outgate(&["init"]).env_remove("CARGO_HOME").run();
    outcome.success().stdout_has("a.example.com/HIDDEN/team/npm/").stdout_has("b.example.com/auth/HIDDEN/");
    outcome.stdout_has("/artifactory/api/npm/npm-virtual-release2/").stdout_has("HIDDEN stands for");
    let policy = bed.read("outgate.yaml");
    assert!(policy.contains("d.example.com") && !outcome.stdout.contains("--read"), "{outcome}");
    assert!(![policy, outcome.to_string()].iter().any(|text| text.contains(token)), "{outcome}");
}

#[cfg(feature = "full")]
#[test]
fn an_ssh_alias_is_followed_to_its_host() {
    let bed = Bed::new();
    bed.write_with_mode("../.ssh/config", "Host Work\n  HostName git.corp.example.com\n  Port 2222\n", 0o600);
    bed.script_outside(
        "git init -q; git remote add a git@Work:team/app.git; git remote add b ssh://Work:7999/a",
    );
    bed.outgate(&["init"]).run().success().stdout_has("2 hosts");
    let targets = ["git.corp.example.com:2222", "git.corp.example.com:7999", "work:22"];
    assert_eq!(targets.map(|target| origin(&bed, target)), ["proposed", "proposed", "denied"]);
}
