//! The lab's scratch directories, and what it lays over the machine's files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::keeper::Order;
use crate::{GATEWAY, Lab, Step};

/// Where commands find the certificate of the lab's CA.
pub const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(crate) const USER_NAME: &str = "lab";
/// The directory, in the scratch directory, that programs are mounted under.
pub(crate) const TOOLS: &str = "tools";

/// Files. The scratch directories have the same path for commands as for the calling process, and a relative
/// `path` starts at the project.
impl Lab {
    /// `$HOME`, empty but for the two directories below.
    pub fn home(&self) -> PathBuf {
        self.scratch.join("home")
    }

    /// The working directory, `~/project`.
    pub fn project(&self) -> PathBuf {
        self.home().join("project")
    }

    /// `$XDG_STATE_HOME`, which is `~/.local/state`.
    pub fn state(&self) -> PathBuf {
        self.home().join(".local/state")
    }

    /// Makes a directory and its parents for the lab's user, and returns its full path.
    #[track_caller]
    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.project().join(path);
        for directory in create_directories(&path) {
            self.give(directory);
        }
        path
    }

    /// Writes a file for the lab's user, making its parents, and returns its full path.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        self.write_with_mode(path, contents, 0o644)
    }

    /// Like [`Lab::write`], with these permission bits.
    #[track_caller]
    pub fn write_with_mode(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>, mode: u32) -> PathBuf {
        let path = self.project().join(path);
        self.mkdir(path.parent().expect("a file has a parent"));
        write_file(&path, contents.as_ref(), mode);
        self.give(&path);
        path
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project().join(path);
        fs::read_to_string(&path).or_panic(format_args!("read {}", path.display()))
    }

    /// Makes the lab's user the owner of something that the calling process has created.
    #[track_caller]
    pub fn give(&self, path: impl AsRef<Path>) {
        if self.has_root() {
            let path = self.project().join(path);
            std::os::unix::fs::lchown(&path, Some(self.uid()), Some(self.gid()))
                .or_panic(format_args!("give away {}", path.display()));
        }
    }

    /// Replaces or adds a system file such as `/etc/hosts`, for this lab's commands only. It belongs to
    /// whoever made the lab. A directory that gains a file becomes read-only.
    #[track_caller]
    pub fn overlay(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = path.as_ref();
        let layered =
            |path: &Path| self.scratch.join("layer").join(path.strip_prefix("/").expect("a full path"));
        let source = layered(path);
        let is_mounted = source.exists();
        create_directories(source.parent().expect("a file has a parent"));
        write_file(&source, contents.as_ref(), 0o644);
        if is_mounted {
            return;
        }
        let order = match path.ancestors().find(|it| it.symlink_metadata().is_ok()) {
            Some(directory) if directory != path => {
                Order::Merge { layer: layered(directory), target: directory.into() }
            }
            _ => Order::Bind { source, target: path.into() },
        };
        self.keeper.order(&order).or_panic(format_args!("overlay {}", path.display()));
    }

    /// Puts a program on the commands' `PATH`, even from a directory that the lab's user can't enter.
    /// The path returned exists only for the lab's commands.
    #[track_caller]
    pub fn install(&self, program: impl AsRef<Path>, name: &str) -> PathBuf {
        self.expose(program, &format!("bin/{name}"))
    }

    /// Like [`Lab::install`], for any file or directory, and without putting it on `PATH`.
    #[track_caller]
    pub fn expose(&self, path: impl AsRef<Path>, name: &str) -> PathBuf {
        let path = path.as_ref();
        let target = self.tools().join(name);
        fs::canonicalize(path)
            .and_then(|source| self.keeper.order(&Order::Bind { source, target: target.clone() }))
            .or_panic(format_args!("bring {} into the lab", path.display()));
        target
    }

    /// Sets the search domains in the host's `/etc/resolv.conf`.
    #[track_caller]
    pub fn set_search_domains(&self, domains: &[&str]) {
        // With no `search` line, the resolver library would take a domain from the machine's name.
        let search = if domains.is_empty() { ".".into() } else { domains.join(" ") };
        self.overlay("/etc/resolv.conf", format!("nameserver {GATEWAY}\nsearch {search}\n"));
    }

    /// Sets what the host's `/etc/hosts` holds besides `localhost`.
    #[track_caller]
    pub fn set_hosts(&self, lines: &str) {
        self.overlay("/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n{lines}\n"));
    }

    pub(crate) fn tools(&self) -> PathBuf {
        self.scratch.join(TOOLS)
    }

    pub(crate) fn furnish(&self) {
        self.mkdir(self.project());
        self.mkdir(self.state());
        self.set_search_domains(&[]);
        self.set_hosts("");
        self.overlay("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
        self.overlay(CA_BUNDLE, self.ca().pem());
        let (uid, gid) = (self.uid(), self.gid());
        self.add_account("/etc/passwd", uid, &format!("{gid}::{}:/bin/sh", self.home().display()));
        self.add_account("/etc/group", gid, "");
    }

    /// Puts the lab's user into an account database, in place of any entry with the same name or id.
    fn add_account(&self, database: &str, id: u32, rest: &str) {
        let id = id.to_string();
        let clashes =
            |line: &str| line.split(':').next() == Some(USER_NAME) || line.split(':').nth(2) == Some(&id);
        let others: String =
            self.read(database).lines().filter(|line| !clashes(line)).flat_map(|line| [line, "\n"]).collect();
        self.overlay(database, format!("{others}{USER_NAME}:x:{id}:{rest}\n"));
    }
}

/// Makes a directory and its parents, open to all whatever the umask, and returns those that are new.
#[track_caller]
fn create_directories(path: &Path) -> Vec<&Path> {
    let missing: Vec<&Path> = path.ancestors().take_while(|it| !it.exists()).collect();
    fs::create_dir_all(path)
        .and_then(|()| {
            missing.iter().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))
        })
        .or_panic(format_args!("make {}", path.display()));
    missing
}

#[track_caller]
fn write_file(path: &Path, contents: &[u8], mode: u32) {
    fs::write(path, contents)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .or_panic(format_args!("write {}", path.display()));
}
