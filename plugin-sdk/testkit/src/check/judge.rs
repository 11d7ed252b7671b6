//! Holds one interceptor to one invariant, at one destination.
//!
//! A key is read from the message as that interceptor was shown it, since others may edit it before and after.

use super::Finding;
use super::invariant::{Invariant, Rule, Term};
use super::key::KeyValue;
use super::messages::SERIAL;
use super::script::shown;
use crate::TestMessage;
use crate::probe::Showing;
use sluice_abi::Hook;
use std::collections::{BTreeMap, HashMap};

/// A message's way through one destination. Its moments are ticks: places in the order of traces.
#[derive(Default)]
pub struct Life {
    pub waits_since: u64,
    pub last_delivery: Option<u64>,
    pub is_unacked: bool,
    /// It took an earlier message's place, and so its turn.
    pub took_a_place: bool,
    /// A newer one replaced it, which ends its claims.
    pub is_replaced: bool,
}

pub struct Judge {
    pub interceptor: String,
    invariant: Invariant,
    notes: BTreeMap<u64, Note>,
    /// When each key was delivered, within the span of a rate.
    deliveries: HashMap<KeyValue, Vec<u64>>,
}

struct Note {
    key: KeyValue,
    message: TestMessage,
    hook: Hook,
    at: u64,
    consumer: i64,
    /// The interceptor dropped a newer message with this key.
    is_outdated: bool,
}

/// Another message with the same key.
struct Peer<'a> {
    id: u64,
    note: &'a Note,
    life: &'a Life,
}

type Lives = BTreeMap<u64, Life>;

impl Judge {
    pub fn new(interceptor: &str, invariant: Invariant) -> Self {
        Self { interceptor: interceptor.into(), invariant, notes: BTreeMap::new(), deliveries: HashMap::new() }
    }

    pub fn note(&mut self, id: u64, showing: &Showing) {
        let &Showing { hook, at, consumer, .. } = showing;
        let is_first = || self.notes.get(&id).is_none_or(|note| note.hook == Hook::Deliver);
        let counts = match (&self.invariant.rule, hook) {
            (Rule::NotEarly { .. } | Rule::NoDuplicate(Term::Window { .. }), Hook::Publish) => true,
            (_, Hook::Publish) => false,
            (Rule::NotEarly { .. } | Rule::NoDuplicate(_) | Rule::NewestWins(_), _) => hook == Hook::Enqueue,
            (Rule::InOrder, Hook::Deliver) => is_first(),
            _ => true,
        };
        if !counts {
            return;
        }
        self.notes.remove(&id);
        if let Some(key) = self.invariant.key.of(&showing.message).filter(|_| showing.verdict.is_some()) {
            self.notes
                .insert(id, Note { key, message: showing.message.clone(), hook, at, consumer, is_outdated: false });
        }
    }

    /// With another body it is another message, of which the interceptor has promised nothing.
    pub fn rewritten(&mut self, id: u64, body: Option<&[u8]>) {
        if self.notes.get(&id).is_some_and(|note| Some(note.message.body()) != body) {
            self.notes.remove(&id);
        }
    }

    pub fn dropped(&mut self, showing: &Showing) {
        let key = self.invariant.key.of(&showing.message);
        let older = self.notes.range_mut(..showing.id).filter(|(_, note)| Some(&note.key) == key.as_ref());
        older.for_each(|(_, note)| note.is_outdated = true);
    }

    pub fn crashed(&mut self) {
        self.notes.retain(|_, note| note.message.0.is_persistent());
    }

    fn peers<'a>(&'a self, id: u64, lives: &'a Lives) -> impl Iterator<Item = Peer<'a>> {
        let key = self.notes.get(&id).map(|note| &note.key);
        let others = self.notes.iter().filter(move |(other, note)| **other != id && Some(&note.key) == key);
        others.filter_map(|(&id, note)| Some(Peer { id, note, life: lives.get(&id)? }))
    }

    /// `lives` do not yet show this delivery.
    pub fn delivered(&mut self, id: u64, at: u64, lives: &Lives) -> Option<Finding> {
        let (note, life) = (self.notes.get(&id)?, lives.get(&id)?);
        let is_current = |term| term != Term::Deliver || life.last_delivery.is_none();
        let (what, peer) = match self.invariant.rule {
            Rule::InOrder => {
                let overtook = |it: &Peer| !it.life.took_a_place && it.life.last_delivery > Some(life.waits_since);
                let peer = self.peers(id, lives).find(|it| it.id > id && overtook(it))?;
                (format!("message {} was delivered while the earlier message {id} waited", peer.id), Some(peer))
            }
            Rule::OneConsumer => {
                let peer = self.peers(id, lives).find(|it| it.life.is_unacked && it.note.consumer != note.consumer)?;
                (format!("message {id} went to one consumer while another had message {}", peer.id), Some(peer))
            }
            Rule::MaxUnacked { limit } => {
                let unacked = 1 + self.peers(id, lives).filter(|it| it.life.is_unacked).count();
                (
                    (unacked > limit)
                        .then(|| format!("message {id} made {unacked} of its key unacked, of at most {limit}"))?,
                    None,
                )
            }
            Rule::MaxRate { limit, per_ms } => {
                let recent = self.deliveries.entry(note.key.clone()).or_default();
                recent.retain(|then| at - then < per_ms);
                recent.push(at);
                let (count, span) = (recent.len(), at - recent[0]);
                let what =
                    format!("message {id} made {count} of its key in {span} ms, of at most {limit} in {per_ms} ms");
                ((count > limit).then_some(what)?, None)
            }
            Rule::NotEarly { ref delay, default_ms } => {
                let stated = delay.as_ref().filter(|key| key.of(&note.message).is_some());
                let delay_ms = stated.map_or(Some(default_ms as f64), |key| key.number_of(&note.message))? as u64;
                let waited = Some(at - note.at).filter(|waited| *waited < delay_ms)?;
                (format!("message {id} was delivered after {waited} ms, of at least {delay_ms}"), None)
            }
            Rule::NoDuplicate(Term::Window { span_ms }) => {
                let is_close = |it: &Peer| it.life.last_delivery.is_some() && it.note.at.abs_diff(note.at) < span_ms;
                let peer = self.duplicates(id, lives).find(|it| is_close(it) && !it.life.is_replaced)?;
                let apart = peer.note.at.abs_diff(note.at);
                (format!("messages {} and {id} came {apart} ms apart, and both were delivered", peer.id), Some(peer))
            }
            Rule::NoDuplicate(term) => return self.admitted_beside(id, lives).filter(|_| is_current(term)),
            Rule::NewestWins(term) => {
                let peer = self.peers(id, lives).find(|it| it.id > id);
                let is_stale = is_current(term) && (peer.is_some() || note.is_outdated);
                (is_stale.then(|| format!("message {id} was delivered after a newer one with its key had come"))?, peer)
            }
        };
        Some(self.breach(what, id, peer))
    }

    pub fn acked(&self, id: u64, lives: &Lives) -> Option<Finding> {
        matches!(self.invariant.rule, Rule::NoDuplicate(Term::Ack)).then(|| self.admitted_beside(id, lives))?
    }

    /// A message that comes back is no duplicate of itself, and one that was replaced has none.
    fn duplicates<'a>(&'a self, id: u64, lives: &'a Lives) -> impl Iterator<Item = Peer<'a>> {
        let serial = self.notes.get(&id).map(|note| note.message.header(SERIAL)).filter(|serial| !serial.is_null());
        let is_replaced = lives.get(&id).is_none_or(|life| life.is_replaced);
        self.peers(id, lives).filter(move |it| !is_replaced && serial != Some(it.note.message.header(SERIAL)))
    }

    /// The message is still in the queue, so any later one came while it was.
    fn admitted_beside(&self, id: u64, lives: &Lives) -> Option<Finding> {
        let peer = self.duplicates(id, lives).find(|it| it.id > id)?;
        Some(self.breach(format!("message {} was let in while message {id} had its key", peer.id), id, Some(peer)))
    }

    fn breach(&self, what: String, id: u64, peer: Option<Peer<'_>>) -> Finding {
        let messages = self.notes.get(&id).map(|note| (id, note)).into_iter().chain(peer.map(|it| (it.id, it.note)));
        let messages = messages.map(|(id, note)| format!("message {id}: {}", shown(&note.message)));
        let head = format!("{} promises {}, but {what}", self.interceptor, self.invariant.name);
        Finding::new("a broken invariant", [head].into_iter().chain(messages))
    }
}
