//! `sluice demo`: three plugins at work, through a crash.

mod throwaway;

use crate::remote::output::Report;
use anyhow::{Context, ensure};
use sluice_bench::Outgoing;
use sluice_message::Table;
use std::io::Write;
use throwaway::Throwaway;

const CONFIG: &str = include_str!("sluice.toml");

/// Each queue, and the header that its plugin reads.
const QUEUES: [(&str, &str); 3] = [("invoices", "invoice-id"), ("prices", "symbol"), ("alerts", "severity")];

/// A queue, the value of its header, and the rest of the body.
type Send = (&'static str, &'static str, &'static str);

const BEFORE_THE_CRASH: &[Send] = &[
    ("invoices", "INV-7", "$120"),
    ("invoices", "INV-8", "$45"),
    ("invoices", "INV-7", "$120, sent again"),
    ("prices", "ACME", "101.0"),
    ("prices", "GLOBEX", "54.2"),
    ("prices", "ACME", "101.5"),
    ("prices", "ACME", "102.3"),
    ("alerts", "info", "backup done"),
    ("alerts", "warning", "disk 80% full"),
];
const AFTER_THE_CRASH: &[Send] = &[
    ("invoices", "INV-8", "$45, sent again"),
    ("invoices", "INV-9", "$300"),
    ("prices", "GLOBEX", "53.9"),
    ("prices", "ACME", "103.1"),
    ("alerts", "critical", "database down"),
];

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut out = Report;
    writeln!(out, "Starting a throwaway broker with this config:\n")?;
    CONFIG.lines().try_for_each(|line| writeln!(out, "{}", format!("  {line}").trim_end()))?;

    let broker = Throwaway::start(folder.path(), CONFIG)?;
    writeln!(out, "\nSending over AMQP. Each message is confirmed once it is on disk.\n")?;
    send(&broker, BEFORE_THE_CRASH, &mut out)?;

    drop(broker);
    writeln!(out, "\nKilled the broker with kill -9. After a restart, the plugins still have their keys.\n")?;
    let broker = Throwaway::start(folder.path(), CONFIG)?;
    send(&broker, AFTER_THE_CRASH, &mut out)?;

    writeln!(out, "\nWhat a consumer receives, in order:\n")?;
    let (mut client, mut received) = (broker.connect()?, 0);
    for (queue, _) in QUEUES {
        while let Some(body) = client.receive(queue)? {
            writeln!(out, "  {queue:9} {}", String::from_utf8_lossy(&body))?;
            received += 1;
        }
    }
    client.close()?;
    let sent = BEFORE_THE_CRASH.len() + AFTER_THE_CRASH.len();
    writeln!(out, "\n{sent} messages went in and {received} came out.")?;
    Ok(writeln!(out, "Next: `sluice serve` runs a broker, and `sluice plugin new` starts a plugin of your own.")?)
}

/// Prints each message beside what the broker's trace says of it.
fn send(broker: &Throwaway, sends: &[Send], out: &mut impl Write) -> anyhow::Result<()> {
    let mut client = broker.connect()?;
    for (queue, _) in QUEUES {
        client.declare(queue, Some(&Table::new()))?;
    }
    let mut last_trace = 0;
    broker.verdicts(&mut last_trace)?;
    for &(queue, key, rest) in sends {
        let headers = QUEUES.iter().filter(|(name, _)| *name == queue).map(|&(_, header)| (header, key)).collect();
        let body = format!("{key} {rest}");
        let message = Outgoing { queue, headers, body: body.as_bytes(), ..Outgoing::default() };
        ensure!(client.publish(&message)?, "the broker refused {body:?}");
        let verdicts = broker.verdicts(&mut last_trace)?;
        let fate = if verdicts.is_empty() { "queued".into() } else { verdicts.join("; ") };
        writeln!(out, "  {queue:9} {body:24} {fate}")?;
    }
    client.close()
}
