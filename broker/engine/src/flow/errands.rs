//! Hooks about connections and topology, and the work that no client waits for.

use crate::agenda::Slice;
use crate::client::{Identity, Unacked};
use crate::node::NodeId;
use crate::plugin::{About, Blame, Draft, Occasion, Ruling};
use crate::staging::Staged;
use crate::{Engine, ErrorKind};
use sluice_abi::Hook;
use sluice_message::Table;
use std::sync::Arc;

/// Something that has happened, and whose consequences may have to wait for a content or for a plugin.
pub enum Errand {
    Settle(Unacked, super::Disposition, Arc<Identity>),
    Tell(Box<News>),
    Removed(Box<super::Departure>),
    /// An auto-delete queue or exchange lost its last consumer or binding.
    DeleteIfUnused(NodeId),
    Reoffer(NodeId),
}

pub struct News {
    hook: Hook,
    actor: Option<Arc<Identity>>,
    nodes: Vec<NodeId>,
    subject: Table,
    consumer: Option<u64>,
}

impl Engine {
    /// Runs a hook on the actor's chain and then on those of these nodes, and returns the first refusal.
    pub(crate) fn consult(
        &mut self,
        occasion: Occasion<'_>,
        actor: Option<&Identity>,
        nodes: &[NodeId],
        refusable: bool,
    ) -> Staged<Option<Box<Blame>>> {
        let user = actor.and_then(|actor| self.user_with(occasion.hook, actor));
        for node in user.into_iter().chain(nodes.iter().copied()) {
            let occasion = Occasion { node, actor, refusable, ..occasion };
            if self.nodes.get(node).is_some()
                && let Ruling::Refuse(blame) = self.run_chain(&occasion, &mut Draft::default())?
            {
                return Ok(Some(blame));
            }
        }
        Ok(None)
    }

    /// Runs the hooks that may refuse what a client asks for, as one operation.
    pub(crate) fn ask(&mut self, occasion: Occasion<'_>, actor: &Identity, nodes: &[NodeId]) -> Staged {
        self.atomically(|engine| match engine.consult(occasion, Some(actor), nodes, true)? {
            Some(blame) => Err(ErrorKind::AccessRefused.with(blame.text).into()),
            None => Ok(()),
        })
    }

    /// Has hooks told of something that they cannot refuse.
    pub(crate) fn tell(
        &mut self,
        hook: Hook,
        actor: Option<&Arc<Identity>>,
        nodes: &[NodeId],
        subject: Table,
        consumer: Option<u64>,
    ) {
        let user = actor.and_then(|actor| self.user_with(hook, actor));
        if user.is_some() || nodes.iter().any(|node| self.nodes[*node].runs(hook)) {
            let news = News { hook, actor: actor.cloned(), nodes: nodes.into(), subject, consumer };
            self.agenda.errands.push_back(Errand::Tell(Box::new(news)));
        }
    }

    pub(crate) fn run_errands(&mut self, turn: Slice) {
        while self.agenda.check(turn).is_ok()
            && let Some(errand) = self.agenda.errands.pop_front()
        {
            if self.run_errand(&errand).is_err() {
                self.agenda.stalled.push(errand);
            }
        }
    }

    fn run_errand(&mut self, errand: &Errand) -> Staged {
        match errand {
            Errand::Settle(unacked, settlement, actor) => {
                self.atomically(|engine| engine.settle_delivery(unacked, *settlement, actor))?;
                unacked.consumer.into_iter().for_each(|consumer| self.credit(consumer));
            }
            Errand::Tell(news) => {
                let about = if news.subject.is_empty() { About::Nothing } else { About::Table(&news.subject) };
                let occasion = Occasion { about, consumer: news.consumer, ..Occasion::new(news.hook, self.root) };
                self.atomically(|engine| engine.consult(occasion, news.actor.as_deref(), &news.nodes, false))?;
            }
            &Errand::DeleteIfUnused(node) if self.nodes.get(node).is_some_and(|node| !node.is_used()) => {
                self.delete_unasked(node, None);
            }
            &Errand::Reoffer(node) if self.nodes.get(node).is_some() => self.reoffer(node),
            Errand::Removed(departure) if self.nodes.get(departure.node).is_some() => {
                self.atomically(|engine| engine.run_remove_hooks(departure))?
            }
            Errand::DeleteIfUnused(_) | Errand::Reoffer(_) | Errand::Removed(_) => {}
        }
        Ok(())
    }
}
