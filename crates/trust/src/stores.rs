//! The files and variables through which clients come to trust the run's CA.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::certificate::{Certificate, blocks};
use crate::host::{self, Bundle};
use crate::{Authority, Result, Verifier, java, nss};

const OWN_DIRECTORY: &str = "/run/outgate";

/// Each names a PEM bundle. What it names on the host is merged into what it names inside.
const BUNDLE_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

/// What the sandbox must show.
pub struct Stores {
    /// Files to mount read-only. Each path is free of links, and is a file of the host, or lies below
    /// `/run/outgate` or the home directory.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub variables: Vec<(&'static str, OsString)>,
}

/// Makes clients trust the run's CA, the verifier's extra CAs and what the host trusts. `home` is the
/// home directory as the sandbox sees it. `thorough` adds the stores of Java and Chromium.
pub fn stores(authority: &Authority, verifier: &Verifier, home: &Path, thorough: bool) -> Result<Stores> {
    let mut bundle = Bundle::of_system()?;
    let named = BUNDLE_VARIABLES.iter().chain([&NODE_VARIABLE]).filter_map(env::var_os);
    let users = bundle.lacks(named.map(PathBuf::from).collect());
    let mut added = vec![&authority.certificate];
    extend(&mut added, verifier.extra.iter().chain(&users));

    let mut stores = Stores { files: Vec::new(), variables: Vec::new() };
    if thorough {
        // Chromium brings its own public CAs, and would exempt them from its stricter checks if they were
        // added. So of the system's bundle it gets only the administrator's additions.
        let (offered, mut local) = (host::local_certificates(), Vec::new());
        let system = blocks(&bundle.pem).filter_map(Certificate::decode);
        let system = system.inspect(|each| local.extend(offered.iter().find(|&offered| offered == each)));
        stores.add_java(system.chain(added.iter().copied().cloned()), bundle.pem.len());
        let mut all = added.clone();
        extend(&mut all, local.into_iter());
        stores.add_chromium(&all, home)?;
    }
    let node = node_extras(&bundle);
    bundle.pem.push(b'\n');
    for certificate in added {
        bundle.pem.extend(certificate.pem().as_bytes());
    }
    let path = bundle.path.unwrap_or_else(|| Path::new(OWN_DIRECTORY).join("ca-bundle.pem"));
    stores.variables.extend(BUNDLE_VARIABLES.iter().map(|&name| (name, path.clone().into())));
    match node {
        Some(extras) => {
            stores.add_node([&authority.certificate].into_iter().chain(&verifier.extra).chain(&extras))
        }
        None => stores.variables.push((NODE_VARIABLE, path.clone().into())),
    }
    stores.files.push((path, bundle.pem));
    Ok(stores)
}

/// What the host's Node trusts besides its built-in CAs, or `None` if that includes the system's bundle.
fn node_extras(system: &Bundle) -> Option<Vec<Certificate>> {
    let options = env::var("NODE_OPTIONS").unwrap_or_default().replace('_', "-");
    let file = env::var_os(NODE_VARIABLE).and_then(|file| fs::canonicalize(file).ok());
    let uses_system = ["--use-openssl-ca", "--use-system-ca"].iter().any(|option| options.contains(option))
        || env::var_os("NODE_USE_SYSTEM_CA").is_some_and(|value| value == "1")
        || file.is_some() && file == system.path;
    (!uses_system).then(|| Bundle::default().lacks(file.into_iter().collect()))
}

impl Stores {
    /// Node parses the whole of its file at every start, so that holds no more than it must.
    fn add_node<'a>(&mut self, certificates: impl Iterator<Item = &'a Certificate>) {
        let path = Path::new(OWN_DIRECTORY).join("node-ca.pem");
        self.variables.push((NODE_VARIABLE, path.clone().into()));
        self.files.push((path, certificates.map(Certificate::pem).collect::<String>().into()));
    }

    /// A JDK from an archive has a store of its own, at a path that cannot be known. Only an option
    /// reaches it, and Java announces every variable that can carry one.
    fn add_java(&mut self, certificates: impl Iterator<Item = Certificate>, size_hint: usize) {
        let path = host::java_store().unwrap_or_else(|| Path::new(OWN_DIRECTORY).join("cacerts"));
        let mut option = OsString::from("-Djavax.net.ssl.trustStore=");
        option.push(&path);
        self.variables.push(("JAVA_TOOL_OPTIONS", option));
        self.files.push((path, java::store(certificates, size_hint)));
    }

    fn add_chromium(&mut self, certificates: &[&Certificate], home: &Path) -> Result<()> {
        let (users, ours) = (home.join(nss::USER_DIRECTORY), Path::new(OWN_DIRECTORY).join("nssdb"));
        self.files.push((users.join(nss::MODULES_FILE), nss::modules(&users, &ours)));
        self.files.push((ours.join(nss::DATABASE_FILE), nss::database(certificates)?));
        Ok(())
    }
}

/// Adds those that are not there yet.
fn extend<'a>(list: &mut Vec<&'a Certificate>, more: impl Iterator<Item = &'a Certificate>) {
    for certificate in more {
        if !list.contains(&certificate) {
            list.push(certificate);
        }
    }
}
