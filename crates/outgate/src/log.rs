//! `outgate log`: lists, filters and follows a run's decisions.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use outgate_audit::inert;
use serde_json::Value;

use crate::output::{count, out, say, table};
use crate::runs::{self, Run};
use crate::state;

const FOLLOW_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Flags {
    /// A run's id, or outgate's process id. Without it, the latest run, in this directory if there is one
    run: Option<String>,
    /// List the runs instead
    #[arg(long, conflicts_with_all = ["run", "follow"])]
    list: bool,
    /// Keep printing until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Only denials
    #[arg(long, conflicts_with = "allowed")]
    denied: bool,
    /// Only what was allowed
    #[arg(long)]
    allowed: bool,
    /// Only this host, or names below it
    #[arg(long)]
    host: Option<String>,
    /// Only programs whose path holds this text
    #[arg(long, value_name = "TEXT")]
    binary: Option<String>,
    /// Print the OCSF records
    #[arg(long)]
    json: bool,
}

pub fn log(flags: &Flags) -> Result<u8> {
    let all = runs::all(&state::directory()?);
    if flags.list {
        list(&all);
        return Ok(0);
    }
    let Some(run) = runs::select(all, flags.run.as_deref())?.pop() else {
        say("there has been no run");
        return Ok(1);
    };
    match print(&run, flags) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ if run.was_killed() => say(match run.unwritten() {
            Some([0, 0]) => "the run was killed, with every record written".into(),
            Some([own, named]) => format!(
                "the run was killed. This log lacks up to {}{}",
                count(own as usize, "record"),
                if named > 0 { format!(", and the file of --log up to {named}") } else { String::new() }
            ),
            None => "the run was killed, so its last records may be missing".into(),
        }),
        _ => {}
    }
    Ok(0)
}

fn list(runs: &[Run]) {
    let row = |run: &Run| {
        let description = run.describe()?;
        let started = humantime::format_rfc3339_seconds(runs::time(description.started)).to_string();
        let state = if run.is_running() { "running" } else { "ended" };
        Some([run.id.clone(), started, state.into(), description.project, description.command.join(" ")])
    };
    out(table(["RUN", "STARTED", "STATE", "PROJECT", "COMMAND"], runs.iter().filter_map(row).collect()));
}

fn print(run: &Run, flags: &Flags) -> io::Result<()> {
    // The current file is renamed when it is full, so files are told apart by inode. The latest two stay
    // open, which keeps their numbers from being used again.
    let (mut opened, mut reader, mut line) = (Vec::<File>::new(), None::<BufReader<File>>, Vec::new());
    let mut output = io::BufWriter::new(io::stdout().lock());
    loop {
        let has_ended = !flags.follow || !run.is_running();
        let inode = |file: &File| file.metadata().map(|file| file.ino()).ok();
        let is_new = |file: &File| !opened.iter().any(|seen| inode(seen) == inode(file));
        // In this order, a rename between the two finds the same file twice instead of skipping one.
        let [current, old] = ["log", "old"].map(|extension| File::open(run.path(extension)).ok());
        let next = old.into_iter().chain(current).find(is_new);
        while let Some(reader) = &mut reader
            && reader.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            show(&std::mem::take(&mut line), flags, &mut output)?;
        }
        output.flush()?;
        match next {
            Some(file) => {
                opened.drain(..opened.len().saturating_sub(1));
                opened.push(file.try_clone()?);
                (reader, line) = (Some(BufReader::new(file)), Vec::new());
            }
            None if has_ended => return Ok(()),
            None => std::thread::sleep(FOLLOW_POLL),
        }
    }
}

fn show(line: &[u8], flags: &Flags, output: &mut impl Write) -> io::Result<()> {
    let Ok(record) = serde_json::from_slice::<Value>(line) else { return Ok(()) };
    let text = |pointer: &str| record.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let is_host = |wanted: &String| {
        let (wanted, domain) = (wanted.trim_end_matches('.').to_lowercase(), text("/dst_endpoint/domain"));
        domain == wanted || domain.ends_with(&format!(".{wanted}")) || text("/dst_endpoint/ip") == wanted
    };
    let is_left_out = if text("/action") == "Denied" { flags.allowed } else { flags.denied };
    if is_left_out
        || !flags.host.as_ref().is_none_or(is_host)
        || !flags.binary.as_ref().is_none_or(|wanted| text("/actor/process/file/path").contains(wanted))
    {
        return Ok(());
    }
    if flags.json {
        return writeln!(output, "{}", crate::output::json_text(&record.to_string()));
    }
    let time = humantime::format_rfc3339_millis(runs::time(record["time"].as_u64().unwrap_or_default()));
    writeln!(output, "{time} {}", inert(text("/message")))
}
