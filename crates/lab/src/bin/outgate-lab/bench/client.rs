//! The benchmark's load. It keeps its own time and prints one figure a line, so no figure includes the lab.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand, ValueEnum};

use super::rig::{BUFFER_BYTES, HTTP_PORT, LAST_BLOCK, SINK_PORT, SMALL_BYTES, STREAM_BYTES};

const UPLOAD_TIME: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Load {
    /// Runs a command `count` times, and prints the milliseconds that each took
    Time {
        count: u16,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Makes `count` connections with a small GET on each, and prints the milliseconds that each took
    Connect {
        #[command(flatten)]
        route: Route,
        count: u16,
        style: Style,
    },
    /// Like `connect`, to a server in this process
    Loopback { count: u16 },
    /// Receives one long stream, and prints its rate in GB/s
    Download(Route),
    /// Sends one long stream, and prints its rate in GB/s
    Upload(Route),
    /// Opens `count` connections, with a small GET on each. Before and after, prints a line and waits for one
    Hold {
        #[command(flatten)]
        route: Route,
        count: u16,
    },
}

#[derive(Args)]
pub struct Route {
    host: String,
    /// Go through the proxy at this address
    #[arg(long)]
    proxy: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Style {
    Blocking,
    NonBlocking,
}

type Connection = BufReader<TcpStream>;

impl Load {
    pub fn run(self) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        match self {
            Self::Time { count, command } => print_each(count, || {
                let started = Instant::now();
                let status = Command::new(&command[0]).args(&command[1..]).status()?;
                status
                    .success()
                    .then(|| started.elapsed())
                    .ok_or_else(|| io::Error::other(status.to_string()))
            }),
            Self::Connect { route, count, style } => print_each(count, || {
                let started = Instant::now();
                let mut connection = route.get("small", "close", style)?;
                discard(&mut connection, SMALL_BYTES, &mut buffer)?;
                let elapsed = started.elapsed();
                // Letting the server close first keeps this side's ports out of TIME-WAIT.
                connection.read(&mut buffer).map(|_| elapsed)
            }),
            Self::Loopback { count } => {
                let listener = TcpListener::bind("127.0.0.1:0")?;
                let address = listener.local_addr()?;
                std::thread::spawn(move || {
                    listener.incoming().try_for_each(|client| client?.write_all(&[0; SMALL_BYTES as usize]))
                });
                print_each(count, || {
                    let started = Instant::now();
                    discard(&mut TcpStream::connect(address)?, SMALL_BYTES, &mut buffer)
                        .map(|()| started.elapsed())
                })
            }
            Self::Download(route) => {
                let mut connection = route.get("large", "close", Style::Blocking)?;
                print_rate(|| discard(&mut connection, STREAM_BYTES, &mut buffer).map(|()| STREAM_BYTES))
            }
            Self::Upload(route) => {
                let mut connection = route.open(SINK_PORT, Style::Blocking)?;
                print_rate(|| upload(&mut connection, &mut buffer))
            }
            Self::Hold { route, count } => {
                let mut open = |_| {
                    let mut connection = route.get("small", "keep-alive", Style::Blocking)?;
                    discard(&mut connection, SMALL_BYTES, &mut buffer).map(|_| connection)
                };
                // A first one pages in the code that all of them use.
                let _first = (0..count.min(1)).map(&mut open).collect::<io::Result<Vec<_>>>()?;
                pause()?;
                let _held = (0..count).map(open).collect::<io::Result<Vec<_>>>()?;
                pause()
            }
        }
    }
}

impl Route {
    fn open(&self, port: u16, style: Style) -> io::Result<Connection> {
        let mut addresses = match &self.proxy {
            Some(proxy) => proxy.to_socket_addrs()?,
            None => (&*self.host, port).to_socket_addrs()?,
        };
        let address = addresses.next().ok_or(io::ErrorKind::NotFound)?;
        let mut connection = BufReader::new(match style {
            Style::Blocking => TcpStream::connect(address)?,
            Style::NonBlocking => TcpStream::connect_timeout(&address, Duration::from_secs(10))?,
        });
        if self.proxy.is_some() {
            ask(&mut connection, &format!("CONNECT {}:{port} HTTP/1.1\r\n\r\n", self.host))?;
        }
        Ok(connection)
    }

    /// Asks for a file on a new connection, and reads up to the body.
    fn get(&self, file: &str, afterwards: &str, style: Style) -> io::Result<Connection> {
        let mut connection = self.open(HTTP_PORT, style)?;
        let request =
            format!("GET /{file} HTTP/1.1\r\nHost: {}\r\nConnection: {afterwards}\r\n\r\n", self.host);
        ask(&mut connection, &request).map(|()| connection)
    }
}

/// Sends a request, and reads the head of a response that must have status 200.
fn ask(connection: &mut Connection, request: &str) -> io::Result<()> {
    connection.get_mut().write_all(request.as_bytes())?;
    let mut head = String::new();
    while connection.read_line(&mut head)? > "\r\n".len() {}
    match head.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(io::Error::other(format!("unexpected response {head:?}"))),
    }
}

/// Reads exactly `length` bytes.
fn discard(stream: &mut impl Read, length: u64, buffer: &mut [u8]) -> io::Result<()> {
    let mut rest = stream.take(length);
    while rest.limit() > 0 {
        if rest.read(buffer)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Sends to the sink for [`UPLOAD_TIME`], waits until it has read everything, and returns how much that was.
fn upload(connection: &mut Connection, block: &mut [u8]) -> io::Result<u64> {
    let (started, mut sent) = (Instant::now(), 0);
    while block[0] != LAST_BLOCK {
        if started.elapsed() > UPLOAD_TIME {
            block[0] = LAST_BLOCK;
        }
        connection.get_mut().write_all(block)?;
        sent += block.len() as u64;
    }
    connection.read_exact(&mut [0]).map(|()| sent)
}

fn print_each(count: u16, mut once: impl FnMut() -> io::Result<Duration>) -> io::Result<()> {
    let lines = (0..count).map(|_| Ok(format!("{}\n", once()?.as_secs_f64() * 1e3)));
    io::stdout().write_all(lines.collect::<io::Result<String>>()?.as_bytes())
}

fn print_rate(transfer: impl FnOnce() -> io::Result<u64>) -> io::Result<()> {
    let started = Instant::now();
    let bytes = transfer()?;
    writeln!(io::stdout(), "{}", bytes as f64 / 1e9 / started.elapsed().as_secs_f64())
}

fn pause() -> io::Result<()> {
    writeln!(io::stdout(), "paused")?;
    io::stdin().read_line(&mut String::new()).map(drop)
}
