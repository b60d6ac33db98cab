//! What the benchmark runs against: the servers, the peers and a project with a policy.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use outgate_lab::{Lab, Run, Running, Side, eventually};

pub const NAME: &str = "bench.corp.example.com";
pub const ADDRESS: &str = "10.0.1.42";
pub const HTTP_PORT: u16 = 80;
pub const SINK_PORT: u16 = 9;
pub const PROXY: &str = "127.0.0.1:8888";
const NGINX_PROXY: &str = "127.0.0.1:8443";
/// The name of the client's executable, and so of its process.
pub const CLIENT: &str = "lab-client";
pub const SMALL_BYTES: u64 = 1024;
pub const STREAM_BYTES: u64 = 1 << 30;
pub const BUFFER_BYTES: usize = 256 * 1024;
pub const LAST_BLOCK: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Direct,
    Bubblewrap,
    Tinyproxy,
    Squid,
    Nginx,
    Outgate,
}

impl Peer {
    pub const ALL: [Self; 6] =
        [Self::Direct, Self::Bubblewrap, Self::Tinyproxy, Self::Squid, Self::Nginx, Self::Outgate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Bubblewrap => "bubblewrap",
            Self::Tinyproxy => "tinyproxy",
            Self::Squid => "Squid",
            Self::Nginx => "nginx",
            Self::Outgate => "outgate",
        }
    }

    /// The words that go before a command to run it under this peer.
    pub fn wrapper<'a>(self) -> impl Iterator<Item = &'a str> {
        let words = match self {
            Self::Direct | Self::Tinyproxy | Self::Squid | Self::Nginx => "",
            Self::Bubblewrap => {
                "bwrap --unshare-user --unshare-net --unshare-pid --unshare-ipc --unshare-uts --die-with-parent \
                --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --"
            }
            Self::Outgate => "outgate run --policy policy.yaml --",
        };
        words.split_whitespace()
    }
}

pub struct Rig {
    tinyproxy: RefCell<Option<Running>>,
    _nginx: [Running; 2],
    pub lab: Lab,
}

impl Rig {
    pub fn new(lab: Lab) -> io::Result<Self> {
        let client = lab.install(std::env::current_exe()?, CLIENT);
        lab.write(
            "policy.yaml",
            include_str!("policy.yaml").replace("/lab-client", &client.to_string_lossy()),
        );
        lab.command("git").args(["init", "--quiet"]).run().success();
        // A used store: 30 proposals, and approvals for some.
        let denied = "outgate run --policy policy.yaml curl -s 'n[1-30].example.org'";
        lab.command("sh")
            .args(["-c", &format!("{denied}; outgate advisor approve 1 2 3 4 5")])
            .run()
            .success();

        lab.dns().set(NAME, &[ADDRESS]);
        lab.tcp(&format!("{ADDRESS}:{SINK_PORT}"), sink);
        for (name, length) in [("small", SMALL_BYTES), ("large", STREAM_BYTES)] {
            File::options()
                .write(true)
                .open(lab.write(format!("../nginx/html/{name}"), ""))?
                .set_len(length)?;
        }
        let identity = lab.ca().issue(NAME);
        lab.write("../nginx/certificate.pem", identity.certificate_pem());
        lab.write("../nginx/key.pem", identity.key_pem());
        let nginx = [
            start_nginx(
                &lab,
                Side::World,
                "server",
                include_str!("nginx.conf"),
                &format!("{ADDRESS}:{HTTP_PORT}"),
            ),
            start_nginx(&lab, Side::Host, "proxy", include_str!("nginx-proxy.conf"), NGINX_PROXY),
        ];

        lab.write("../tinyproxy.conf", include_str!("tinyproxy.conf"));
        let rig = Self { tinyproxy: RefCell::new(None), _nginx: nginx, lab };
        rig.restart_tinyproxy();
        Ok(rig)
    }

    /// The command that runs one of the client's loads through `peer`.
    pub fn client(&self, peer: Peer, load: &[&str]) -> Command {
        let mut command = self.command(peer, [CLIENT, "client"].into_iter().chain(load.iter().copied()));
        command.args((peer == Peer::Tinyproxy).then(|| format!("--proxy={PROXY}")));
        command
    }

    /// The command that has h2load fetch the small file over HTTPS through `peer`.
    pub fn h2load(&self, peer: Peer, flags: &str) -> Command {
        let mut command = self.command(peer, ["/usr/bin/h2load"].into_iter().chain(flags.split(' ')));
        command.args((peer == Peer::Nginx).then(|| format!("--connect-to={NGINX_PROXY}")));
        command.arg(format!("https://{NAME}/small"));
        command
    }

    fn command<'a>(&self, peer: Peer, words: impl Iterator<Item = &'a str>) -> Command {
        let mut words = peer.wrapper().chain(words);
        let mut command = self.lab.command(words.next().expect("there is a first word"));
        command.args(words);
        command
    }

    /// Replaces tinyproxy with one that has served nobody, and returns its pid.
    pub fn restart_tinyproxy(&self) -> u32 {
        let mut slot = self.tinyproxy.borrow_mut();
        *slot = None;
        let tinyproxy =
            slot.insert(self.lab.command("tinyproxy").args(["-d", "-c", "../tinyproxy.conf"]).start());
        await_listener(&self.lab, tinyproxy, PROXY);
        tinyproxy.id()
    }
}

fn start_nginx(lab: &Lab, side: Side, name: &str, settings: &str, address: &str) -> Running {
    let settings = lab.write(format!("../nginx/{name}.conf"), settings);
    let nginx =
        lab.command_in(side, "nginx").args(["-e", "stderr", "-p", "../nginx", "-c"]).arg(settings).start();
    await_listener(lab, &nginx, address);
    nginx
}

fn await_listener(lab: &Lab, server: &Running, address: &str) {
    eventually(&format!("a listener on {address}"), || {
        assert!(server.stderr().is_empty(), "{server}");
        lab.connect(Side::Host, address).ok()
    });
}

/// Reads an upload in blocks, up to one that starts with [`LAST_BLOCK`], then sends one byte. nginx discards a
/// body in reads so small that it would be the limit.
fn sink(mut stream: TcpStream) -> io::Result<()> {
    let mut block = vec![0; BUFFER_BYTES];
    while block[0] != LAST_BLOCK {
        stream.read_exact(&mut block)?;
    }
    stream.write_all(b"\n")
}
