//! One run's link to the store. A thread writes its denials in batches and watches for decisions, so
//! no connection ever waits for the disk.

use std::collections::HashMap;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use outgate_policy::Policy;
use tokio::sync::{oneshot, watch};

use crate::store::{Recorded, Report};
use crate::{Error, Proposal, Scope, Sighting, Store};

/// How often the store is checked for decisions.
const POLL: Duration = Duration::from_millis(200);
/// The least time between two batches of denials.
const PAUSE: Duration = Duration::from_millis(50);
/// How many kinds of denial one batch holds. More than that is a flood, and is only counted.
const MAX_BATCH: usize = 256;

/// What a session needs from the run that it serves. Its thread calls these.
pub trait Hooks: Send + Sync {
    /// The policy in force.
    fn policy(&self) -> Arc<Policy>;
    /// Puts these approvals and rejections in force, in place of the earlier ones.
    fn apply(&self, approvals: Vec<Proposal>);
    /// There is something new for a person to decide.
    fn announce(&self, proposal: &Proposal);
    /// The store cannot be used. Called once for each spell of that.
    fn complain(&self, error: &Error);
}

enum Command {
    Wake,
    Submit(Vec<Report>, oneshot::Sender<Result<Vec<Recorded>, String>>),
    Sync(oneshot::Sender<()>),
    Finish,
}

pub struct Session {
    commands: mpsc::Sender<Command>,
    batch: Arc<Mutex<Batch>>,
    /// The scope's proposals. What they grant is in force before they appear here.
    proposals: watch::Receiver<Arc<[Proposal]>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    pub(crate) hooks: Arc<dyn Hooks>,
}

/// Denials that have not been written, in the order in which they first came.
#[derive(Default)]
struct Batch {
    reports: Vec<Report>,
    places: HashMap<Sighting, usize>,
    dropped: i64,
}

impl Session {
    /// Returns once the stored approvals are in force.
    pub fn start(state: &Path, scope: Scope, hooks: Arc<dyn Hooks>) -> std::io::Result<Session> {
        let ((commands, inbox), (publish, proposals)) = (mpsc::channel(), watch::channel(Arc::default()));
        let batch = Arc::<Mutex<Batch>>::default();
        let mut worker = Worker {
            state: state.to_owned(),
            scope,
            hooks: hooks.clone(),
            batch: batch.clone(),
            publish,
            store: None,
            version: None,
            is_broken: false,
        };
        worker.refresh();
        let thread = std::thread::Builder::new().spawn(move || worker.run(&inbox))?;
        Ok(Session { commands, batch, proposals, thread: Mutex::new(Some(thread)), hooks })
    }

    /// Notes a denial, without waiting. `command` is asked only for the first of its kind in a batch.
    pub fn note(&self, sighting: Sighting, command: impl FnOnce() -> String) {
        let Batch { reports, places, dropped } = &mut *lock(&self.batch);
        let place = match places.get(&sighting) {
            Some(&place) => place,
            None if reports.len() == MAX_BATCH => return *dropped += 1,
            None => {
                if reports.is_empty() {
                    let _ = self.commands.send(Command::Wake);
                }
                places.insert(sighting.clone(), reports.len());
                reports.push(Report::new(sighting, command()));
                reports.len() - 1
            }
        };
        reports[place].count += 1;
        reports[place].last_seen = SystemTime::now();
    }

    /// Records a denial, and returns the proposals that now wait for a person because of it.
    pub async fn ask(&self, sighting: Sighting, command: String) -> Vec<Proposal> {
        let recorded = self
            .submit(vec![Report { count: 1, ..Report::new(sighting, command) }])
            .await
            .unwrap_or_default();
        let is_asked =
            |proposal: &&Proposal| recorded.iter().any(|recorded| recorded.ids.contains(&proposal.id));
        self.proposals()
            .iter()
            .filter(is_asked)
            .filter(|proposal| proposal.status.is_open())
            .cloned()
            .collect()
    }

    pub(crate) async fn submit(&self, reports: Vec<Report>) -> Result<Vec<Recorded>, String> {
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Submit(reports, reply));
        answer.await.unwrap_or_else(|_| Err("the run is ending".into()))
    }

    /// Returns once all that the store holds now is in force.
    pub async fn sync(&self) {
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Sync(reply));
        let _ = answer.await;
    }

    pub fn proposals(&self) -> Arc<[Proposal]> {
        self.proposals.borrow().clone()
    }

    /// Waits until `is_done` holds for the scope's proposals.
    pub async fn until(&self, mut is_done: impl FnMut(&[Proposal]) -> bool) {
        let _ = self.proposals.clone().wait_for(|proposals| is_done(proposals)).await;
    }

    /// Writes the last denials.
    pub fn finish(&self) {
        let _ = self.commands.send(Command::Finish);
        lock(&self.thread).take().map(JoinHandle::join);
    }
}

struct Worker {
    state: PathBuf,
    scope: Scope,
    hooks: Arc<dyn Hooks>,
    batch: Arc<Mutex<Batch>>,
    publish: watch::Sender<Arc<[Proposal]>>,
    store: Option<Store>,
    /// The store's version when it was last read.
    version: Option<i64>,
    is_broken: bool,
}

impl Worker {
    fn run(mut self, inbox: &mpsc::Receiver<Command>) {
        let (mut next_batch, mut wait) = (Instant::now(), POLL);
        loop {
            let command = inbox.recv_timeout(wait);
            let is_last = matches!(command, Ok(Command::Finish) | Err(RecvTimeoutError::Disconnected));
            wait = next_batch.saturating_duration_since(Instant::now());
            if wait.is_zero() || is_last || matches!(command, Ok(Command::Submit(..) | Command::Sync(_))) {
                let Batch { reports, dropped, .. } = mem::take(&mut *lock(&self.batch));
                if !reports.is_empty() {
                    let _ = self.record(&reports, dropped);
                    next_batch = Instant::now() + PAUSE;
                }
                wait = POLL;
            }
            match command {
                _ if is_last => return,
                Ok(Command::Submit(reports, reply)) => drop(reply.send(self.record(&reports, 0))),
                Ok(Command::Sync(reply)) => {
                    self.refresh();
                    let _ = reply.send(());
                }
                _ => self.refresh(),
            }
        }
    }

    fn record(&mut self, reports: &[Report], dropped: i64) -> Result<Vec<Recorded>, String> {
        let result = self.current_store().and_then(|store| {
            let mut store = store.map_or_else(|| Store::open_or_create(&self.state), Ok)?;
            let recorded = store.record(&self.scope, &self.hooks.policy(), reports, dropped);
            self.store = Some(store);
            recorded
        });
        let recorded = result.inspect_err(|error| self.complain(error)).map_err(|error| error.to_string())?;
        (self.version, self.is_broken) = (None, false);
        self.refresh();
        let news: Vec<_> =
            recorded.iter().filter(|recorded| recorded.is_news).flat_map(|recorded| &recorded.ids).collect();
        let proposals = self.publish.borrow().clone();
        proposals
            .iter()
            .filter(|proposal| news.contains(&&proposal.id))
            .for_each(|proposal| self.hooks.announce(proposal));
        Ok(recorded)
    }

    /// Takes the open store, or opens the one that has appeared in its place.
    fn current_store(&mut self) -> Result<Option<Store>, Error> {
        match self.store.take() {
            Some(store) if store.version()?.is_some() => Ok(Some(store)),
            _ => {
                self.version = None;
                Store::open(&self.state)
            }
        }
    }

    /// A store that cannot be read may hold a revocation, so then no approval stays in force.
    fn refresh(&mut self) {
        let proposals = self.read().unwrap_or_else(|error| {
            self.complain(&error);
            Some(Vec::new())
        });
        let Some(proposals) = proposals else { return };
        let granted = |proposals: &[Proposal]| -> Vec<_> {
            proposals
                .iter()
                .filter(|known| known.is_decided())
                .map(|known| (known.id, known.wish.clone(), known.reach.clone()))
                .collect()
        };
        let before = granted(&self.publish.borrow());
        if granted(&proposals) != before {
            self.hooks.apply(proposals.iter().filter(|proposal| proposal.is_decided()).cloned().collect());
        }
        self.publish.send_replace(proposals.into());
    }

    /// `None` if nothing has changed.
    fn read(&mut self) -> Result<Option<Vec<Proposal>>, Error> {
        let Some(store) = self.current_store()? else { return Ok(Some(Vec::new())) };
        let version = store.version()?;
        let proposals = (version != self.version).then(|| store.in_scope(&self.scope)).transpose()?;
        (self.store, self.version) = (Some(store), version);
        Ok(proposals)
    }

    fn complain(&mut self, error: &Error) {
        if !mem::replace(&mut self.is_broken, true) {
            self.hooks.complain(error);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
