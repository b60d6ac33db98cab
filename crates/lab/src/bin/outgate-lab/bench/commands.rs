//! The commands that read policies, logs and the store, each on a small input and a large one.

use std::process::Command;

use outgate_lab::Run;

use super::rig::Peer;
use super::table::{Row, Target};
use super::{Bench, numbers};

const MAX_MILLISECONDS: f64 = 1000.0;
const CASES: usize = 100;
/// A project has at most this many proposals waiting.
const MAX_PENDING: usize = 100;

struct Size {
    /// The directory that holds its project and its state.
    name: &'static str,
    endpoints: usize,
    approvals: usize,
    /// The denials of the latest run.
    logged: usize,
    replayed: usize,
}

const SIZES: [Size; 2] = [
    Size { name: "small", endpoints: 10, approvals: 10, logged: 10, replayed: 100 },
    Size { name: "large", endpoints: 10_000, approvals: 200, logged: 2_000, replayed: 50_000 },
];

impl Bench {
    pub(super) fn commands(&self) -> Vec<Row> {
        SIZES.iter().for_each(|size| self.prepare(size));
        let row = |size: &Size, (label, arguments): (String, String)| {
            let script = format!("exec outgate {arguments} > /dev/null");
            let samples = self.interleave(&[Peer::Outgate], |_| {
                let timer = self.rig.client(Peer::Direct, &["time", "1", "--", "sh", "-c", &script]);
                numbers(&mut self.within(size, timer))
            });
            Row::new(&label, "ms", &samples, 0.5, Peer::Outgate, Target::AtMost(MAX_MILLISECONDS))
        };
        let [small, large] = SIZES.each_ref().map(|size| jobs(size).map(|job| row(size, job)));
        small.into_iter().zip(large).flat_map(<[Row; 2]>::from).collect()
    }

    fn prepare(&self, size: &Size) {
        let write =
            |name: &str, text: String| self.rig.lab.write(format!("../{}/project/{name}", size.name), text);
        let script = |script: &str| {
            self.within(size, self.rig.lab.command("sh")).args(["-ec", script]).run().success().stdout.clone()
        };
        // Approvals belong to the policy's path, so it can be small while they are made.
        write("policy.yaml", policy(1, |_| false));
        write("one.yaml", policy(size.endpoints, |number| number == 0));
        write("all.yaml", policy(size.endpoints, |_| true));
        let case =
            |number| format!("- {{url: '{}', resolves_to: 93.184.216.34, expect: allow}}\n", url(number));
        write("cases.yaml", (0..size.endpoints).rev().cycle().take(CASES).map(case).collect());

        let denied = |first: usize, last: usize| {
            format!("outgate run --policy policy.yaml -- sh -c 'curl -s www.site[{first}-{last}].org; true'")
        };
        for first in (1..=size.approvals).step_by(MAX_PENDING) {
            let last = size.approvals.min(first + MAX_PENDING - 1);
            script(&format!("{}; outgate advisor approve $(seq {first} {last})", denied(first, last)));
        }
        let first = size.approvals + 1;
        let log = script(&format!("{}; outgate log --json", denied(first, first + size.logged - 1)));
        let (model, site) = (log.lines().next().expect("the run has a log"), format!("www.site{first}.org"));
        let record = |number| model.replace(&site, &host(number, "a")).replace(":80", ":443") + "\n";
        write("policy.yaml", policy(size.endpoints, |_| false));
        write("decisions.jsonl", (0..size.replayed).map(record).collect());
    }

    fn within(&self, size: &Size, mut command: Command) -> Command {
        let directory = self.rig.lab.project().with_file_name(size.name);
        command.current_dir(directory.join("project")).env("XDG_STATE_HOME", directory.join("state"));
        command
    }
}

/// Each label, and the arguments to outgate.
fn jobs(&Size { endpoints, approvals, logged, replayed, .. }: &Size) -> [(String, String); 9] {
    let explain = format!("explain --policy policy.yaml --resolves-to 93.184.216.34 {}", url(1));
    [
        (format!("`check`, {endpoints} endpoints"), "check policy.yaml"),
        (format!("`explain`, {endpoints} endpoints, {approvals} approvals"), &explain),
        (format!("`test`, {endpoints} endpoints, {CASES} cases"), "test --policy policy.yaml cases.yaml"),
        (format!("`diff`, {endpoints} endpoints, one changed"), "diff policy.yaml one.yaml"),
        (format!("`diff`, {endpoints} endpoints, all changed"), "diff policy.yaml all.yaml"),
        (
            format!("`replay`, {endpoints} endpoints, {replayed} records"),
            "replay --policy policy.yaml decisions.jsonl",
        ),
        (format!("`log`, {logged} records"), "log"),
        (format!("`advisor list`, {approvals} approvals"), "advisor list"),
        (
            format!("`advisor export`, {endpoints} endpoints, {approvals} approvals"),
            "advisor export --policy policy.yaml",
        ),
    ]
    .map(|(label, arguments)| (label, arguments.into()))
}

/// In turn an exact name, a wildcard, and one name that many share. `star` stands in for the wildcard's star.
fn host(number: usize, star: &str) -> String {
    match number % 3 {
        0 => format!("h{number}.example.com"),
        1 => format!("s{number}-{star}.example.com"),
        _ => "shared.example.com".into(),
    }
}

fn url(number: usize) -> String {
    format!("https://{}/r{number}/a/x", host(number, "a"))
}

/// Each endpoint has request rules of its own.
fn policy(endpoints: usize, is_widened: impl Fn(usize) -> bool) -> String {
    let rule = |number| {
        let (host, below) = (host(number, "*"), if is_widened(number) { "**" } else { "*/x" });
        format!(
            "  r{number}:\n    binaries: [/usr/bin/curl]\n    endpoints:\n      - {{host: '{host}', port: 443, protocol: rest, \
             rules: [allow: {{method: GET, path: /r{number}/{below}}}], deny_rules: [path: /r{number}/admin/**]}}\n"
        )
    };
    "version: 1\nnetwork_policies:\n".to_owned() + &(0..endpoints).map(rule).collect::<String>()
}
