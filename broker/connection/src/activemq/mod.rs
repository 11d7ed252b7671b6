//! ActiveMQ's destinations and message properties, which mean the same over OpenWire and STOMP.

mod address;
mod schedule;

pub use address::{Address, MAX_MEMBERS, check_send, is_matched_by_wildcards, is_queue_pattern};
pub use schedule::schedule;

use crate::mapping::{DELAY, GROUP_ID};
use sluice_engine::{JmsRequest, Request, SCHEDULED_EXCHANGE, Switch};
use sluice_message::Message;

/// The requests that go ahead of a message, so that its delay and its group are honoured with no config. They have no
/// replies, and most messages need none.
pub fn preparations(message: &Message) -> impl Iterator<Item = Request> + use<> {
    let switch = |header, switch| {
        let is_needed = message.header(header).is_some() && message.exchange().is_empty();
        is_needed.then(|| JmsRequest::SwitchOn { queue: message.routing_key().into(), switch })
    };
    let scheduler = (message.exchange() == SCHEDULED_EXCHANGE).then_some(JmsRequest::ProvideScheduler);
    let requests = [switch(DELAY, Switch::Delay), switch(GROUP_ID, Switch::Groups), scheduler];
    requests.into_iter().flatten().map(|request| Request::Jms(request.into()))
}
