//! Stream servers that count what reaches them.

use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::event::{PollFd, PollFlags};
use rustix::net::{Shutdown, SocketFlags};

use crate::{Lab, Request, Step, lock};

pub(crate) type RequestLog = Arc<Mutex<Vec<Request>>>;

/// A view of a running server. The server lasts until [`Server::stop`] or the end of the lab.
#[derive(Clone)]
pub struct Server {
    listener: Arc<Listener>,
    requests: RequestLog,
}

struct Listener {
    socket: OwnedFd,
    accepted: Mutex<usize>,
    handler: Arc<dyn Fn(OwnedFd) -> io::Result<()> + Send + Sync>,
}

impl Server {
    /// How many connections have been made to it, including any that the kernel has only just completed.
    pub fn connections(&self) -> usize {
        self.listener.accept_waiting()
    }

    /// The HTTP requests that it has read, in order. Each is recorded before it is answered.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.requests).clone()
    }

    /// Refuses new connections from now on. Open ones carry on.
    pub fn stop(&self) {
        let _ = rustix::net::shutdown(&self.listener.socket, Shutdown::Both);
    }
}

impl Listener {
    fn accept_until_stopped(&self) {
        let mut ready = [PollFd::new(&self.socket, PollFlags::IN)];
        while !ready[0].revents().contains(PollFlags::HUP) {
            self.accept_waiting();
            let _ = rustix::event::poll(&mut ready, None);
        }
    }

    fn accept_waiting(&self) -> usize {
        let mut accepted = lock(&self.accepted);
        while let Ok(stream) = rustix::net::accept_with(&self.socket, SocketFlags::CLOEXEC) {
            *accepted += 1;
            let handler = self.handler.clone();
            thread::spawn(move || handler(stream));
        }
        *accepted
    }
}

/// Servers. Each connection gets a thread, and an error from the handler only closes that connection.
impl Lab {
    /// A TCP server, on the side that [`Lab::listen`] chooses for `address`.
    #[track_caller]
    pub fn tcp(
        &self,
        address: &str,
        handler: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Server {
        self.serve(self.listen(address).into(), RequestLog::default(), handler)
    }

    /// A TCP server that sends back what it receives, and closes when the client has finished sending.
    #[track_caller]
    pub fn echo(&self, address: &str) -> Server {
        self.tcp(address, |stream| io::copy(&mut &stream, &mut &stream).map(drop))
    }

    /// A server on a Unix socket that belongs to the lab's user. A relative `path` starts at the project.
    #[track_caller]
    pub fn unix(
        &self,
        path: impl AsRef<Path>,
        handler: impl Fn(UnixStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Server {
        self.serve(self.listen_unix(path.as_ref()), RequestLog::default(), handler)
    }

    #[track_caller]
    pub(crate) fn listen_unix(&self, path: &Path) -> OwnedFd {
        let path = self.project().join(path);
        self.mkdir(path.parent().expect("a socket has a parent"));
        let listener = UnixListener::bind(&path).or_panic(format_args!("listen on {}", path.display()));
        self.give(&path);
        listener.into()
    }

    pub(crate) fn serve<S: From<OwnedFd>>(
        &self,
        socket: OwnedFd,
        requests: RequestLog,
        handler: impl Fn(S) -> io::Result<()> + Send + Sync + 'static,
    ) -> Server {
        rustix::io::ioctl_fionbio(&socket, true).or_panic("make a listener non-blocking");
        let handler = Arc::new(move |stream: OwnedFd| handler(stream.into()));
        let listener = Arc::new(Listener { socket, accepted: Mutex::new(0), handler });
        let server = Server { listener: listener.clone(), requests };
        thread::spawn(move || listener.accept_until_stopped());
        lock(&self.servers).push(server.clone());
        server
    }
}
