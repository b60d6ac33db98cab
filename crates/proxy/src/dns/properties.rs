//! Randomised tests of the stub's answers. Nothing is forwarded.

use std::sync::LazyLock;

use outgate_audit::Audit;
use outgate_trust::{Authority, Verifier};
use proptest::prelude::*;

use super::*;
use crate::Inspector;
use crate::properties::{mutated, policy};

const FRAGMENTS: &[&[u8]] =
    &[b"\0", b"\x01a", b"\xc0\x0c", b"\xc0\xff", b"\x3f", b".", b"\0\x10", b"\0\x21", b"\xff"];

static STUB: LazyLock<Stub> = LazyLock::new(|| {
    let (authority, verifier) = (Authority::new().unwrap().into(), Verifier::new(&[]).unwrap().into());
    let inspector = Inspector { authority, verifier, secrets: Default::default() };
    let (policy, audit) = (policy("host: db.example, port: 443"), Audit::new(|| true).into());
    Stub::new(Gate::new(policy, audit, inspector, Arc::default()).into(), "28.64.0.0/10".parse().unwrap())
});

fn queries() -> Vec<Vec<u8>> {
    let names: [(&[u8], u8); 4] = [
        (b"\x02db\x07example", 1),
        (b"\x02DB\x07example", 16),
        (b"\x08_mongodb\x04_tcp\x02db\x07example", 33),
        (b"\x04data\x02db\x07example", 16),
    ];
    names.map(|(name, kind)| [b"id\x01\0\0\x01\0\0\0\0\0\0", name, &[0, 0, kind, 0, 1]].concat()).into()
}

proptest! {
    #[test]
    fn only_declared_names_leave_and_every_reply_fits_its_query(query in mutated(queries(), FRAGMENTS)) {
        let reply = match STUB.answer(&query) {
            Answer::Silence => return Ok(()),
            Answer::Now(reply) => reply,
            Answer::Forward(reply, host) => {
                prop_assert!(["db.example", "_mongodb._tcp.db.example"].contains(&&*host.to_string()));
                reply
            }
        };
        let bytes = for_udp(&reply);
        prop_assert!(bytes.len() <= 512 && bytes[..2] == query[..2]);
        prop_assert!(matches!(STUB.answer(&bytes), Answer::Silence));
        prop_assert_eq!(Message::from_vec(&bytes).unwrap().answers, reply.answers);
    }
}
