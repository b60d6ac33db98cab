use std::fs;
use std::sync::Arc;
use std::time::Duration;

use outgate_secrets::{Error, Secrets};
use tokio::time::{sleep, timeout};

use crate::{Run, VALUE, filled, mask, scrubbed, to};

const PAST_A_SECOND: Duration = Duration::from_millis(1050);

fn load(spec: &str) -> Result<Secrets, Error> {
    Secrets::load(&[spec.parse().unwrap()])
}

async fn value(secrets: &Secrets) -> Result<String, Error> {
    let keys = secrets.open(&to("a.example"), true).await?.unwrap();
    Ok(filled(&keys, "x-api-key", secrets.placeholders().next().unwrap().1))
}

#[tokio::test]
async fn the_environment_is_the_default() {
    assert_eq!(value(&load("CARGO_PKG_NAME@a.example").unwrap()).await.unwrap(), env!("CARGO_PKG_NAME"));
    assert!(load("NO_SUCH_VARIABLE@a.example").unwrap_err().to_string().contains("not set"));
}

#[test]
fn an_unfit_value_is_refused_without_being_shown() {
    for (value, reason) in [
        ("\n", "empty"),
        ("hunter2", "by chance"),
        ("hunter2\nhunter2", "line break"),
        ("hunter2\rhunter2", "line break"),
        ("hunter2\0hunter2", "control character"),
        ("hunter2hunter2 ", "white space"),
        (&"hunter2".repeat(3000), "longer than"),
    ] {
        let error = Run::load(&[("A@a.example", value)]).err().unwrap();
        assert!(error.to_string().contains(reason), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    assert!(load("A@a.example,file=/").unwrap_err().to_string().contains("not a regular file"));
}

#[test]
fn a_file_is_followed_and_its_old_value_still_scrubbed() {
    let run = Run::new(&[("A@a.example", "first-value\r\n")]);
    let sent = || filled(&run.keys(), "x-api-key", run.placeholder("A"));
    assert_eq!(sent(), "first-value");
    let path = run.write("A", "other-value\r\n");
    assert_eq!(sent(), "other-value");
    assert_eq!(scrubbed(&run.keys(), "first-value"), mask("first-value"));

    run.write("A", "");
    assert!(run.open("a.example", true).is_err());
    fs::remove_file(path).unwrap();
    assert!(run.open("a.example", true).is_err());
    run.write("A", VALUE);
    assert_eq!(sent(), VALUE);
}

#[test]
fn a_change_to_a_file_that_has_long_been_still_is_seen() {
    let run = Run::new(&[("A@a.example", "first-value")]);
    std::thread::sleep(2 * PAST_A_SECOND);
    assert_eq!(filled(&run.keys(), "x-api-key", run.placeholder("A")), "first-value");
    run.write("A", "other-value");
    assert_eq!(filled(&run.keys(), "x-api-key", run.placeholder("A")), "other-value");
}

#[tokio::test]
async fn an_expired_command_runs_once_for_all_even_if_the_first_request_gives_up() {
    let runs = tempfile::NamedTempFile::new().unwrap();
    let command = format!("echo >> {0}; sleep 0.1; echo token,number-$(wc -l < {0})", runs.path().display());
    let secrets = Arc::new(load(&format!("A@a.example,ttl=1,command={command}")).unwrap());
    assert_eq!(value(&secrets).await.unwrap(), "token,number-1");
    sleep(PAST_A_SECOND).await;
    assert!(timeout(Duration::from_millis(10), value(&secrets)).await.is_err());
    let requests = [(); 8].map(|()| secrets.clone()).map(|it| tokio::spawn(async move { value(&it).await }));
    for request in requests {
        assert_eq!(request.await.unwrap().unwrap(), "token,number-2");
    }
}

#[tokio::test]
async fn a_failed_renewal_fails_requests_for_a_second() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "first-value").unwrap();
    let secrets = load(&format!("A@a.example,ttl=1,command=cat {}", file.path().display())).unwrap();
    fs::remove_file(&file).unwrap();
    sleep(PAST_A_SECOND).await;
    assert!(value(&secrets).await.is_err());
    fs::write(&file, "other-value").unwrap();
    assert!(value(&secrets).await.is_err());
    sleep(PAST_A_SECOND).await;
    assert_eq!(value(&secrets).await.unwrap(), "other-value");
}

#[test]
fn nothing_shows_a_command_or_its_output() {
    let error = load(&format!("A@a.example,command=echo {VALUE}; echo {VALUE} >&2; exit 3")).unwrap_err();
    assert!(error.to_string().contains("exit status: 3"), "{error}");
    let secrets = load(&format!("A@a.example,command=echo {VALUE}")).unwrap();
    let keys = Run::new(&[("A@a.example", VALUE)]).keys();
    assert!(!format!("{error} {error:?} {secrets:?} {keys:?} {:?}", keys.scrubber()).contains(VALUE));
    assert!(load("A@a.example,command=yes").unwrap_err().to_string().contains("longer than"));
}

#[test]
fn a_file_saved_on_windows_gives_the_same_value() {
    let run = Run::new(&[("A@a.example", &format!("\u{feff}{VALUE}\r\n"))]);
    assert_eq!(filled(&run.keys(), "x-api-key", run.placeholder("A")), VALUE);
}
