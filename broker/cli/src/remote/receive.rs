//! `sluice receive`. The broker holds each message unacked while it is printed, and takes it back if the command dies.

use super::Server;
use super::output::{self, text};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::{FileType, fstat, fsync};
use serde_json::{Value, json};
use std::io::{self, BufRead, IsTerminal};

#[derive(clap::Args)]
pub struct Args {
    queue: String,
    /// The most messages to take
    #[arg(short = 'n', long, default_value_t = 1)]
    count: u64,
    /// Print no line break after a body
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    server: Server,
}

pub fn run(Args { queue, count, raw, server }: Args) -> Result<()> {
    let (client, path) = (server.client()?, |last| ["sluice", "v1", "messages", server.vhost(), &queue, last]);
    for received in 0..count {
        let (mut holding, mut line) = (client.open(&path("receive"))?, String::new());
        if holding.read_line(&mut line).context("the broker's answer broke off")? == 0 {
            if received == 0 && !server.json {
                output::warn(&format!("{} is empty", output::line(&queue)));
            }
            break;
        }
        let held: Value = serde_json::from_str(&line).context("the answer is not Sluice's")?;
        let settle = |outcome| client.post(&path("settle"), &json!({ "receipt": held["receipt"], "outcome": outcome }));
        if let Err(error) = print(&held["message"], server.json, raw) {
            // Hanging up releases it too, but only after this command has ended.
            settle("release").ok();
            return Err(error.context("the message stays in the queue"));
        }
        settle("ack").context("the message was printed, but its ack failed, so it may be delivered again")?;
        // The connection can be used again once its answer has been read to the end.
        io::copy(&mut holding, &mut io::sink()).ok();
    }
    Ok(())
}

/// Returns once a pipe has the bytes, or a file has them on disk.
fn print(message: &Value, as_json: bool, raw: bool) -> Result<()> {
    output::stream(&if as_json { output::json_line(message).into_bytes() } else { body(message, raw)? })?;
    if FileType::from_raw_mode(fstat(io::stdout())?.st_mode).is_file() {
        fsync(io::stdout()).context("cannot sync standard output")?;
    }
    Ok(())
}

/// A pipe or a file gets the exact bytes.
fn body(message: &Value, raw: bool) -> Result<Vec<u8>> {
    let payload = text(&message["payload"]);
    let mut body = match message["payload_encoding"] == "base64" {
        true => BASE64_STANDARD.decode(payload).context("the broker sent bad base64")?,
        false => payload.into_bytes(),
    };
    if io::stdout().is_terminal() {
        body = output::lines(&String::from_utf8_lossy(&body)).into_bytes();
    }
    body.extend((!raw).then_some(b'\n'));
    Ok(body)
}
