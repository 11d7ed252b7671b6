//! Notes: what a protocol keeps in the same commit as its messages.

use super::dispatcher::Dispatcher;
use super::origin::{Envelope, Origin};
use crate::api::{ClientId, EnqueueRetained, Error, ErrorKind, Note, NoteQuery, Reply};
use crate::collections::{Item, ShortBytes};
use crate::limits::MAX_NOTE_BYTES;
use crate::model::{DestinationId, MapId, NEVER};
use crate::op::{Lobbies, OpResult};
use crate::session::Right;
use crate::snapshot;
use sluice_message::Message;

impl Dispatcher<'_> {
    fn note_owner(&mut self, client: ClientId, queue: Option<&str>) -> Result<DestinationId, Error> {
        let topology = &*self.router.topology;
        queue.map_or(Ok(topology.root()), |queue| self.sessions.queue_for(topology, client, Right::Read, queue))
    }

    pub(super) fn write_note(&mut self, client: ClientId, note: &Note, message: Option<&Message>) -> Result<(), Error> {
        let owner = self.note_owner(client, note.queue.as_deref())?;
        let mut here = self.router.at(owner);
        let item = note.value.as_ref().map(|value| {
            let mut value = value.to_vec();
            message.into_iter().for_each(|message| snapshot::encode(message, &mut value));
            Item::new(&value, note.ttl_ms.map_or(NEVER, |span| here.op.now().saturating_add(span)))
        });
        if item.as_ref().is_some_and(|item| here.queue.notes().bytes_with(&note.key, &item.value) > MAX_NOTE_BYTES) {
            let text = format!("retained messages and sessions may take at most {MAX_NOTE_BYTES} bytes");
            return Err(ErrorKind::ResourceError.with(text));
        }
        // Even a note that changes nothing vouches for an earlier one, which may not be on disk yet.
        here.op.rely_on_log();
        here.put_item(MapId::Notes, ShortBytes::new(&note.key), item);
        Ok(())
    }

    pub fn read_notes(&mut self, client: ClientId, query: &NoteQuery) -> Result<Reply, Error> {
        let (owner, now) = (self.note_owner(client, query.queue.as_deref())?, self.router.op.now());
        let notes = self.router.queues[owner].notes().page(&query.prefix, query.after.as_deref(), query.limit, now);
        Ok(Reply::Notes(notes.map(|(key, item)| (key.to_bytes(), item.value.to_bytes())).collect()))
    }

    pub fn enqueue_retained(&mut self, client: ClientId, request: &EnqueueRetained) -> OpResult {
        let queue = self.sessions.queue_for(self.router.topology, client, Right::Read, &request.queue)?;
        self.router.atomically(|router| {
            router.op.allow_lobbies(Lobbies::OfQueues);
            for key in &request.notes {
                let note = router.queues[router.topology.root()].notes().get(key, router.op.now());
                let Some(mut message) = note.and_then(|note| snapshot::decode(&note.value)) else { continue };
                for (name, value) in request.headers.iter() {
                    message
                        .set_header(name, Some(value))
                        .map_err(|error| ErrorKind::PreconditionFailed.with(error.to_string()))?;
                }
                router.op.budget.next_message();
                router.enqueue(
                    queue,
                    &mut Envelope::owning(message),
                    Origin { attended: true, ..Origin::default() },
                )?;
                router.run_follow_ups()?;
            }
            Ok(())
        })
    }
}
