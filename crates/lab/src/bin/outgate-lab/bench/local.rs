//! Work that never leaves the sandbox, timed inside it.

use super::rig::Peer;
use super::table::{Row, Target};
use super::{Bench, CONNECTIONS_PER_ROUND, numbers};

const PROGRAM: &str =
    "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { return puts(getenv(\"HOME\")) < 0; }\n";
const JOBS: [(&str, &str); 2] = [
    ("Compile and link a C program", "cc -O2 -o program program.c"),
    ("Read every system header", "grep -rq no-such-word-anywhere /usr/include; true"),
];

impl Bench {
    pub(super) fn local(&self) -> Vec<Row> {
        self.rig.lab.write("program.c", PROGRAM);
        let row = |label: &str, load: &[&str], limit| {
            let samples = self
                .interleave(&[Peer::Direct, Peer::Outgate], |peer| numbers(&mut self.rig.client(peer, load)));
            Row::new(label, "ms", &samples, 0.5, Peer::Direct, Target::AtMost(limit))
        };
        let jobs = JOBS.map(|(label, script)| row(label, &["time", "8", "--", "sh", "-c", script], 1.02));
        jobs.into_iter()
            .chain([row("New connection on its own loopback", &["loopback", CONNECTIONS_PER_ROUND], 2.0)])
            .collect()
    }
}
