//! The engine's events that wait for room in the output.

use crate::conversation::Conversation;
use sluice_engine::{Event, Reply, SessionId};
use std::{collections::VecDeque, mem};

/// How far ahead of the encoder messages are fetched into the cache.
const PREFETCH_EVENTS: usize = 2;

#[derive(Default)]
pub struct Backlog {
    events: VecDeque<(SessionId, Event)>,
    /// The memory behind the events that are not deliveries. The engine bounds those itself.
    bytes: usize,
    /// The weight of the deliveries in the output.
    weight: usize,
}

impl Backlog {
    pub fn add(&mut self, events: Vec<(SessionId, Event)>) {
        self.bytes += events.iter().map(|(_, event)| bytes(event)).sum::<usize>();
        if self.events.is_empty() {
            self.events = events.into();
        } else {
            self.events.extend(events);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Encodes events until the output is full.
    pub fn encode(&mut self, conversation: &mut Conversation) {
        while !conversation.shared.output.is_full()
            && let Some((session, event)) = self.next()
        {
            conversation.event(session, event);
        }
    }

    /// Encodes every event, before a close.
    pub fn encode_all(&mut self, conversation: &mut Conversation) {
        while let Some((session, event)) = self.next() {
            conversation.event(session, event);
        }
    }

    /// The weight of the deliveries that were encoded since the last call.
    pub fn take_weight(&mut self) -> usize {
        mem::take(&mut self.weight)
    }

    /// A run of confirms comes as one, and so becomes one `basic.ack`.
    #[inline]
    fn next(&mut self) -> Option<(SessionId, Event)> {
        let (session, mut event) = self.pop()?;
        match &mut event {
            Event::Delivered(_, delivery) => self.weight += delivery.weight(),
            Event::Reply(Reply::Got(Some(delivery), _)) => self.weight += delivery.weight(),
            Event::Confirmed(count) => {
                while let Some((next, Event::Confirmed(more))) = self.events.front()
                    && *next == session
                {
                    *count += more;
                    self.pop();
                }
            }
            _ => {}
        }
        Some((session, event))
    }

    #[inline]
    fn pop(&mut self) -> Option<(SessionId, Event)> {
        let first = self.events.pop_front()?;
        self.bytes -= bytes(&first.1);
        match self.events.get(PREFETCH_EVENTS) {
            Some((_, Event::Delivered(_, later))) => later.prefetch(),
            None if self.events.is_empty() => self.events = VecDeque::new(),
            _ => {}
        }
        Some(first)
    }
}

#[inline]
fn bytes(event: &Event) -> usize {
    match event {
        Event::Delivered(..) => 0,
        Event::Returned(message) => size_of::<Event>() + message.size(),
        _ => size_of::<Event>(),
    }
}
