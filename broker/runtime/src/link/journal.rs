//! What a link remembers so that it can go on with another leader: the commands that have yet to be answered for, and
//! its sessions as the others have left them.

use super::session::Session;
use super::weight::weigh;
use sluice_engine::{Command, Event, Mark, OpenSession, Round, SessionId};
use std::collections::{BTreeMap, VecDeque};

pub(crate) struct Journal {
    /// The latest that the link has heard of.
    round: Round,
    /// The commands after those of that round.
    pending: VecDeque<Command>,
    pending_bytes: usize,
    sessions: BTreeMap<SessionId, Session>,
    max_transaction_bytes: usize,
    /// The engine has sent its last event.
    is_over: bool,
    has_asked_to_leave: bool,
}

impl Journal {
    pub(crate) fn new(max_transaction_bytes: usize) -> Self {
        let (round, pending, sessions) = Default::default();
        Self {
            round,
            pending,
            pending_bytes: 0,
            sessions,
            max_transaction_bytes,
            is_over: false,
            has_asked_to_leave: false,
        }
    }

    pub(crate) fn round(&self) -> Round {
        self.round
    }

    pub(crate) fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over
    }

    pub(crate) fn has_asked_to_leave(&self) -> bool {
        self.has_asked_to_leave
    }

    /// Returns their weight.
    pub(crate) fn sent(&mut self, commands: &[Command]) -> usize {
        let weight = commands.iter().map(weigh).sum();
        self.pending.extend(commands.iter().cloned());
        self.pending_bytes += weight;
        weight
    }

    /// Takes one list of events as it came, and leaves in it those that are for the protocol.
    pub(crate) fn heard(&mut self, events: &mut Vec<(SessionId, Event)>) {
        let mut touched = Vec::new();
        events.retain(|(id, event)| match event {
            Event::Mark(Mark::Round(round)) => {
                self.advance(*round, &mut touched);
                false
            }
            Event::Disconnected => {
                self.is_over = true;
                true
            }
            _ => {
                let Some(session) = self.sessions.get_mut(id) else { return !matches!(event, Event::Mark(_)) };
                let is_news = session.hear(event);
                if matches!(event, Event::Closed) && session.is_blank() {
                    self.sessions.remove(id);
                }
                is_news
            }
        });
        for id in touched {
            self.sessions.get_mut(&id).into_iter().for_each(Session::apply_unanswered);
        }
    }

    /// Hands the commands that have run to their sessions, which are about to hear the answers.
    fn advance(&mut self, round: Round, touched: &mut Vec<SessionId>) {
        // The leader adds a `Disconnect` of its own to those of a link that has left.
        let count = (round.commands.saturating_sub(self.round.commands) as usize).min(self.pending.len());
        self.round = round;
        for command in self.pending.drain(..count) {
            self.pending_bytes -= weigh(&command);
            self.has_asked_to_leave |= matches!(command, Command::Disconnect);
            let Command::Session(id, request) = command else { continue };
            self.sessions.entry(id).or_insert_with(|| Session::new(self.max_transaction_bytes)).ran(request);
            if touched.last() != Some(&id) {
                touched.push(id);
            }
        }
        if self.pending.is_empty() {
            self.pending.shrink_to(16);
        }
    }

    /// The commands for a new leader, once its missed answers have been heard; and events for the protocol.
    pub(crate) fn replay(&mut self) -> (Vec<Command>, Vec<(SessionId, Event)>) {
        let (mut steps, mut events) = (Vec::new(), Vec::new());
        let reopen = |(&id, session): (&SessionId, &mut Session)| {
            steps.extend(session.take_steps().map(|step| Command::Session(id, step)));
            events.extend(session.end_branches().map(|event| (id, event)));
            OpenSession { id, ..session.to_open() }
        };
        let reopen = Command::Reopen(self.sessions.iter_mut().map(reopen).collect());
        // The steps of open transactions count as commands that have yet to run.
        self.pending_bytes += steps.iter().map(weigh).sum::<usize>();
        steps.into_iter().rev().for_each(|step| self.pending.push_front(step));
        ([reopen].into_iter().chain(self.pending.iter().cloned()).collect(), events)
    }
}
