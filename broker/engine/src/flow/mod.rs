//! A message's way: published, routed, enqueued, dispatched, settled and removed.

mod dead_letter;
mod deliver;
mod dispatch;
mod enqueue;
mod errands;
mod hidden;
mod park;
mod publish;
mod read;
mod removal;
mod route;
mod settle;
mod streams;
mod tend;

pub use enqueue::{Admission, Parcel};
pub use errands::Errand;
pub use hidden::conceal;
pub use park::unpark;
pub use route::Fate;
pub use settle::Disposition;

use crate::Engine;
use crate::client::Identity;
use crate::node::{Entry, NodeId};
use crate::plugin::{Blame, Draft, Lineage, Occasion};
use crate::staging::{Halt, Staged};
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

const TOO_MUCH_WORK: &str = "its operation had caused as much work as one may";

/// Where a message comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub sender: Option<&'a Identity>,
    /// Someone hears of a refusal. Otherwise a refused message is parked.
    pub attended: bool,
    pub lineage: Lineage,
    /// The queues that would close a cycle of dead-letterings.
    pub barred: &'a [String],
    /// A dead-letter routing key has taken the place of all its keys, those in `CC` too.
    pub rekeyed: bool,
    /// It is a dead letter that nobody asked to have discarded.
    pub must_land: bool,
    /// An operator moves it, so it may push no other message out.
    pub is_moved: bool,
}

/// What an operation causes. It runs once the hook or the step that caused it is done, so no chain is entered twice.
pub enum FollowUp {
    /// To this queue, or to the exchange that the message names.
    Emit {
        queue: Option<String>,
        message: Message,
        lineage: Lineage,
    },
    DeadLetter {
        from: NodeId,
        message: Message,
        reason: &'static str,
        /// With this, it is parked unless a queue takes it.
        blame: Option<Box<Blame>>,
        lineage: Lineage,
    },
    Removed(Departure),
    Reoffer(NodeId),
}

/// What the remove hooks are told.
pub struct Departure {
    pub node: NodeId,
    pub id: u64,
    pub entry: Entry,
    pub message: Message,
    pub reason: Removal,
    pub lineage: Lineage,
}

impl Engine {
    #[inline]
    pub(crate) fn follow_up(&mut self) -> Staged {
        while let Some(next) = self.op.follow_ups.pop_front() {
            self.run_follow_up(next)?;
        }
        Ok(())
    }

    fn run_follow_up(&mut self, follow_up: FollowUp) -> Staged {
        match follow_up {
            FollowUp::Emit { queue, message, lineage } => self.emit(queue.as_deref(), &message, lineage)?,
            FollowUp::DeadLetter { from, message, reason, blame, lineage } => {
                self.dead_letter(from, &message, reason, blame, lineage)?
            }
            FollowUp::Removed(departure) if self.op.budget.is_out_of_fuel() => self.op.deferred.push(departure),
            FollowUp::Removed(departure) => self.run_remove_hooks(&departure)?,
            FollowUp::Reoffer(node) => self.reoffer(node),
        }
        Ok(())
    }

    fn run_remove_hooks(&mut self, departure: &Departure) -> Staged {
        let Departure { node, id, entry, ref message, reason, lineage } = *departure;
        let occasion = Occasion { code: reason as u8, lineage, ..Occasion::new(Hook::Remove, node) };
        self.run_chain(&occasion.about_message(id, Some(entry), message), &mut Draft::default()).map(drop)
    }

    fn emit(&mut self, queue: Option<&str>, message: &Message, lineage: Lineage) -> Staged {
        let origin = Origin { lineage, ..Origin::default() };
        let (kind, name, target) = match queue {
            Some(name) => (sluice_abi::Attachment::Queue, name, self.queues.get(name)),
            None => (sluice_abi::Attachment::Exchange, message.exchange(), self.exchanges.get(message.exchange())),
        };
        let destination = || crate::node::destination(kind, name);
        let text = match target.copied() {
            Some(_) if self.op.budget.is_spent() => TOO_MUCH_WORK.into(),
            Some(node) if queue.is_some() => return self.enqueue(node, &mut Parcel::of(message), origin).map(drop),
            Some(node) => return self.route(node, message, origin, &mut Fate::default()),
            None => self.not_found(destination().kind(), name).text,
        };
        self.park(&destination(), message, &Blame::on_broker(Hook::Publish, text))
    }

    /// Holds an operation back while the node is being prepared.
    #[inline]
    pub(crate) fn enter(&self, node: NodeId) -> Staged {
        if self.nodes[node].preparing.is_some() && !self.op.prepares { Err(Halt::Wait) } else { Ok(()) }
    }

    /// The node of a user who has a chain with this hook.
    #[inline]
    pub(crate) fn user_with(&self, hook: Hook, identity: &Identity) -> Option<NodeId> {
        if self.users.is_empty() {
            return None;
        }
        self.users.get(identity.user.as_str()).copied().filter(|user| self.nodes[*user].runs(hook))
    }
}
