//! Links the binary so that it starts quickly. Nothing here changes what it does.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The functions that `run` enters on its way to an idle sandbox. `scripts/order` lists them again.
const ORDER: &str = include_str!("start.order");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=start.order");
    // The unwinder would be one more shared library to load.
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    // Side by side, those functions take a fraction of the page faults and of the resident memory.
    if variable("PROFILE") == "release" && reads_scripts() {
        let sections: String =
            ORDER.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
        let script = Path::new(&variable("OUT_DIR")).join("start.ld");
        fs::write(&script, format!("SECTIONS {{ .text.start : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// GNU ld and LLD do. gold and mold do not, and neither may a linker of the user's choice.
fn reads_scripts() -> bool {
    let is_chosen =
        !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    let version = Command::new("cc").arg("-Wl,--version").output().map(|it| it.stdout).unwrap_or_default();
    let version = String::from_utf8_lossy(&version);
    !is_chosen && (version.starts_with("GNU ld") || version.contains("LLD"))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
