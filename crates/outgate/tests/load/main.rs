//! outgate under load, and with what it relies on failing. No test here measures time.
#![cfg(feature = "full")]

mod death;
mod disk;
mod faults;
mod limits;
mod many;
mod subject;
#[path = "../support/mod.rs"]
mod support;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::subject::{Subject, Way, each_way};
use crate::support::*;

const HOST: &str = "echo.corp.example.com";

/// A bed whose policy lets every program reach an echo server, which takes one thread for all its clients.
fn bed() -> Bed {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let bed = Bed::new();
    bed.program("load.py");
    bed.dns().set(HOST, &["10.20.0.5"]);
    bed.policy(&[rule("echo", ANY_PROGRAM, &[&format!("host: {HOST}, port: 7")])]);
    let listener = bed.listen("10.20.0.5:7");
    listener.set_nonblocking(true).unwrap();
    let serve = async {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut ping = [0; 5];
                while client.read_exact(&mut ping).await.is_ok() && client.write_all(&ping).await.is_ok() {}
            });
        }
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(serve)
    });
    bed
}

fn load(mode: &str, count: u64) -> String {
    format!("python3 load.py {mode} {HOST} 7 {count}")
}
