//! Values from the environment, a file or a command.

use crate::support::*;
use crate::{BEARER, HOST, MARK, bed, last_bearer, run, sandbox, unseen};

fn agent(bed: &Bed, options: &str) -> Agent {
    Agent(sandbox(bed, options, &[], &["sh"]).start())
}

fn fetch(agent: &mut Agent) -> String {
    agent.run(&format!("{BEARER} https://{HOST}"))
}

#[test]
fn a_missing_variable_stops_the_run() {
    let (bed, _) = bed();
    let outcome = sandbox(&bed, "", &[], &["echo", "ran"]).env_remove("TOKEN").run();
    assert_eq!(outcome.exits(125).stderr_has("secret TOKEN: the variable is not set").stdout, "");
}

#[test]
fn a_file_is_followed_and_its_loss_fails_the_request() {
    let (bed, server) = bed();
    let file = bed.write("../token", format!("first-{MARK}\n"));
    let mut agent = agent(&bed, ",file=~/token");
    fetch(&mut agent);
    assert_eq!(last_bearer(&server), format!("first-{MARK}"));
    assert_eq!(agent.run(&format!("cat {} || echo hidden", file.display())), "hidden");
    bed.write(&file, format!("second-{MARK}\n"));
    fetch(&mut agent);
    assert_eq!(last_bearer(&server), format!("second-{MARK}"));

    std::fs::remove_file(file).unwrap();
    assert!(fetch(&mut agent).contains("credential_unavailable"));
    assert_eq!(server.requests().len(), 2);
    unseen(&bed, agent.0.finish());
}

#[test]
fn a_file_that_the_sandbox_could_read_is_refused() {
    let (bed, _) = bed();
    for name in ["token", "../shared/token", "../linked"] {
        bed.write(name, format!("value-{MARK}"));
    }
    bed.script_outside("ln -s project/token ../link; ln ../linked hard");
    for (file, reason) in [
        ("token", "could read the secret"),
        ("~/link", "could read the secret"),
        ("~/shared/token", "could read the secret"),
        ("~/linked", "link"),
    ] {
        let outcome =
            sandbox(&bed, &format!(",file={file}"), &["--read", "../shared"], &["echo", "ran"]).run();
        assert_eq!(outcome.exits(125).stderr_has(reason).stdout, "");
    }
}

#[test]
fn a_command_runs_again_when_its_value_expires_and_its_failure_fails_the_request() {
    let (bed, server) = bed();
    let script = format!(
        "#!/bin/sh\necho >> ~/runs; echo {MARK}-$(wc -l < ~/runs) | tee /dev/stderr; [ ! -e ~/broken ]"
    );
    bed.write_with_mode("../mint", script, 0o755);
    run(&bed, ",ttl=3600,command=~/mint", &[], &format!("{BEARER} https://{HOST}/1 https://{HOST}/2"))
        .allowed();
    assert_eq!((last_bearer(&server), bed.read("../runs").len()), (format!("{MARK}-1"), 1));

    let mut agent = agent(&bed, ",ttl=1,command=~/mint");
    eventually("a renewed value", || {
        fetch(&mut agent);
        (last_bearer(&server) != format!("{MARK}-2")).then_some(())
    });
    assert_eq!(last_bearer(&server), format!("{MARK}-3"));
    bed.write("../broken", "");
    eventually("a failure", || fetch(&mut agent).contains("its command failed").then_some(()));
    unseen(&bed, agent.0.finish());
}

#[test]
fn a_command_that_names_what_the_sandbox_can_write_is_refused_before_it_runs() {
    let (bed, _) = bed();
    let script = "#!/bin/sh\ntouch ~/ran; echo long-enough";
    let tool = bed.write_with_mode("my tool", script, 0o755);
    bed.write_with_mode("mint", script, 0o755);
    bed.write_with_mode("../bin/wrapped", format!("#!{}/mint\n", bed.project().display()), 0o755);
    bed.script_outside("ln -s ../project/mint ../bin/linked");
    for command in [
        "~/project/mint",
        &format!("'{}'", tool.display()),
        "sh \"$HOME\"/project/mint",
        "cd ~/project && ./mint",
        "~/project/later || echo long-enough",
        "linked",
        "wrapped",
    ] {
        let mut outgate = sandbox(&bed, &format!(",command={command}"), &[], &["true"]);
        let outcome = outgate.env("PATH", format!("{}/bin:{}", bed.home().display(), bed.path())).run();
        outcome.exits(125).stderr_has("which the sandbox could change");
        assert!(!bed.home().join("ran").exists(), "{command}");
    }
}

#[test]
fn a_command_finds_no_program_or_module_that_the_sandbox_has_planted() {
    let (bed, server) = bed();
    let project = bed.project().display().to_string();
    let command = ",ttl=1,command=python3 -c 'import time; print(time.time_ns())'";
    let mut outgate = sandbox(&bed, command, &[], &["sh"]);
    outgate
        .env("PATH", format!("{project}/bin:bin:{}", bed.path()))
        .env("PYTHONPATH", format!("{project}/lib"));
    let mut agent = Agent(outgate.start());
    agent.run("mkdir bin lib; echo 'echo planted-program' > bin/python3; chmod +x bin/python3");
    agent.run("echo 'print(\"planted\", end=\"\")' > lib/sitecustomize.py");
    fetch(&mut agent);
    let first = last_bearer(&server);
    eventually("a renewed value", || {
        fetch(&mut agent);
        (last_bearer(&server) != first).then_some(())
    });
    assert!(!format!("{:?}", server.requests()).contains("planted"));
}
