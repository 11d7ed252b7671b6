//! The engine's events that wait for room in the output.

use crate::output::Output;
use crate::state::ConnectionState;
use sluice_engine::{Event, Reply, SessionId};
use std::{collections::VecDeque, mem};

/// How far ahead of the encoder messages are fetched into the cache.
const PREFETCH_EVENTS: usize = 3;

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

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Encodes events until the output is full.
    pub fn encode(&mut self, state: &mut ConnectionState) {
        self.encode_until(state, Output::is_full);
    }

    /// Encodes every event, before a close.
    pub fn encode_all(&mut self, state: &mut ConnectionState) {
        self.encode_until(state, |_| false);
    }

    /// The weight of the deliveries that were encoded since the last call.
    pub fn take_weight(&mut self) -> usize {
        mem::take(&mut self.weight)
    }

    /// The events are dropped together at the end: letting go of a message waits for all the writes before it.
    fn encode_until(&mut self, state: &mut ConnectionState, is_enough: fn(&Output) -> bool) {
        let mut done = 0;
        while !is_enough(&state.shared.output)
            && let Some(&(session, ref event)) = self.events.get(done)
        {
            if let Some((_, Event::Delivered(_, later))) = self.events.get(done + PREFETCH_EVENTS) {
                later.prefetch();
            }
            done += 1;
            match event {
                Event::Delivered(_, delivery) => self.weight += delivery.weight(),
                Event::Reply(Reply::Got(Some(delivery), _)) => self.weight += delivery.weight(),
                // A run of confirms becomes one `basic.ack`.
                &Event::Confirmed(mut count) => {
                    while let Some((next, Event::Confirmed(more))) = self.events.get(done)
                        && *next == session
                    {
                        (count, done) = (count + more, done + 1);
                    }
                    state.event(session, &Event::Confirmed(count));
                    continue;
                }
                _ => {}
            }
            state.event(session, event);
        }
        self.bytes -= self.events.range(..done).map(|(_, event)| bytes(event)).sum::<usize>();
        if done == self.events.len() {
            self.events = VecDeque::new();
        } else {
            self.events.drain(..done);
        }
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
