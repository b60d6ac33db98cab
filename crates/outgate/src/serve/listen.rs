//! Accepts connections within a limit, and lets them finish when told to stop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use outgate_audit::Audit;
use outgate_proxy::{TurnedAway, serve_client};
use rustix::net::sockopt;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::admin;
use super::clients::{Clients, Shared};
use crate::output::{count, say};

const BACKLOG: i32 = 4096;
const DEFAULT_LIMIT: u64 = 10_000;
/// A client that takes nothing, or has vanished, for this long is dropped.
const STALL: Duration = Duration::from_secs(120);
/// How many surplus connections are told so at once. Further ones are closed.
const MAX_APOLOGIES: usize = 64;
/// The descriptors that are kept for those, and for probes, lookups, pipes and files.
const SPARE_DESCRIPTORS: u64 = 256;

pub struct Server {
    pub clients: Arc<Clients>,
    pub audit: Arc<Audit>,
    pub ca: String,
    pub is_draining: AtomicBool,
    /// By [`TurnedAway`].
    pub turned_away: [AtomicU64; 4],
    limit: usize,
    /// Each open connection holds a receiver.
    open: watch::Sender<()>,
    apologies: Arc<Semaphore>,
}

impl Server {
    pub fn new(clients: Clients, shared: &Shared, limit: usize) -> Server {
        Server {
            clients: Arc::new(clients),
            audit: shared.audit.clone(),
            ca: shared.authority.pem(),
            is_draining: AtomicBool::new(false),
            turned_away: Default::default(),
            limit,
            open: watch::Sender::default(),
            apologies: Arc::new(Semaphore::new(MAX_APOLOGIES)),
        }
    }

    pub fn open_connections(&self) -> usize {
        self.open.receiver_count()
    }

    pub async fn run(
        self: &Arc<Self>,
        listener: std::net::TcpListener,
        admin: Option<std::net::TcpListener>,
        [delay, limit]: [Duration; 2],
    ) -> io::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut stop = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        tokio::spawn(self.clone().maintain(signal(SignalKind::hangup())?));
        self.clients.all.iter().for_each(|client| drop(tokio::spawn(client.policy.clone().watch())));
        if let Some(admin) = admin {
            say(format_args!("health and metrics are on {}", admin.local_addr()?));
            tokio::spawn(admin::serve(prepare(admin)?, self.clone()));
        }
        let listener = prepare(listener)?;
        say(format_args!("listening on {}", listener.local_addr()?));

        let listener = Arc::new(listener);
        let accepting = tokio::spawn(self.clone().accept(listener.clone()));
        stop().await;
        self.is_draining.store(true, Relaxed);
        say(format_args!("draining {}", count(self.open_connections(), "connection")));
        let drain = async {
            sleep(delay).await;
            accepting.abort();
            let _ = accepting.await;
            // Closing the listener would reset the connections that the kernel has accepted for it.
            if let Some(listener) = Arc::into_inner(listener).and_then(|listener| listener.into_std().ok()) {
                for (client, peer) in (0..=BACKLOG).map_while(|_| listener.accept().ok()) {
                    let _ = client
                        .set_nonblocking(true)
                        .and_then(|()| TcpStream::from_std(client))
                        .map(|client| self.take(client, peer));
                }
            }
            self.clients.all.iter().for_each(|client| client.gate.drain());
            let _ = timeout(limit, self.open.closed()).await;
        };
        tokio::select! {
            () = drain => {}
            () = stop() => {}
        }
        if self.open_connections() > 0 {
            say(format_args!("closing {} that did not finish", count(self.open_connections(), "connection")));
        }
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: Arc<TcpListener>) {
        loop {
            let (client, peer) = outgate_proxy::accept(&listener).await;
            self.take(client, peer);
        }
    }

    fn take(self: &Arc<Self>, client: TcpStream, peer: SocketAddr) {
        if self.open_connections() >= self.limit {
            self.turned_away[TurnedAway::Busy as usize].fetch_add(1, Relaxed);
            if let Ok(place) = self.apologies.clone().try_acquire_owned() {
                tokio::spawn(async move { (TurnedAway::Busy.tell(client).await, place) });
            }
            return;
        }
        let (server, place) = (self.clone(), self.open.subscribe());
        tokio::spawn(async move {
            if let Err(why) = serve_client(server.clients.clone(), client, peer).await {
                server.turned_away[why as usize].fetch_add(1, Relaxed);
            }
            drop(place);
        });
    }

    /// Looks at the tokens each second, shows repeated denials again each minute, and reloads on SIGHUP.
    async fn maintain(self: Arc<Self>, mut hangup: tokio::signal::unix::Signal) {
        for second in 1u64.. {
            let (is_asked, server) =
                (timeout(Duration::from_secs(1), hangup.recv()).await.is_ok(), self.clone());
            let _ =
                tokio::task::spawn_blocking(move || server.clients.refresh(&server.audit, is_asked)).await;
            if second.is_multiple_of(60) {
                self.audit.forget_repeats();
            }
        }
    }
}

/// How many connections to allow. Each takes two descriptors.
pub fn limit(asked: Option<u32>) -> usize {
    crate::run::raise_descriptor_limit();
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let room = (descriptors - SPARE_DESCRIPTORS.min(descriptors / 2)) / 2;
    let limit = asked.map_or(DEFAULT_LIMIT.min(room), u64::from);
    if room < asked.map_or(DEFAULT_LIMIT, u64::from) {
        say(format_args!(
            "{descriptors} descriptors are enough for only {room} connections. Raise the limit on open files"
        ));
    }
    limit as usize
}

/// Accepted sockets inherit these options, so they cost nothing for each connection.
fn prepare(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    sockopt::set_tcp_nodelay(&listener, true)?;
    sockopt::set_socket_keepalive(&listener, true)?;
    sockopt::set_tcp_keepidle(&listener, STALL / 2)?;
    sockopt::set_tcp_user_timeout(&listener, STALL.as_millis() as u32)?;
    rustix::net::listen(&listener, BACKLOG)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
