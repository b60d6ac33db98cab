//! The proxy variables.

use outgate_policy::Destination;
use proptest::prelude::*;

use super::mutated;
use crate::Proxies;

const URLS: [&str; 3] =
    ["http://me:hunter2@proxy:3128", "me:hunter2%40@[fd00::1]:8080", "https://me:hunter2@10.0.0.1/"];
const LISTS: [&str; 2] = ["localhost,.corp.example, *.b.example:8443", "10.1.0.0/16,[fd00::1]:443 ::2"];
const FRAGMENTS: &[&[u8]] =
    &[b":", b"/", b"@", b"://", b"?", b"#", b"%", b"[", b"]", b",", b".", b"*", b" ", b"\n"];

fn text(samples: &[&str]) -> impl Strategy<Value = String> + use<> {
    let samples = samples.iter().map(|&sample| sample.into()).collect();
    mutated(samples, FRAGMENTS).prop_map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn proxies(url: &str, exceptions: &str) -> Result<Proxies, String> {
    let variables = [("HTTPS_PROXY", url), ("NO_PROXY", exceptions)];
    Proxies::from_environment(|name| variables.iter().find(|(key, _)| *key == name).map(|it| it.1.into()))
}

proptest! {
    #[test]
    fn a_password_is_never_shown_or_taken_for_the_host(url in text(&URLS)) {
        let shown = match proxies(&url, "") {
            Ok(proxies) => proxies.all().map(|proxy| format!("{} {:?}", proxy.at, proxy.authorization)).collect(),
            Err(error) => error,
        };
        let is_password = url.find("hunter2").zip(url.rfind('@')).is_some_and(|(word, sign)| word < sign);
        prop_assert!(!is_password || !shown.contains("hunter2"), "{}", shown);
    }

    #[test]
    fn a_damaged_exception_neither_spoils_the_next_nor_covers_other_hosts(list in text(&LISTS)) {
        let proxies = proxies("proxy:3128", &format!("{list},last.test")).unwrap();
        let is_direct = |name| proxies.for_connection(&Destination::parse(name, Some(443)).unwrap(), None).is_none();
        prop_assert!(is_direct("last.test") && is_direct("a.last.test"));
        prop_assert_eq!(is_direct("notlast.test"), list.trim().split([',', ' ']).any(|item| item == "*"));
    }
}
