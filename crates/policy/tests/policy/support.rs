use std::cell::RefCell;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use outgate_policy::*;

pub const CURL: &str = "/usr/bin/curl";
pub const PYTHON_ID: FileId = FileId { device: 1, inode: 7 };

/// `/bin` links to `/usr/bin`, `python3` links to `python3.12`, and `npm` is a script.
#[derive(Default)]
pub struct Imaginary {
    pub asked: RefCell<Vec<PathBuf>>,
}

impl Machine for Imaginary {
    fn home(&self) -> Option<&Path> {
        Some(Path::new("/home/[ada]"))
    }

    fn program(&self, path: &Path) -> ProgramFile {
        self.asked.borrow_mut().push(path.into());
        match path.to_str() {
            Some("/usr/bin/python3") => {
                ProgramFile::Native { real: "/usr/bin/python3.12".into(), id: PYTHON_ID }
            }
            Some("/usr/bin/npm") => ProgramFile::Script { interpreter: "/usr/bin/node".into() },
            _ => ProgramFile::Missing,
        }
    }

    fn real_directory(&self, path: &Path) -> Option<PathBuf> {
        self.asked.borrow_mut().push(path.into());
        (path == Path::new("/bin")).then(|| "/usr/bin".into())
    }
}

/// Loads files named `0.yaml`, `1.yaml` and so on, then `--allow` flags.
pub fn load_all(files: &[impl AsRef<[u8]>], allows: &[&str]) -> Loaded {
    let machine = Imaginary::default();
    let mut loader = Loader::new(&machine);
    for (number, file) in files.iter().enumerate() {
        loader.add_file(&format!("{number}.yaml"), file.as_ref());
    }
    allows.iter().for_each(|spec| loader.add_allow(spec));
    loader.finish()
}

pub fn load(file: impl AsRef<[u8]>) -> Loaded {
    load_all(&[file], &[])
}

pub fn rendered(loaded: &Loaded) -> String {
    loaded.diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")).collect()
}

#[track_caller]
pub fn loads(loaded: Loaded) -> Policy {
    assert!(loaded.policy.is_some(), "{}", rendered(&loaded));
    loaded.policy.unwrap()
}

#[track_caller]
pub fn policy(file: &str) -> Policy {
    loads(load(file))
}

/// A file with one rule, whose one endpoint is on line 5.
pub fn rule(key: &str, endpoint: &str, binaries: &str) -> String {
    format!(
        "version: 1\nnetwork_policies:\n  {key}:\n    endpoints:\n      - {{{endpoint}}}\n    binaries: [{binaries}]\n"
    )
}

/// A file that opens one endpoint to curl.
pub fn endpoint(endpoint: &str) -> String {
    rule("r", endpoint, CURL)
}

pub fn to(text: &str) -> Destination {
    Destination::parse(text, Some(443)).unwrap()
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn lineage(paths: &[&str]) -> Vec<Executable> {
    paths.iter().map(|path| Executable { path: path.into(), integrity: Integrity::Fixed }).collect()
}

/// Both steps for curl, with one answer.
pub fn connect(policy: &Policy, destination: &str, answer: &str) -> Result<Vetted, Denial> {
    policy.permit(&to(destination), Some(&lineage(&[CURL])))?.vet(&[ip(answer)], &[])
}

pub fn refusal<T>(outcome: Result<T, Denial>) -> Option<DenialKind> {
    outcome.err().map(|denial| denial.kind().clone())
}
