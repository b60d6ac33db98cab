//! Joins a run to the advisor: denials go to the store, and approvals come back.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use outgate_advisor::{
    Hooks, Proposal, Scope, Session, Sighting, Status, has_room, request_sighting, sighting,
};
use outgate_audit::{Actor, inert};
use outgate_policy::{Class, Denial, Destination, Grant, Policy, Refusal};
use outgate_proxy::{Advice, Advising, Gate, Observer};
use tokio::sync::Semaphore;

use super::learn::{self, Learned};
use crate::live::LivePolicy;

const MAX_COMMAND_BYTES: u64 = 512;
/// How many connections `--ask` holds at once. Further ones are denied.
const MAX_HELD: usize = 128;
const NOTIFICATION_GAP: Duration = Duration::from_secs(5);

pub struct Advisor {
    pub session: Session,
    pub learned: Option<Learned>,
    link: Arc<Link>,
    held: Semaphore,
}

struct Link {
    gate: Arc<Gate>,
    live: Arc<LivePolicy>,
    /// How long a connection waits for a decision.
    ask: Option<Duration>,
    announced: AtomicUsize,
    last_notification: Mutex<Option<Instant>>,
}

impl Advisor {
    pub fn start(
        gate: &Arc<Gate>,
        live: &Arc<LivePolicy>,
        state: &Path,
        scope: Scope,
        ask: Option<Duration>,
        learns: bool,
    ) -> io::Result<Arc<Advisor>> {
        let link = Arc::new(Link {
            gate: gate.clone(),
            live: live.clone(),
            ask,
            announced: 0.into(),
            last_notification: None.into(),
        });
        let session = Session::start(state, scope, link.clone())?;
        let advisor = Arc::new(Advisor {
            session,
            learned: learns.then(Learned::default),
            link,
            held: Semaphore::new(MAX_HELD),
        });
        gate.observe(advisor.clone());
        Ok(advisor)
    }

    /// How many proposals wait for a person, if this run added to them.
    pub fn waiting(&self) -> usize {
        let policy = self.link.gate.policy();
        let waits = |proposal: &&Proposal| proposal.status.is_open() && !proposal.is_moot(&policy);
        let open = || self.session.proposals().iter().filter(waits).count();
        if self.link.announced.load(Relaxed) > 0 { open() } else { 0 }
    }

    async fn advise(&self, sighting: Sighting, actor: &Actor, began: Instant) -> Advice {
        let seen = sighting.clone();
        let remaining = self.link.ask.and_then(|limit| limit.checked_sub(began.elapsed()));
        match remaining.and_then(|remaining| Some((remaining, self.held.try_acquire().ok()?))) {
            None => self.session.note(sighting, || command_line(actor)),
            Some((remaining, _place)) => {
                let asked = self.session.ask(sighting, command_line(actor)).await;
                let is_decided =
                    |now: &Proposal| asked.iter().any(|then| then.id == now.id && then.status != now.status);
                let decided =
                    self.session.until(|proposals| asked.is_empty() || proposals.iter().any(is_decided));
                let _ = tokio::time::timeout(remaining, decided).await;
                if self
                    .session
                    .proposals()
                    .iter()
                    .any(|now| is_decided(now) && now.status != Status::Rejected)
                {
                    return Advice::TryAgain;
                }
            }
        }
        self.advice_for(&seen)
    }

    fn advice_for(&self, Sighting { wish, private, .. }: &Sighting) -> Advice {
        let proposals = self.session.proposals();
        match proposals.iter().find(|known| known.wish == *wish) {
            Some(Proposal { id, status: Status::Rejected, reason, .. }) => Advice::Say(format!(
                "Proposal {id} for it was rejected{}{reason}",
                if reason.is_empty() { "." } else { ": " }
            )),
            Some(Proposal { id, reach: Some(_), .. }) if private.is_some() => Advice::Instead(format!(
                "A private address takes a second approval. `outgate advisor show {id}` has the choices."
            )),
            None if !has_room(&proposals, wish) => Advice::Say(
                "Too many proposals are open to add one; `outgate advisor forget --all` makes room.".into(),
            ),
            _ => Advice::Say("Or decide on its proposal in `outgate advisor review`.".into()),
        }
    }
}

impl Observer for Advisor {
    fn allowed(&self, actor: &Actor, to: &Destination, grant: &Grant) {
        if let Some(learned) = self.learned.as_ref().filter(|_| learn::is_by(grant)) {
            learned.add(actor, to);
        }
    }

    fn denied<'a>(
        &'a self,
        policy: &'a Policy,
        actor: &'a Actor,
        to: &'a Destination,
        denial: &'a Denial,
        began: Instant,
    ) -> Advising<'a> {
        Box::pin(async move {
            let Some(sighting) = sighting(policy, actor, to, denial) else { return Advice::Nothing };
            // The draft stands for the first approval only, so it may name a private host.
            denial.grant().inspect(|grant| self.allowed(actor, to, grant));
            self.advise(sighting, actor, began).await
        })
    }

    fn refused<'a>(
        &'a self,
        actor: &'a Actor,
        to: &'a Destination,
        address: (IpAddr, Class),
        refusal: &'a Refusal,
        began: Instant,
    ) -> Advising<'a> {
        Box::pin(async move {
            let Some(sighting) = request_sighting(actor, to, address, refusal) else {
                return Advice::Nothing;
            };
            self.advise(sighting, actor, began).await
        })
    }
}

impl Hooks for Link {
    fn policy(&self) -> Arc<Policy> {
        self.gate.policy()
    }

    fn apply(&self, approvals: Vec<Proposal>) {
        self.live.set_approvals(approvals);
    }

    fn announce(&self, proposal: &Proposal) {
        self.announced.fetch_add(1, Relaxed);
        let step = if proposal.status == Status::NeedsAddress { "a second approval" } else { "approval" };
        let news = format!("proposal {} for {} waits for {step}", proposal.id, proposal.wish.to);
        if self.ask.is_some() {
            self.gate
                .audit
                .say(&format!("outgate: {news}. Decide in another terminal with `outgate advisor review`\n"));
        }
        let mut last = self.last_notification.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() > NOTIFICATION_GAP) {
            *last = Some(Instant::now());
            let _ = notify(&news);
        }
    }

    fn complain(&self, error: &outgate_advisor::Error) {
        self.gate
            .audit
            .say(&format!("outgate: {}. Approvals may not be in force\n", inert(&error.to_string())));
    }
}

/// A desktop notification in the two forms that terminals know, then the bell. None of it moves the cursor.
fn notify(text: &str) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    if io::stderr().is_terminal() {
        let flags = (rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY).bits() as i32;
        let mut terminal = File::options().write(true).custom_flags(flags).open("/dev/tty")?;
        terminal.write_all(
            format!("\x1b]9;outgate: {text}\x07\x1b]777;notify;outgate;{text}\x07\x07").as_bytes(),
        )?;
    }
    Ok(())
}

/// The start of the caller's command line. The caller chose it, and can have changed it.
pub fn command_line(actor: &Actor) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(format!("/proc/{}/cmdline", actor.pid))
        .and_then(|file| file.take(MAX_COMMAND_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').replace('\0', " ")
}
