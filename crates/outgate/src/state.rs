//! Where outgate keeps what lasts from run to run.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub fn directory() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base =
        chosen.or_else(|| Some(env::home_dir()?.join(".local/state")).filter(|path| path.is_absolute()));
    Ok(base.context("there is no home directory to keep state in. Set XDG_STATE_HOME")?.join("outgate"))
}

/// A project is a working directory.
pub fn project() -> Result<PathBuf> {
    env::current_dir().context("could not find the working directory")
}
