//! What the host trusts, and where it keeps that.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::certificate::{Certificate, blocks};
use crate::{Error, Result};

/// The system's PEM bundle. Its other names are links to one of these.
const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt", // Debian, Arch, Alpine, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
    "/etc/ssl/ca-bundle.pem",             // SUSE
    "/etc/ssl/cert.pem",
];

/// The trust store that a distribution's JDKs share.
const JAVA_STORES: &[&str] = &[
    "/etc/ssl/certs/java/cacerts",              // Debian, Arch, Alpine
    "/etc/pki/ca-trust/extracted/java/cacerts", // Fedora
    "/var/lib/ca-certificates/java-cacerts",    // SUSE
];

/// Where an administrator puts CAs for the system's bundle.
const LOCAL_DIRECTORIES: &[&str] = &[
    "/usr/local/share/ca-certificates",          // Debian, Alpine
    "/etc/pki/ca-trust/source/anchors",          // Fedora
    "/etc/pki/trust/anchors",                    // SUSE
    "/etc/ca-certificates/trust-source/anchors", // Arch
];
const LOCAL_DEPTH: u32 = 2;

/// Room to add a few certificates to a bundle without moving it.
const SPARE_BYTES: usize = 16 * 1024;

/// The system's bundle, which is empty if there is none.
#[derive(Default)]
pub struct Bundle {
    /// Its path, free of links.
    pub path: Option<PathBuf>,
    pub pem: Vec<u8>,
}

impl Bundle {
    pub fn of_system() -> Result<Self> {
        first_file(BUNDLES).map_or(Ok(Self::default()), Self::read)
    }

    fn read(path: PathBuf) -> Result<Self> {
        match read(&path) {
            Ok(pem) => Ok(Self { path: Some(path), pem }),
            Err(error) => Err(Error::Read { path, error }),
        }
    }

    /// The certificates in `files` that this bundle lacks. Like the clients that these files are meant
    /// for, it passes over what cannot be read.
    pub fn lacks(&self, mut files: BTreeSet<PathBuf>) -> Vec<Certificate> {
        files.retain(|file| Some(file) != self.path.as_ref());
        let files: BTreeSet<_> = files.iter().filter_map(|file| fs::canonicalize(file).ok()).collect();
        let others = files.iter().filter(|&file| Some(file) != self.path.as_ref());
        let texts: Vec<_> = others.filter_map(|file| read(file).ok()).collect();
        if texts.is_empty() {
            return Vec::new();
        }
        let mut known: BTreeSet<_> = blocks(&self.pem).collect();
        let new = texts.iter().flat_map(|text| blocks(text)).filter(|&block| known.insert(block));
        new.filter_map(Certificate::decode).collect()
    }
}

pub fn java_store() -> Option<PathBuf> {
    first_file(JAVA_STORES)
}

/// The CAs that an administrator has offered to the system's bundle.
pub fn local_certificates() -> Vec<Certificate> {
    let mut found = Vec::new();
    for directory in LOCAL_DIRECTORIES {
        collect(directory.as_ref(), LOCAL_DEPTH, &mut found);
    }
    found
}

fn collect(directory: &Path, depth: u32, found: &mut Vec<Certificate>) {
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match read(&path) {
            Ok(bytes) => {
                found.extend(blocks(&bytes).filter_map(Certificate::decode));
                found.extend(Certificate::new(bytes));
            }
            Err(_) if depth > 1 => collect(&path, depth - 1, found),
            Err(_) => {}
        }
    }
}

fn first_file(paths: &[&str]) -> Option<PathBuf> {
    paths.iter().filter_map(|path| fs::canonicalize(path).ok()).find(|path| path.is_file())
}

/// Reads a regular file. Opening anything else could block.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve((metadata.len() as usize).saturating_add(SPARE_BYTES))?;
    File::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Authority;

    #[test]
    fn a_users_files_add_only_certificates_that_are_new_and_whole() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, text: String| {
            fs::write(directory.path().join(name), text).unwrap();
            directory.path().join(name)
        };
        let [known, new, cut] = [(); 3].map(|()| Authority::new().unwrap());
        let bundle = Bundle::read(write("system", known.pem())).unwrap();
        let key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n";
        let files = [
            write("mixed", format!("{}{}{key}{}", known.pem(), &cut.pem()[..200], new.pem())),
            write("again", new.pem()),
            directory.path().join("missing"),
            directory.path().into(),
        ];
        assert!(bundle.lacks(files.into()) == [new.certificate]);
    }

    #[test]
    fn local_certificates_are_pem_or_der_and_may_lie_one_level_down() {
        let directory = tempfile::tempdir().unwrap();
        let [pem, der] = [(); 2].map(|()| Authority::new().unwrap().certificate);
        fs::create_dir(directory.path().join("corp")).unwrap();
        fs::write(directory.path().join("corp/a.crt"), pem.pem().replace('\n', "\r\n")).unwrap();
        fs::write(directory.path().join("b.der"), der.der()).unwrap();
        let mut found = Vec::new();
        collect(directory.path(), LOCAL_DEPTH, &mut found);
        assert!(found.len() == 2 && found.contains(&pem) && found.contains(&der));
    }
}
