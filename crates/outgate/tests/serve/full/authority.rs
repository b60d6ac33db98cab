//! A supplied CA.

use super::*;

const INSPECTED: &str = "protocol: rest, access: full";

#[test]
fn replicas_share_a_ca_with_any_usual_key() {
    let bed = bed(INSPECTED);
    bed.https("10.0.1.42:443");
    // cert-manager writes the PKCS #1 and SEC1 forms unless told otherwise.
    for (key, form) in [
        (P256, "BEGIN PRIVATE KEY"),
        ("genpkey -algorithm RSA", "BEGIN PRIVATE KEY"),
        ("genpkey -algorithm ED25519", "BEGIN PRIVATE KEY"),
        ("genrsa -traditional 2048", "BEGIN RSA PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1", "BEGIN EC PRIVATE KEY"),
        ("ecparam -genkey -noout -name secp384r1", "BEGIN EC PRIVATE KEY"),
    ] {
        make_ca(&bed, key, "-subj /C=GB/O=Example/CN=outgate/emailAddress=a@example.com");
        assert!(bed.read("ca.key").contains(form));
        for replica in [Proxy::start(&bed, CA_FLAGS), Proxy::start(&bed, CA_FLAGS)] {
            assert_eq!(replica.curl("--cacert ca.crt https://api.example.com/").success().stdout, HELLO);
            assert_eq!(replica.body("/ca.pem"), bed.read("ca.crt"));
        }
    }
}

#[test]
fn clients_need_to_trust_only_the_root_above_an_intermediate() {
    let bed = bed(INSPECTED);
    bed.https("10.0.1.42:443");
    make_ca(&bed, P256, "-subj /CN=root");
    bed.script_outside("mv ca.key root.key; mv ca.crt root.crt");
    make_ca(&bed, P256, "-CA root.crt -CAkey root.key");
    Proxy::start(&bed, CA_FLAGS)
        .curl("--cacert root.crt https://api.example.com/")
        .success()
        .stdout_has(HELLO);
}

#[test]
fn a_ca_that_no_client_would_accept_is_refused_at_the_start() {
    let bed = bed(INSPECTED);
    for (flags, afterwards, words) in [
        ("", &*format!("openssl {P256} >ca.key"), "the key does not belong to it"),
        ("", "openssl pkey -in ca.key -aes128 -passout pass:word >new; mv new ca.key", "holds no usable key"),
        ("", "cp ca.key ca.crt", "holds no PEM certificate"),
        ("", "openssl x509 -in ca.crt -key ca.key -days -1 >new; mv new ca.crt", "it has expired"),
        ("-addext basicConstraints=critical,CA:FALSE", "", "not a CA's certificate"),
        ("-addext keyUsage=digitalSignature", "", "lacks keyCertSign"),
        ("-subj /DC=com/DC=example/CN=outgate", "", "repeats an attribute"),
    ] {
        make_ca(&bed, P256, flags);
        bed.script_outside(afterwards);
        serve(&bed, CA_FLAGS).run().exits(2).stderr_has(words);
    }
}
