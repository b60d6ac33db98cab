//! Makes the programs on `PATH` runnable, without the secrets that lie beside them.
//!
//! Only listed kinds of directory are shown, so a file that this module does not know stays hidden.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::grants::is_private;
use super::resolve::{Resolved, resolve, resolve_from};
use super::{Access, View, ViewRequest};

/// What a program in `PREFIX/bin` needs from `PREFIX`.
const INSTALLED: &[&str] = &[
    "bin",
    "include",
    "jmods",
    "jre",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "release",
    "share",
    "ssl/cacert.pem",
];

/// More of `PREFIX`, for a kind of toolchain that is known by one of its files.
const INSTALLED_WITH: &[(&str, &[&str])] = &[
    ("go.env", &["VERSION", "api", "go.env", "pkg", "src"]),
    ("lib/modules", &["conf"]),
    ("bin/m2.conf", &["boot", "conf/logging"]),
    ("conda-meta", &["conda-meta", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"]),
];

/// A version manager, whose programs on `PATH` only dispatch to the real ones.
struct Manager {
    /// A file that it puts in a directory on `PATH`.
    marker: &'static str,
    /// The variable that holds its root, and the root's default below home.
    root: (&'static str, &'static str),
    parts: &'static [&'static str],
}

const PYENV_PARTS: &[&str] =
    &["bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "shims", "version", "versions"];
const MANAGERS: &[Manager] = &[
    Manager { marker: "rustup", root: ("RUSTUP_HOME", ".rustup"), parts: &["settings.toml", "toolchains"] },
    Manager { marker: "pyenv", root: ("PYENV_ROOT", ".pyenv"), parts: PYENV_PARTS },
    Manager { marker: "rbenv", root: ("RBENV_ROOT", ".rbenv"), parts: PYENV_PARTS },
    Manager {
        marker: "asdf",
        root: ("ASDF_DATA_DIR", ".asdf"),
        parts: &["bin", "installs", "lib", "plugins", "shims"],
    },
    Manager { marker: "mise", root: ("MISE_DATA_DIR", ".local/share/mise"), parts: &["installs", "shims"] },
    Manager { marker: "volta", root: ("VOLTA_HOME", ".volta"), parts: &["bin", "layout.v4", "tools"] },
    Manager { marker: "uv", root: ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"), parts: &[""] },
];

impl View {
    pub(super) fn add_toolchains(&mut self, request: &ViewRequest) {
        let search = env::var_os("PATH").unwrap_or_default();
        let directories: BTreeSet<PathBuf> =
            env::split_paths(&search).filter(|path| path.is_absolute()).collect();
        let mut finder = Finder { view: self, prefixes: BTreeSet::new() };
        for directory in &directories {
            finder.add_directory(directory);
        }
        for manager in MANAGERS {
            let (variable, default) = manager.root;
            let chosen = env::var_os(variable).map(PathBuf::from).filter(|root| root.is_absolute());
            let root = chosen.clone().unwrap_or_else(|| finder.view.home.join(default));
            let is_used =
                |directory: &PathBuf| directory.starts_with(&root) || directory.join(manager.marker).exists();
            if root.exists() && directories.iter().any(is_used) {
                manager.parts.iter().for_each(|part| finder.show(resolve(&root.join(part)).ok()));
                finder.view.toolchain_roots.extend(chosen.map(|root| (variable, root)));
            }
        }
        if request.program.as_bytes().contains(&b'/') {
            finder.add_program(resolve_from(request.workdir.to_owned(), Path::new(request.program)).ok());
        }
    }
}

struct Finder<'a> {
    view: &'a mut View,
    prefixes: BTreeSet<PathBuf>,
}

impl Finder<'_> {
    /// Whatever a sandbox could have written must not choose what the next one sees.
    fn trusts(&self, found: &Resolved) -> bool {
        let mut steps = found.links.iter().map(|(link, _)| link).chain([&found.real]);
        !steps.any(|path| self.view.is_writable(path))
            && !self.view.is_home_or_above(&found.real)
            && !is_private(&found.real)
    }

    fn show(&mut self, found: Option<Resolved>) {
        match found.filter(|found| self.trusts(found)) {
            Some(found) if self.view.shows_real(&found.real) => self.view.add_links(&found.links),
            Some(found) => self.view.bind(found, Access::Read),
            None => {}
        }
    }

    fn add_directory(&mut self, directory: &Path) {
        let Some(found) =
            resolve(directory).ok().filter(|found| self.trusts(found) && found.metadata.is_dir())
        else {
            return;
        };
        let real = found.real.clone();
        // Other directories of the user's, such as ~/scripts, hold data as well as programs.
        let holds_data = real.starts_with(&self.view.home)
            && !["bin", "sbin", "shims"].iter().any(|name| real.ends_with(name));
        if holds_data {
            self.view.add_links(&found.links);
        } else {
            self.show(Some(found));
        }
        // The distribution's own links stay within the system directories, and there are hundreds.
        if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| real == Path::new(system)) {
            return;
        }
        self.add_prefix_of(&real);
        for entry in fs::read_dir(&real).into_iter().flatten().flatten() {
            if holds_data || entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.add_program(resolve_from(real.clone(), Path::new(&entry.file_name())).ok());
            }
        }
    }

    /// Shows one executable, with the package or installation that it belongs to.
    fn add_program(&mut self, found: Option<Resolved>) {
        let is_program = |found: &Resolved| found.metadata.is_file() && found.metadata.mode() & 0o111 != 0;
        let Some(found) = found.filter(|found| is_program(found) && self.trusts(found)) else { return };
        if !self.view.shows_real(&found.real) {
            let is_modules = |path: &&Path| path.file_name() == Some(OsStr::new("node_modules"));
            match found.real.ancestors().filter(is_modules).last() {
                Some(modules) => self.show(resolve(modules).ok()),
                None => self.add_prefix_of(found.real.parent().unwrap_or(&found.real)),
            }
        }
        self.show(Some(found));
    }

    fn add_prefix_of(&mut self, directory: &Path) {
        let is_bin = directory.ends_with("bin") || directory.ends_with("sbin");
        let Some(prefix) = directory.parent().filter(|_| is_bin) else { return };
        if self.view.shows_real(prefix)
            || self.view.is_home_or_above(prefix)
            || !self.prefixes.insert(prefix.into())
        {
            return;
        }
        // A checkout with a `bin` directory is a project, not an installation.
        if prefix.join(".git").exists() {
            return;
        }
        // ~/.local/share is where programs keep their data, logins included.
        let holds_data = prefix.ends_with(".local");
        let usual = INSTALLED.iter().filter(|part| !(holds_data && **part == "share"));
        let particular = INSTALLED_WITH.iter().filter(|(marker, _)| prefix.join(marker).exists());
        for part in usual.chain(particular.flat_map(|(_, parts)| *parts)) {
            let found = resolve_from(prefix.to_owned(), Path::new(part)).ok();
            self.show(found.filter(|found| found.real.starts_with(prefix)));
        }
        // A virtual environment's interpreter is a link to an installation elsewhere.
        if prefix.join("pyvenv.cfg").exists() {
            self.add_program(resolve_from(prefix.to_owned(), Path::new("bin/python")).ok());
        }
    }
}
