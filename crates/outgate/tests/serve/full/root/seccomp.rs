//! `outgate run` in a container, under the shipped seccomp profile.

use serde_json::{Value, json};

use super::container::{add_user_namespace, bind, configuration, runc};
use super::*;

fn profile() -> Value {
    serde_json::from_slice(&std::fs::read(deploy("seccomp/outgate-run.json")).unwrap()).unwrap()
}

fn container(bed: &Bed, profile: Value, command: &[&str]) -> Value {
    let mut container = configuration(bed, bed.uid().into(), command);
    container["mounts"].as_array_mut().unwrap().push(bind(bed.project(), "/project", "rw"));
    container["process"]["cwd"] = "/project".into();
    container["linux"]["seccomp"] = profile;
    container
}

#[test]
fn run_confines_captures_and_inspects_under_the_profile() {
    let bed = bed("protocol: rest, access: read-only");
    bed.https("10.0.1.42:443");
    let script = "curl -sS https://api.example.com/ >got; git init -q; git add got; git -c user.name=a -c user.email=a@b commit -qma
        node -e 'fetch(`https://api.example.com/`).then(reply => console.log(reply.status))'
        /usr/bin/python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))'
        curl -s https://other.example.com/ || echo denied";
    let command = ["outgate", "run", "--policy", POLICY, "--fail-on-denial", "--", "sh", "-ec", script];
    // Older kernels take another path for Unix sockets.
    for (kernel, is_pod) in KERNELS.map(|kernel| (kernel, false)).into_iter().chain([(KERNELS[0], true)]) {
        let mut container = container(&bed, profile(), &command);
        if is_pod {
            add_user_namespace(&bed, &mut container);
        }
        container["process"]["env"]
            .as_array_mut()
            .unwrap()
            .push(format!("OUTGATE_LANDLOCK_ABI={kernel}").into());
        let outcome = runc(&bed, &container).run();
        assert_eq!(outcome.exits(77).stdout, "200\n[1]\ndenied\n", "{outcome}");
        assert_eq!(bed.read("got"), HELLO);
        bed.script_outside("rm -rf .git got");
    }
}

#[test]
fn each_call_that_it_allows_for_outgate_is_needed() {
    let (bed, whole) = (bed(""), profile());
    let script = "echo the container started; outgate run -- echo the command ran";
    let run = |profile| runc(&bed, &container(&bed, profile, &["sh", "-c", script])).run();
    run(whole.clone()).success().stdout_has("the command ran");
    let mut tried = 0;
    let rules = whole["syscalls"].as_array().unwrap().iter().enumerate();
    for (place, rule) in rules.filter(|(_, rule)| rule["comment"].as_str().unwrap().starts_with("outgate:")) {
        for name in rule["names"].as_array().unwrap() {
            let mut without = whole.clone();
            without["syscalls"][place]["names"].as_array_mut().unwrap().retain(|other| other != name);
            let outcome = run(without);
            assert!(
                outcome.code() == 125 && outcome.stdout == "the container started\n",
                "without {name}: {outcome}"
            );
            tried += 1;
        }
    }
    assert_eq!(tried, 17);
}

#[test]
fn it_allows_no_other_way_to_make_namespaces() {
    let bed = bed("");
    let unshare = ["unshare", "--user", "true"];
    runc(&bed, &configuration(&bed, bed.uid().into(), &unshare)).run().success();
    runc(&bed, &container(&bed, profile(), &unshare)).run().failure().stderr_has("unshare failed");
}

#[test]
fn a_masked_proc_stops_it_with_advice() {
    let bed = bed("");
    for (setting, path) in [("maskedPaths", "/proc/keys"), ("readonlyPaths", "/proc/sys")] {
        let mut container = container(&bed, profile(), &["outgate", "run", "--", "true"]);
        container["linux"][setting] = json!([path]);
        let outcome = runc(&bed, &container).run();
        outcome
            .exits(125)
            .stderr_has("systempaths=unconfined")
            .stderr_has("outgate-run.json")
            .stderr_has("outgate serve");
    }
}
