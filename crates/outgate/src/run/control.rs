//! Takes requests from other outgate commands, on a socket that no sandbox can see.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::advise::Advisor;
use crate::live::LivePolicy;
use crate::runs::{Reply, Request};

pub async fn serve(
    listener: std::os::unix::net::UnixListener,
    live: Arc<LivePolicy>,
    advisor: Arc<Advisor>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(answer(stream, live.clone(), advisor.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(mut stream: UnixStream, live: Arc<LivePolicy>, advisor: Arc<Advisor>) -> io::Result<()> {
    stream.write_all(b"\n").await?;
    let mut line = String::new();
    BufReader::new((&mut stream).take(1024)).read_line(&mut line).await?;
    let reply = match serde_json::from_str(&line)? {
        Request::Reload { dry_run } => tokio::task::spawn_blocking(move || live.reload(dry_run)).await?,
        Request::Sync => {
            advisor.session.sync().await;
            Reply { is_ok: true, ..Reply::default() }
        }
    };
    stream.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await
}
