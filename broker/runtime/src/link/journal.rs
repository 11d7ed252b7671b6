//! What a link remembers so that it can go on with another leader: the commands that have yet to be answered for, and
//! its sessions as the others have left them.

use super::session::Session;
use super::weight::weigh;
use sluice_engine::{Command, Event, Mark, OpenSession, Request, Round, SessionId};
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
    /// The pending commands may have had effects that no log holds.
    is_in_doubt: bool,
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
            is_in_doubt: false,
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

    /// A leader delivers a transient message before any log says that it was published. So where the sender wants no
    /// confirm, as at MQTT's QoS 0, it is better lost with that leader than sent twice.
    ///
    /// It takes effect at the replay, as the answers that were missed still count these commands.
    pub(crate) fn drop_at_most_once(&mut self) {
        self.is_in_doubt = true;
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
        steps.into_iter().rev().for_each(|step| self.pending.push_front(step));
        if std::mem::take(&mut self.is_in_doubt) {
            self.pending.retain(|command| match command {
                Command::Session(_, Request::Publish(publish)) => publish.confirm || publish.message.is_persistent(),
                _ => true,
            });
        }
        self.pending_bytes = self.pending.iter().map(weigh).sum();
        ([reopen].into_iter().chain(self.pending.iter().cloned()).collect(), events)
    }
}

#[cfg(test)]
mod tests {
    use super::super::rounds::Answers;
    use super::*;
    use sluice_engine::{ErrorKind, Publish, Reply, Step, Subscribe};
    use sluice_message::Message;

    const SESSION: SessionId = SessionId(1);

    fn publish(body: &'static str, confirm: bool) -> Publish {
        Publish { message: Message::new("", "q", body).unwrap(), mandatory: false, confirm }
    }

    fn journal_of(requests: impl IntoIterator<Item = Request>) -> Journal {
        let mut journal = Journal::new(1 << 20);
        journal.sent(&Vec::from_iter(requests.into_iter().map(|request| Command::Session(SESSION, request))));
        journal
    }

    /// What the protocol gets of the rounds that a new leader has kept.
    fn catch_up(journal: &mut Journal, last: Round, rounds: Vec<Vec<Event>>) -> Option<Vec<Event>> {
        let rounds = rounds.into_iter().map(|events| events.into_iter().map(|it| (SESSION, it)).collect()).collect();
        let (_, mut events) = Answers { last, rounds }.after(journal.round())?;
        journal.heard(&mut events);
        Some(events.into_iter().map(|(_, event)| event).collect())
    }

    fn replayed(journal: &mut Journal) -> Vec<String> {
        let body = |publish: &Publish| String::from_utf8_lossy(publish.message.body()).into_owned();
        let describe = |command: &Command| match command {
            Command::Session(_, Request::Publish(publish)) => body(publish),
            Command::Session(_, Request::AddStep(_, step)) => match &**step {
                Step::Publish(publish) => format!("step {}", body(publish)),
                other => format!("{other:?}"),
            },
            Command::Reopen(sessions) => format!("{} consumers", sessions.iter().flat_map(|it| &it.consumers).count()),
            other => format!("{other:?}"),
        };
        journal.replay().0.iter().map(describe).collect()
    }

    #[test]
    fn what_ran_is_answered_once_and_only_the_rest_is_sent_again() {
        let mut journal = journal_of(["a", "b", "c", "d"].map(|body| Request::Publish(publish(body, true))));
        let first = Round { number: 1, commands: 1 };
        assert!(matches!(catch_up(&mut journal, first, vec![vec![Event::Confirmed(1)]]).unwrap()[..], [_]));
        let rounds = vec![vec![Event::Confirmed(1)], vec![Event::Nacked("full".into())], vec![Event::Confirmed(1)]];
        let last = Round { number: 3, commands: 3 };
        assert!(catch_up(&mut journal, last, rounds[2..].to_vec()).is_none(), "a round is missing");
        let missed = catch_up(&mut journal, last, rounds).unwrap();
        assert!(matches!(missed[..], [Event::Nacked(_), Event::Confirmed(1)]));
        // A log that is behind the link takes nothing back.
        assert!(catch_up(&mut journal, first, vec![vec![Event::Confirmed(1)]]).unwrap().is_empty());
        assert_eq!((replayed(&mut journal), journal.round()), (vec!["0 consumers".into(), "d".into()], last));
    }

    #[test]
    fn an_open_transaction_is_staged_again_for_each_leader_and_a_refused_consumer_is_not_reopened() {
        let subscribe = || Request::Subscribe(Subscribe::default().into());
        let step = |number, body| Request::AddStep(number, Step::Publish(publish(body, false)).into());
        let mut journal = journal_of([subscribe(), step(1, "done"), step(2, "open"), Request::Commit(1)]);
        let answers = [Reply::Refused(ErrorKind::NotFound.with("").into()), Reply::Done].map(Event::Reply);
        catch_up(&mut journal, Round { number: 1, commands: 4 }, vec![answers.into()]).unwrap();
        assert_eq!(replayed(&mut journal), ["0 consumers", "step open"]);
        catch_up(&mut journal, Round { number: 2, commands: 5 }, vec![Vec::new()]).unwrap();
        assert_eq!(replayed(&mut journal), ["0 consumers", "step open"]);
    }

    #[test]
    fn a_transient_message_without_a_confirm_is_sent_again_only_after_a_hand_over() {
        let publishes = [publish("ran", false), publish("once at most", false), publish("confirmed", true)];
        let mut journal = journal_of(publishes.map(Request::Publish));
        assert_eq!(replayed(&mut journal), ["0 consumers", "ran", "once at most", "confirmed"]);
        journal.drop_at_most_once();
        catch_up(&mut journal, Round { number: 1, commands: 1 }, vec![Vec::new()]).unwrap();
        assert_eq!(replayed(&mut journal), ["0 consumers", "confirmed"]);
    }
}
