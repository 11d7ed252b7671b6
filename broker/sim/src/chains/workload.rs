//! Chooses what happens next to a queue with a chain.

use super::chain::{HEADERS, Plugin};
use super::labels::Labels;
use super::model::{GETTER, Model};
use fastrand::Rng;
use sluice_engine::{ClientId, DeliveryTag, Millis, Outcome};

const MOST_CONSUMERS: usize = 3;

#[derive(Clone, Debug)]
pub enum Action {
    Publish(Labels),
    Get,
    Subscribe {
        prefetch: u32,
    },
    /// The client keeps what it has.
    Unsubscribe(ClientId),
    Disconnect(ClientId),
    Settle(ClientId, DeliveryTag, Outcome),
    /// The oldest dead letter is rejected, and so goes round.
    SendBack,
    /// An operator replays it.
    Replay,
    Wait(Millis),
    /// The same chain.
    Reload,
    /// A reload with a new build of this stage's module.
    Upgrade(usize),
    /// A reload without this stage, or with it again.
    Toggle(usize),
    Checkpoint,
    Crash {
        down_ms: Millis,
    },
}

/// Each seed has a mix of its own.
pub struct Workload {
    random: Rng,
    serial: u64,
    /// How many values each key has.
    values: [i64; HEADERS.len()],
    transient_percent: u8,
    /// Out of 100 actions.
    publishes: u8,
    /// Whether its reloads change the chain.
    edits_chain: bool,
}

impl Workload {
    pub fn new(mut random: Rng) -> Self {
        let values = HEADERS.map(|_| [2, 3, 6][random.usize(..3)]);
        let (transient_percent, publishes) = ([0, 30, 70][random.usize(..3)], random.u8(20..50));
        Self { edits_chain: random.bool(), random, serial: 0, values, transient_percent, publishes }
    }

    pub fn choose(&mut self, model: &Model) -> Action {
        if self.random.u8(..100) < self.publishes {
            return Action::Publish(self.labels(model));
        }
        let (clients, stage) = (model.clients(), self.random.usize(..model.stages.len()));
        let (client, held) = (self.random.choice(clients.clone()), self.random.choice(model.unsettled()));
        let outcome = [Outcome::Ack, Outcome::Requeue, Outcome::Reject, Outcome::Release]
            [[0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3][self.random.usize(..11)]];
        match (self.random.u8(..100), client, held) {
            (0..42, _, Some((client, tag))) => Action::Settle(client, tag, outcome),
            (42..50, ..) => Action::Get,
            (50..56, ..) if clients.len() <= MOST_CONSUMERS => Action::Subscribe { prefetch: self.random.u32(1..5) },
            (56..58, Some(client), _) if model.is_subscribed(client) => Action::Unsubscribe(client),
            (58..62, Some(client), _) if client != GETTER => Action::Disconnect(client),
            (62..67, ..) if model.has_dead_letters() => Action::SendBack,
            (67..69, ..) if model.has_dead_letters() => Action::Replay,
            (69, ..) => Action::Reload,
            (70, ..) if self.edits_chain => Action::Upgrade(stage),
            (71, ..) if self.edits_chain => Action::Toggle(stage),
            (72..80, ..) if let Some(stage) = model.stages.iter().position(|it| !it.is_attached) => {
                Action::Toggle(stage)
            }
            (80, ..) => Action::Checkpoint,
            (81..83, ..) => Action::Crash { down_ms: self.random.u64(..25).pow(2) },
            _ => Action::Wait(self.random.u64(1..15).pow(2)),
        }
    }

    fn labels(&mut self, model: &Model) -> Labels {
        self.serial += 1;
        let random = &mut self.random;
        let keys = self.values.map(|values| (random.u8(..8) > 0).then(|| random.i64(0..values)));
        let has = |name| model.stages.iter().any(|stage| stage.plugin.name() == name);
        let delays = model.attached().any(|(_, plugin)| matches!(plugin, Plugin::Delay { key } if keys[key].is_some()));
        let cancels = delays && random.u8(..8) == 0;
        Labels {
            contents: vec![self.serial],
            keys,
            level: has("priority").then(|| random.u8(..3)),
            delay_ms: (has("delay") && random.bool()).then(|| random.u64(1..600)),
            cancels,
            is_spam: has("filter") && !cancels && random.u8(..5) == 0,
            is_gated: has("gate") && random.bool(),
            is_persistent: random.u8(..100) >= self.transient_percent,
            ..Labels::default()
        }
    }
}
