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

use crate::Engine;
use crate::client::Identity;
use crate::node::{Entry, NodeId};
use crate::plugin::{Blame, Draft, Lineage, Occasion};
use crate::staging::{Halt, Staged};
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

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
        lineage: Lineage,
    },
    /// The remove hooks.
    Removed {
        node: NodeId,
        id: u64,
        entry: Entry,
        message: Message,
        reason: Removal,
        lineage: Lineage,
    },
    Reoffer(NodeId),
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
            FollowUp::DeadLetter { from, message, reason, lineage } => {
                self.dead_letter(from, message, reason, lineage)?
            }
            FollowUp::Removed { node, id, entry, message, reason, lineage } => {
                let occasion = Occasion { code: reason as u8, lineage, ..Occasion::new(Hook::Remove, node) };
                self.run_chain(&occasion.about_message(id, Some(entry), &message), &mut Draft::default())?;
            }
            FollowUp::Reoffer(node) => self.reoffer(node),
        }
        Ok(())
    }

    fn emit(&mut self, queue: Option<&str>, message: &Message, lineage: Lineage) -> Staged {
        let origin = Origin { lineage, ..Origin::default() };
        let (kind, name, target) = match queue {
            Some(name) => (sluice_abi::Attachment::Queue, name, self.queues.get(name)),
            None => (sluice_abi::Attachment::Exchange, message.exchange(), self.exchanges.get(message.exchange())),
        };
        match target.copied() {
            Some(node) if queue.is_some() => self.enqueue(node, &mut Parcel::of(message), origin).map(drop),
            Some(node) => self.route(node, message, origin, &mut Fate::default()),
            None => {
                let missing = crate::node::destination(kind, name);
                let blame = Blame::on_broker(Hook::Publish, self.not_found(missing.kind(), name).text);
                self.park(&missing, message, &blame)
            }
        }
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
