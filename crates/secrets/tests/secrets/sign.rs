use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use outgate_secrets::{Error, Payload, Signing, SigningError};

use crate::{Run, head};

const ID: (&str, &str) = ("AWS_ACCESS_KEY_ID@a.example", "AKIDEXAMPLE");
const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY@a.example", "secret/EXAMPLE+key");
const TOKEN: (&str, &str) = ("AWS_SESSION_TOKEN@a.example", "session/EXAMPLE==");
const CONTENT_HASH: &str = "x-amz-content-sha256";

fn signing(service: &str, payload: Payload) -> Signing {
    Signing { service: service.into(), region: Some("eu-west-1".into()), payload }
}

fn reason<T: std::fmt::Debug>(result: Result<T, Error>) -> SigningError {
    match result {
        Err(Error::Signing(reason)) => reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn curl_makes_the_same_signature() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, target, body) = (listener.local_addr().unwrap().to_string(), "/model/x?a=1&b=c%2Fd", "{}");
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        BufReader::new(stream).lines().map_while(Result::ok).collect::<Vec<_>>()
    });

    let stale =
        [("authorization", "AWS4-HMAC-SHA256 old"), ("x-amz-date", "old"), ("x-amz-security-token", "old")];
    let kept = [("content-type", "application/json"), ("x-amz-target", "two   words")];
    let mut head = head(target, &[&stale[..], &kept].concat());
    head.method = http::Method::POST;
    let keys = Run::new(&[ID, SECRET, TOKEN]).keys();
    keys.sign(&signing("bedrock", Payload::Auto), &mut head, &host, Some(body.as_bytes())).unwrap();
    assert_eq!(head.headers["x-amz-security-token"], TOKEN.1);
    assert!(!format!("{head:?}").contains("EXAMPLE"));
    let ours = head.headers.remove("authorization").unwrap();

    let mut curl = Command::new("curl");
    curl.args(["-q", "-sS", "--noproxy", "*", "--aws-sigv4", "aws:amz:eu-west-1:bedrock", "-d", body]);
    curl.args(["-u", &format!("{}:{}", ID.1, SECRET.1), &format!("http://{host}{target}")]);
    for (name, value) in &head.headers {
        curl.args(["-H", &format!("{name}: {}", value.to_str().unwrap())]);
    }
    assert!(curl.status().unwrap().success());
    let lines = server.join().unwrap();
    assert_eq!(lines.iter().find_map(|line| line.strip_prefix("Authorization: ")), ours.to_str().ok());
}

#[test]
fn the_payload_follows_the_policy_and_then_the_client() {
    let keys = Run::new(&[ID, SECRET]).keys();
    let empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let (unsigned, chunks, zeros) =
        ("UNSIGNED-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "0".repeat(64));
    for (service, payload, header, signs, expected) in [
        ("s3", Payload::Auto, (CONTENT_HASH, zeros.as_str()), true, Some(empty)),
        ("s3", Payload::Auto, (CONTENT_HASH, unsigned), false, Some(unsigned)),
        ("s3", Payload::Auto, ("content-length", "0"), true, Some(empty)),
        ("s3", Payload::Auto, ("x-amz-security-token", "the client's"), false, Some(unsigned)),
        ("s3", Payload::Body, (CONTENT_HASH, unsigned), true, Some(empty)),
        ("s3", Payload::Unsigned, (CONTENT_HASH, chunks), false, Some(chunks)),
        ("sts", Payload::Auto, ("accept", "*/*"), true, None),
        ("sts", Payload::Unsigned, (CONTENT_HASH, &zeros), false, Some(unsigned)),
    ] {
        let (signing, mut head) = (signing(service, payload), head("/", &[header]));
        assert_eq!(keys.signs_body(&signing, &head.headers).unwrap(), signs, "{signing:?} {header:?}");
        keys.sign(&signing, &mut head, "a.example", signs.then_some(b"")).unwrap();
        assert_eq!(head.headers.get(CONTENT_HASH).map(|value| value.to_str().unwrap()), expected);
        assert!(!head.headers.contains_key("x-amz-security-token"));
    }
}

#[test]
fn what_cannot_be_signed_is_refused() {
    let run = Run::new(&[ID, SECRET]);
    let claims = |payload, claim| {
        reason(run.keys().signs_body(&signing("s3", payload), &head("/", &[(CONTENT_HASH, claim)]).headers))
    };
    assert_eq!(claims(Payload::Unsigned, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), SigningError::SignedChunks);
    assert_eq!(claims(Payload::Body, "STREAMING-UNSIGNED-PAYLOAD-TRAILER"), SigningError::UnsignedChunks);
    assert_eq!(claims(Payload::Auto, "other"), SigningError::ContentHash);

    let body = signing("s3", Payload::Body);
    let sign = |keys: outgate_secrets::Keys, signing| {
        reason(keys.sign(signing, &mut head("/", &[]), "a.example", None))
    };
    assert_eq!(sign(run.keys(), &body), SigningError::NoBody);
    let plain = run.open("a.example", false).unwrap().unwrap();
    assert_eq!(sign(plain, &body), SigningError::Missing("AWS_ACCESS_KEY_ID"));
    assert_eq!(sign(Run::new(&[ID]).keys(), &body), SigningError::Missing("AWS_SECRET_ACCESS_KEY"));
    assert_eq!(sign(run.keys(), &Signing { region: None, ..body.clone() }), SigningError::Region);
}
