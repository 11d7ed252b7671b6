//! `sluice plugin check`: seeded random traffic, and three ways for a plugin to go wrong under it.

mod messages;
mod script;
mod trial;
mod world;

use super::{harness, input, printable};
use crate::remote::output::Report;
use anyhow::{Context, Result, bail};
use messages::Vocabulary;
use std::fs::File;
use std::io::BufReader;
use std::io::Write;
use std::path::{Path, PathBuf};
use trial::{Finding, Trials};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    harness: harness::Args,
    /// The seed of the first run; each further run takes the next
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many runs
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: u64,
    /// The steps of each run
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(100..=1_000_000))]
    steps: u64,
    /// Mix in messages of your own: JSON lines, as `sluice plugin run` reads them
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let samples = args.messages.as_deref().map(samples).transpose()?.unwrap_or_default();
    let harness = args.harness.load()?;
    let mut trials = Trials::new(&harness, Vocabulary::new(&harness.settings(), samples), args.steps as usize)?;
    for seed in (0..args.runs).map(|run| args.seed.wrapping_add(run)) {
        if let Some(finding) = trials.run(seed)? {
            report(&finding)?;
            bail!("the check failed; to replay it, run the same command with --seed {seed} --runs 1");
        }
    }
    let tally = trials.tally();
    writeln!(Report, "ok: no trap, no state that only grows, and no decision that changes after a restart")?;
    writeln!(
        Report,
        "  {} steps and {} restarts, with --seed {} --runs {}",
        tally.steps, tally.restarts, args.seed, args.runs
    )?;
    writeln!(Report, "  the most fuel for one call was {}", tally.most_fuel)?;
    if let Some(example) = &tally.first_error {
        writeln!(
            Report,
            "  {} calls returned an error, as they may for a bad message: {}",
            tally.errors,
            printable(example)
        )?;
    }
    if tally.delivered == 0 {
        writeln!(Report, "  no message got through; --messages FILE mixes in some that the plugin takes")?;
    }
    Ok(())
}

fn samples(path: &Path) -> Result<Vec<sluice_testkit::TestMessage>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines: Vec<_> = input::read(BufReader::new(file)).collect::<Result<_>>()?;
    let message = |(_, line)| if let input::Input::Send(message) = line { Some(message) } else { None };
    Ok(lines.into_iter().filter_map(message).collect())
}

fn report(finding: &Finding) -> Result<()> {
    writeln!(Report, "FAULT: {}", finding.kind)?;
    for line in &finding.details {
        writeln!(Report, "  {}", printable(line))?;
    }
    Ok(())
}
