//! Real handshakes, with outgate's verifier and with other clients.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use outgate_trust::{Alpn, Authority, Stores, Verifier, stores};
use rustls::{CertificateError, ClientConnection, Connection, ServerConnection, StreamOwned};
use tempfile::NamedTempFile;

const HOME: &str = "/home/o'brien";

fn file(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    file
}

fn trusting(authority: &Authority) -> Verifier {
    Verifier::new(&[file(authority.pem()).path().into()]).unwrap()
}

/// The client's side of a handshake with a server that answers as `served`.
fn handshake(
    verifier: &Verifier,
    alpn: Alpn,
    wanted: &str,
    authority: &Authority,
    served: &str,
) -> Result<Connection, rustls::Error> {
    let client =
        ClientConnection::new(verifier.client_config(alpn).unwrap(), wanted.to_owned().try_into().unwrap());
    let server = ServerConnection::new(authority.server_config(&served.parse().unwrap()).unwrap());
    let (mut client, mut server) = (Connection::from(client?), Connection::from(server?));
    let pass = |from: &mut Connection, to: &mut Connection| {
        let mut bytes = Vec::new();
        from.write_tls(&mut bytes).unwrap();
        to.read_tls(&mut &bytes[..]).unwrap();
        to.process_new_packets()
    };
    pass(&mut client, &mut server)?;
    pass(&mut server, &mut client)?;
    assert!(!client.is_handshaking());
    Ok(client)
}

/// Answers one request as 127.0.0.1, and returns the URL.
fn serve_once(authority: &Authority) -> String {
    let mut config = Arc::unwrap_or_clone(authority.server_config(&"127.0.0.1".parse().unwrap()).unwrap());
    config.alpn_protocols.clear();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut stream =
            StreamOwned::new(ServerConnection::new(config.into()).unwrap(), listener.accept()?.0);
        let _request = stream.read(&mut [0; 4096])?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello")
    });
    url
}

fn variable<'a>(stores: &'a Stores, name: &str) -> &'a str {
    stores.variables.iter().find(|(each, _)| *each == name).unwrap().1.to_str().unwrap()
}

fn contents(stores: &Stores, path: impl AsRef<Path>) -> &[u8] {
    &stores.files.iter().find(|(each, _)| each == path.as_ref()).unwrap().1
}

#[test]
fn a_leaf_serves_a_name_or_an_address() {
    let authority = Authority::new().unwrap();
    let verifier = trusting(&authority);
    let long = format!("{0}.{0}.example", "a".repeat(63));
    for host in ["a.example", "a_b.example", &long, "192.0.2.1", "2001:db8::1"] {
        for (alpn, expected) in [(Alpn::Any, "h2"), (Alpn::Http1, "http/1.1")] {
            let client = handshake(&verifier, alpn, host, &authority, host).unwrap();
            assert_eq!(client.alpn_protocol(), Some(expected.as_bytes()));
        }
    }
}

#[test]
fn another_name_or_an_unknown_ca_is_refused() {
    let authority = Authority::new().unwrap();
    let verifier = trusting(&authority);
    let refusal = |authority, served| match handshake(&verifier, Alpn::Any, "a.example", authority, served) {
        Err(rustls::Error::InvalidCertificate(reason)) => reason,
        other => panic!("{other:?}"),
    };
    assert!(matches!(refusal(&authority, "b.example"), CertificateError::NotValidForNameContext { .. }));
    assert_eq!(refusal(&Authority::new().unwrap(), "a.example"), CertificateError::UnknownIssuer);
}

#[test]
fn a_bad_ca_file_is_refused_at_once() {
    let error = |path: &Path| Verifier::new(&[path.into()]).err().unwrap().to_string();
    let good = Authority::new().unwrap().pem();
    assert!(error("/no/such.pem".as_ref()).contains("/no/such.pem: No such file"));
    assert!(error(file("text").path()).contains("holds no PEM certificate"));
    assert!(error(file([&good, &good[..200]].concat()).path()).starts_with("certificate 2 in"));
}

#[test]
fn curl_and_strict_python_trust_the_run_and_the_extra_ca_and_no_other() {
    let [run, extra, stranger] = [(); 3].map(|()| Authority::new().unwrap());
    let stores = stores(&run, &trusting(&extra), HOME.as_ref(), false).unwrap();
    let bundle = file(contents(&stores, variable(&stores, "SSL_CERT_FILE")));
    let script = "import ssl, sys, urllib.request as r
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen(sys.argv[1], context=c).read().decode(), end='')";
    for client in [&["curl", "-q", "-sS"], &["python3", "-c", script]] {
        for (authority, expected) in [(&run, "hello"), (&extra, "hello"), (&stranger, "")] {
            let mut command = Command::new(client[0]);
            command.args(&client[1..]).arg(serve_once(authority)).env("no_proxy", "*");
            let output = command
                .envs(stores.variables.iter().map(|(name, _)| (name, bundle.path())))
                .output()
                .unwrap();
            assert_eq!(output.stdout, expected.as_bytes(), "{output:?}");
        }
    }
}

#[test]
fn the_bundle_keeps_the_systems_and_shows_no_key_from_a_ca_file() {
    let [run, extra] = [(); 2].map(|()| Authority::new().unwrap());
    let with_key = file(extra.pem() + "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n");
    let stores =
        stores(&run, &Verifier::new(&[with_key.path().into()]).unwrap(), HOME.as_ref(), false).unwrap();
    assert!(stores.files.len() <= 2, "every run pays for each file");
    let path = variable(&stores, "SSL_CERT_FILE");
    let bundle = contents(&stores, path);
    assert!(bundle.starts_with(&fs::read(path).unwrap()));
    let bundle = String::from_utf8_lossy(bundle);
    assert!(bundle.contains(&extra.pem()) && !bundle.contains("PRIVATE KEY"));
}

#[test]
fn the_thorough_set_holds_the_ca_for_java_and_chromium_at_paths_that_can_be_mounted() {
    let run = Authority::new().unwrap();
    let stores = stores(&run, &Verifier::new(&[]).unwrap(), HOME.as_ref(), true).unwrap();
    for (path, _) in &stores.files {
        let is_new = path.starts_with("/run/outgate") || path.starts_with(HOME);
        assert!(is_new || fs::canonicalize(path).unwrap() == *path, "{path:?}");
    }
    let modules = contents(&stores, PathBuf::from(HOME).join(".pki/nssdb/pkcs11.txt"));
    let modules = str::from_utf8(modules).unwrap();
    assert!(
        modules.contains(r"'sql:/home/o\'brien/.pki/nssdb'") && modules.contains("'sql:/run/outgate/nssdb'")
    );

    let java = file(contents(&stores, variable(&stores, "JAVA_TOOL_OPTIONS").split_once('=').unwrap().1));
    let nss = file(contents(&stores, "/run/outgate/nssdb/cert9.db"));
    let script = "import hashlib, sqlite3, ssl, sys
der = ssl.PEM_cert_to_DER_cert(sys.argv[3])
assert der in open(sys.argv[1], 'rb').read()
join = 'SELECT c.a11, t.ace5363b4 FROM nssPublic c JOIN nssPublic t USING (a81, a82)'
assert (der, hashlib.sha1(der).digest()) in sqlite3.connect(sys.argv[2]).execute(join)";
    let python =
        Command::new("python3").args(["-c", script]).args([java.path(), nss.path()]).arg(run.pem()).status();
    assert!(python.unwrap().success());
}
