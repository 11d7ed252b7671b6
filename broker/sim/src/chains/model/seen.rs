//! What the model is shown after each step: what clients received, and an operator's listing of both queues.

use crate::chains::labels::Labels;
use sluice_engine::{ClientId, DeliveryTag, MessageId, MessageState};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub id: MessageId,
    pub state: MessageState,
    pub priority: u8,
    pub labels: Labels,
}

pub struct Received {
    pub client: ClientId,
    pub tag: DeliveryTag,
    pub id: MessageId,
    pub labels: Labels,
}

#[derive(Default)]
pub struct Seen {
    pub work: Vec<Listed>,
    pub side: Vec<Listed>,
    /// In order for each client.
    pub received: Vec<Received>,
    /// Some work had to wait for the disk, and other work may have overtaken it.
    pub read_disk: bool,
}

impl Seen {
    /// The message of the work queue whose body has what this one's had.
    pub fn heir_of(&self, labels: &Labels) -> Option<&Listed> {
        self.work.iter().find(|listed| listed.labels.contents.contains(&labels.contents[0]))
    }

    pub fn dead_letter_of(&self, labels: &Labels) -> Option<&Listed> {
        self.side.iter().find(|listed| listed.labels.contents.contains(&labels.contents[0]))
    }

    /// Lines for a trace.
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, old, new) in [("work", &before.work, &self.work), ("side", &before.side, &self.side)] {
            let gone = old.iter().filter(|old| new.iter().all(|new| new.id != old.id));
            lines.extend(gone.map(|old| format!("{name} loses #{} {:?}", old.id, old.labels.contents)));
            lines.extend(new.iter().filter(|new| !old.contains(new)).map(|new| format!("{name} has {new}")));
        }
        lines.extend(self.received.iter().map(|it| format!("{:?} gets #{} as {:?}", it.client, it.id, it.tag)));
        lines
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{} {}, {:?}", self.id, self.labels, self.state)
    }
}
