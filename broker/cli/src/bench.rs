//! `sluice bench`: loads a broker, and prints what it measured.

use crate::remote::output::Report;
use sluice_bench::{Counts, Workload};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: Workload,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    crate::serve::raise_open_file_limit();
    // On a terminal each line of progress takes the place of the last.
    let (erase, end) = if io::stderr().is_terminal() && !args.quiet { ("\r\x1b[K", "") } else { ("", "\n") };
    let mut last = (Duration::ZERO, 0);
    let progress = |time: Duration, counts: Counts| {
        let done = (counts.confirmed + counts.nacked).max(counts.received);
        let rate = (done - last.1) as f64 / (time - last.0).as_secs_f64();
        last = (time, done);
        if !args.quiet {
            let (seconds, percent) = (time.as_secs(), done * 100 / counts.messages);
            write!(io::stderr(), "{erase}{seconds:4} s {percent:3}% {rate:9.0}/s  {counts}{end}").ok();
        }
    };
    let report = sluice_bench::measure(&args.workload, progress);
    write!(io::stderr(), "{erase}").ok();
    match args.json {
        true => writeln!(Report, "{}", serde_json::to_string(&report?)?)?,
        false => write!(Report, "{}", report?)?,
    }
    Ok(())
}
