use outgate_policy::HostError;
use outgate_secrets::{Spec, SpecError};

use crate::{Run, VALUE, to};

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("TOKEN", SpecError::Form),
        ("@a.example", SpecError::Name),
        ("1A@a.example", SpecError::Name),
        ("A=value@a.example", SpecError::Name),
        ("A@*.a.example", SpecError::Wildcard),
        ("A@", HostError::Empty.into()),
        ("A@https://a.example", HostError::Url.into()),
        ("A@a.example:0", HostError::Port.into()),
        ("A@a.example,http,b.example", SpecError::Unknown(2)),
        ("A@a.example,file=", SpecError::File),
        ("A@a.example,file=a,file=b", SpecError::Repeated("file")),
        ("A@a.example,file=a,command=b", SpecError::TwoOrigins),
        ("A@a.example,command= ", SpecError::Command),
        ("A@a.example,command=b,ttl=5", SpecError::CommandNotLast),
        ("A@a.example,ttl=0,command=b", SpecError::Ttl),
        ("A@a.example,ttl=5", SpecError::TtlAlone),
        ("A@a.example,in=query+cookie", SpecError::Place),
        ("A@a.example,header=Host", SpecError::Header),
        ("A@a.example,header=a b", SpecError::Header),
        ("A@a.example,prefix=a/", SpecError::Prefix),
    ] {
        assert_eq!(text.parse::<Spec>().unwrap_err(), expected, "{text}");
    }
}

#[test]
fn files_are_absolute() {
    let files = |text: &str| {
        text.parse::<Spec>().unwrap().files().map(Into::into).collect::<Vec<std::path::PathBuf>>()
    };
    assert_eq!(files("A@a.example,file=t"), [std::env::current_dir().unwrap().join("t")]);
    assert_eq!(files("A@a.example,file=~/t"), [std::env::home_dir().unwrap().join("t")]);
    assert!(files("A@a.example,command=echo ,file=t").is_empty());
}

#[test]
fn a_binding_is_to_one_host_and_perhaps_one_port() {
    let run = Run::new(&[("A@A.Example.", VALUE), ("A@b.example:8443", VALUE), ("A@[2001:db8::1]", VALUE)]);
    assert_eq!(run.secrets.placeholders().count(), 1);
    for (destination, bound) in [
        ("a.example:1", true),
        ("b.example:8443", true),
        ("[2001:db8::1]:443", true),
        ("b.example:443", false),
        ("sub.a.example", false),
    ] {
        assert_eq!(run.secrets.bound(&to(destination)), bound, "{destination}");
        assert_eq!(run.open(destination, true).unwrap().is_some(), bound, "{destination}");
    }
}

#[test]
fn a_placeholder_is_random_and_can_keep_the_tokens_shape() {
    let specs = [("A@a.example", VALUE), ("B@a.example,prefix=sk-live-,same-length", VALUE)];
    let (run, next) = (Run::new(&specs), Run::new(&specs));
    assert_ne!(run.placeholder("A"), next.placeholder("A"));
    assert_ne!(run.placeholder("B"), next.placeholder("B"));
    assert!(run.placeholder("B").starts_with("sk-live-"));
    assert_eq!(run.placeholder("B").len(), VALUE.len());
}

#[test]
fn a_shape_that_cannot_be_made_is_refused() {
    let error = |specs: &[(&str, &str)]| Run::load(specs).err().unwrap().to_string();
    assert!(
        error(&[("A@a.example,prefix=sk-,same-length", "sk-1234567")]).contains("longer than the prefix")
    );
    assert!(error(&[("A@a.example,prefix=12345678", "12345678")]).contains("holds the value"));
    assert!(error(&[("A@a.example,prefix=a", VALUE), ("A@b.example,prefix=b", VALUE)]).contains("disagree"));
}
