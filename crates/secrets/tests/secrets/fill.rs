use base64::prelude::*;
use outgate_secrets::{Error, Keys, Secrets};

use crate::{AWKWARD, Run, VALUE, filled, head, mask, scrubbed, to};

const AS_JSON: &str = r#"p\"a\\s/s w+r&d=<é>:?#"#;
const AS_COMPONENT: &str = "p%22a%5Cs%2Fs%20w%2Br%26d%3D%3C%C3%A9%3E%3A%3F%23";

#[test]
fn authentication_headers_are_filled_and_hidden_from_debug() {
    let run = Run::new(&[("A@a.example,header=X-Mine", VALUE)]);
    for (name, shape) in [
        ("authorization", "Bearer {}"),
        ("authorization", "Token token=\"{}\""),
        ("authorization", "Basic {}"),
        ("x-api-key", "{}"),
        ("private-token", "{}"),
        ("x-mine", "key={}"),
    ] {
        let mut head = head("/", &[(name, &shape.replace("{}", run.placeholder("A")))]);
        run.keys().fill_head(&mut head).unwrap();
        assert_eq!(head.headers[name], shape.replace("{}", VALUE));
        assert!(!format!("{head:?}").contains(VALUE));
    }
}

#[test]
fn basic_credentials_are_encoded_again() {
    let run = Run::new(&[("A@a.example", AWKWARD), ("B@a.example", VALUE)]);
    let basic = |user, password| format!("bAsIc {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    let sent = basic(run.placeholder("B"), run.placeholder("A"));
    assert_eq!(filled(&run.keys(), "authorization", &sent), basic(VALUE, AWKWARD));
    for other in [&basic("user", "password"), "Basic !", "Basic"] {
        assert_eq!(filled(&run.keys(), "authorization", other), other);
    }
}

#[test]
fn anywhere_else_a_placeholder_is_text() {
    let run = Run::new(&[
        ("A@a.example", VALUE),
        ("A@b.example,in=path+query+body+websocket,header=cookie", VALUE),
    ]);
    let (keys, text) = (run.keys(), run.placeholder("A"));
    let headers = [("cookie", text), ("user-agent", text), ("content-type", "text/plain")];
    let mut head = head(&format!("/{text}?{text}"), &headers);
    let before = format!("{head:?}");
    keys.fill_head(&mut head).unwrap();
    assert_eq!(format!("{head:?}"), before);
    assert!(!keys.wants_body(false, &head.headers) && !keys.wants_messages(false));
    assert_eq!(keys.fill_body(false, &head.headers, text.as_bytes()), None);
    assert_eq!(keys.fill_message(false, text), None);
}

#[test]
fn another_hosts_placeholder_is_never_swapped() {
    let run = Run::new(&[("A@a.example,in=body", "for-host-a"), ("B@b.example,in=body", VALUE)]);
    let (keys, other) = (run.keys(), run.placeholder("B"));
    assert_eq!(filled(&keys, "authorization", other), other);
    let headers = head("/", &[("content-type", "application/json")]).headers;
    assert_eq!(keys.fill_body(true, &headers, other.as_bytes()), None);
    assert_eq!(keys.fill_message(true, other), None);
}

#[test]
fn plain_http_gets_only_the_secrets_that_allow_it_but_scrubs_all() {
    let run = Run::new(&[("A@a.example", VALUE), ("B@a.example,http", "plain-value")]);
    let keys = run.open("a.example:80", false).unwrap().unwrap();
    assert_eq!(filled(&keys, "authorization", run.placeholder("A")), run.placeholder("A"));
    assert_eq!(keys.fill_message(true, run.placeholder("A")), None);
    assert_eq!(filled(&keys, "authorization", run.placeholder("B")), "plain-value");
    assert_eq!(scrubbed(&keys, VALUE), mask(VALUE));
}

#[test]
fn path_and_query_are_filled_apart_and_escaped() {
    let target = |place: &str| {
        let run = Run::new(&[(&format!("A@a.example,in={place}"), AWKWARD)]);
        let mut head = head(&format!("https://a.example/bot{0}/x?k={0}&l", run.placeholder("A")), &[]);
        run.keys().fill_head(&mut head).unwrap();
        head.uri.to_string().replace(run.placeholder("A"), "{}")
    };
    assert_eq!(target("query"), format!("https://a.example/bot{{}}/x?k={AS_COMPONENT}&l"));
    assert_eq!(
        target("path"),
        format!("https://a.example/bot{}/x?k={{}}&l", AS_COMPONENT.replace("%3A", ":"))
    );
}

#[test]
fn growth_is_bounded() {
    let run = Run::new(&[("A@a.example,in=query", &"v".repeat(2000))]);
    let many = run.placeholder("A").repeat(100);
    assert_eq!(run.keys().fill_message(true, &many).unwrap().matches(run.placeholder("A")).count(), 100 - 64);
    assert!(matches!(run.keys().fill_head(&mut head(&format!("/?{many}"), &[])), Err(Error::TooLong)));
}

#[test]
fn a_body_is_escaped_as_its_type_needs() {
    let run = Run::new(&[("A@a.example,in=body", AWKWARD)]);
    let wants = |kind| run.keys().wants_body(false, &head("/", &[("content-type", kind)]).headers);
    assert!(wants("application/vnd.api+json") && !wants("image/png"));
    let body = |headers: &[(&str, &str)]| {
        let filled =
            run.keys().fill_body(false, &head("/", headers).headers, run.placeholder("A").as_bytes());
        filled.map(|bytes| String::from_utf8(bytes).unwrap())
    };
    for (media, expected) in [
        ("Application/JSON; charset=utf-8", Some(AS_JSON)),
        ("application/vnd.api+json", Some(AS_JSON)),
        ("application/x-www-form-urlencoded", Some(AS_COMPONENT)),
        ("text/xml", Some(r"p&quot;a\s/s w+r&amp;d=&lt;é&gt;:?#")),
        ("text/plain", Some(AWKWARD)),
        ("application/grpc", None),
        ("application/grpc+json", None),
    ] {
        assert_eq!(body(&[("content-type", media)]).as_deref(), expected, "{media}");
    }
    assert_eq!(body(&[]), None);
    assert_eq!(body(&[("content-type", "text/plain"), ("content-encoding", "gzip")]), None);
}

#[test]
fn a_message_is_escaped_if_it_is_json() {
    let run = Run::new(&[("A@a.example", AWKWARD)]);
    assert!(run.keys().wants_messages(true));
    for (shape, value) in [(r#" {"token":"$"}"#, AS_JSON), (r#"42["$"]"#, AS_JSON), ("PASS $ $", AWKWARD)] {
        let sent = run.keys().fill_message(true, &shape.replace('$', run.placeholder("A")));
        assert_eq!(sent.unwrap(), shape.replace('$', value));
    }
}

#[test]
fn keys_can_cross_threads() {
    fn shared<T: Send + Sync + 'static>(_: &T) {}
    fn sent<T: Future<Output = Result<Option<Keys>, Error>> + Send>(_: T) {}
    let run = Run::new(&[("A@a.example", VALUE)]);
    shared::<Secrets>(&run.secrets);
    sent(run.secrets.open(&to("a.example"), true));
    let (keys, placeholder) = (run.keys(), run.placeholder("A").to_owned());
    shared(&keys);
    assert_eq!(std::thread::spawn(move || filled(&keys, "api-key", &placeholder)).join().unwrap(), VALUE);
}
