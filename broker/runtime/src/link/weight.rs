//! Roughly how much memory commands and events hold while they wait.

use sluice_engine::{Command, Event, Reply, Request, Step, XaRequest};

const OVERHEAD_BYTES: usize = 128;
/// Declarations and the like have names and arguments, which are not worth measuring one by one.
const BOXED_BYTES: usize = 1024;

#[inline]
pub fn weigh(command: &Command) -> usize {
    let Command::Session(_, request) = command else { return OVERHEAD_BYTES };
    OVERHEAD_BYTES
        + match request {
            Request::Publish(publish) => publish.message.size(),
            Request::Settle(_) | Request::Credit(_) => 0,
            Request::AckEach(tags) => OVERHEAD_BYTES * usize::from(tags.count.saturating_sub(1)),
            Request::AddStep(_, step) => match &**step {
                Step::Publish(publish) => publish.message.size(),
                Step::Settle(_) => 0,
                Step::Note(note) => note.key.len() + note.value.as_ref().map_or(0, |value| value.len()),
            },
            Request::Annotate(annotate) => size_of_val(&annotate.tags[..]) + annotate.headers.to_bytes().len(),
            Request::Xa(request) => match &**request {
                XaRequest::AddStep(_, Step::Publish(publish)) => OVERHEAD_BYTES + publish.message.size(),
                XaRequest::AddStep(..) => OVERHEAD_BYTES,
                _ => BOXED_BYTES,
            },
            _ => BOXED_BYTES,
        }
}

/// Deliveries weigh nothing here: the engine's own window bounds them.
#[inline]
pub(super) fn weigh_event(event: &Event) -> usize {
    match event {
        Event::Delivered(..) => 0,
        Event::Returned(message) => OVERHEAD_BYTES + message.size(),
        Event::Reply(Reply::Got(Some(delivery), _)) => delivery.weight(),
        _ => OVERHEAD_BYTES,
    }
}

/// Whether an alarm holds this command back.
#[inline]
pub(crate) fn is_publish(command: &Command) -> bool {
    match command {
        Command::Session(_, Request::Publish(_)) => true,
        Command::Session(_, Request::AddStep(_, step)) => matches!(**step, Step::Publish(_)),
        Command::Session(_, Request::Xa(request)) => matches!(**request, XaRequest::AddStep(_, Step::Publish(_))),
        _ => false,
    }
}
