//! Scoped packages, whose slash npm encodes.

use outgate_lab::Response;

use crate::NODE;
use crate::support::*;

const PACKUMENT: &str = r#"{"name": "@example/widget", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {
    "name": "@example/widget", "version": "1.0.0",
    "dist": {"tarball": "https://packages.example.com/@example/widget/-/widget-1.0.0.tgz"}}}}"#;

fn install(keys: &str) -> (Outcome, Vec<String>) {
    let bed = Bed::new();
    bed.write("../package/package.json", r#"{"name": "@example/widget", "version": "1.0.0"}"#);
    bed.write("../package/index.js", "console.log('widget works')");
    bed.script_outside("cd; tar czf widget.tgz package");
    let tarball = std::fs::read(bed.home().join("widget.tgz")).unwrap();
    let registry = bed.https_with("10.20.0.5:443", move |request| {
        if request.path.ends_with(".tgz") { Response::ok(tarball.clone()) } else { Response::ok(PACKUMENT) }
    });
    bed.dns().set("packages.example.com", &["10.20.0.5"]);
    bed.policy(&[rule("npm", NODE, &[&format!("host: packages.example.com, port: 443, {keys}")])]);
    bed.write(".npmrc", "registry=https://packages.example.com/\nupdate-notifier=false\naudit=false\n");
    bed.write("package.json", "{}");
    let outcome =
        bed.script_inside(&[], "/usr/bin/npm install @example/widget; node node_modules/@example/widget");
    (outcome, registry.requests().into_iter().map(|request| request.path).collect())
}

#[test]
fn a_scoped_package_installs_and_the_registry_sees_its_path_unchanged() {
    for keys in ["", "protocol: rest, access: read-only, allow_encoded_slash: true"] {
        let (outcome, paths) = install(keys);
        outcome.stdout_has("widget works").allowed();
        assert_eq!(paths, ["/@example%2fwidget", "/@example/widget/-/widget-1.0.0.tgz"], "{keys}");
    }
}

#[test]
fn without_the_option_npm_gets_an_http_refusal_that_names_it() {
    let (outcome, paths) = install("protocol: rest, access: read-only");
    outcome
        .stderr_has("E400")
        .denied("packages.example.com:443 GET /@example%2fwidget", "l7")
        .reason_has("allow_encoded_slash");
    assert_eq!(paths, [""; 0]);
}
