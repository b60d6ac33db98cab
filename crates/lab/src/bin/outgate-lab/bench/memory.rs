//! How much memory a peer's own processes hold.

use std::fs;
use std::time::Duration;

use outgate_lab::Run;

use super::rig::{self, Peer, Rig};

/// Long enough for all that a peer does once, soon after its start.
const SETTLE: Duration = Duration::from_millis(500);

/// One `field` of `/proc/PID/status` for a fresh peer, in KiB, before and after the client opens `tunnels` and leaves them idle.
pub fn resident_kib(rig: &Rig, peer: Peer, field: &str, tunnels: u32) -> (f64, f64) {
    let tinyproxy = (peer == Peer::Tinyproxy).then(|| rig.restart_tinyproxy());
    let mut client = rig.client(peer, &["hold", rig::NAME, &tunnels.to_string()]).start();
    let root = tinyproxy.unwrap_or(client.id());
    client.read_line();
    std::thread::sleep(SETTLE);
    let before = tree_kib(&processes(field), root);
    client.send_line("");
    client.read_line();
    let after = tree_kib(&processes(field), root);
    client.finish().success();
    (before, after)
}

struct Process {
    pid: u32,
    parent: u32,
    name: String,
    resident_kib: f64,
}

fn processes(memory: &str) -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
        Some(Process {
            pid,
            parent: field("PPid:")?.parse().ok()?,
            name: field("Name:")?.into(),
            resident_kib: field(memory)?.parse().ok()?,
        })
    };
    fs::read_dir("/proc").expect("/proc is mounted").flatten().filter_map(read).collect()
}

/// The memory of a process and its descendants, leaving out the client.
fn tree_kib(all: &[Process], root: u32) -> f64 {
    let own = all.iter().filter(|it| it.pid == root && it.name != rig::CLIENT).map(|it| it.resident_kib);
    let children = all.iter().filter(|it| it.parent == root).map(|it| tree_kib(all, it.pid));
    own.chain(children).sum()
}
