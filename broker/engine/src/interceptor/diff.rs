//! Where a shadow and the version that serves have decided differently.

use super::call::{Fault, HookResult};
use crate::api::{DiffSample, Difference, Millis};
use crate::limits::{DIFF_KINDS, DIFF_SAMPLES};
use crate::model::{DestinationId, Digest};
use sluice_abi::{Hook, Verdict};
use sluice_message::{Message, Property};

/// How much of an edited body a sample shows, and how many of an edit's changes.
const BODY_BYTES: usize = 200;
const CHANGES: usize = 16;

/// What one call came to.
pub struct Decision {
    terms: Terms,
    /// Its reason, or why it failed. That may differ.
    words: String,
}

#[derive(Default, PartialEq)]
struct Terms {
    /// `None` if it failed.
    verdict: Option<Verdict>,
    /// Until when it holds the message, or which other it replaces.
    argument: Option<i64>,
    edited: Option<Message>,
    priority: Option<u8>,
    rank: Option<i64>,
    lane: Option<Digest>,
    ageing_ms: Option<u64>,
    hold: Option<i64>,
    routes: Vec<DestinationId>,
    emits: u32,
}

impl Decision {
    /// `given` is the message as the hook got it.
    pub fn of(outcome: Result<&HookResult, &Fault>, given: Option<&Message>) -> Self {
        let result = match outcome {
            Ok(result) => result,
            Err(fault) => return Self { terms: Terms::default(), words: fault.to_string() },
        };
        let (verdict, more) = (result.verdict, result.more.as_deref());
        let has_argument = matches!(verdict, Verdict::Hold | Verdict::Replace | Verdict::ReplaceAtTail);
        let terms = Terms {
            verdict: Some(verdict),
            argument: has_argument.then_some(result.argument),
            edited: result.edited.clone().filter(|edited| Some(edited) != given),
            priority: result.priority,
            rank: result.rank,
            lane: more.and_then(|more| more.lane),
            ageing_ms: more.and_then(|more| more.ageing_ms),
            hold: more.and_then(|more| more.hold),
            routes: result.routes.iter().map(|binding| binding.target).collect(),
            emits: result.emits,
        };
        Self { terms, words: result.reason.clone() }
    }

    /// That of a version which lacks the hook.
    pub fn pass() -> Self {
        Self::of(Ok(&HookResult::default()), None)
    }

    pub fn has_failed(&self) -> bool {
        self.terms.verdict.is_none()
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.terms == other.terms
    }

    /// Its kind, of which there are few: `drop`, `pass+edit`.
    pub fn label(&self) -> String {
        let Terms { verdict, edited, priority, rank, lane, ageing_ms, hold, emits, .. } = &self.terms;
        let places = priority.is_some() || rank.is_some() || lane.is_some() || ageing_ms.is_some();
        let also = [(edited.is_some(), "+edit"), (places, "+place"), (hold.is_some(), "+hold"), (*emits > 0, "+emit")];
        let also = also.into_iter().filter(|it| it.0).map(|it| it.1);
        [verdict.map_or("fail", Verdict::name)].into_iter().chain(also).collect()
    }

    /// In full. `show` cuts bytes to a length and takes the secrets out.
    pub fn describe(
        &self,
        given: Option<&Message>,
        now: Millis,
        name_of: impl Fn(DestinationId) -> String,
        show: impl Fn(&[u8], usize) -> String,
    ) -> String {
        let Terms { verdict, argument, edited, priority, rank, lane, ageing_ms, hold, routes, emits } = &self.terms;
        let span = |until: i64| match until {
            sluice_abi::FOREVER => "until a release".into(),
            until => format!("for {} ms", until.saturating_sub_unsigned(now)),
        };
        let mut first = verdict.map_or("fail", Verdict::name).to_owned();
        match argument {
            Some(until) if *verdict == Some(Verdict::Hold) => first += &format!(" {}", span(*until)),
            Some(older) => first += &format!(" message {older}"),
            None => {}
        }
        if !self.words.is_empty() {
            first += &format!(": {}", self.words);
        }
        let mut parts = vec![first];
        parts.extend(routes.iter().take(CHANGES).map(|target| format!("to {}", name_of(*target))));
        parts.extend(given.zip(edited.as_ref()).into_iter().flat_map(|(given, edited)| edits(given, edited, &show)));
        parts.extend(priority.map(|priority| format!("priority {priority}")));
        parts.extend(rank.map(|rank| format!("rank {rank}")));
        parts.extend(lane.map(|lane| format!("lane {:08x}", lane.tag())));
        parts.extend(ageing_ms.map(|span| format!("ages every {span} ms")));
        parts.extend(hold.map(|until| format!("held {}", span(until))));
        parts.extend((*emits > 0).then(|| format!("emits {emits}")));
        parts.join("; ")
    }
}

fn edits(before: &Message, after: &Message, show: &impl Fn(&[u8], usize) -> String) -> Vec<String> {
    let mut edits = Vec::new();
    let mut note = |what: String, old: Option<String>, new: Option<String>| match new {
        _ if old == new || edits.len() == CHANGES => {}
        Some(new) => edits.push(format!("{what} = {}", show(new.as_bytes(), BODY_BYTES))),
        None => edits.push(format!("{what} removed")),
    };
    note("exchange".into(), Some(before.exchange().into()), Some(after.exchange().into()));
    note("routing key".into(), Some(before.routing_key().into()), Some(after.routing_key().into()));
    for &property in Property::ALL.iter().filter(|it| **it != Property::Headers) {
        let text = |message: &Message| message.property(property).map(|value| value.decode().to_string());
        note(property.name().into(), text(before), text(after));
    }
    let (old, new) = (before.headers().decode(), after.headers().decode());
    for (name, _) in new.iter().chain(old.iter().filter(|(name, _)| after.header(name).is_none())) {
        let text = |message: &Message| message.header(name).map(|value| value.decode().to_string());
        note(format!("header {}", show(name.as_bytes(), BODY_BYTES)), text(before), text(after));
    }
    if before.body() != after.body() {
        edits.push(format!("body ({} bytes) = {}", after.body().len(), show(after.body(), BODY_BYTES)));
    }
    edits
}

#[derive(Clone, Default)]
pub struct Tally {
    pub compared: u64,
    pub differing: u64,
    pub skipped: u64,
    pub failures: u64,
    pub kinds: Vec<Difference>,
}

impl Tally {
    pub fn count(&mut self, hook: Hook, current: String, shadow: String, samples: Vec<DiffSample>) {
        self.differing += 1;
        self.add_kind(Difference { hook: hook.name().into(), current, shadow, count: 1, samples });
    }

    /// Whether one more of this kind would be kept.
    pub fn wants_sample(&self, hook: Hook, current: &str, shadow: &str) -> bool {
        let found =
            self.kinds.iter().find(|it| (&*it.hook, &*it.current, &*it.shadow) == (hook.name(), current, shadow));
        found.map_or(self.kinds.len() < DIFF_KINDS, |kind| kind.samples.len() < DIFF_SAMPLES)
    }

    pub fn add(&mut self, other: Self) {
        self.compared += other.compared;
        self.differing += other.differing;
        self.skipped += other.skipped;
        self.failures += other.failures;
        other.kinds.into_iter().for_each(|kind| self.add_kind(kind));
    }

    fn add_kind(&mut self, new: Difference) {
        let is_same = |it: &Difference| (&it.hook, &it.current, &it.shadow) == (&new.hook, &new.current, &new.shadow);
        match self.kinds.iter().position(is_same) {
            Some(index) => {
                let kind = &mut self.kinds[index];
                kind.count += new.count;
                kind.samples.extend(new.samples);
                kind.samples.truncate(DIFF_SAMPLES);
            }
            None if self.kinds.len() < DIFF_KINDS => self.kinds.push(new),
            None => {}
        }
    }
}
