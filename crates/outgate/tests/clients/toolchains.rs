//! Build tools in a deep project, with nothing granted but it, the toolchain and the system.

use std::path::{Path, PathBuf};

use crate::machine_says;
use crate::support::{Bed, Denials, Outcome, POLICY, Run};

fn deep_project(bed: &Bed) -> PathBuf {
    bed.mkdir("team/apps/web")
}

/// Runs a script in the deep project, and checks that a sibling project can't be read from there.
fn build(bed: &Bed, toolchain: &Path, script: &str) -> Outcome {
    let policy = "version: 1\nfilesystem_policy:\n  include_workdir: true\n  read_write: [/tmp, /dev/null]\n";
    let readable = format!("  read_only: [/usr, /lib, /etc, /proc, /dev/urandom, {}]\n", toolchain.display());
    bed.write(deep_project(bed).join(POLICY), [policy, &readable].concat());
    let sibling = bed.write("team/apps/billing/secret", "hidden");
    let run = |command: &[&str]| {
        let mut outgate = bed.sandbox(&["--policy", POLICY], command);
        let path = format!("{}/bin:{}", toolchain.display(), bed.path());
        outgate.current_dir(deep_project(bed)).env("PATH", path).run()
    };
    run(&["cat", sibling.to_str().unwrap()]).exits(1);
    run(&["sh", "-ec", script])
}

#[test]
fn bun_walks_up_from_the_project_and_runs_a_script() {
    let bed = Bed::new();
    let bun = bed.expose(machine_says("command -v bun"), "bun/bin/bun");
    let project = deep_project(&bed);
    bed.write(project.join("package.json"), r#"{"scripts": {"start": "bun main.ts"}}"#);
    bed.write(project.join("main.ts"), "import { answer } from 'widget'; console.log(answer);");
    bed.write(project.join("node_modules/widget/index.js"), "export const answer = 42;");

    assert_eq!(build(&bed, bun.ancestors().nth(2).unwrap(), "bun run start").allowed(), "42\n");
}

#[test]
fn cargo_builds_a_program_with_a_library() {
    let bed = Bed::new();
    let rust = bed.expose(machine_says("rustc --print sysroot"), "rust");
    let project = deep_project(&bed);
    let manifest = |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
    bed.write(project.join("Cargo.toml"), manifest("app") + "[dependencies]\nwidget.path = 'widget'\n");
    bed.write(project.join("src/main.rs"), "fn main() { println!(\"{}\", widget::ANSWER) }");
    bed.write(project.join("widget/Cargo.toml"), manifest("widget"));
    bed.write(project.join("widget/src/lib.rs"), "pub const ANSWER: u8 = 42;");

    assert_eq!(build(&bed, &rust, "cargo build --offline; target/debug/app").allowed(), "42\n");
}
