//! The private home directory that each project keeps from run to run.

use std::fmt::Write as _;
use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::ViewRequest;
use super::grants::is_private;
use super::resolve::resolve;

pub struct Home {
    /// Where it appears: at the path of the real home, so that toolchains there keep their paths.
    pub inside: PathBuf,
    /// The links that lead from `$HOME` to `inside`.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub stored: PathBuf,
    pub metadata: Metadata,
}

pub fn prepare(request: &ViewRequest) -> io::Result<Home> {
    let digest = Sha256::digest(request.workdir.as_os_str().as_bytes());
    let project = request.state.join("projects").join(&format!("{digest:x}")[..32]);
    let stored = match resolve(&project.join("home")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create(&project, request)?;
            resolve(&project.join("home"))?
        }
        result => result?,
    };
    let real = request.account.home.as_deref().and_then(|home| resolve(home).ok());
    let usable =
        real.filter(|home| home.metadata.is_dir() && home.real.parent().is_some() && !is_private(&home.real));
    let (inside, links) =
        usable.map_or_else(|| ("/home/sandbox".into(), Vec::new()), |home| (home.real, home.links));
    Ok(Home { inside, links, stored: stored.real, metadata: stored.metadata })
}

/// Fills the home under another name first, so that no sandbox can reach it while outgate writes there.
fn create(project: &Path, request: &ViewRequest) -> io::Result<()> {
    let draft = project.join(format!("home.{}", std::process::id()));
    DirBuilder::new().recursive(true).mode(0o700).create(draft.join(".ssh"))?;
    fs::write(project.join("path"), request.workdir.as_os_str().as_bytes())?;
    let (config, ignored) = git_settings(request);
    fs::write(draft.join(".gitconfig"), config)?;
    fs::write(draft.join(".gitignore"), ignored)?;
    let known_hosts =
        request.account.home.as_ref().and_then(|home| fs::read(home.join(".ssh/known_hosts")).ok());
    fs::write(draft.join(".ssh/known_hosts"), known_hosts.unwrap_or_default())?;
    if request.account.is_root {
        let owner = request.account.host;
        for name in ["", ".gitconfig", ".gitignore", ".ssh", ".ssh/known_hosts"] {
            lchown(draft.join(name), Some(owner.uid), Some(owner.gid))?;
        }
    }
    match fs::rename(&draft, project.join("home")) {
        // Another run of this project got there first.
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => fs::remove_dir_all(&draft),
        result => result,
    }
}

/// The user's identity and ignore list. It asks git, since they may come from an include that depends
/// on the directory.
fn git_settings(request: &ViewRequest) -> (String, Vec<u8>) {
    let output = Command::new("git")
        // The user's PATH may hold a directory that a sandbox could write.
        .env("PATH", "/usr/bin:/usr/local/bin:/bin:/run/current-system/sw/bin")
        .args([
            "config",
            "--global",
            "--includes",
            "--null",
            "--get-regexp",
            r"^(user\.(name|email)|core\.excludesfile)$",
        ])
        .current_dir(request.workdir)
        .stdin(Stdio::null())
        .output();
    let output = output.map(|output| output.stdout).unwrap_or_default();
    // A branch's upstream cannot be recorded inside, so a plain `git push` must not need it.
    let mut config =
        String::from("[push]\n\tdefault = current\n[core]\n\texcludesFile = ~/.gitignore\n[user]\n");
    let home = request.account.home.clone().unwrap_or_default();
    let mut ignored =
        std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("git/ignore");
    for (key, value) in String::from_utf8_lossy(&output).split('\0').filter_map(|pair| pair.split_once('\n'))
    {
        if key == "core.excludesfile" {
            ignored = home.join(value.trim_start_matches("~/"));
            continue;
        }
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let _ = writeln!(config, "\t{} = \"{value}\"", key.trim_start_matches("user."));
    }
    (config, fs::read(ignored).unwrap_or_default())
}
