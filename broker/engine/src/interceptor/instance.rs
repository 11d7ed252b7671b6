//! A running interceptor: its instance, its share of time, and its log.

use crate::api::{Attach, CallResult, Guest, Histogram, InterceptorSpec, LogLine, Millis, StageStats};
use crate::limits::LOG_LINES;
use crate::model::{DestinationId, DestinationName, digest};
use crate::op::Op;
use crate::topology::DestinationState;
use crate::wildcard::fits;
use sluice_abi::{Attachment, Hook, Level};
use sluice_message::Value;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// The destinations for which a guest keeps a value at once. The others' are built again when they are needed.
const MAX_SLOTS: usize = 2_048;

const NS_PER_MS: u64 = 1_000_000;
/// An interceptor may have one part in this many of the time, while others want it too.
const SHARE: u64 = 4;
/// The same for the time of calls that trap, as when they burn all their fuel: nothing useful came of it.
const TRAPPED_SHARE: u64 = 32;
/// How much unused time it may save up, and how much it may owe for time that nobody else wanted.
const BURST_NS: u64 = 20 * NS_PER_MS;
/// For how long other traffic counts as waiting after it was last seen.
const RIVALS_MS: Millis = 250;

/// An interceptor's place among the vhost's, until the next reload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InterceptorId(pub usize);

pub struct Interceptor {
    pub spec: InterceptorSpec,
    pub name: Arc<str>,
    pub hooks: u32,
    pub reads_body: u32,
    fingerprint: Option<u64>,
    pub guest: Option<Box<dyn Guest>>,
    /// Whose value each slot of the guest holds.
    slots: Vec<Option<DestinationId>>,
    free_slots: Vec<u32>,
    next_victim: usize,
    pub history: History,
    pub last_op: u64,
    /// When it will have paid for the time that it took.
    paid_at_ns: u64,
    pub rivals_seen_at: Option<Millis>,
    /// It was attached to state of another version, and migrating that has failed.
    pub cannot_migrate: bool,
    /// What the log calls it.
    label: String,
}

/// What goes on through a reload.
#[derive(Default)]
pub struct History {
    pub stats: StageStats,
    pub times: Histogram,
    pub counters: BTreeMap<String, u64>,
    pub log: VecDeque<LogLine>,
    /// A second, and the lines logged in it: the plugin's own, and the broker's about it.
    rates: [(u64, u32); 2],
}

const _: () = assert!(Hook::ALL.len() <= u32::BITS as usize, "a mask has a bit for each hook");

fn mask(names: &[String]) -> u32 {
    names.iter().filter_map(|name| Hook::from_name(name)).fold(0, |mask, hook| mask | 1 << hook as u32)
}

impl Interceptor {
    pub fn new(spec: InterceptorSpec, history: History) -> Self {
        let manifest = spec.module.manifest();
        Self {
            name: spec.name.as_str().into(),
            hooks: mask(&manifest.hooks),
            reads_body: mask(&manifest.reads_body),
            fingerprint: None,
            guest: None,
            slots: Vec::new(),
            free_slots: Vec::new(),
            next_victim: 0,
            history,
            last_op: 0,
            paid_at_ns: 0,
            rivals_seen_at: None,
            cannot_migrate: false,
            label: spec.name.clone(),
            spec,
        }
    }

    /// An instance that is in no chain and only observes, on behalf of the interceptor with this name.
    pub fn aside(name: &str, spec: &InterceptorSpec, role: &str) -> Self {
        let (attach, spec) = (Attach::Queues(Vec::new()), spec.clone());
        let spec = InterceptorSpec { name: name.into(), attach, observe: true, previous: None, shadow: None, ..spec };
        Self { label: format!("{name} ({role})"), ..Self::new(spec, History::default()) }
    }

    /// Stands for the plugin and its config. It is never 0.
    pub fn fingerprint(&mut self) -> u64 {
        *self.fingerprint.get_or_insert_with(|| {
            let mut config = self.spec.config.clone().unwrap_or_default();
            config.sort();
            digest(&[0; 16], &[self.spec.module.digest().as_bytes(), &config.to_bytes()].concat()).0 | 1
        })
    }

    /// Whether the operator attached it to the destination with this public name.
    pub fn is_configured_for(&self, attachment: Attachment, name: &str) -> bool {
        match (&self.spec.attach, attachment) {
            (Attach::Queues(patterns), Attachment::Queue)
            | (Attach::Exchanges(patterns), Attachment::Exchange)
            | (Attach::Users(patterns), Attachment::User) => patterns.iter().any(|pattern| fits(pattern, name)),
            _ => false,
        }
    }

    /// Whether a client asked for it there, and may.
    pub fn is_requested_by(&self, destination: &DestinationState) -> bool {
        let manifest = self.spec.module.manifest();
        let is_on = |value: &Value| *value != Value::Bool(false) && value.as_str() != Some("false");
        self.spec.attach == Attach::OnRequest
            && match destination.as_exchange() {
                Some(exchange) => manifest.exchange_types.iter().any(|kind| kind.name == exchange.spec.kind),
                None => {
                    manifest.queue_arguments.iter().any(|name| destination.arguments().get(name).is_some_and(is_on))
                }
            }
    }

    /// Whether its `emit_to` lists this queue or exchange.
    pub fn may_send_to(&self, kind: &str, name: &str) -> bool {
        self.spec.emit_to.iter().any(|entry| match entry.split_once(':') {
            Some((listed @ ("queue" | "exchange"), pattern)) => listed == kind && fits(pattern, name),
            _ => fits(entry, name),
        })
    }

    #[inline]
    pub fn has_value(&self, slot: u32, destination: DestinationId) -> bool {
        self.slots.get(slot as usize) == Some(&Some(destination))
    }

    /// A slot for this destination, and whether the guest still has another's value in it.
    pub fn take_slot(&mut self, destination: DestinationId) -> (u32, bool) {
        if self.free_slots.is_empty() && self.slots.len() < MAX_SLOTS {
            self.slots.push(Some(destination));
            return (self.slots.len() as u32 - 1, false);
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.next_victim = (self.next_victim + 1) % MAX_SLOTS;
            self.next_victim as u32
        });
        self.slots[slot as usize] = Some(destination);
        (slot, true)
    }

    pub fn free_slot(&mut self, slot: u32, destination: DestinationId) {
        if self.has_value(slot, destination) {
            self.slots[slot as usize] = None;
            self.free_slots.push(slot);
        }
    }

    /// Whether the guest holds more than one value.
    pub fn is_shared(&self) -> bool {
        self.slots.len() > 1
    }

    pub fn discard_guest(&mut self) {
        (self.guest, self.slots, self.free_slots) = Default::default();
    }

    #[inline]
    pub fn charge(&mut self, called: &CallResult, now: Millis) {
        let share = if called.trap.is_some() { TRAPPED_SHARE } else { SHARE };
        let (now_ns, cost) = (now.saturating_mul(NS_PER_MS), called.elapsed_ns.saturating_mul(share));
        let from = self.paid_at_ns.max(now_ns.saturating_sub(BURST_NS)).min(now_ns.saturating_add(BURST_NS));
        self.paid_at_ns = from.saturating_add(cost);
    }

    #[inline]
    pub fn is_in_debt(&self, now: Millis) -> bool {
        self.paid_at_ns > now.saturating_mul(NS_PER_MS)
    }

    /// When it may run again, if it must let others go first.
    #[inline]
    pub fn paused_until(&self, now: Millis) -> Option<Millis> {
        let rivalled = self.rivals_seen_at.is_some_and(|at| now < at + RIVALS_MS) && self.is_in_debt(now);
        rivalled.then(|| self.paid_at_ns.div_ceil(NS_PER_MS))
    }

    /// Writes a line about it, or its `own` line, unless that is over the rate.
    pub fn log(&mut self, op: &mut Op, at: &DestinationName, own: bool, level: Level, text: impl FnOnce() -> String) {
        if self.may_log(own, op.now()) {
            self.keep(op.log(level, at, Some(self.label.clone()), text()));
        }
    }

    /// Writes an error that is about no one destination, whatever the rate.
    pub fn log_error(&mut self, op: &mut Op, text: String) {
        self.keep(op.log_at(Level::Error, None, Some(self.label.clone()), text));
    }

    fn keep(&mut self, line: LogLine) {
        if self.history.log.len() == LOG_LINES {
            self.history.log.pop_front();
        }
        self.history.log.push_back(line);
    }

    /// The broker's lines have a rate of their own, so a plugin cannot hide them.
    fn may_log(&mut self, own: bool, now: Millis) -> bool {
        let (second, lines) = &mut self.history.rates[usize::from(own)];
        if *second != now / 1_000 {
            (*second, *lines) = (now / 1_000, 0);
        }
        *lines = lines.saturating_add(1);
        *lines <= self.spec.limits.logs_per_second.max(u32::from(!own))
    }
}
