//! Streams: where a reader starts, and the offsets of groups. A message's offset is its id less 1.

use crate::Engine;
use crate::client::{ConsumerId, Reading, Standing, Unacked};
use crate::node::{Item, NEVER, Node, NodeId, ShelfId, parse_interval};
use crate::structures::IdSet;
use bytes::Bytes;
use sluice_abi::Settlement;
use sluice_message::{MAX_NAME_BYTES, Table, Value};

/// Groups of one stream.
const MAX_GROUPS: usize = 10_000;

impl Node {
    /// Each group, with the offset that it reads next.
    pub fn group_offsets(&self) -> impl Iterator<Item = (String, u64)> {
        let groups = self.groups.scan(&[], std::ops::Bound::Unbounded, 0);
        groups.map(|(name, item)| (String::from_utf8_lossy(name).into_owned(), offset_in(item)))
    }

    fn group_offset(&self, group: &str) -> Option<u64> {
        self.groups.get(group.as_bytes(), 0).map(offset_in)
    }
}

fn offset_in(item: &Item) -> u64 {
    u64::from_le_bytes(item.value[..].try_into().unwrap_or_default())
}

impl Engine {
    /// An error is an argument's name and what is wrong with it.
    pub(crate) fn stream_reading(
        &self,
        node: NodeId,
        arguments: &Table,
    ) -> Result<Reading, (&'static str, &'static str)> {
        let stream = &self.nodes[node];
        let end = stream.marks.next_id;
        let since = |time| stream.messages.first_arrived_since(time).unwrap_or(end);
        let next = match arguments.get("x-stream-offset") {
            None => Some(end),
            Some(Value::Timestamp(seconds)) => Some(since(self.clock.at_wall(seconds.saturating_mul(1_000)))),
            Some(value) => match (value.as_str(), value.as_i64()) {
                (Some("first"), _) => Some(1),
                (Some("last"), _) => Some((end - 1).max(1)),
                (Some("next"), _) => Some(end),
                (Some(text), _) => parse_interval(text).map(|span| since(self.now.saturating_sub(span))),
                (_, offset) => offset.and_then(|offset| u64::try_from(offset).ok()).map(|offset| (offset + 1).min(end)),
            },
        };
        let next =
            next.ok_or(("x-stream-offset", "expected first, last, next, an offset, a timestamp or a span such as 1h"))?;
        let name =
            |group: &Value| group.as_str().filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len())).map(String::from);
        let group =
            arguments.get("x-stream-group").map(|group| name(group).ok_or(("x-stream-group", "expected a name")));
        let group = group.transpose()?;
        if group.as_ref().is_some_and(|group| stream.group_offset(group).is_none()) && stream.groups.len() >= MAX_GROUPS
        {
            return Err(("x-stream-group", "the stream has as many groups as it may have"));
        }
        Ok(Reading::Stream { next, group, unacked: IdSet::default() })
    }

    /// Puts a member that becomes active where its group left off. The first member says where a new group starts.
    pub(crate) fn resume_group(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        let Reading::Stream { next, group: Some(group), .. } = &mut consumer.reading else { return };
        match self.nodes[consumer.node].group_offset(group) {
            Some(offset) => *next = offset + 1,
            None => self.at_once(|engine| engine.store_offset(id, 0)),
        }
    }

    pub(super) fn note_stream_delivery(&mut self, id: ConsumerId, message: u64) {
        let consumer = &mut self.consumers[id];
        let Reading::Stream { group: Some(_), unacked, .. } = &mut consumer.reading else { return };
        if consumer.auto_ack {
            self.at_once(|engine| engine.store_offset(id, message + 1));
        } else {
            unacked.insert(message);
        }
    }

    /// An ack or a reject moves a group on. After a requeue it reads again from that message.
    pub(super) fn settle_in_stream(&mut self, delivery: &Unacked, settlement: Settlement) {
        let Some(id) = delivery.consumer else { return };
        let consumer = &mut self.consumers[id];
        let Reading::Stream { next, group: Some(_), .. } = &mut consumer.reading else { return };
        match settlement {
            Settlement::Ack | Settlement::Reject => {
                self.mark_acknowledged(id, delivery.id);
                self.store_offset(id, 0);
            }
            Settlement::Requeue if consumer.standing != Standing::Ended => {
                *next = delivery.id.min(*next);
                self.op.follow_ups.push_back(super::FollowUp::Reoffer(delivery.node));
            }
            Settlement::Requeue | Settlement::Lost => {}
        }
    }

    /// Moves a group's offset up to the first message that this member has not acknowledged.
    fn store_offset(&mut self, id: ConsumerId, at_least: u64) {
        let consumer = &self.consumers[id];
        let Reading::Stream { next, group: Some(group), unacked } = &consumer.reading else { return };
        let offset = unacked.first().unwrap_or(*next).min(*next).max(at_least) - 1;
        if self.nodes[consumer.node].group_offset(group).is_none_or(|stored| stored < offset) {
            let item = Item { value: Bytes::copy_from_slice(&offset.to_le_bytes()), expires: NEVER };
            self.put_item(consumer.node, ShelfId::Groups, &group.clone().into_bytes(), Some(item));
        }
    }
}
