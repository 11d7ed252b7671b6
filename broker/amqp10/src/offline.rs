//! The protocol without a socket or a broker, for tests and fuzzing.

use crate::address::Address;
use crate::error::Condition;
use crate::limits::FRAME_MIN;
use crate::management::{self, Operation, Response};
use crate::message::{self, Sections, Spelling, Translator};
use crate::shared::Job;
use crate::state::ConnectionState;
use crate::terminus::Node;
use sluice_connection::Buffers;
use sluice_engine::{Command, Delivery, DeliveryTag, Event, MessageId, SessionId};
use sluice_message::Message;
use std::mem;

const MAX_BODY_BYTES: usize = 1 << 20;

/// The frames with which an open connection answers these reads, whatever they hold. `engine` runs its commands. Each
/// queue and target is taken to exist, and nothing is made or managed.
pub fn converse<'a>(
    reads: impl IntoIterator<Item = &'a [u8]>,
    mut engine: impl FnMut(Vec<Command>) -> Vec<(SessionId, Event)>,
) -> Vec<u8> {
    let (mut state, mut frames) = (ConnectionState::new(String::new(), FRAME_MIN, MAX_BODY_BYTES), Vec::new());
    for bytes in reads {
        state.receive(bytes);
        loop {
            state.shared.job.take().into_iter().for_each(|(channel, job)| pretend(&mut state, channel, job));
            state.send();
            let written = state.shared.output.unwritten().len();
            frames.extend_from_slice(state.shared.output.unwritten());
            state.advance(written);
            let mut commands = mem::take(&mut state.shared.commands);
            commands.extend(Some(state.take_written_weight()).filter(|weight| *weight > 0).map(Command::Written));
            if commands.is_empty() && written == 0 && state.shared.job.is_none() {
                break;
            }
            state.events(engine(commands));
        }
    }
    frames
}

fn pretend(state: &mut ConnectionState, channel: u16, job: Job) {
    match job {
        Job::Attach(link) => {
            let is_there = matches!(&link.node, Node::At(address) if !link.is_receiver || matches!(address, Address::Queue { .. }));
            state.attached(
                channel,
                link,
                if is_there { Ok(()) } else { Err(Condition::NotFound.with("there is no such node")) },
            );
        }
        Job::Manage { link, request } => {
            state.managed(
                channel,
                &link,
                &management::respond(&request, Operation::parse(&request).map(|_| Response::Done)),
            );
        }
    }
}

/// The broker's message for these sections, if they were sent to the queue `q`.
pub fn receive(sections: &[u8]) -> Result<Message, String> {
    let sections = Sections::parse(sections).map_err(|error| error.to_string())?;
    let address = Address::Queue { name: "q".into(), is_made: false };
    Translator::new(MAX_BODY_BYTES).translate(&sections, &address).map_err(|error| error.to_string())
}

/// The sections that a receiver gets of a message.
pub fn deliver(message: &Message, is_jms: bool) -> Vec<u8> {
    let (delivery, mut sections) =
        (Delivery::from_parts(DeliveryTag(1), MessageId(1), false, message.clone(), None), Vec::new());
    if message::encode(&delivery, if is_jms { Spelling::Jms } else { Spelling::Path }, &mut sections) {
        sections.extend_from_slice(message.body());
    }
    sections
}
