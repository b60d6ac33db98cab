//! The command's environment: a harmless few of the user's variables, and those asked for.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::{Account, View};

/// Variables that describe the terminal, the locale or a preference, and never hold a secret.
const HARMLESS: &[&str] = &[
    "CI",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORFGBG",
    "COLORTERM",
    "COLUMNS",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
    "DO_NOT_TRACK",
    "EDITOR",
    "FORCE_COLOR",
    "LANG",
    "LANGUAGE",
    "LC_ADDRESS",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "LINES",
    "NO_COLOR",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "PAGER",
    "PATH",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TZ",
    "VISUAL",
];

/// Variables that hold one path. They pass only if it leads somewhere inside.
const PATHS: &[&str] =
    &["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "SHELL", "SSL_CERT_DIR", "TERMINFO", "VIRTUAL_ENV"];

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn harmless(account: &Account, view: &View) -> Environment {
        let mut environment = Environment(BTreeMap::new());
        environment.set("PATH", DEFAULT_PATH);
        for (name, value) in std::env::vars_os() {
            let listed = |list: &[&str]| list.iter().any(|entry| name == *entry);
            if listed(HARMLESS) || listed(PATHS) && view.shows(Path::new(&value)) {
                environment.set(name, value);
            }
        }
        for (name, root) in &view.toolchain_roots {
            environment.set(name, root);
        }
        environment.set("HOME", &view.home);
        environment.set("PWD", &view.workdir);
        environment.set("USER", &account.name);
        environment.set("LOGNAME", &account.name);
        environment.set("OPENSHELL_SANDBOX", "1");
        environment.set("OUTGATE_SANDBOX", "1");
        environment
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.0.insert(name.as_ref().into(), value.as_ref().into());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}
