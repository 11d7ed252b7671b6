//! `sluice plugin check`: picks the chains to try, has the test kit try them, and reports.

mod chains;
mod names;
mod neighbours;
mod report;

use super::{harness, input, printable};
use crate::remote::output::Report;
use anyhow::{Context, Result, ensure};
use sluice_sandbox::Sandbox;
use sluice_testkit::TestMessage;
use sluice_testkit::tools::{Plan, Site, Tally};
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

/// A pair gets one run for so many of a plugin's own.
const RUNS_TO_A_PAIR: u64 = 4;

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
    #[arg(long, default_value_t = report::DEFAULT_STEPS, value_parser = clap::value_parser!(u64).range(100..=1_000_000))]
    steps: u64,
    /// Mix in messages of your own: JSON lines, as `sluice plugin run` reads them
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Also try the chain before and after each of these: bundled names, .wasm files, `all` or `none` [default: all,
    /// for one .wasm file]
    #[arg(long, value_name = "PLUGINS", value_delimiter = ',', conflicts_with = "config")]
    beside: Vec<String>,
    /// An interceptor that keeps messages until something outside happens, so that they do not count as stuck
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    may_wait: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let plan = Plan {
        seed: args.seed,
        runs: args.runs,
        steps: args.steps as usize,
        samples: args.messages.as_deref().map(samples).transpose()?.unwrap_or_default(),
        may_wait: args.may_wait.clone(),
        ..Plan::default()
    };
    match &args.harness.config {
        Some(file) => check_config(&args, &plan, file),
        None => check_listed(&args, &plan),
    }
}

fn check_config(args: &Args, plan: &Plan, file: &Path) -> Result<()> {
    let settings = sluice_config::Config::load(Some(file))?.settings;
    refuse_unknown_names(args, Vec::from_iter(settings.interceptors.iter().map(|it| it.spec.name.as_str())))?;
    let (mut tally, mut lines, mut faults) = (Tally::default(), Vec::new(), Vec::new());
    let tables = args.harness.read_tables()?;
    for (place, site) in chains::of(&settings, &args.harness)? {
        let site = Site { tables: tables.clone(), ..site };
        let vhost = Some(place.vhost()).filter(|vhost| *vhost != "/").map(|vhost| format!(", in the vhost {vhost:?}"));
        let (chain, delivered) = (site.describe()? + &vhost.unwrap_or_default(), tally.delivered);
        report::progress(&chain);
        match plan.try_fully(&site, &mut tally)? {
            Some(mut finding) => {
                finding.chain = chain;
                faults.push(report::fault(args, &finding, &place, None)?);
            }
            None if tally.delivered == delivered => lines.push(format!("{chain}, which let no message through")),
            None => lines.push(chain),
        }
    }
    if let Some(first) = faults.into_iter().next() {
        lines.iter().try_for_each(|line| writeln!(Report, "passed: {}", printable(line)))?;
        return Err(first);
    }
    report::success(args, &tally, &lines)
}

fn check_listed(args: &Args, plan: &Plan) -> Result<()> {
    let sandbox = Sandbox::new(None);
    let site = args.harness.load(&sandbox)?;
    refuse_unknown_names(args, Vec::from_iter(site.interceptors.iter().map(|spec| spec.name.as_str())))?;
    let neighbours = neighbours::load(args, &site, &sandbox)?;
    let mut tally = Tally::default();
    if let Some(finding) = plan.try_fully(&site, &mut tally)? {
        return Err(report::fault(args, &finding, &args.harness, None)?);
    }
    let (mut lines, mut passed) = (vec![site.describe()?], Vec::new());
    for (word, plugin) in neighbours {
        report::progress(&format!("beside {word}"));
        plugin.compile()?;
        let pairs = neighbours::pairs(&site, plugin)?;
        if let Err(refused) = pairs.iter().map(Site::chains).collect::<Result<Vec<_>, _>>() {
            lines.push(format!("not beside {word}: {refused}"));
            continue;
        }
        for pair in pairs {
            let seeds = plan.seeds().take(args.runs.div_ceil(RUNS_TO_A_PAIR) as usize);
            // The other plugin's fuel and errors are no news to the author.
            let mut own = Tally::default();
            if let Some(finding) = plan.try_composition(&pair, seeds, &mut own)? {
                return Err(report::fault(args, &finding, &args.harness, Some(&word))?);
            }
            (tally.steps, tally.restarts) = (tally.steps + own.steps, tally.restarts + own.restarts);
        }
        passed.push(word);
    }
    lines.extend((!passed.is_empty()).then(|| format!("and beside {}", passed.join(", "))));
    report::success(args, &tally, &lines)
}

fn refuse_unknown_names(args: &Args, known: Vec<&str>) -> Result<()> {
    args.may_wait.iter().try_for_each(|name| {
        ensure!(known.contains(&name.as_str()), "--may-wait: no interceptor is named {name:?}; there are {known:?}");
        Ok(())
    })
}

fn samples(path: &Path) -> Result<Vec<TestMessage>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines: Vec<_> = input::read(BufReader::new(file)).collect::<Result<_>>()?;
    let message = |(_, line)| if let input::Input::Send(message) = line { Some(message) } else { None };
    Ok(lines.into_iter().filter_map(message).collect())
}
