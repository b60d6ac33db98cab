//! How the advisor hears of decisions, without the data path knowing of it.

use std::net::IpAddr;
use std::pin::Pin;
use std::time::Instant;

use outgate_audit::{Actor, Event, Verdict};
use outgate_policy::{Class, Denial, Destination, Grant, Policy, Refusal};

pub type Advising<'a> = Pin<Box<dyn Future<Output = Advice> + Send + 'a>>;

pub trait Observer: Send + Sync {
    /// An address has passed, and is about to be dialled.
    fn allowed(&self, actor: &Actor, to: &Destination, grant: &Grant);

    /// The connection, which has been waiting since `began`, waits for the answer.
    fn denied<'a>(
        &'a self,
        policy: &'a Policy,
        actor: &'a Actor,
        to: &'a Destination,
        denial: &'a Denial,
        began: Instant,
    ) -> Advising<'a>;

    /// Likewise for a request, on a connection to `address`.
    fn refused<'a>(
        &'a self,
        actor: &'a Actor,
        to: &'a Destination,
        address: (IpAddr, Class),
        refusal: &'a Refusal,
        began: Instant,
    ) -> Advising<'a>;
}

pub enum Advice {
    Nothing,
    /// A sentence to add to the hint.
    Say(String),
    /// A better hint.
    Instead(String),
    /// The policy has changed in the caller's favour.
    TryAgain,
}

impl Advice {
    pub(crate) fn add_to(self, event: &mut Event) {
        match (self, &mut event.verdict) {
            (Advice::Say(advice), Verdict::Denied { hint, .. }) => *hint = format!("{hint} {advice}"),
            (Advice::Instead(advice), Verdict::Denied { hint, .. }) => *hint = advice,
            _ => {}
        }
    }
}
