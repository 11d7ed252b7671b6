//! The few changes from which every operation is made, each with its record and its way back.

use crate::client::ConsumerId;
use crate::node::{Entry, Item, NEVER, NodeId, ShelfId, State};
use crate::plugin::{Digest, Held, Scope, Window};
use crate::{ContentId, Engine};
use bytes::Bytes;
use sluice_abi::Until;
use sluice_message::Message;

/// How many ids one record reserves.
const RESERVED_IDS: u64 = 1 << 14;

#[derive(Clone, Copy)]
pub(super) enum Undo {
    Entry(NodeId, u64, Option<Entry>),
    Added(NodeId, u64),
    State(NodeId, u64, State),
    Bound(NodeId, u16, u64, Option<Digest>),
    Window(NodeId, u16, u64, Option<(Digest, Window)>),
    /// The key and the item are the last of `old_items`, so that this list has nothing to drop.
    Item(NodeId, ShelfId),
    /// The next id, and the reservation.
    Ids(NodeId, u64, u64),
    Reference(ContentId),
    Acknowledged(ConsumerId, u64),
    Placing,
}

impl Engine {
    pub(super) fn undo(&mut self, undo: Undo) {
        match undo {
            Undo::Entry(node, id, old) => _ = self.nodes[node].messages.put(id, old),
            Undo::Added(node, id) => _ = self.nodes[node].messages.put(id, None),
            Undo::State(node, id, old) => _ = self.nodes[node].messages.set_state(id, old),
            Undo::Bound(node, scope, number, old) => _ = self.nodes[node].scope_mut(scope).keys.put_bound(number, old),
            Undo::Window(node, scope, stamp, old) => _ = self.nodes[node].scope_mut(scope).keys.windows.put(stamp, old),
            Undo::Item(node, shelf) => {
                if let Some((key, old)) = self.op.old_items.pop() {
                    self.nodes[node].shelf_mut(shelf).put(key, old);
                }
            }
            Undo::Ids(node, next_id, reserved) => {
                let marks = &mut self.nodes[node].marks;
                (marks.next_id, marks.reserved) = (next_id, reserved);
            }
            Undo::Placing => self.traces.placings.pop(),
            Undo::Reference(content) => self.contents.release(content),
            Undo::Acknowledged(consumer, id) => {
                if let Some(unacked) = self.consumers[consumer].reading.unacked() {
                    unacked.insert(id);
                }
            }
        }
    }

    /// Takes the node's next message id, for a message that will or will not be stored.
    #[inline]
    pub(crate) fn take_id(&mut self, id: NodeId, stored: bool) -> u64 {
        let node = &mut self.nodes[id];
        self.op.undo.push(Undo::Ids(id, node.marks.next_id, node.marks.reserved));
        let taken = node.marks.next_id;
        node.marks.next_id += 1;
        if !stored && taken >= node.marks.reserved {
            self.reserve_ids(id, taken + RESERVED_IDS);
        }
        taken
    }

    /// The vhost reserves for the queues that are not in the log, and for many of them at once.
    #[cold]
    fn reserve_ids(&mut self, id: NodeId, below: u64) {
        let node = &mut self.nodes[id];
        node.marks.reserved = below;
        self.journal.marks(node);
        let (needs_vhost, root) = (!node.stored && node.as_queue().is_some(), &mut self.nodes[self.root]);
        if needs_vhost && root.marks.reserved < below {
            self.op.undo.push(Undo::Ids(self.root, root.marks.next_id, root.marks.reserved));
            root.marks.reserved = below + RESERVED_IDS;
            self.journal.marks(root);
        }
    }

    /// A reference to a new content, or one more to the content that was made for this message before.
    #[inline]
    pub(crate) fn refer_to(&mut self, made: &mut Option<ContentId>, message: &Message, durable: bool) -> ContentId {
        let content = match *made {
            Some(content) => {
                self.contents.retain(content);
                content
            }
            None => *made.insert(self.contents.add(message.clone(), durable)),
        };
        self.op.undo.push(Undo::Reference(content));
        content
    }

    /// Adds a message, and records it with the keys that it has.
    #[inline(always)]
    pub(crate) fn add_entry(&mut self, id: NodeId, message: u64, entry: &Entry) {
        let node = &mut self.nodes[id];
        node.messages.add(message, entry);
        self.op.undo.push(Undo::Added(id, message));
        self.journal.entry(node, message, entry);
        if entry.state == State::Held { self.touch(id) } else { self.stir(id) }
    }

    /// Changes a message, and records it with the keys that it now has.
    pub(crate) fn save_entry(&mut self, node: NodeId, id: u64, entry: Entry) {
        let old = self.nodes[node].messages.put(id, Some(entry));
        self.op.undo.push(Undo::Entry(node, id, old));
        if entry.state != State::Unacked {
            self.touch(node);
        }
        self.journal.entry(&self.nodes[node], id, &entry);
    }

    /// Notes that a receiver has a message. That is in memory alone.
    #[inline]
    pub(crate) fn mark_unacked(&mut self, node: NodeId, id: u64) {
        if let Some(old) = self.nodes[node].messages.set_state(id, State::Unacked) {
            self.op.undo.push(Undo::State(node, id, old));
        }
    }

    /// Takes a message out of memory. The caller records that.
    #[inline(always)]
    pub(crate) fn take_entry(&mut self, node: NodeId, id: u64) -> Option<Entry> {
        let old = self.nodes[node].messages.remove(id)?;
        self.op.undo.push(Undo::Entry(node, id, Some(old)));
        Some(old)
    }

    /// Records a message again, after its keys have changed.
    pub(crate) fn record_keys(&mut self, node: NodeId, id: u64) {
        let node = &self.nodes[node];
        if let Some(entry) = node.messages.get(id) {
            self.journal.entry(node, id, &entry);
        }
    }

    /// Gives a message one more key. The message's record holds it.
    #[inline(always)]
    pub(crate) fn bind_key(&mut self, node: NodeId, scope: u16, id: u64, until: Until, digest: Digest) {
        let keys = &mut self.nodes[node].scope_mut(scope).keys;
        let number = keys.next_number(id, until);
        self.op.undo.push(Undo::Bound(node, scope, number, keys.put_bound(number, Some(digest))));
    }

    pub(crate) fn put_window(&mut self, id: NodeId, scope: u16, stamp: u64, new: Option<(Digest, Window)>) {
        let node = &mut self.nodes[id];
        let old = node.scope_mut(scope).keys.windows.put(stamp, new);
        match (new, old) {
            (Some((digest, window)), _) => self.journal.window(node, scope, stamp, digest, window),
            (None, Some((digest, window))) if window.is_stored() => self.journal.window_freed(node, scope, digest),
            _ => {}
        }
        self.op.undo.push(Undo::Window(id, scope, stamp, old));
        self.touch(id);
    }

    /// Frees a key before its time.
    pub(crate) fn free_key(&mut self, node: NodeId, scope: u16, held: Held) {
        match held {
            Held::Bound(number) => {
                let old = self.nodes[node].scope_mut(scope).keys.put_bound(number, None);
                self.op.undo.push(Undo::Bound(node, scope, number, old));
                self.record_keys(node, held.holder());
            }
            Held::Window(stamp, _) => self.put_window(node, scope, stamp, None),
        }
    }

    /// Frees all of a message's keys.
    #[inline]
    pub(crate) fn free_keys_of(&mut self, node: NodeId, id: u64) {
        for (scope, index) in self.nodes[node].scopes.iter_mut().zip(0..) {
            let Some(Scope { keys, .. }) = scope else { continue };
            while keys.any_bound()
                && let Some(number) = keys.first_of(id, 0)
            {
                self.op.undo.push(Undo::Bound(node, index, number, keys.put_bound(number, None)));
            }
        }
    }

    /// Frees those of a message's keys that last until it is delivered. False if there were none.
    #[inline]
    pub(crate) fn free_delivered_keys_of(&mut self, node: NodeId, id: u64) -> bool {
        let mut any = false;
        for (scope, index) in self.nodes[node].scopes.iter_mut().zip(0..) {
            let Some(Scope { keys, .. }) = scope.as_mut().filter(|it| it.keys.any_until_delivered()) else { continue };
            let mut next = keys.first_of(id, 0);
            while let Some(number) = next {
                if Held::Bound(number).until() == Until::Delivered {
                    self.op.undo.push(Undo::Bound(node, index, number, keys.put_bound(number, None)));
                    any = true;
                }
                next = keys.first_of(id, number + 1);
            }
        }
        any
    }

    /// Notes that a member of a stream's group is done with a message.
    pub(crate) fn mark_acknowledged(&mut self, consumer: ConsumerId, id: u64) {
        self.consumers[consumer].reading.unacked().into_iter().for_each(|unacked| unacked.remove(id));
        self.op.undo.push(Undo::Acknowledged(consumer, id));
    }

    /// Notes that the trace has one more placing.
    #[inline]
    pub(crate) fn note_placing(&mut self) {
        self.op.undo.push(Undo::Placing);
    }

    pub(crate) fn put_item(&mut self, id: NodeId, shelf: ShelfId, key: &[u8], new: Option<Item>) {
        let node = &mut self.nodes[id];
        if new.is_none() && !node.shelf(shelf).contains(key) {
            return;
        }
        self.journal.item(node, shelf, key, new.as_ref());
        let (key, expires) = (Bytes::copy_from_slice(key), new.as_ref().is_some_and(|item| item.expires != NEVER));
        let old = node.shelf_mut(shelf).put(key.clone(), new);
        self.op.undo.push(Undo::Item(id, shelf));
        self.op.old_items.push((key, old));
        if expires {
            self.touch(id);
        }
    }
}
