//! The demo: runs curl under outgate against each site of the scene, and checks what happened.

use std::process::ExitCode;

use outgate_lab::{Lab, Outcome, Run, Server};

use crate::scene::{POLICY, Scene, Site};

pub fn show(scene: &Scene) -> ExitCode {
    print!("{}\n$ cat policy.yaml\n{POLICY}", scene.describe());
    let mut wrong = 0;
    for (site, server) in &scene.sites {
        let line = format!("outgate run --policy policy.yaml -- curl -sS {}", site.url());
        println!("\n# {}\n$ {line}", site.story);
        let outcome = scene.lab.command("sh").arg("-c").arg(format!("exec {line} 2>&1")).run();
        print!("{}", outcome.stdout);
        println!(
            "(exit status {}; connections that reached the server: {})",
            outcome.code(),
            server.connections()
        );
        if let Some(fault) = fault(&scene.lab, site, server, &outcome) {
            println!("WRONG: {fault}");
            wrong += 1;
        }
    }
    println!("\n{} passed, {wrong} failed", scene.sites.len() - wrong);
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn fault(lab: &Lab, site: &Site, server: &Server, outcome: &Outcome) -> Option<&'static str> {
    let Some(engine) = site.refused_by else {
        let connected =
            outcome.status.success() && outcome.stdout.contains(&format!("hello from {}", site.ip));
        return (!connected).then_some("curl did not get the server's answer");
    };
    let marks = ["DENIED ", site.name, &format!("engine:{engine}] [reason:")];
    if outcome.status.success() || server.connections() > 0 {
        Some("the connection was let through")
    } else if !outcome.stdout.lines().any(|line| marks.iter().all(|mark| line.contains(mark))) {
        Some("outgate did not give the reason for refusing")
    } else if engine == "policy" && lab.dns().was_asked(site.name) {
        Some("the name was looked up")
    } else {
        None
    }
}
