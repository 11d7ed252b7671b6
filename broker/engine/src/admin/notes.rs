//! Notes: what a protocol keeps in the same commit as its messages.

use crate::client::Right;
use crate::flow::{Origin, Parcel};
use crate::limits::{MAX_NOTE_BYTES, MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use crate::node::{Item, NEVER, NodeId, Shelf, ShelfId};
use crate::staging::Staged;
use crate::{ClientId, Engine, Error, ErrorKind, Kept, Millis, Note, NoteQuery, Reply, snapshot};
use bytes::Bytes;
use sluice_message::Message;
use std::ops::Bound;

/// The items with this prefix that follow `after`, as far as a page goes.
pub(super) fn page<'a>(
    shelf: &'a Shelf,
    prefix: &[u8],
    after: Option<&[u8]>,
    limit: usize,
    now: Millis,
) -> impl Iterator<Item = (&'a Bytes, &'a Item)> {
    let items =
        shelf.scan(prefix, after.map_or(Bound::Unbounded, Bound::Excluded), now).take(limit.min(MAX_PAGE_ITEMS));
    items.scan(0, |bytes, (key, item)| {
        let before = std::mem::replace(bytes, *bytes + key.len() + item.value.len());
        (before < MAX_PAGE_BYTES).then_some((key, item))
    })
}

impl Engine {
    fn keeper(&mut self, client: ClientId, queue: Option<&str>) -> Result<NodeId, Error> {
        queue.map_or(Ok(self.root), |queue| self.queue_for(client, Right::Read, queue))
    }

    pub(crate) fn write_note(&mut self, client: ClientId, note: &Note, message: Option<&Message>) -> Result<(), Error> {
        let node = self.keeper(client, note.queue.as_deref())?;
        let item = note.value.as_ref().map(|value| {
            let mut value = value.to_vec();
            message.into_iter().for_each(|message| snapshot::encode(message, &mut value));
            Item { value: value.into(), expires: note.ttl_ms.map_or(NEVER, |span| self.now.saturating_add(span)) }
        });
        if item.as_ref().is_some_and(|item| self.nodes[node].notes.bytes_with(&note.key, &item.value) > MAX_NOTE_BYTES)
        {
            let text = format!("retained messages and sessions may take at most {MAX_NOTE_BYTES} bytes");
            return Err(ErrorKind::ResourceError.with(text));
        }
        // Even a note that changes nothing vouches for an earlier one, which may not be on disk yet.
        self.op.relies_on_log = true;
        self.put_item(node, ShelfId::Notes, &note.key, item);
        Ok(())
    }

    pub(crate) fn read_notes(&mut self, client: ClientId, query: &NoteQuery) -> Result<Reply, Error> {
        let node = self.keeper(client, query.queue.as_deref())?;
        let notes = page(&self.nodes[node].notes, &query.prefix, query.after.as_deref(), query.limit, self.now);
        Ok(Reply::Notes(notes.map(|(key, item)| (key.clone(), item.value.clone())).collect()))
    }

    pub(crate) fn enqueue_kept(&mut self, client: ClientId, kept: &Kept) -> Staged {
        let node = self.queue_for(client, Right::Read, &kept.queue)?;
        self.atomically(|engine| {
            for key in &kept.notes {
                let note = engine.nodes[engine.root].notes.get(key, engine.now);
                let Some(mut message) = note.and_then(|note| snapshot::decode(&note.value)) else { continue };
                for (name, value) in kept.headers.iter() {
                    message
                        .set_header(name, Some(value))
                        .map_err(|error| ErrorKind::PreconditionFailed.with(error.to_string()))?;
                }
                engine.op.budget.next_message();
                engine.enqueue(node, &mut Parcel::owning(message), Origin { attended: true, ..Origin::default() })?;
                engine.follow_up()?;
            }
            Ok(())
        })
    }
}
