//! What `check` prints.

use super::Args;
use crate::plugin::harness::{self, option};
use crate::plugin::printable;
use crate::remote::output::{self, Report};
use anyhow::{Error, Result, anyhow};
use sluice_testkit::Finding;
use sluice_testkit::tools::Tally;
use std::io::{IsTerminal, Write, stderr};

pub const DEFAULT_STEPS: u64 = 500;

/// Tells someone who waits at a terminal what comes next.
pub fn progress(what: &str) {
    if stderr().is_terminal() {
        output::warn(&format!("checking {}", printable(what)));
    }
}

/// Prints a finding with the command that replays it, and returns the error that the check ends with.
pub fn fault(args: &Args, finding: &Finding, place: &harness::Args, beside: Option<&str>) -> Result<Error> {
    let only_this = beside.map(|plugin| ("--beside", plugin.to_owned())).into_iter();
    let only_this = only_this.chain([("--seed", finding.seed.to_string()), ("--runs", "1".into())]);
    let only_this = Vec::from_iter(only_this.flat_map(|(name, value)| option(name, value)));
    let kept = [
        args.messages.as_ref().map(|file| ("--messages", file.display().to_string())),
        (!args.may_wait.is_empty()).then(|| ("--may-wait", args.may_wait.join(","))),
        (args.steps != DEFAULT_STEPS).then(|| ("--steps", args.steps.to_string())),
    ];
    let kept = kept.into_iter().flatten().flat_map(|(name, value)| option(name, value));
    let command = command_line(place.words().into_iter().chain(kept).chain(only_this.clone()));
    writeln!(Report, "{finding}\n  To replay it: sluice plugin check {command}")?;
    Ok(anyhow!("the check failed; to replay it, run the same command with {}", command_line(only_this)))
}

/// Quoted for a POSIX shell.
fn command_line(words: impl IntoIterator<Item = String>) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./,:@+".contains(letter);
    let quoted = |word: String| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word,
        _ if word.contains(char::is_control) => {
            format!("$'{}'", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))))
        }
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    Vec::from_iter(words.into_iter().map(quoted)).join(" ")
}

pub fn success(args: &Args, tally: &Tally, chains: &[String]) -> Result<()> {
    writeln!(Report, "ok: no trap, no state that only grows, and no decision that changes after a restart")?;
    writeln!(Report, "  no stuck message, no livelock, and no broken invariant")?;
    chains.iter().try_for_each(|chain| writeln!(Report, "  {}", printable(chain)))?;
    let (Tally { steps, restarts, errors, .. }, Args { seed, runs, .. }) = (tally, args);
    writeln!(Report, "  {steps} steps and {restarts} restarts, with --seed {seed} --runs {runs}")?;
    writeln!(Report, "  the most fuel for one call was {}", tally.most_fuel)?;
    if let Some(example) = tally.first_error.as_deref().map(printable) {
        writeln!(Report, "  {errors} calls returned an error, as they may for a bad message: {example}")?;
    }
    if tally.delivered == 0 {
        writeln!(Report, "  no message got through; --messages FILE mixes in some that the plugin takes")?;
    }
    Ok(())
}
