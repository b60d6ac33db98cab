//! Where outgate keeps what lasts from run to run.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn directory() -> Result<PathBuf> {
    xdg_directory("XDG_STATE_HOME", ".local/state")
        .context("there is no home directory to keep state in. Set XDG_STATE_HOME")
}

/// outgate's directory in the one that `variable` names, or else in `usual`, which lies in the home.
pub fn xdg_directory(variable: &str, usual: &str) -> Option<PathBuf> {
    let bases = [env::var_os(variable).map(PathBuf::from), env::home_dir().map(|home| home.join(usual))];
    Some(bases.into_iter().flatten().find(|base| base.is_absolute())?.join("outgate"))
}

/// Bytes that cannot be guessed, and are the same for every run in one project.
pub fn seed(state: &Path, project: &Path) -> io::Result<Vec<u8>> {
    let mut file =
        File::options().read(true).append(true).create(true).mode(0o600).open(state.join("seed"))?;
    file.lock()?;
    let mut seed = Vec::new();
    let mut missing = vec![0; 32_usize.saturating_sub(file.read_to_end(&mut seed)?)];
    File::open("/dev/urandom")?.read_exact(&mut missing)?;
    file.write_all(&missing)?;
    Ok([&seed, &missing, project.as_os_str().as_bytes()].concat())
}

/// A project is a working directory.
pub fn project() -> Result<PathBuf> {
    env::current_dir().context("could not find the working directory")
}
