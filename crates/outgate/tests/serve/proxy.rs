//! A running `outgate serve`, and ways to talk to it.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::*;

pub struct Proxy<'a> {
    bed: &'a Bed,
    pub process: Running,
    pub address: String,
    pub admin: String,
}

/// `outgate serve` with [`POLICY`] on free ports. Flags are split at spaces.
pub fn serve(bed: &Bed, flags: &str) -> Command {
    let mut serve = bed.outgate(&["serve", "--policy", POLICY, "--admin=127.0.0.1:0", "--log=-"]);
    serve
        .args((!flags.contains("--listen")).then_some("--listen=127.0.0.1:0"))
        .args(flags.split_whitespace());
    serve
}

impl<'a> Proxy<'a> {
    #[track_caller]
    pub fn start(bed: &'a Bed, flags: &str) -> Self {
        Self::of(bed, &mut serve(bed, flags))
    }

    #[track_caller]
    pub fn of(bed: &'a Bed, command: &mut Command) -> Self {
        let process = command.start();
        process.wait_for_stderr("listening on ");
        let said = process.stderr();
        let [address, admin] = ["listening on ", "metrics are on "].map(|words| {
            let address = said.split_once(words).and_then(|(_, rest)| rest.lines().next());
            address.expect("it says where").replace("0.0.0.0", "127.0.0.1")
        });
        Proxy { bed, process, address, admin }
    }

    /// Runs curl through it. Arguments are split at spaces.
    #[track_caller]
    pub fn curl(&self, arguments: &str) -> Outcome {
        self.bed.command(CURL).args(["-sS", "--proxy", &self.address]).args(arguments.split(' ')).run()
    }

    #[track_caller]
    pub fn connect(&self) -> Wire {
        Wire(self.bed.connect(Side::Host, &self.address).expect("the proxy listens"))
    }

    /// Sends bytes on a new connection, and returns all that comes back until it closes.
    #[track_caller]
    pub fn ask(&self, request: impl AsRef<[u8]>) -> String {
        self.connect().send(request).rest()
    }

    /// Asks for a tunnel, with a token unless that is empty, and returns the status.
    #[track_caller]
    pub fn try_tunnel(&self, to: &str, token: &str) -> (u16, Wire) {
        let mut wire = self.connect();
        let header =
            if token.is_empty() { String::new() } else { format!("Proxy-Authorization: Bearer {token}\r\n") };
        let head = wire.send(format!("CONNECT {to} HTTP/1.1\r\n{header}\r\n")).until("\r\n\r\n");
        (head[9..12].parse().expect("a status"), wire)
    }

    #[track_caller]
    pub fn tunnel(&self, to: &str) -> Wire {
        let (status, mut wire) = self.try_tunnel(to, "");
        assert_eq!(status, 200, "{}", wire.rest());
        wire
    }

    /// The whole response for a path of the admin port.
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let mut wire = Wire(self.bed.connect(Side::Host, &self.admin).expect("the admin port listens"));
        wire.send(format!("GET {path} HTTP/1.1\r\nHost: outgate\r\n\r\n")).rest()
    }

    #[track_caller]
    pub fn body(&self, path: &str) -> String {
        self.get(path).split_once("\r\n\r\n").expect("a whole response").1.into()
    }

    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        let text = self.body("/metrics");
        let value =
            text.lines().find_map(|line| line.strip_prefix(&format!("outgate_{series} "))?.parse().ok());
        value.unwrap_or_else(|| panic!("no {series} in {text}"))
    }

    #[track_caller]
    pub fn await_metric(&self, series: &str, value: u64) {
        eventually(&format!("{series} to be {value}"), || (self.metric(series) == value).then_some(()));
    }

    /// Asserts that it drains and exits with 0. Its output is the log.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.process.signal(Signal::TERM);
        let outcome = self.process.wait();
        outcome.success();
        outcome
    }
}

pub struct Wire(pub TcpStream);

impl Wire {
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.write_all(bytes.as_ref()).expect("the connection is open");
        self
    }

    #[track_caller]
    pub fn until(&mut self, end: &str) -> String {
        let (mut text, mut byte) = (String::new(), [0]);
        while !text.ends_with(end) {
            self.0.read_exact(&mut byte).unwrap_or_else(|error| panic!("{error} after {text:?}"));
            text.push(byte[0].into());
        }
        text
    }

    /// Reads until the connection is closed or reset.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        let error =
            self.0.read_to_end(&mut bytes).err().filter(|error| error.kind() != ErrorKind::ConnectionReset);
        assert!(error.is_none(), "the connection stayed open: {error:?}");
        String::from_utf8_lossy(&bytes).into()
    }

    /// What it sends is a WebSocket frame, so that it suits those too.
    #[track_caller]
    pub fn echoes(&mut self) {
        assert!(self.send(b"\x81\x85\0\0\0\0ping\n").until("\n").ends_with("ping\n"));
    }

    #[track_caller]
    pub fn is_reset(&mut self) {
        assert_eq!(self.0.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
    }
}

pub fn get(url: &str, headers: &str) -> String {
    let host = url.split('/').nth(2).expect("a whole URL");
    format!("GET {url} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n")
}

/// Opens a WebSocket to a new server on [`HOST`]'s port 80, which then sends back the bytes that it gets.
#[track_caller]
pub fn websocket(bed: &Bed, mut wire: Wire, target: &str, headers: &str) -> Wire {
    const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let server = bed.tcp(&format!("{IP}:80"), |stream| {
        let mut wire = Wire(stream);
        wire.until("\r\n\r\n");
        wire.send(format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}\r\n"));
        std::io::copy(&mut &wire.0, &mut &wire.0).map(drop)
    });
    if target == "/" {
        assert!(
            wire.send(format!("CONNECT {HOST}:80 HTTP/1.1\r\n{headers}\r\n"))
                .until("\r\n\r\n")
                .contains(" 200 ")
        );
    }
    let key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n";
    let request = format!("GET {target} HTTP/1.1\r\nHost: {HOST}\r\n{UPGRADE}{key}{headers}\r\n");
    assert!(wire.send(request).until("\r\n\r\n").starts_with("HTTP/1.1 101"));
    assert_eq!(server.connections(), 1);
    wire
}

/// The targets for [`websocket`]: through a tunnel, and as a plain request.
pub const WEBSOCKET_TARGETS: [&str; 2] = ["/", "http://api.example.com/"];

/// Replaces the files of a directory as the kubelet does for a ConfigMap or a Secret.
pub fn project_volume(bed: &Bed, directory: &str, files: &[(&str, &str)]) {
    let directory = bed.mkdir(directory);
    let old = std::fs::read_link(directory.join("..data")).ok();
    let new = format!("..{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos());
    for (name, contents) in files {
        bed.write(directory.join(&new).join(name), contents);
    }
    std::os::unix::fs::symlink(&new, directory.join("..data_tmp")).unwrap();
    std::fs::rename(directory.join("..data_tmp"), directory.join("..data")).unwrap();
    match old {
        Some(old) => std::fs::remove_dir_all(directory.join(old)).unwrap(),
        None => files.iter().for_each(|(name, _)| {
            std::os::unix::fs::symlink(format!("..data/{name}"), directory.join(name)).unwrap()
        }),
    }
}
