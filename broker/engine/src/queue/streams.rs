//! A stream's offsets. A message's offset is its id less 1.

use super::state::Queue;
use crate::api::MessageId;
use crate::collections::{Item, NEVER};
use crate::op::Clock;
use crate::rabbitmq::StreamStart;

/// Groups of one stream.
const MAX_GROUPS: usize = 10_000;

fn offset_in(item: &Item) -> u64 {
    u64::from_le_bytes(item.value[..].try_into().unwrap_or_default())
}

impl Queue {
    /// Each group, with the offset that it reads next.
    pub fn group_offsets(&self) -> impl Iterator<Item = (String, u64)> {
        let groups = self.groups().scan(&[], std::ops::Bound::Unbounded, 0);
        groups.map(|(name, item)| (String::from_utf8_lossy(name).into_owned(), offset_in(item)))
    }

    /// The message that a group reads next.
    pub fn next_of_group(&self, group: &str) -> Option<MessageId> {
        self.groups().get(group.as_bytes(), 0).map(|item| MessageId(offset_in(item)).next())
    }

    /// What to store for a group that reads this message next.
    pub fn group_item(next: MessageId) -> Item {
        Item::new(&(next.0 - 1).to_le_bytes(), NEVER)
    }

    pub fn has_room_for_group(&self, group: &str) -> bool {
        self.next_of_group(group).is_some() || self.groups().len() < MAX_GROUPS
    }

    /// The message that a new reader begins with.
    pub fn seek(&self, start: StreamStart, clock: &Clock) -> MessageId {
        let end = self.ids().next;
        let since = |time| self.index().first_arrived_since(time).unwrap_or(end);
        match start {
            StreamStart::First => MessageId::FIRST,
            StreamStart::Last => MessageId(end.0 - 1).max(MessageId::FIRST),
            StreamStart::Next => end,
            StreamStart::Offset(offset) => MessageId(offset).next().min(end),
            StreamStart::Since(wall) => since(clock.at_wall(wall)),
            StreamStart::Ago(span) => since(clock.now().saturating_sub(span)),
        }
    }
}
