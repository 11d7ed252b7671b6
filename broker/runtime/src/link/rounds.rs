//! The leader's account of a client that can reconnect: how many of its commands have run, and what it may not have heard.
//!
//! Both go into the batch that holds those commands' changes. So the next leader can tell the link exactly which
//! commands to send again, and has the answers to the others.

use super::weight::weigh_event;
use bytes::Bytes;
use sluice_engine::{ClientId, Command, Engine, Event, Mark, Round, SessionId};
use std::{collections::VecDeque, mem};

type Events = Vec<(SessionId, Event)>;

/// A link that has missed more answers than this cannot go on.
const MAX_UNHEARD_BYTES: usize = 1 << 20;

/// What the log keeps for a client.
#[derive(Debug, Default)]
pub struct Answers {
    pub last: Round,
    /// Those of the rounds up to `last`, each without its mark and its deliveries.
    pub rounds: Vec<Events>,
}

/// How [`Answers`] are stored.
#[derive(Clone, Copy)]
pub struct AnswerCodec {
    pub encode: fn(&Answers) -> Bytes,
    pub decode: fn(&[u8]) -> Option<Answers>,
}

impl Answers {
    /// Where a link that has come so far goes on from, and the events that bring it there. `None` if some are gone.
    pub(crate) fn after(mut self, heard: Round) -> Option<(Round, Events)> {
        // A round that stored nothing is not in the log, so the link may be ahead.
        let missed = usize::try_from(self.last.number.saturating_sub(heard.number)).ok()?;
        let (start, first) = (if missed == 0 { heard } else { self.last }, self.rounds.len().checked_sub(missed)?);
        Some((start, [mark(start)].into_iter().chain(self.rounds.drain(first..).flatten()).collect()))
    }
}

fn mark(round: Round) -> (SessionId, Event) {
    (SessionId(0), Event::Mark(Mark::Round(round)))
}

pub(crate) struct Rounds {
    codec: AnswerCodec,
    takes_over: bool,
    /// The round that admits a client is none of its link's.
    is_admitted: bool,
    has_begun: bool,
    last: Round,
    commands: u64,
    /// The client is on the list of those that need a round.
    is_listed: bool,
    /// The latest rounds, with their weights.
    unheard: VecDeque<(Events, usize)>,
    unheard_bytes: usize,
}

impl Rounds {
    pub(crate) fn new(codec: AnswerCodec, start: Round, takes_over: bool) -> Box<Self> {
        let (last, commands, unheard) = (start, start.commands, VecDeque::new());
        Self {
            codec,
            takes_over,
            is_admitted: false,
            has_begun: false,
            last,
            commands,
            is_listed: false,
            unheard,
            unheard_bytes: 0,
        }
        .into()
    }

    /// The command has run.
    #[inline]
    pub(crate) fn count(&mut self, engine: &mut Engine, client: ClientId, command: &Command) {
        match command {
            Command::Connect(_) => engine.enroll(client, self.takes_over),
            Command::Reconnect(_) | Command::Reopen(_) => {}
            _ => self.commands += 1,
        }
    }

    /// True once for each round that the client's commands call for.
    pub(crate) fn newly_needs_round(&mut self) -> bool {
        self.commands != self.last.commands && !mem::replace(&mut self.is_listed, true)
    }

    /// The link has had the rounds up to this one.
    pub(crate) fn heard(&mut self, number: u64) {
        while self.unheard.len() as u64 > self.last.number.saturating_sub(number) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        self.unheard_bytes -= self.unheard.pop_front().map_or(0, |(_, bytes)| bytes);
    }

    /// Makes a round of all the events that the client has not been sent, unless they are mere deliveries. False then.
    pub(crate) fn close(&mut self, events: &mut Events) -> bool {
        if !self.is_admitted {
            self.is_admitted = true;
            return false;
        }
        let answers: Events = events.iter().filter(|it| !matches!(it.1, Event::Delivered(..))).cloned().collect();
        if answers.is_empty() && self.commands == self.last.commands {
            return false;
        }
        (self.last, self.is_listed) = (Round { number: self.last.number + 1, commands: self.commands }, false);
        self.has_begun = true;
        events.insert(0, mark(self.last));
        let bytes = size_of::<Events>() + answers.iter().map(|(_, event)| weigh_answer(event)).sum::<usize>();
        self.unheard.push_back((answers, bytes));
        self.unheard_bytes += bytes;
        while self.unheard_bytes > MAX_UNHEARD_BYTES {
            self.forget_oldest();
        }
        true
    }

    pub(crate) fn keep(&self, engine: &mut Engine, client: ClientId) {
        // Before its first round here, the link may still need what the last leader kept.
        if !self.has_begun {
            return;
        }
        let rounds = || self.unheard.iter().map(|(events, _)| events.clone()).collect();
        engine.keep_answers(client, || (self.codec.encode)(&Answers { last: self.last, rounds: rounds() }));
    }
}

fn weigh_answer(event: &Event) -> usize {
    use sluice_engine::Reply::{Notes, Page};
    match event {
        Event::Reply(Notes(notes)) => notes.iter().map(|(key, value)| key.len() + value.len()).sum(),
        Event::Reply(Page(page, _)) => page.iter().map(|browsed| browsed.message.size()).sum(),
        Event::Confirmed(_) | Event::Closed => 8,
        _ => weigh_event(event),
    }
}
