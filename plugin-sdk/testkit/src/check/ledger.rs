//! What became of each message, from the engine's traces; and a judge for each invariant at each destination.

use super::Finding;
use super::invariant;
use super::judge::{Judge, Life};
use super::messages::SERIAL;
use crate::probe::Showing;
use crate::{Json, TestMessage, json};
use sluice_abi::{Hook, Removal, Verdict};
use sluice_engine::{Destination, Engine, InterceptorSpec, Trace};
use std::collections::BTreeMap;

/// The traces after which a ledger starts again, which bounds its size in a long run.
const MAX_TICKS: u64 = 20_000;

#[derive(Default)]
struct Book {
    /// At a queue by id, and at an exchange by serial.
    lives: BTreeMap<u64, Life>,
    judges: Vec<Judge>,
}

/// A message that arrived before the ledger was begun is not judged.
#[derive(Default)]
pub struct Ledger {
    books: BTreeMap<Destination, Book>,
    tick: u64,
    pub breach: Option<Finding>,
}

fn serial(message: &TestMessage) -> Option<u64> {
    message.header(SERIAL).as_u64()
}

/// With those that a policy adds. `None` where no invariant has a meaning.
fn arguments_of(engine: &Engine, destination: &Destination) -> Option<Json> {
    let (own, policy) = match destination {
        Destination::Queue(name) => {
            engine.queue(name).filter(|queue| queue.kind != "stream").map(|it| (it.spec.arguments, it.policy))?
        }
        Destination::Exchange(name) => engine.exchange(name).map(|it| (it.spec.arguments, it.policy))?,
        Destination::User(_) => return None,
    };
    let mut arguments = json!({});
    for policy in engine.policies().iter().filter(|it| Some(&it.name) == policy.as_ref()) {
        policy.definition.iter().for_each(|(name, value)| arguments[format!("x-{name}")] = value.to_json());
    }
    own.iter().for_each(|(name, value)| arguments[name] = value.to_json());
    Some(arguments)
}

impl Book {
    fn open(engine: &Engine, specs: &[InterceptorSpec], destination: &Destination) -> Result<Self, String> {
        let mut book = Self::default();
        let Some(arguments) = arguments_of(engine, destination) else { return Ok(book) };
        for stage in engine.stages(None, Some(destination)) {
            for spec in specs.iter().filter(|spec| spec.name == stage.interceptor) {
                let invariants = invariant::read(spec, destination, &arguments)?;
                book.judges.extend(invariants.into_iter().map(|invariant| Judge::new(&spec.name, invariant)));
            }
        }
        Ok(book)
    }

    fn deliver(&mut self, id: u64, at: u64, tick: u64) -> Option<Finding> {
        self.lives.get(&id)?;
        let breach = self.judges.iter_mut().find_map(|judge| judge.delivered(id, at, &self.lives));
        let life = self.lives.get_mut(&id)?;
        (life.last_delivery, life.is_unacked) = (Some(tick), true);
        breach
    }

    fn follow(&mut self, trace: &Trace, tick: u64) -> Option<Finding> {
        let (id, verdict) = (trace.message?.0, trace.verdict.as_str());
        if matches!(verdict, "enqueued" | "replace") {
            self.lives.entry(id).or_default();
        }
        if let ("replace" | "replace-at-tail", Some(older)) = (verdict, trace.other) {
            self.lives.entry(older.0).and_modify(|older| older.is_replaced = true);
        }
        let life = self.lives.get_mut(&id)?;
        match verdict {
            "delivered" => return self.deliver(id, trace.at, tick),
            "replace" => life.took_a_place = true,
            "enqueued" | "requeued" => (life.waits_since, life.is_unacked) = (tick, false),
            _ if Removal::from_name(verdict).is_some() => life.is_unacked = false,
            _ => {}
        }
        self.judges.iter().filter(|_| verdict == "acked").find_map(|judge| judge.acked(id, &self.lives))
    }
}

impl Ledger {
    /// Forgets every message, as after a change of the chain.
    pub fn begin_again(&mut self) {
        (self.books, self.tick) = (BTreeMap::new(), 0);
    }

    /// Takes in what interceptors were shown, before the traces of the same action.
    pub fn note(&mut self, engine: &Engine, specs: &[InterceptorSpec], showings: &[Showing]) {
        if self.tick > MAX_TICKS {
            self.begin_again();
        }
        for showing in showings {
            let book = self.books.entry(showing.destination.clone()).or_insert_with(|| {
                Book::open(engine, specs, &showing.destination).unwrap_or_else(|error| {
                    self.breach.get_or_insert(Finding::new("an invariant that cannot be read", [error]));
                    Book::default()
                })
            });
            let id = match (showing.hook, serial(&showing.message)) {
                (Hook::Publish, Some(serial)) if !book.lives.contains_key(&serial) => {
                    book.lives.insert(serial, Life::default());
                    serial
                }
                (Hook::Publish, _) => continue,
                _ => showing.id,
            };
            let judges = book.judges.iter_mut().filter(|judge| judge.interceptor == showing.interceptor);
            judges.for_each(|judge| judge.note(id, showing));
        }
    }

    pub fn follow(&mut self, traces: &[Trace], showings: &[Showing]) {
        for trace in traces.iter().filter(|trace| !trace.observed) {
            let (Destination::Queue(_), Some(book)) = (&trace.destination, self.books.get_mut(&trace.destination))
            else {
                continue;
            };
            self.tick += 1;
            self.breach = self.breach.take().or(book.follow(trace, self.tick));
        }
        for showing in showings.iter().filter(|it| it.hook == Hook::Enqueue && it.verdict == Some(Verdict::Drop)) {
            let is_its = |trace: &&Trace| trace.interceptor.as_ref() == Some(&showing.interceptor);
            let stood =
                traces.iter().filter(is_its).any(|it| it.verdict == "drop" && it.destination == showing.destination);
            let judges = self.books.get_mut(&showing.destination).into_iter().flat_map(|book| &mut book.judges);
            judges.filter(|judge| stood && judge.interceptor == showing.interceptor).for_each(|it| it.dropped(showing));
        }
    }

    /// Opens a queue's book before any of its hooks has run, so that arrivals are on record.
    pub fn open(&mut self, engine: &Engine, specs: &[InterceptorSpec], queue: &str) {
        let destination = Destination::Queue(queue.into());
        if !self.books.contains_key(&destination)
            && let Ok(book) = Book::open(engine, specs, &destination)
        {
            self.books.insert(destination, book);
        }
    }

    pub fn rewritten(&mut self, destination: &Destination, id: u64, body: Option<&[u8]>) {
        let book = self.books.get_mut(destination).filter(|_| matches!(destination, Destination::Queue(_)));
        book.into_iter().flat_map(|book| &mut book.judges).for_each(|judge| judge.rewritten(id, body));
    }

    /// A client has a message, which is all that can be known of its way through an exchange.
    pub fn received(&mut self, message: &TestMessage, at: u64) {
        let Some(serial) = serial(message) else { return };
        for (_, book) in self.books.iter_mut().filter(|(at, _)| matches!(at, Destination::Exchange(_))) {
            self.tick += 1;
            self.breach = self.breach.take().or(book.deliver(serial, at, self.tick));
        }
    }

    pub fn crashed(&mut self) {
        self.tick += 1;
        for book in self.books.values_mut() {
            for life in book.lives.values_mut().filter(|life| life.is_unacked) {
                (life.waits_since, life.is_unacked) = (self.tick, false);
            }
            book.judges.iter_mut().for_each(Judge::crashed);
        }
    }
}
