//! What the user's package managers say their registries are. outgate knows none by itself.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use outgate_sandbox::steps_to;

use super::find::{Found, add_urls, lines, requirements};
use super::url::{urls, without_tokens};

const TIME_LIMIT: Duration = Duration::from_secs(10);
pub const CARGO_KEYS: &[&str] = &["registry", "index"];

/// A flag of `run`'s and its value, which tell a package manager inside of the user's registry.
pub type Mirror = (&'static str, String);

pub fn add_registries(project: &Path, found: &mut Vec<Found>) -> Vec<Mirror> {
    let uses = |markers: &[&str]| markers.iter().any(|marker| project.join(marker).exists());
    let ask =
        |program, arguments: &str| ask(program, &arguments.split(' ').map(OsStr::new).collect::<Vec<_>>());
    let (home, mut mirrors) = (env::home_dir().unwrap_or_default(), Vec::new());
    let mut note = |source, text: &str, variables: &[&str]| {
        add_urls(found, text, source);
        let all: Vec<_> = urls(text).map(|url| without_tokens(&url)).collect();
        let value = |name: &str| if name.contains("EXTRA") { all.join(" ") } else { all[0].clone() };
        let variables = variables.iter().filter(|_| !all.is_empty());
        mirrors.extend(variables.map(|name| ("env", format!("{name}={}", value(name)))));
    };
    if uses(&["package.json"]) {
        // A variable would override the project's own choice.
        let has_own = lines(&project.join(".npmrc"), &["registry"]).next().is_some();
        if !has_own {
            let set = lines(&home.join(".npmrc"), &["registry"]).last();
            let is_set = set.is_some() || is_in_environment("npm_config_registry");
            // npm will not print a URL that has a password.
            let said = Some(ask("npm", "config get registry")).filter(|said| said.contains("://")).or(set);
            note(
                "npm's settings",
                &said.unwrap_or_default(),
                if is_set { &["npm_config_registry"] } else { &[] },
            );
        }
        for line in lines(&home.join(".npmrc"), &["@"]) {
            let scope = line.split('=').next().unwrap_or_default().trim();
            note("npm's settings", &line, &[&format!("npm_config_{scope}")]);
        }
    }
    if uses(&["pyproject.toml", "setup.py", "Pipfile"]) || !requirements(project).is_empty() {
        let pip = if trusted_program("pip3").is_some() { "pip3" } else { "pip" };
        let settings = ask(pip, "config list");
        let mut set = settings.lines().filter(|line| line.contains("index-url=")).peekable();
        let is_set = set.peek().is_some() && settings.contains(".index-url=");
        for line in set {
            note(
                "pip's settings",
                &line.replace("\\n", " "),
                if line.contains("extra-") {
                    &["PIP_EXTRA_INDEX_URL"]
                } else {
                    &["PIP_INDEX_URL", "UV_DEFAULT_INDEX"]
                },
            );
        }
        // Its help shows the index that it would use.
        let help = if is_set { String::new() } else { ask(pip, "download --help") };
        help.split("--index-url")
            .nth(1)
            .and_then(|rest| urls(rest).next())
            .inspect(|url| note("pip's settings", url, &[]));
        let variables = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].iter().filter_map(|name| env::var(name).ok());
        for line in variables.chain(lines(&home.join(".config/uv/uv.toml"), &["url", "index-url"])) {
            note("uv's settings", &line, &["UV_DEFAULT_INDEX"]);
        }
    }
    if uses(&["go.mod"]) {
        note("go's settings", &ask("go", "env GOPROXY"), &["GOPROXY"]);
        let sums = ask("go", "env GOSUMDB");
        sums.split(['+', '\n', ' '])
            .next()
            .filter(|host| host.contains('.'))
            .inspect(|host| note("go's settings", &format!("https://{host}"), &[]));
    }
    if uses(&["pom.xml"]) {
        lines(&home.join(".m2/settings.xml"), &["<url>"])
            .for_each(|line| note("Maven's settings", &line, &[]));
    }
    if uses(&["Cargo.toml"]) {
        mirrors.extend(add_cargo(
            &env::var_os("CARGO_HOME").map_or(home.join(".cargo"), PathBuf::from),
            &home,
            found,
        ));
    }
    mirrors.dedup();
    mirrors
}

/// cargo has no command that prints its registries, but it keeps each one's index under that one's name,
/// with the place where crates are downloaded.
fn add_cargo(cargo: &Path, home: &Path, found: &mut Vec<Found>) -> Option<Mirror> {
    let config = cargo.join("config.toml");
    let set: Vec<_> = lines(&config, CARGO_KEYS).filter(|line| line.contains("://")).collect();
    set.iter().for_each(|line| add_urls(found, line, "cargo's settings"));
    for index in fs::read_dir(cargo.join("registry/index")).into_iter().flatten().flatten() {
        let name = index.file_name().to_string_lossy().into_owned();
        let Some((host, _)) = name.rsplit_once('-').filter(|_| !index.path().join(".git").exists()) else {
            continue;
        };
        let described = fs::read(index.path().join("config.json")).ok();
        let Some(described) =
            described.and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok())
        else {
            continue;
        };
        if !set.iter().any(|line| line.contains(host)) {
            add_urls(found, &format!("https://{host}"), "cargo's cache");
        }
        add_urls(found, described["dl"].as_str().unwrap_or_default(), "cargo's cache");
    }
    let has_token = |line: &str| urls(line).any(|url| without_tokens(&url) != url);
    let has_secret =
        lines(&config, &[""]).any(|line| line.starts_with("token") || line.contains('@') || has_token(&line));
    (!set.is_empty() && !has_secret && cargo == home.join(".cargo"))
        .then(|| ("read", config.to_string_lossy().into_owned()))
}

fn is_in_environment(name: &str) -> bool {
    env::vars_os().any(|(set, _)| set.eq_ignore_ascii_case(name))
}

/// The directories on `PATH` that the project has no say in.
fn trusted_directories() -> Vec<PathBuf> {
    let (project, search) = (env::current_dir().unwrap_or_default(), env::var_os("PATH").unwrap_or_default());
    let is_project = env::home_dir().is_none_or(|home| !home.starts_with(&project));
    let is_trusted = |path: &PathBuf| {
        path.is_absolute() && !steps_to(path).iter().any(|step| is_project && step.starts_with(&project))
    };
    env::split_paths(&search).filter(is_trusted).collect()
}

pub fn trusted_program(name: &str) -> Option<PathBuf> {
    trusted_directories().into_iter().map(|directory| directory.join(name)).find(|path| path.is_file())
}

/// What a program prints, or nothing. It runs outside the project, whose settings could make it run code.
pub fn ask(program: &str, arguments: &[&OsStr]) -> String {
    let answer = || {
        let mut command = Command::new(trusted_program(program)?);
        command.args(arguments).current_dir("/").env("PATH", env::join_paths(trusted_directories()).ok()?);
        command.envs([("GOTOOLCHAIN", "local"), ("COLUMNS", "400"), ("npm_config_update_notifier", "false")]);
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let (mut output, (sender, printed)) = (child.stdout.take()?.take(1 << 20), mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = output.read_to_end(&mut bytes).map(|_| sender.send(bytes));
        });
        let printed = printed.recv_timeout(TIME_LIMIT);
        let _ = child.kill().and_then(|()| child.wait());
        Some(String::from_utf8_lossy(&printed.ok()?).into_owned())
    };
    answer().unwrap_or_default()
}
