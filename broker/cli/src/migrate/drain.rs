//! Keeps a bridge on each queue that needs one, until the old broker has stayed empty.

use super::bridges::Bridges;
use super::ending;
use super::import::{self, Imported};
use super::look::Look;
use super::old::{Named, OldBroker, named};
use super::survey::{Left, is_stream, why_tied};
use crate::progress::Progress;
use crate::remote::Client;
use crate::remote::output::{self, text};
use anyhow::Result;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// Between two looks. Where a look takes long, the pause grows with it.
const PAUSE: Duration = Duration::from_millis(500);
/// A quorum queue renews its counts every five seconds, and until then may show none of its messages.
const QUORUM_SETTLE: Duration = Duration::from_secs(10);
/// Counting delayed messages costs the old broker a scan of them all.
const DELAYED_PAUSE: Duration = Duration::from_secs(10);

pub struct Pace {
    pub at_once: usize,
    pub settle: Duration,
}

struct Drain<'a> {
    client: &'a Client,
    old: &'a OldBroker,
    bridges: &'a Bridges<'a>,
    pace: Pace,
    imported: Imported,
    progress: Progress,
    /// Those whose bridges have this run's address and login.
    started: BTreeSet<Named>,
    /// Each bridge's `moved` and `refused`, as last seen.
    counters: BTreeMap<Named, [u64; 2]>,
    totals: [u64; 2],
    /// When it was counted, the count, and whether that is all.
    delayed: Option<(Instant, u64, bool)>,
    said: BTreeSet<String>,
    /// The advice to move the clients waits until the old broker has let a bridge in.
    owes_advice: bool,
}

pub fn run(client: &Client, old: &OldBroker, bridges: &Bridges, pace: Pace, as_json: bool) -> Result<()> {
    let address = old.amqp_address()?;
    let imported = import::run(client, old)?;
    if !as_json {
        output::say(&format!("imported: {}", output::counts(&imported.counts)))?;
        if !imported.left.is_empty() {
            output::write(b"\nNot carried over\n")?;
            Left::print(&imported.left)?;
            output::write(b"\n")?;
        }
        let count = imported.drainable();
        output::say(&format!("draining {count} queues from {address}"))?;
        output::say("the bridges go on if this command is interrupted: run it again to follow them, or with --stop")?;
    }
    let (progress, started, counters, said) = (Progress::new(), BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
    let mut drain = Drain {
        client,
        old,
        bridges,
        pace,
        imported,
        progress,
        started,
        counters,
        totals: [0; 2],
        delayed: None,
        said,
        owes_advice: !as_json,
    };
    // A login or an address that Sluice refuses is not mended by waiting.
    drain.look()?;
    let last = drain.until_empty();
    drain.progress.clear();
    ending::conclude(old, bridges, &drain.imported, &last, as_json)
}

impl Drain<'_> {
    fn until_empty(&mut self) -> Look {
        let mut empty_since = None;
        loop {
            let (began, before) = (Instant::now(), self.totals);
            match self.look() {
                Ok(look) => {
                    let is_empty = look.unfinished == 0 && look.delayed == 0 && self.totals == before;
                    empty_since = is_empty.then(|| empty_since.unwrap_or_else(Instant::now));
                    if empty_since.is_some_and(|since| began >= since + self.pace.settle) {
                        return look;
                    }
                    self.progress.show(|| look.line(is_empty));
                }
                Err(error) => {
                    empty_since = None;
                    self.warn(format!("{error:#}; trying again"));
                }
            }
            std::thread::sleep(PAUSE.max(began.elapsed()));
        }
    }

    fn warn(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            self.progress.clear();
            output::warn(&output::line(&text));
        }
    }

    fn look(&mut self) -> Result<Look> {
        // Before the queues, so that a message which falls due meanwhile is counted in one or the other.
        if self.imported.has_delayed_exchanges
            && self.delayed.is_none_or(|it| it.0.elapsed() >= DELAYED_PAUSE.min(self.pace.settle / 2))
        {
            let (count, is_all) = self.old.delayed()?;
            self.delayed = Some((Instant::now(), count, is_all));
        }
        let queues = self.old.queues()?;
        if queues.iter().any(|queue| queue["type"] == "quorum") {
            self.pace.settle = self.pace.settle.max(QUORUM_SETTLE);
        }
        let is_new =
            |queue: &Value| why_tied(queue).is_none() && !self.imported.queues.contains_key(&named(queue, "name"));
        if queues.iter().any(is_new) {
            let imported = import::run(self.client, self.old)?;
            let known: BTreeSet<_> = std::mem::replace(&mut self.imported, imported).left.into_iter().collect();
            for Left { section, name, reason, .. } in self.imported.left.clone().iter().filter(|it| !known.contains(it))
            {
                self.warn(format!("not carried over: {section} {name:?}: {reason}"));
            }
        }
        let running = self.bridges.list()?;
        self.count(&running);
        let is_reached = self.imported.drainable() == 0 || running.values().any(|bridge| bridge["state"] == "running");
        if is_reached && std::mem::take(&mut self.owes_advice) {
            self.progress.clear();
            output::say("move the consumers now, and then the publishers")?;
        }

        let ([moved, refused], (delayed, has_seen_all)) =
            (self.totals, self.delayed.map_or((0, true), |it| (it.1, it.2)));
        let mut look = Look { moved, refused, delayed, has_seen_all, ..Look::default() };
        let mut drained = BTreeMap::new();
        for queue in &queues {
            let (name, messages) = (named(queue, "name"), queue["messages"].as_u64());
            let left = |reason: &str| {
                Left::new("messages", name.clone(), format!("{} stay: {reason}", text(&queue["messages"])).trim_start())
            };
            match (why_tied(queue), self.imported.queues.get(&name)) {
                (Some(reason), _) => look.tied.extend((messages > Some(0)).then(|| left(reason))),
                (_, Some(Some(obstacle))) => look.stuck.extend((messages != Some(0)).then(|| left(obstacle))),
                (_, None) => look.unfinished += 1,
                (_, Some(None)) => {
                    let bridge = running.get(&name).unwrap_or(&Value::Null);
                    let in_flight = bridge["in_flight"].as_u64().unwrap_or_default();
                    let is_finished = match is_stream(queue) {
                        true => bridge["state"] == "running",
                        false => messages == Some(0),
                    };
                    look.unfinished += usize::from(!is_finished || in_flight > 0);
                    if !is_stream(queue) {
                        look.waiting += messages.unwrap_or_default();
                        look.unacked += queue["messages_unacknowledged"].as_u64().unwrap_or_default();
                    }
                    drained.insert(name, queue);
                }
            }
        }
        self.assign(&drained, &running, &queues)?;
        Ok(look)
    }

    /// A bridge's counters start again when it does.
    fn count(&mut self, running: &BTreeMap<Named, Value>) {
        self.counters.retain(|name, _| running.contains_key(name));
        for (name, bridge) in running {
            let now = ["moved", "refused"].map(|field| bridge[field].as_u64().unwrap_or_default());
            let before = self.counters.insert(name.clone(), now).unwrap_or_default();
            for index in 0..2 {
                self.totals[index] += now[index].checked_sub(before[index]).unwrap_or(now[index]);
            }
            if bridge["state"] == "waiting" && !bridge["last_error"].is_null() {
                self.warn(format!("a bridge waits: {}", text(&bridge["last_error"]["text"])));
            }
        }
    }

    /// Each stream has a bridge throughout. So has each queue while there is room; past that, those with messages take
    /// the places of those without.
    fn assign(
        &mut self,
        drained: &BTreeMap<Named, &Value>,
        running: &BTreeMap<Named, Value>,
        all: &[Value],
    ) -> Result<()> {
        let all: BTreeSet<_> = all.iter().map(|queue| named(queue, "name")).collect();
        for gone in running.keys().filter(|name| !all.contains(*name)) {
            self.bridges.remove(gone)?;
        }
        let has_work = |queue: &Value| queue["messages_ready"].as_u64() > Some(0);
        let (mut idle, mut taken, mut unserved) = (Vec::new(), 0, Vec::new());
        for (name, queue) in drained {
            match running.get(name) {
                None if is_stream(queue) => self.start(name, queue)?,
                None => unserved.push((name, queue)),
                Some(bridge) => {
                    if !self.started.contains(name) {
                        self.bridges.resume(name)?;
                        self.start(name, queue)?;
                    }
                    taken += usize::from(!is_stream(queue));
                    idle.extend((!is_stream(queue) && !has_work(queue) && bridge["in_flight"] == 0).then_some(name));
                }
            }
        }
        unserved.sort_by_key(|(_, queue)| !has_work(queue));
        for (name, queue) in unserved {
            if taken < self.pace.at_once {
                taken += 1;
            } else if let Some(idle) = idle.pop().filter(|_| has_work(queue)) {
                self.bridges.remove(idle)?;
            } else {
                break;
            }
            self.start(name, queue)?;
        }
        Ok(())
    }

    fn start(&mut self, name: &Named, queue: &Value) -> Result<()> {
        self.bridges.start(name, is_stream(queue))?;
        self.started.insert(name.clone());
        Ok(())
    }
}
