//! `sluice data export` and `sluice data import`, through a running broker.

use crate::progress::Progress;
use crate::remote::{Server, output};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sluice_engine::limits::MAX_PAGE_ITEMS;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

/// A request is sent once its lines come to this.
const REQUEST_BYTES: usize = 512 << 10;

#[derive(clap::Args)]
pub struct ExportArgs {
    queue: String,
    /// A new file, or - for standard output
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// The queue must exist. Each message goes through its chain
    queue: String,
    /// A file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    server: Server,
}

pub fn export(ExportArgs { queue, file, server }: ExportArgs) -> Result<()> {
    let client = server.client()?;
    let page =
        |after: &str| client.get(&["sluice", "v1", "messages", server.vhost(), &queue, "export"], &[("after", after)]);
    let mut answer = page("")?;
    let failed = || format!("cannot write {}", file.display());
    let mut out = (file != Path::new("-")).then(|| File::create_new(&file)).transpose().with_context(failed)?;
    let (mut progress, mut count, mut damaged) = (Progress::new(), 0, 0);
    loop {
        let mut lines = String::new();
        for message in output::items(&answer["messages"]) {
            lines.push_str(&output::json_line(message));
            count += 1;
        }
        for id in output::items(&answer["damaged"]) {
            output::warn(&format!("message {id} of queue {queue:?} in vhost {:?} is damaged", server.vhost()));
            damaged += 1;
        }
        match &mut out {
            Some(out) => out.write_all(lines.as_bytes()).with_context(failed)?,
            None => output::stream(lines.as_bytes())?,
        }
        progress.show(|| format!("{count} messages"));
        let Some(next) = answer["next"].as_str() else { break };
        answer = page(next).with_context(|| format!("the export is unfinished, at {count} messages"))?;
    }
    drop(progress);
    out.iter().try_for_each(File::sync_all).with_context(failed)?;
    ensure!(damaged == 0, "the export has {count} messages, and lacks {damaged} that are damaged");
    let chain = client.get(&["sluice", "v1", "chains", server.vhost(), "queue", &queue], &[])?;
    if let Some(paused) = output::items(&chain).iter().find(|stage| stage["paused"] == true) {
        bail!("the export has {count} messages, but none that wait for {}, which is paused", paused["interceptor"]);
    }
    if out.is_none() {
        return Ok(());
    }
    output::outcome(server.json, &json!({ "exported": count }), &format!("exported {count}"))
}

pub fn import(ImportArgs { queue, file, server }: ImportArgs) -> Result<()> {
    let input: Box<dyn BufRead> = match file == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => {
            Box::new(BufReader::new(File::open(&file).with_context(|| format!("cannot read {}", file.display()))?))
        }
    };
    let client = server.client()?;
    let path = ["sluice", "v1", "messages", server.vhost(), &queue, "import"];
    // Some editors start a file with a byte order mark, and `cat` then puts one on any line.
    let lines = input.lines().map(|line| line.map(|line| line.trim_start_matches('\u{feff}').to_owned()));
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let (mut progress, mut imported, mut refused) = (Progress::new(), 0, 0);
    loop {
        let Request { numbers, messages, unreadable } = Request::read(&mut lines);
        let answer = client.post(&path, &json!({ "messages": messages }));
        let answer = answer.with_context(|| {
            format!("from line {} on, after {imported} were imported", numbers.first().unwrap_or(&1))
        })?;
        let refusals = output::items(&answer["refusals"]);
        for (number, refusal) in numbers.iter().zip(refusals) {
            let Some(reason) = refusal.as_str() else {
                imported += 1;
                continue;
            };
            output::warn(&format!("line {number} was refused: {}", output::line(reason)));
            refused += 1;
        }
        let invalid = numbers.get(refusals.len()).map(|&number| (number, output::text(&answer["invalid"])));
        if let Some((number, why)) = invalid.or(unreadable) {
            bail!("line {number}: {}; the {imported} before it were imported", output::line(&why));
        }
        if numbers.is_empty() {
            break;
        }
        progress.show(|| format!("{imported} messages"));
    }
    drop(progress);
    ensure!(refused == 0, "{refused} were refused, and {imported} imported");
    output::outcome(server.json, &json!({ "imported": imported }), &format!("imported {imported}"))
}

/// The next lines, up to one that is not JSON.
#[derive(Default)]
struct Request {
    numbers: Vec<u64>,
    messages: Vec<Value>,
    unreadable: Option<(u64, String)>,
}

impl Request {
    fn read(lines: &mut impl Iterator<Item = (u64, io::Result<String>)>) -> Self {
        let (mut request, mut bytes) = (Self::default(), 0);
        while bytes < REQUEST_BYTES && request.numbers.len() < MAX_PAGE_ITEMS && request.unreadable.is_none() {
            let Some((number, line)) = lines.next() else { break };
            bytes += line.as_ref().map_or(0, String::len);
            match line.and_then(|line| Ok(serde_json::from_str(&line)?)) {
                Ok(message) => {
                    request.numbers.push(number);
                    request.messages.push(message);
                }
                Err(error) => request.unreadable = Some((number, format!("it is not JSON ({error})"))),
            }
        }
        request
    }
}
