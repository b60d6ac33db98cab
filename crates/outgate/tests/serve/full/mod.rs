//! The tests that need OpenSSL, HAProxy, runc, systemd or Kubernetes.

mod authority;
mod balancer;
mod root;
mod systemd;

use std::path::{Path, PathBuf};

use crate::*;

const P256: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const CA_FLAGS: &str = "--ca-cert=ca.crt --ca-key=ca.key";

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy").join(path)
}

/// Writes `ca.key` with this OpenSSL command, and `ca.crt` with these further flags.
#[track_caller]
fn make_ca(bed: &Bed, key: &str, flags: &str) {
    bed.script_outside(&format!(
        "openssl {key} >ca.key; openssl req -x509 -key ca.key -subj /CN=outgate {flags} -out ca.crt"
    ));
}
