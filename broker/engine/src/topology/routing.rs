//! Which queues and exchanges one exchange passes a message to.

use super::binding::ResolvedBinding;
use super::table::Topology;
use crate::model::DestinationId;
use crate::rabbitmq;
use sluice_abi::Attachment;
use sluice_message::Message;
use std::sync::Arc;

/// What a match goes by, beside the message.
#[derive(Clone, Copy)]
pub struct Criteria<'a> {
    /// The bindings that a plugin chose, in place of those that match.
    pub chosen: Option<&'a [Arc<ResolvedBinding>]>,
    /// Its sender's.
    pub client_id: Option<&'a str>,
    /// Only its own routing key counts, whatever others it names.
    pub rekeyed: bool,
}

impl Topology {
    /// The queue that a message goes to, if it goes to nothing else; that is then counted. Otherwise what this has
    /// found is kept for the call of [`Self::follow_bindings`] that must come next.
    #[inline(always)]
    pub fn only_queue(
        &mut self,
        exchange: DestinationId,
        message: &Message,
        criteria: Criteria<'_>,
    ) -> Option<DestinationId> {
        let queue = if exchange == self.default_exchange() {
            self.addressed_queue(message.routing_key())?
        } else {
            let mut targets = std::mem::take(&mut self.targets);
            self.find_targets(exchange, message, criteria, &mut targets);
            let is_alone = matches!(targets[..], [target] if self[target].is_queue());
            let queue = targets.pop_if(|_| is_alone);
            self.targets = targets;
            queue?
        };
        self.count_routing(exchange, 1);
        Some(queue)
    }

    /// Begins the routing of one message, which reaches no destination twice.
    pub fn begin_walk(&mut self, first: DestinationId) {
        self.last_walk += 1;
        self.visit(first);
    }

    /// False if this walk has been there.
    #[inline]
    pub fn visit(&mut self, id: DestinationId) -> bool {
        std::mem::replace(&mut self.destinations[id].visited, self.last_walk) != self.last_walk
    }

    /// Calls `reach` with each target of an exchange that this walk has not been to.
    #[inline]
    pub fn follow_bindings(
        &mut self,
        exchange: DestinationId,
        message: &Message,
        criteria: Criteria<'_>,
        mut reach: impl FnMut(&Self, DestinationId),
    ) {
        let mut targets = std::mem::take(&mut self.targets);
        if targets.is_empty() {
            self.find_targets(exchange, message, criteria, &mut targets);
        }
        self.count_routing(exchange, targets.len());
        for id in targets.drain(..) {
            if self.visit(id) {
                reach(self, id);
            }
        }
        self.targets = targets;
    }

    #[inline]
    fn count_routing(&mut self, exchange: DestinationId, targets: usize) {
        let exchange = self.destinations[exchange].exchange_mut();
        exchange.published_in += 1;
        exchange.published_out += targets as u64;
    }

    /// The queue that the default exchange reaches by this key.
    #[inline]
    pub fn addressed_queue(&self, key: &str) -> Option<DestinationId> {
        self.queue_named(key).filter(|queue| *queue != self.failed())
    }

    #[inline]
    fn find_targets(
        &self,
        id: DestinationId,
        message: &Message,
        criteria: Criteria<'_>,
        targets: &mut Vec<DestinationId>,
    ) {
        let (exchange, Criteria { chosen, client_id, rekeyed }) = (self[id].exchange(), criteria);
        let mut follow = |key: &str| {
            let take = |it: &ResolvedBinding| targets.extend(it.takes(message, client_id).then_some(it.target));
            match chosen {
                Some(chosen) => chosen.iter().map(Arc::as_ref).for_each(take),
                None if id != self.default_exchange() => exchange.matches(key.as_bytes(), message, take),
                None => targets.extend(self.addressed_queue(key)),
            }
        };
        follow(message.routing_key());
        if chosen.is_none() && exchange.is_keyed() && !rekeyed && rabbitmq::has_copies(message) {
            rabbitmq::for_each_copy_key(message, follow);
        }
        if targets.is_empty() {
            let alternate = exchange.alternate.as_deref().filter(|name| !name.is_empty());
            targets.extend(alternate.and_then(|name| self.named(Attachment::Exchange, name)));
        }
    }
}
