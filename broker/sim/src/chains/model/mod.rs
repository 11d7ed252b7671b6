//! What each plugin of a chain has promised, as if it were alone. It shares no code with the engine or the plugins, and
//! knows nothing of their order in the chain.
//!
//! After each step it is shown what clients received and what the queues hold. Each difference must follow from a
//! promise, and each promise that applies must show. A violation starts with the name of the plugin that it concerns,
//! or with "lost", "stuck" or "livelock".

mod arrivals;
mod deliveries;
mod exits;
mod merges;
mod order;
mod seen;

pub use seen::{Listed, Received, Seen};

use super::chain::{MOST_STAGES, Plugin};
use super::labels::Labels;
use crate::promise::{Known, Violation};
use sluice_engine::{ClientId, DeliveryTag, MessageId, Millis, Outcome};
use std::collections::BTreeMap;
use std::fmt;

/// The client that only gets.
pub const GETTER: ClientId = ClientId(1);

/// The id of a newcomer until it is listed. One that a batch takes in at once never is.
const UNLISTED: MessageId = MessageId(u64::MAX);

/// The least and the most that a number may be.
type Bounds = (u64, u64);

/// What the present step must do with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Due {
    Stay,
    /// For this reason.
    Go(&'static str),
    DeadLetter(&'static str),
}

/// What one stage has to do with one message.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    /// The stage saw it arrive as it is now, and has been attached since. Otherwise it may, but need not, know of it.
    is_covered: bool,
    /// Likewise for its delivery, while a client has it.
    is_counted: bool,
    held_until: Millis,
    /// It is a whole without batch's key, which batch may take in place of a part that had one.
    stands_for_part: bool,
}

/// A message in a queue.
#[derive(Clone, Debug)]
struct Entry {
    id: MessageId,
    labels: Labels,
    /// Orders messages by their first arrival.
    birth: u64,
    arrival: Millis,
    marks: [Mark; MOST_STAGES],
    must_outlast_crash: bool,
    holder: Option<(ClientId, DeliveryTag)>,
    was_delivered: bool,
    /// The broker has restarted since.
    is_delivery_forgotten: bool,
    failures: u32,
    /// A newer one came while a client had it.
    superseded: Known,
    priority: u8,
    /// Its place in the order of arrival, and since when it ages. A replacement may take both over.
    order: Bounds,
    since: Bounds,
    /// The groups of the messages that were merged into it.
    merged_groups: Vec<i64>,
    turn: order::Turn,
    due: Due,
    may_vanish: bool,
}

/// Something that happened to a message with this key.
#[derive(Clone, Copy, Debug)]
struct Moment {
    key: i64,
    at: Millis,
    /// The message's birth, or for groups the client.
    who: u64,
    /// The plugin must know of it.
    is_sure: bool,
    must_outlast_crash: bool,
}

pub struct Stage {
    pub plugin: Plugin,
    pub is_attached: bool,
    /// Arrivals for dedup and join; deliveries for rate-limit and groups.
    history: Vec<Moment>,
}

struct Newcomer {
    entry: Entry,
    /// An operator replays it, so it stays a dead letter unless it is taken.
    letter: Option<Entry>,
}

pub struct Model {
    pub now: Millis,
    pub stages: Vec<Stage>,
    /// How often each plugin's promise made a difference.
    pub kept: BTreeMap<&'static str, u64>,
    last_look: Millis,
    work: BTreeMap<MessageId, Entry>,
    side: BTreeMap<MessageId, Entry>,
    /// Each client, with its prefetch while it is subscribed.
    clients: BTreeMap<ClientId, Option<u32>>,
    /// For fair: each tenant at each priority, since it last had nothing there.
    lines: BTreeMap<(i64, u8), order::Line>,
    newcomer: Option<Newcomer>,
    is_getting: bool,
}

impl Entry {
    fn new(labels: Labels, birth: u64, now: Millis) -> Self {
        Self {
            id: UNLISTED,
            must_outlast_crash: labels.is_persistent,
            labels,
            birth,
            arrival: now,
            marks: Default::default(),
            holder: None,
            was_delivered: false,
            is_delivery_forgotten: false,
            failures: 0,
            superseded: Known::No,
            priority: 0,
            order: (0, 0),
            since: (now, now),
            merged_groups: Vec::new(),
            turn: order::Turn::default(),
            due: Due::Stay,
            may_vanish: false,
        }
    }

    /// What it is when it comes to another queue.
    fn sent_on(&self, labels: Labels, now: Millis) -> Self {
        Self { must_outlast_crash: self.must_outlast_crash, ..Self::new(labels, self.birth, now) }
    }

    fn is_held_by(&self, client: ClientId) -> bool {
        self.holder.is_some_and(|holder| holder.0 == client)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.id != UNLISTED {
            write!(formatter, "#{} ", self.id)?;
        }
        write!(formatter, "{}", self.labels)
    }
}

/// [`Known::Yes`] if the plugin must know of it, and otherwise [`Known::Maybe`].
fn surely_if(is_sure: bool) -> Known {
    if is_sure { Known::Yes } else { Known::Maybe }
}

/// What clients can choose from.
impl Model {
    pub fn new(chain: &[Plugin], now: Millis) -> Self {
        Self {
            now,
            stages: chain.iter().map(|&plugin| Stage { plugin, is_attached: true, history: Vec::new() }).collect(),
            kept: BTreeMap::new(),
            last_look: now,
            work: BTreeMap::new(),
            side: BTreeMap::new(),
            clients: [(GETTER, None)].into(),
            lines: BTreeMap::new(),
            newcomer: None,
            is_getting: false,
        }
    }

    /// Each with its position.
    pub fn attached(&self) -> impl Iterator<Item = (usize, Plugin)> + use<> {
        let attached = |at: usize| self.stages.get(at).filter(|stage| stage.is_attached).map(|it| (at, it.plugin));
        std::array::from_fn::<_, MOST_STAGES, _>(attached).into_iter().flatten()
    }

    pub fn clients(&self) -> Vec<ClientId> {
        self.clients.keys().copied().collect()
    }

    pub fn is_subscribed(&self, client: ClientId) -> bool {
        self.clients.get(&client).is_some_and(Option::is_some)
    }

    pub fn unsettled(&self) -> Vec<(ClientId, DeliveryTag)> {
        self.work.values().filter_map(|entry| entry.holder).collect()
    }

    pub fn has_dead_letters(&self) -> bool {
        !self.side.is_empty()
    }
}

/// What a step does. [`Self::check`] follows each.
impl Model {
    pub fn publish(&mut self, labels: Labels) {
        let birth = labels.contents[0];
        self.newcomer = Some(Newcomer { entry: Entry::new(labels, birth, self.now), letter: None });
    }

    pub fn send_back(&mut self, id: MessageId, is_replay: bool) {
        self.newcomer = self.side.remove(&id).map(|letter| Newcomer {
            entry: letter.sent_on(letter.labels.clone(), self.now),
            letter: is_replay.then_some(letter),
        });
    }

    pub fn get(&mut self) {
        self.is_getting = true;
    }

    pub fn subscribe(&mut self, client: ClientId, prefetch: u32) {
        self.clients.insert(client, Some(prefetch));
    }

    pub fn unsubscribe(&mut self, client: ClientId) {
        self.clients.insert(client, None);
    }

    pub fn disconnect(&mut self, client: ClientId) {
        self.clients.remove(&client);
        let held = self.unsettled().into_iter().filter(|holder| holder.0 == client);
        held.for_each(|(client, tag)| self.settle(client, tag, Outcome::Requeue));
    }

    /// Keys are restored from the messages, and a whole gives none.
    pub fn upgrade(&mut self, position: usize) {
        if let Plugin::Dedup { .. } = self.stages[position].plugin {
            let wholes = self.work.values_mut().filter(|entry| entry.labels.is_merged());
            wholes.for_each(|whole| whole.marks[position].is_covered = false);
        }
    }

    /// A plugin that has been away is bound by nothing that happened before it came back.
    pub fn toggle(&mut self, position: usize) {
        let stage = &mut self.stages[position];
        stage.is_attached = !stage.is_attached;
        stage.history.iter_mut().for_each(|moment| moment.is_sure = false);
        for entry in self.work.values_mut() {
            let held_until =
                if entry.is_gathered(position, stage.plugin) { Millis::MAX } else { entry.marks[position].held_until };
            entry.marks[position] = Mark { held_until: held_until.min(self.now), ..Mark::default() };
        }
    }

    pub fn restart(&mut self, now: Millis) {
        let downtime = self.now + 1..now;
        (self.now, self.clients) = (now, [(GETTER, None)].into());
        for entry in self.work.values_mut().chain(self.side.values_mut()) {
            // No hold ends while the broker is down.
            let ended = entry.marks.iter_mut().filter(|mark| downtime.contains(&mark.held_until));
            ended.for_each(|mark| mark.held_until = now);
            entry.comes_back();
            entry.is_delivery_forgotten = entry.was_delivered;
            entry.may_vanish |= !entry.must_outlast_crash;
        }
        let moments = self.stages.iter_mut().flat_map(|stage| &mut stage.history);
        moments.for_each(|moment| moment.is_sure &= moment.must_outlast_crash);
    }

    pub fn check(&mut self, seen: &Seen) -> Result<(), Violation> {
        if let Some(newcomer) = self.newcomer.take() {
            self.check_arrival(newcomer, seen)?;
        }
        self.check_batches(seen)?;
        self.check_exits(seen)?;
        self.check_deliveries(seen)?;
        self.check_gatherings()?;
        self.check_nothing_is_stuck()?;
        (self.last_look, self.is_getting) = (self.now, false);
        Ok(())
    }

    fn count(&mut self, plugin: Plugin) {
        *self.kept.entry(plugin.name()).or_default() += 1;
    }

    /// The messages that have this one's key, to this plugin.
    fn with_key_of(&self, labels: &Labels, plugin: Plugin) -> impl Iterator<Item = &Entry> {
        let key = labels.key_for(plugin);
        self.work.values().filter(move |entry| key.is_some() && entry.labels.key_for(plugin) == key)
    }

    /// What a stage has seen of this message's key, oldest first.
    fn history_of(&self, labels: &Labels, position: usize) -> impl DoubleEndedIterator<Item = &Moment> {
        let (stage, key) = (&self.stages[position], labels.key_for(self.stages[position].plugin));
        stage.history.iter().filter(move |moment| Some(moment.key) == key)
    }
}
