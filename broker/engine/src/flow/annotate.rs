//! Headers that a receiver adds to what it is about to requeue or reject.

use super::dispatcher::Dispatcher;
use crate::api::{Annotate, MessageId};
use crate::interceptor::DestinationMut;
use crate::limits::MAX_HEAD_BYTES;
use crate::model::{QueuedMessage, SessionKey, State, Unacked};
use crate::op::OpResult;
use sluice_abi::Level;
use sluice_message::Table;

impl Dispatcher<'_> {
    /// Each delivery is an operation of its own, so the request may come back partly done.
    pub fn annotate(&mut self, key: SessionKey, Annotate { tags, headers }: &mut Annotate) -> OpResult {
        let slice = self.router.op.budget.slice();
        while let Some(&tag) = tags.last() {
            self.router.op.budget.check(slice)?;
            if let Ok(&Unacked { queue, id, .. }) = self.sessions[key].unacked_with(tag)
                && self.router.topology.get(queue).is_some_and(|queue| !queue.is_stream())
            {
                self.router.atomically(|router| set_headers(&mut router.at(queue), id, headers))?;
            }
            tags.pop();
        }
        Ok(())
    }
}

/// The queue gets a copy of its own, which keeps the message's place and keys.
fn set_headers(here: &mut DestinationMut<'_>, id: MessageId, headers: &Table) -> OpResult {
    let Some(queued) = here.index().get(id).filter(|it| it.state == State::Unacked) else { return Ok(()) };
    let Some(mut message) = here.read(id, &queued)? else { return Ok(()) };
    let is_valid = headers.iter().all(|(name, value)| message.set_header(name, Some(value)).is_ok());
    if !is_valid || message.head().len() > MAX_HEAD_BYTES {
        let text = format!("a receiver's annotations were left out: the properties may take {MAX_HEAD_BYTES} bytes");
        here.op.log(Level::Warn, &here.declared.name, None, text);
        return Ok(());
    }
    here.op.release_content(queued.content);
    let content = here.contents.refer_to(here.op, &mut None, &message, queued.stored);
    here.save(id, QueuedMessage { content, ..queued });
    here.queue.await_sync(&here.op.records, id);
    Ok(())
}
