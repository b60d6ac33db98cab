//! The lab's command: the demo, a shell in the demo's scene, and the benchmark.

mod bench;
mod demo;
mod scene;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use outgate_lab::Lab;

use scene::Scene;

/// Run outgate in a sealed network, with no root and no Internet
#[derive(Parser)]
struct Cli {
    /// The outgate binary to use [default: the one beside this program]
    #[arg(long, global = true, value_name = "FILE")]
    outgate: Option<PathBuf>,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Show a declared private host connecting, and three refusals
    Demo,
    /// Open a shell, or run a command, in the demo's scene
    Shell {
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Measure outgate beside a direct connection, tinyproxy and bubblewrap
    Bench(bench::Options),
    /// The benchmark's load, which it runs inside the lab
    #[command(hide = true, subcommand)]
    Client(bench::Load),
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("outgate-lab: {error}");
        ExitCode::FAILURE
    })
}

fn run(Cli { outgate, job }: Cli) -> io::Result<ExitCode> {
    match job {
        Job::Demo => Ok(demo::show(&Scene::new(lab_with(outgate)?))),
        Job::Shell { command } => Scene::new(lab_with(outgate)?).shell(&command),
        Job::Bench(options) => bench::run(lab_with(outgate)?, &options).map(|()| ExitCode::SUCCESS),
        Job::Client(load) => load.run().map(|()| ExitCode::SUCCESS),
    }
}

fn lab_with(outgate: Option<PathBuf>) -> io::Result<Lab> {
    let outgate = match outgate {
        Some(path) => path,
        None => std::env::current_exe()?.with_file_name("outgate"),
    };
    if !outgate.is_file() {
        let path = outgate.display();
        return Err(io::Error::other(format!("no outgate at {path}; build it, or name one with --outgate")));
    }
    let lab = Lab::try_new()?;
    lab.install(outgate, "outgate");
    Ok(lab)
}
