//! `sluice plugin run`: messages in, and what the plugins did with each out.

use super::harness;
use super::input::{self, Input};
use super::printable;
use crate::remote::output;
use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};
use sluice_engine::{Outcome, Trace};
use sluice_sandbox::Sandbox;
use sluice_testkit::tools::{Sightings, Site};
use sluice_testkit::{Sent, TestBroker};
use std::io::{IsTerminal, stdin};

/// Deliveries after the last line, beyond which a plugin is taken to refill its own queue.
const MAX_DRAINED: usize = 10_000_000;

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
}

struct Run {
    site: Site,
    broker: TestBroker,
    sightings: Sightings,
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (site, sightings) = (args.harness.load(&Sandbox::new(None))?, Sightings::default());
    let mut broker = site.start(&sightings)?;
    let bound = broker.bind(&site.exchange, &site.queue, &args.binding_key);
    bound.with_context(|| format!("cannot bind the queue with --binding-key {:?}", args.binding_key))?;
    if stdin().is_terminal() {
        output::warn(&format!("{}\n", input::HELP));
    }
    let mut run = Run { site, broker, sightings, json: args.json };
    for line in input::read(stdin().lock()) {
        let (number, input) = line?;
        let step = run.apply(input).with_context(|| format!("line {number} of the input"))?;
        run.report(Some(number), step)?;
    }
    run.finish()
}

impl Run {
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

    fn finish(mut self) -> Result<()> {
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
        let traces = self
            .broker
            .take_traces()
            .into_iter()
            .filter(|trace| trace.interceptor.is_some() && trace.verdict != "edit");
        let verdict = |trace: Trace| json!({ "interceptor": trace.interceptor, "hook": trace.hook, "verdict": trace.verdict, "text": trace.text });
        step["line"] = line.into();
        step["fuel"] = seen.fuel.into();
        step["verdicts"] = traces.map(verdict).collect();
        step["edits"] = seen.edits.into_iter().map(|(by, text)| json!({ "interceptor": by, "text": text })).collect();
        step["log"] = self.broker.log().into();
        let lines = if self.json { vec![step.to_string()] } else { in_words(&step) };
        output::stream(format!("{}\n", lines.join("\n")).as_bytes())
    }
}

fn in_words(step: &Json) -> Vec<String> {
    let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let items = |name: &str| step[name].as_array().into_iter().flatten();
    let number = step["line"].as_u64().map_or(String::new(), |line| line.to_string());
    let joint = if step["step"] == "end" { ": " } else { " " };
    let mut head = format!("{number:>4}  {}{joint}{}", text(&step["step"]), text(&step["outcome"]));
    head.extend(["reason", "message"].iter().filter_map(|name| step.get(name)).map(|part| format!(": {}", text(part))));
    head.extend((step["fuel"] != 0).then(|| format!("  (fuel {})", step["fuel"])));

    let edits = items("edits").map(|edit| format!("{}: {}", text(&edit["interceptor"]), text(&edit["text"])));
    let verdicts = items("verdicts").map(|verdict| format!("{}: {}", text(&verdict["hook"]), text(&verdict["text"])));
    let details = edits.chain(verdicts).chain(items("log").map(|line| format!("log: {}", text(line))));
    [head].into_iter().chain(details.map(|detail| format!("        {detail}"))).map(|line| printable(&line)).collect()
}
