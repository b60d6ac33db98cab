//! git and ssh, and the host sockets that such tools look for.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use outgate_lab::Response;

use crate::support::{Bed, Denials, Outcome, Run, Running, Server, Side, rule};

/// A user with a git identity, and a key in `~/.ssh` that an ssh-agent holds.
struct Developer {
    /// Stands in front of the agent, to count connections.
    agent: Server,
    agent_socket: PathBuf,
    _agent_process: Running,
    bed: Bed,
}

impl Developer {
    fn new() -> Self {
        let bed = Bed::new();
        bed.write("../.gitconfig", "[user]\nname = Lab\nemail = lab@example.com\n");
        let real_socket = bed.mkdir(bed.home().join(".ssh")).join("agent");
        let mut process = bed.command("ssh-agent").args(["-D", "-a"]).arg(&real_socket).start();
        process.read_line();
        bed.script_outside(
            "ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key; SSH_AUTH_SOCK=~/.ssh/agent ssh-add ~/.ssh/key",
        );
        let agent_socket = bed.home().join("sockets/agent");
        let agent =
            bed.unix(&agent_socket, move |client| relay(&client, &UnixStream::connect(&real_socket)?));
        Self { agent, agent_socket, _agent_process: process, bed }
    }

    fn script_inside(&self, flags: &[&str], script: &str) -> Outcome {
        self.bed.sandbox(flags, &["sh", "-ec", script]).env("SSH_AUTH_SOCK", &self.agent_socket).run()
    }
}

fn relay(client: &UnixStream, server: &UnixStream) -> io::Result<()> {
    let copy = |mut from: &UnixStream, mut to: &UnixStream| {
        io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| copy(server, client));
        copy(client, server)
    })
}

/// Starts an sshd on port 2222 that accepts the developer's key, and whose own key the developer knows.
fn start_sshd(bed: &Bed, name: &str, ip: &str) -> Running {
    bed.script_outside(&format!(
        "ssh-keygen -q -t ed25519 -N '' -f ~/host_key; echo \"[{name}]:2222 $(cat ~/host_key.pub)\" > ~/.ssh/known_hosts"
    ));
    let home = bed.home().display().to_string();
    let settings = format!(
        "ListenAddress {ip}:2222\nHostKey {home}/host_key\nAuthorizedKeysFile .ssh/key.pub\nStrictModes no\nPidFile none\n"
    );
    bed.add_address(ip);
    bed.dns().set(name, &[ip]);
    let settings = bed.write("../sshd_config", settings);
    let sshd = bed.command_in(Side::World, "/usr/sbin/sshd").args(["-D", "-e", "-f"]).arg(settings).start();
    sshd.wait_for_stderr("Server listening");
    sshd
}

#[test]
fn ssh_to_a_host_with_a_secret_passes() {
    let developer = Developer::new();
    let _sshd = start_sshd(&developer.bed, "git.example.com", "10.20.0.5");
    let flags = [
        "--ssh-agent",
        "--allow",
        "git.example.com:2222",
        "--secret",
        "T@git.example.com,command=echo long-enough",
    ];
    assert_eq!(developer.script_inside(&flags, "ssh -p 2222 git.example.com echo in").allowed(), "in\n");
}

#[test]
fn git_and_ssh_work_with_a_system_drop_in_file() {
    let developer = Developer::new();
    let bed = &developer.bed;
    let _sshd = start_sshd(bed, "git.example.com", "10.20.0.5");
    // Only this file gives the port, so ssh must have accepted it. It is root's when root runs the tests.
    bed.overlay("/etc/ssh/ssh_config.d/50-lab.conf", "Host git.example.com\n    Port 2222\n");
    bed.policy(&[rule("git", "/usr/bin/ssh", &["host: git.example.com, port: 2222"])]);
    bed.script_outside("cd; git init -q seed; git -C seed commit -q --allow-empty -m first; git clone -q --bare seed repo.git");

    let work = developer.script_inside(
        &["--ssh-agent"],
        "git clone -q git.example.com:repo.git clone; cd clone; git log --format=%s
        git commit -q --allow-empty -m second; git push -q
        ssh git.example.com 'echo $SSH_CONNECTION' | cut -d' ' -f3",
    );

    assert_eq!(work.allowed(), "first\n10.20.0.5\n");
    assert_eq!(
        bed.script_outside("git -C ~/repo.git log --format='%s by %an'"),
        "second by Lab\nfirst by Lab\n"
    );
    assert_eq!(bed.records().len(), 3);
}

#[test]
fn granting_the_ssh_agent_opens_neither_the_key_nor_the_socket_beside_it() {
    let developer = Developer::new();
    let bed = &developer.bed;
    let sockets = bed.home().join("sockets").display().to_string();
    let daemon = bed.unix_http_with(format!("{sockets}/docker"), |_| Response::ok("[]"));
    let docker_ps = format!("docker --host unix://{sockets}/docker ps");
    assert!(bed.script_outside(&docker_ps).starts_with("CONTAINER ID"));
    let from_outside = daemon.connections();
    bed.script_outside(
        "git init -q; git config gpg.format ssh; git config user.signingKey \"key::$(cat ~/.ssh/key.pub)\"",
    );
    let commit = "git commit -q --allow-empty --gpg-sign -m signed";

    let by_default = ["--read", &sockets];
    developer
        .script_inside(&by_default, &format!("test -S {sockets}/docker; test -S {sockets}/agent"))
        .success();
    developer.script_inside(&by_default, &docker_ps).exits(1);
    developer.script_inside(&by_default, commit).exits(128);
    developer.script_inside(&by_default, &format!("SSH_AUTH_SOCK={sockets}/agent {commit}")).exits(128);
    assert_eq!(developer.agent.connections(), 0);

    let with_agent = ["--read", &sockets, "--ssh-agent"];
    developer.script_inside(&with_agent, commit).success();
    bed.script_outside(
        "echo \"lab@example.com $(cat ~/.ssh/key.pub)\" > ~/signers
        git -c gpg.ssh.allowedSignersFile=$HOME/signers verify-commit HEAD",
    );
    developer.script_inside(&with_agent, &format!("cat {}/.ssh/key", bed.home().display())).exits(1);
    developer.script_inside(&with_agent, &docker_ps).exits(1);
    assert_eq!(daemon.connections(), from_outside);
}
