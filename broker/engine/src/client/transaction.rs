//! Transactions: steps that are checked as they come, and run as one operation at the commit.

use super::{Identity, SessionKey, Unacked};
use crate::flow::Fate;
use crate::limits::{MAX_OPERATION_FUEL, MAX_TRANSACTIONS};
use crate::plugin::Occasion;
use crate::staging::{Halt, Staged};
use crate::{Engine, ErrorKind, Event, Note, Outcome, Publish, Reply, Step};
use sluice_abi::Hook;
use sluice_message::{Message, Table};

/// What a step costs beyond its own bytes.
const STEP_BYTES: usize = 256;

#[derive(Default)]
pub struct Transaction {
    pub steps: Vec<Planned>,
    bytes: usize,
}

pub enum Planned {
    Publish(Publish),
    /// The delivery has left the session's list, with this tag.
    Settle(u64, Unacked, Outcome),
    Note(Note),
}

fn aborted(text: String) -> Halt {
    ErrorKind::PreconditionFailed.with(format!("transaction aborted: {text}")).into()
}

impl Engine {
    pub(super) fn stage(&mut self, key: SessionKey, number: u32, step: &Step) -> Staged {
        let session = &mut self.sessions[key];
        if !session.transactions.contains_key(&number) && session.transactions.len() >= MAX_TRANSACTIONS {
            let text = format!("a session may have at most {MAX_TRANSACTIONS} open transactions");
            return Err(ErrorKind::PreconditionFailed.with(text).into());
        }
        let client = session.client;
        let (planned, bytes) = match step {
            Step::Publish(publish) => {
                self.check_publish(client, &publish.message)?;
                (Planned::Publish(publish.clone()), publish.message.size())
            }
            Step::Note(note) => {
                (Planned::Note(note.clone()), note.key.len() + note.value.as_ref().map_or(0, |it| it.len()))
            }
            Step::Settle(settle) => {
                let span = session.span_of(settle)?;
                while let Some((tag, unacked)) = session.first_in(span) {
                    session.unacked.remove(tag);
                    session.transactions.entry(number).or_default().steps.push(Planned::Settle(
                        tag,
                        unacked,
                        settle.outcome,
                    ));
                }
                return Ok(());
            }
        };
        let transaction = self.sessions[key].transactions.entry(number).or_default();
        transaction.steps.push(planned);
        transaction.bytes += bytes + STEP_BYTES;
        let (staged, most) =
            (&mut self.clients.get_mut(&client).ok_or(Halt::Wait)?.staged_bytes, self.options.max_transaction_bytes);
        *staged += bytes + STEP_BYTES;
        if *staged > most {
            let text = format!("a connection's open transactions may hold at most {most} bytes");
            return Err(ErrorKind::PreconditionFailed.with(text).into());
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, key: SessionKey, number: u32) -> Staged {
        let session = &mut self.sessions[key];
        let (identity, transaction) =
            (session.identity.clone(), session.transactions.remove(&number).unwrap_or_default());
        let fates = match self.atomically(|engine| engine.run_steps(key, &identity, &transaction.steps)) {
            Ok(fates) => fates,
            Err(halt) => {
                let outcome =
                    if matches!(halt, Halt::Wait) { self.read_settled(&identity, &transaction) } else { Err(halt) };
                self.sessions[key].transactions.insert(number, transaction);
                return outcome;
            }
        };
        self.unstage(key, &transaction);
        let mut fates = fates.into_iter();
        for step in &transaction.steps {
            match step {
                Planned::Publish(publish) => {
                    fates.next().iter().for_each(|fate| self.report_routing(key, publish, fate))
                }
                Planned::Settle(_, unacked, _) => {
                    unacked.consumer.into_iter().for_each(|consumer| self.credit(consumer))
                }
                Planned::Note(_) => {}
            }
        }
        self.post(key, self.operation_gate(), Event::Reply(Reply::Done));
        Ok(())
    }

    /// Returns the fate of each publish.
    fn run_steps(&mut self, key: SessionKey, identity: &Identity, steps: &[Planned]) -> Staged<Vec<Fate>> {
        if let Some(blame) = self.consult(Occasion::new(Hook::Commit, self.root), Some(identity), &[], true)? {
            return Err(aborted(blame.text));
        }
        let (client, mut fates) = (self.sessions[key].client, Vec::new());
        let mut passed: Option<Message> = None;
        for step in steps {
            self.op.budget.next_message();
            match step {
                Planned::Publish(publish) => {
                    let exchange = self.check_publish(client, &publish.message)?;
                    let mut fate = Fate::default();
                    self.submit(identity, exchange, &publish.message, &mut fate)?;
                    if let Some(blame) = fate.refusal {
                        return Err(aborted(blame.text));
                    }
                    if publish.mandatory && publish.confirm && fate.is_unroutable() {
                        let missing = self.not_found("queue", publish.message.routing_key());
                        return Err(missing.kind.with(format!("transaction aborted: {missing}")).into());
                    }
                    passed = (!fate.diverted).then(|| fate.edited.take().unwrap_or_else(|| publish.message.clone()));
                    fates.push(fate);
                }
                Planned::Settle(_, unacked, outcome) => self.settle_delivery(unacked, (*outcome).into(), identity)?,
                Planned::Note(note) if note.with_message && passed.is_none() => {}
                Planned::Note(note) => self.write_note(client, note, passed.as_ref().filter(|_| note.with_message))?,
            }
            self.follow_up()?;
            if self.op.budget.is_out_of_fuel() {
                return Err(aborted(format!("it used more than {MAX_OPERATION_FUEL} fuel")));
            }
            self.check_bodies(self.op.budget.read_bytes)?;
        }
        Ok(fates)
    }

    /// A commit has all the bodies that it works on in memory at once.
    fn check_bodies(&self, bytes: usize) -> Staged {
        let most = self.options.max_transaction_bytes;
        if bytes > most {
            Err(aborted(format!("it would have to read more than {most} bytes of messages")))
        } else {
            Ok(())
        }
    }

    /// Asks for all the contents that its settlements need, so that a commit does not start again for each of them.
    fn read_settled(&mut self, identity: &Identity, transaction: &Transaction) -> Staged {
        let is_watched = self.user_with(Hook::Settle, identity).is_some();
        let needed = transaction.steps.iter().filter_map(|step| {
            let Planned::Settle(_, unacked, outcome) = step else { return None };
            let node = self.nodes.get(unacked.node).filter(|node| !node.is_stream())?;
            let settings = &node.queue().settings;
            let may_die = settings.dead_letter_exchange.is_some() && *outcome == Outcome::Reject;
            let entry = node.messages.get(unacked.id).filter(|entry| !self.contents.is_recent(entry.content))?;
            (is_watched || may_die || node.runs(Hook::Settle) || node.runs(Hook::Remove)).then_some(entry)
        });
        let needed: Vec<_> = needed.collect();
        self.check_bodies(needed.iter().map(|entry| entry.body_bytes as usize).sum())?;
        needed.iter().for_each(|entry| _ = self.request_content(entry));
        Err(Halt::Wait)
    }

    fn unstage(&mut self, key: SessionKey, transaction: &Transaction) {
        if let Some(client) = self.clients.get_mut(&self.sessions[key].client) {
            client.staged_bytes -= transaction.bytes;
        }
    }

    pub(super) fn roll_back_transaction(&mut self, key: SessionKey, number: u32) {
        let transaction = self.sessions[key].transactions.remove(&number).unwrap_or_default();
        self.unstage(key, &transaction);
        for step in transaction.steps {
            if let Planned::Settle(tag, unacked, _) = step {
                self.sessions[key].unacked.insert(tag, unacked);
                self.check_acks_at(unacked.deadline);
            }
        }
        self.tell(Hook::Rollback, Some(&self.sessions[key].identity.clone()), &[], Table::new(), None);
    }
}
