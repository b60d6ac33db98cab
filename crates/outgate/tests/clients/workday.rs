//! A day's work after `outgate init`, with a company's mirrors on private addresses.

use std::collections::HashMap;

use outgate_lab::{CA_BUNDLE, Response};

use crate::support::*;
use crate::{NODE, machine_says};

const MIRROR: &str = "https://packages.corp.example.com";

fn serve(bed: &Bed, files: impl IntoIterator<Item = (&'static str, Vec<u8>)>) {
    let files: HashMap<_, _> = files.into_iter().collect();
    bed.https_with("10.20.0.5:443", move |request| {
        files.get(&*request.path).map_or_else(Response::not_found, |bytes| Response::ok(bytes.clone()))
    });
    bed.dns().set("packages.corp.example.com", &["10.20.0.5"]);
}

fn from_home(bed: &Bed, name: &str) -> Vec<u8> {
    std::fs::read(bed.home().join(name)).unwrap()
}

/// Declares every host that `init` finds, and saves the settings that it prints.
fn init(bed: &Bed) {
    let mut terminal = Terminal::open(bed);
    terminal.press("outgate init; echo status $?\nd\n").until("example.com:443 (from");
    terminal.until("Wrote outgate.yaml: 1 host, 0 of them proposed");
    terminal.until("settings.yaml:");
    bed.write("../.config/outgate/settings.yaml", terminal.until("status 0"));
}

#[test]
fn npm_installs_from_the_users_mirror() {
    let bed = Bed::new();
    bed.write("../package/package.json", r#"{"name": "widget", "version": "1.0.0"}"#);
    bed.write("../package/index.js", "console.log(42)");
    bed.script_outside("cd; tar czf widget.tgz package");
    let version =
        format!(r#"{{"name": "widget", "version": "1.0.0", "dist": {{"tarball": "{MIRROR}/widget.tgz"}}}}"#);
    let listing = format!(r#"{{"name": "widget", "versions": {{"1.0.0": {version}}}}}"#);
    serve(&bed, [("/widget", listing.into()), ("/widget.tgz", from_home(&bed, "widget.tgz"))]);
    bed.write("../.npmrc", format!("registry={MIRROR}/\n"));
    bed.write("package.json", r#"{"dependencies": {"widget": "1"}}"#);

    init(&bed);
    assert_eq!(bed.script_inside(&[], "npm install --silent; node node_modules/widget").allowed(), "42\n");
}

#[test]
fn pip_and_uv_install_from_the_users_mirror() {
    let bed = Bed::new();
    bed.install(dev_tools().join("python/bin/uv"), "uv");
    bed.write("../widget.py", "print(42)");
    bed.write("../widget-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: widget\nVersion: 1\n");
    bed.write(
        "../widget-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    bed.write("../widget-1.dist-info/RECORD", "");
    bed.script_outside("mkdir -p ~/site/simple/widget; cd; python3 -m zipfile -c site/simple/widget/widget-1-py3-none-any.whl widget.py widget-1.dist-info");
    let mut site = bed.python_site("files_server.py", "packages.corp.example.com", "10.20.0.5", 443);
    let _site = listening(site.arg(bed.home().join("site")));
    bed.write("../.config/pip/pip.conf", format!("[global]\nindex-url = {MIRROR}/simple\n"));
    bed.write("requirements.txt", "widget\n");

    init(&bed);
    let script = "python3 -m venv a; a/bin/pip install -qr requirements.txt; a/bin/python -m widget
        uv venv -q; uv pip install -qr requirements.txt; .venv/bin/python -m widget";
    assert_eq!(bed.script_inside(&[], script).allowed(), "42\n42\n");
}

#[test]
fn cargo_builds_with_a_crate_from_the_users_mirror() {
    let bed = Bed::new();
    let rust = bed.expose(machine_says("rustc --print sysroot"), "rust");
    let manifest = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    bed.write("../widget-1.0.0/Cargo.toml", manifest("widget"));
    bed.write("../widget-1.0.0/src/lib.rs", "pub const ANSWER: u8 = 42;");
    let sum =
        bed.script_outside("cd; tar czf widget.crate widget-1.0.0; sha256sum widget.crate | head -c 64");
    let entry =
        format!(r#"{{"name": "widget", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{sum}"}}"#);
    let index =
        [("/config.json", format!(r#"{{"dl": "{MIRROR}"}}"#).into()), ("/wi/dg/widget", entry.into())];
    serve(&bed, index.into_iter().chain([("/widget/1.0.0/download", from_home(&bed, "widget.crate"))]));
    let sources =
        format!("[source.crates-io]\nreplace-with = 'corp'\n[source.corp]\nregistry = 'sparse+{MIRROR}/'\n");
    bed.write("../.cargo/config.toml", sources + &format!("[http]\ncainfo = '{CA_BUNDLE}'\n"));
    bed.write("Cargo.toml", manifest("app") + "[dependencies]\nwidget = '1'\n");
    bed.write("src/main.rs", "fn main() { println!(\"{}\", widget::ANSWER) }");

    init(&bed);
    let path = format!("{}/bin:{}", rust.display(), bed.path());
    assert_eq!(bed.sandbox(&[], &["cargo", "run", "-q"]).env("PATH", path).run().allowed(), "42\n");
}

#[test]
fn git_clones_and_pushes_over_https() {
    let bed = Bed::new();
    bed.write("../.gitconfig", "[user]\nname = Lab\nemail = lab@example.com\n");
    bed.script_outside(
        "git init -q; git commit -q --allow-empty -m first; git clone -q --bare . ~/site/app.git
        git -C ~/site/app.git config http.receivepack true
        git remote add origin https://git.corp.example.com/app.git",
    );
    let mut site = bed.python_site("files_server.py", "git.corp.example.com", "10.20.0.5", 443);
    let _site = listening(site.arg(bed.home().join("site")));

    init(&bed);
    let script = "git clone -q $(git remote get-url origin) copy; cd copy; git commit -q --allow-empty -m second; git push -q";
    bed.script_inside(&[], script).allowed();
    assert_eq!(bed.script_outside("git -C ~/site/app.git log --format=%s"), "second\nfirst\n");
}

#[test]
fn a_dev_server_serves_chromium_inside_and_the_user_outside() {
    let bed = Bed::new();
    bed.write("index.html", "<script>document.write(6 * 7)</script>");
    let script = format!(
        "python3 -m http.server 5173 >/dev/null 2>&1 &
        curl -s --retry 20 --retry-connrefused --retry-delay 1 -o /dev/null localhost:5173
        {NODE} {} http://localhost:5173/; read done",
        bed.program("load_page.mjs")
    );
    let mut run =
        bed.sandbox(&["--publish", "5173", "--read", &bed.node_libraries()], &["sh", "-ec", &script]).start();
    assert!(run.read_line().ends_with("42"));
    assert_eq!(bed.script_outside("curl -sS localhost:5173"), bed.read("index.html"));
    run.send_line("");
    run.finish().success();
}
