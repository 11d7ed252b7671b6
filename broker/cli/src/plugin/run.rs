//! `sluice plugin run`: messages in, and what the plugins did with each out.

use super::backlog::{self, Queued};
use super::harness;
use super::input::{self, Input};
use super::printable;
use crate::remote::output;
use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};
use sluice_engine::{Outcome, Trace};
use sluice_sandbox::{FunctionFuel, Profile, Sandbox};
use sluice_testkit::tools::{Sightings, Site};
use sluice_testkit::{Sent, TestBroker};
use std::collections::BTreeMap;
use std::io::{IsTerminal, stdin};
use std::time::Duration;

/// Deliveries after the last line, beyond which a plugin is taken to refill its own queue.
const MAX_DRAINED: usize = 10_000_000;
/// The rows of a profile that is not in JSON.
const SHOWN_FUNCTIONS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    harness: harness::Args,
    /// The key that binds the queue to the exchange
    #[arg(long, default_value = "#", value_name = "KEY")]
    binding_key: String,
    /// Print a line of JSON for each step
    #[arg(long)]
    json: bool,
    /// At the end, show the hooks' fuel by function
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    backlog: backlog::Args,
}

struct Run {
    site: Site,
    broker: TestBroker,
    sightings: Sightings,
    json: bool,
    /// How often each interceptor has given each verdict.
    tally: BTreeMap<String, BTreeMap<String, u64>>,
}

pub fn run(mut args: Args) -> Result<()> {
    let profile = args.profile.then(Profile::default);
    let sandbox = profile.clone().map_or_else(|| Sandbox::new(None), Sandbox::profiling);
    let backlog = args.backlog.read(&mut args.harness)?;
    let (mut site, sightings) = (args.harness.load(&sandbox)?, Sightings::default());
    // With a clock that stands still, a rate would lose all but the first lines.
    site.interceptors.iter_mut().for_each(|spec| spec.limits.logs_per_second = u32::MAX);
    let mut broker = site.start(&sightings)?;
    let bound = broker.bind(&site.exchange, &site.queue, &args.binding_key);
    bound.with_context(|| format!("cannot bind the queue with --binding-key {:?}", args.binding_key))?;
    let run = Run { site, broker, sightings, json: args.json, tally: BTreeMap::new() };
    match backlog {
        Some(messages) => run.replay(messages)?,
        None => run.follow_input()?,
    }
    profile.map_or(Ok(()), |profile| show_profile(&profile.functions(), args.json))
}

impl Run {
    fn follow_input(mut self) -> Result<()> {
        if stdin().is_terminal() {
            output::warn(&format!("{}\n", input::HELP));
        }
        for line in input::read(stdin().lock()) {
            let (number, input) = line?;
            let step = self.apply(input).with_context(|| format!("line {number} of the input"))?;
            self.report(Some(number), step)?;
        }
        self.finish()
    }

    /// The messages come as far apart as they did, so that windows and rates decide as they would have.
    fn replay(mut self, messages: Vec<Queued>) -> Result<()> {
        let (count, mut now_ms) = (messages.len(), messages.first().map_or(0, |first| first.arrival_ms));
        for Queued { id, arrival_ms, message } in messages {
            if arrival_ms > now_ms {
                self.broker.advance(Duration::from_millis(arrival_ms - std::mem::replace(&mut now_ms, arrival_ms)));
            }
            let mut step = self.apply(Input::Send(message)).with_context(|| format!("message {id}"))?;
            step["id"] = id.into();
            self.report(None, step)?;
        }
        self.finish()?;
        let mut outcome = format!("messages {count}");
        for (interceptor, verdicts) in &self.tally {
            let counts = Vec::from_iter(verdicts.iter().map(|(verdict, count)| format!("{verdict} {count}")));
            outcome += &format!("; {interceptor}: {}", counts.join(", "));
        }
        self.report(None, json!({ "step": "total", "outcome": outcome, "messages": count, "tally": self.tally }))
    }

    /// What happened, as the start of a report.
    fn apply(&mut self, input: Input) -> Result<Json> {
        Ok(match input {
            Input::Send(message) => {
                match self.broker.try_publish(&self.site.exchange, message.routing_key(), message.clone())? {
                    Sent::Confirmed => json!({ "step": "send", "outcome": "confirmed" }),
                    Sent::Nacked(reason) => json!({ "step": "send", "outcome": "nacked", "reason": reason }),
                }
            }
            Input::Receive(outcome) => {
                let Some(delivery) = self.broker.try_receive_from(&self.site.queue)? else {
                    return Ok(json!({ "step": "receive", "outcome": "empty" }));
                };
                let message = delivery.to_line();
                self.broker.settle(&delivery, outcome);
                json!({ "step": "receive", "outcome": format!("{outcome:?}").to_lowercase(), "message": message })
            }
            Input::Advance(span) => {
                self.broker.advance(span);
                json!({ "step": "advance", "outcome": humantime::format_duration(span).to_string() })
            }
            Input::Restart => {
                self.broker.try_crash_and_restart()?;
                json!({ "step": "restart", "outcome": "done" })
            }
        })
    }

    fn finish(&mut self) -> Result<()> {
        for _ in 0..MAX_DRAINED {
            let step = self.apply(Input::Receive(Outcome::Ack))?;
            if step["outcome"] == "empty" {
                break;
            }
            self.report(None, step)?;
        }
        let (engine, usage) = (self.broker.engine(), self.broker.usage());
        let depth = engine.queue(&self.site.queue).map(|queue| queue.stats.depth).unwrap_or_default();
        let left = depth.ready + depth.held + engine.exchange(&self.site.exchange).map_or(0, |exchange| exchange.held);
        let (keys, entries, timers) = (usage.keys, usage.state_entries, usage.timers);
        let outcome = format!("messages left {left}, keys {keys}, state entries {entries}, timers {timers}");
        let counts = json!({ "messages": left, "keys": keys, "state_entries": entries, "timers": timers });
        self.report(None, json!({ "step": "end", "outcome": outcome, "left": counts }))
    }

    fn report(&mut self, line: Option<usize>, mut step: Json) -> Result<()> {
        ensure!(!self.broker.is_restless(), "the broker never comes to rest: a timer or an emit causes itself at once");
        let seen = self.sightings.take();
        // The probe tells more of an edit than its trace does.
        let mut traces = self.broker.take_traces();
        for trace in &traces {
            if let Some(interceptor) = trace.interceptor.clone() {
                *self.tally.entry(interceptor).or_default().entry(trace.verdict.clone()).or_default() += 1;
            }
        }
        traces.retain(|trace| trace.interceptor.is_some() && trace.verdict != "edit");
        let verdict = |trace: Trace| json!({ "interceptor": trace.interceptor, "hook": trace.hook, "verdict": trace.verdict, "text": trace.text });
        step["line"] = line.into();
        step["fuel"] = seen.fuel.into();
        step["verdicts"] = traces.into_iter().map(verdict).collect();
        step["edits"] = seen.edits.into_iter().map(|(by, text)| json!({ "interceptor": by, "text": text })).collect();
        step["log"] = self.broker.log().into();
        let lines = if self.json { vec![step.to_string()] } else { in_words(&step) };
        output::stream(format!("{}\n", lines.join("\n")).as_bytes())
    }
}

fn show_profile(functions: &[FunctionFuel], as_json: bool) -> Result<()> {
    if as_json {
        let row = |row: &FunctionFuel| json!({ "plugin": row.plugin, "function": row.function, "fuel": row.fuel });
        let step = json!({ "step": "profile", "functions": Json::from_iter(functions.iter().map(row)) });
        return output::stream(format!("{step}\n").as_bytes());
    }
    let sum = |rows: &[FunctionFuel]| rows.iter().map(|row| row.fuel).sum::<u64>();
    let (total, (shown, rest)) = (sum(functions), functions.split_at(functions.len().min(SHOWN_FUNCTIONS)));
    let others = FunctionFuel { plugin: String::new(), function: format!("{} more", rest.len()), fuel: sum(rest) };
    let row = |row: &FunctionFuel| {
        let share = format!("{:.1}%", 100.0 * row.fuel as f64 / total as f64);
        [row.fuel.to_string(), share, row.plugin.clone(), row.function.clone()]
    };
    output::stream(b"\n")?;
    let rows = shown.iter().chain((!rest.is_empty()).then_some(&others)).map(row);
    output::table([">FUEL", ">SHARE", "PLUGIN", "FUNCTION"], rows)
}

fn in_words(step: &Json) -> Vec<String> {
    let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let items = |name: &str| step[name].as_array().into_iter().flatten();
    let number = step["line"].as_u64().or(step["id"].as_u64()).map_or(String::new(), |line| line.to_string());
    let joint = if step["step"] == "end" || step["step"] == "total" { ": " } else { " " };
    let mut head = format!("{number:>4}  {}{joint}{}", text(&step["step"]), text(&step["outcome"]));
    head.extend(["reason", "message"].iter().filter_map(|name| step.get(name)).map(|part| format!(": {}", text(part))));
    head.extend((step["fuel"] != 0).then(|| format!("  (fuel {})", step["fuel"])));

    let edits = items("edits").map(|edit| format!("{}: {}", text(&edit["interceptor"]), text(&edit["text"])));
    let verdicts = items("verdicts").map(|verdict| format!("{}: {}", text(&verdict["hook"]), text(&verdict["text"])));
    let details = edits.chain(verdicts).chain(items("log").map(|line| format!("log: {}", text(line))));
    [head].into_iter().chain(details.map(|detail| format!("        {detail}"))).map(|line| printable(&line)).collect()
}
