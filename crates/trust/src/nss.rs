//! A certificate database for NSS, from which Chromium takes the CAs that a user has added.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rusqlite::{Connection, MAIN_DB};

use crate::Result;
use crate::certificate::Certificate;

/// Where Chromium looks, below the home directory.
pub const USER_DIRECTORY: &str = ".pki/nssdb";
pub const MODULES_FILE: &str = "pkcs11.txt";
pub const DATABASE_FILE: &str = "cert9.db";

/// A row is a PKCS #11 object, and a column is the attribute with that hexadecimal number. NSS fails a
/// query for a column that is missing, so all that it asks of certificates and trust are here.
const SCHEMA: &str = "PRAGMA page_size = 2048; PRAGMA journal_mode = OFF;
    CREATE TABLE nssPublic (id INTEGER PRIMARY KEY, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, a170,
    ace534352, ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5)";

/// Class (certificate), on the token, not private, label, DER, type (X.509), issuer, serial, subject.
const ADD_CERTIFICATE: &str = "INSERT INTO nssPublic (a0, a1, a2, a3, a11, a80, a81, a82, a101)
    VALUES (x'00000001', x'01', x'00', ?, ?, x'00000000', ?, ?, ?)";

/// Class (trust), on the token, not private, issuer, serial, SHA-1; a CA for servers, but not for
/// clients, code or mail; no step-up.
const ADD_TRUST: &str = "INSERT INTO nssPublic
    (a0, a1, a2, a81, a82, ace5363b4, ace536358, ace536359, ace53635a, ace53635b, ace536360)
    VALUES (x'ce534353', x'01', x'00', ?, ?, ?, x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00')";

pub fn database(certificates: &[&Certificate]) -> Result<Vec<u8>> {
    let mut database = Connection::open_in_memory()?;
    database.execute_batch(SCHEMA)?;
    let mut add_certificate = database.prepare(ADD_CERTIFICATE)?;
    let mut add_trust = database.prepare(ADD_TRUST)?;
    for (number, certificate) in certificates.iter().enumerate() {
        let (der, names) = (certificate.der(), certificate.names());
        let label = format!("outgate {number}");
        add_certificate.execute([label.as_bytes(), der, names.issuer, names.serial, names.subject])?;
        add_trust.execute([names.issuer, names.serial, digest(&SHA1_FOR_LEGACY_USE_ONLY, der).as_ref()])?;
    }
    drop((add_certificate, add_trust));
    Ok(database.serialize(MAIN_DB)?.to_vec())
}

/// A list of modules that opens the database in `ours` beside the user's, which stays writable. Left
/// empty, the same file means NSS's defaults.
pub fn modules(users: &Path, ours: &Path) -> Vec<u8> {
    let mut text = b"library=\nname=NSS Internal PKCS #11 Module\nparameters=".to_vec();
    text.extend(directory(users));
    text.extend(b"\nNSS=Flags=internal,critical trustOrder=75 cipherOrder=100 slotParams=(1={slotFlags=[");
    text.extend(b"ECC,RSA,DSA,DH,RC2,RC4,DES,RANDOM,SHA1,MD5,MD2,SSL,TLS,AES,Camellia,SEED,SHA256,SHA512");
    text.extend(b"] askpw=any timeout=30})\n\nlibrary=libsoftokn3.so\nname=outgate\nparameters=");
    text.extend(directory(ours));
    text.extend(b" tokenDescription=outgate flags=readOnly,noKeyDB\n\n");
    text
}

fn directory(path: &Path) -> Vec<u8> {
    let mut text = b"configdir='sql:".to_vec();
    for &byte in path.as_os_str().as_bytes() {
        if matches!(byte, b'\'' | b'\\') {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'\'');
    text
}
