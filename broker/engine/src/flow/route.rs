//! Finds a message's queues: through its sender's chain, then each exchange and that exchange's chain.

use super::lobby::Way;
use super::origin::{Envelope, Origin, PublishOutcome};
use super::router::Router;
use super::xa::Arrival;
use crate::api::{Destination, MessageId};
use crate::interceptor::{ChainEffects, ChainVerdict, Claim, HookContext};
use crate::limits::MAX_HOPS;
use crate::model::{DestinationId, HookRefusal, Lineage, Passage, QueuedMessage};
use crate::op::{Count, OpResult, TraceKind};
use crate::rabbitmq;
use crate::topology::{Criteria, ResolvedBinding};
use sluice_abi::{Cause, Hook, Removal, Until};
use sluice_message::Message;
use smallvec::SmallVec;
use std::sync::Arc;

/// An exchange or a user that a message has reached.
#[derive(Clone, Copy)]
struct RouteHop {
    at: DestinationId,
    /// Which of the walk's envelopes.
    envelope: usize,
    lineage: Lineage,
    /// For a message that was held here: the stage to go on with, and its id.
    resumes: Option<(usize, MessageId)>,
}

struct Walk<'a> {
    origin: Origin<'a>,
    /// The message, and each edited form of it.
    envelopes: SmallVec<[Envelope<'a>; 1]>,
    hops: SmallVec<[RouteHop; 2]>,
    queues: SmallVec<[(DestinationId, usize); 4]>,
    /// The hops at which it enters a lobby, once all others are known.
    held_back: Vec<RouteHop>,
    /// The keys that are due once the message is taken: where, its id there, and whether they are stored.
    claims: Vec<(DestinationId, MessageId, bool, Claim)>,
    /// The latest hop that a plugin rerouted the message to.
    rerouted: Option<RouteHop>,
    outcome: PublishOutcome,
}

impl<'a> Origin<'a> {
    #[inline]
    fn criteria(&self, chosen: Option<&'a [Arc<ResolvedBinding>]>) -> Criteria<'a> {
        Criteria { chosen, client_id: self.sender.map(|sender| sender.client_id.as_str()), rekeyed: self.rekeyed }
    }
}

impl Router<'_> {
    /// Publishes a message at an exchange, or at a user who passes it on to its exchange. Fills in a blank `outcome`.
    #[inline]
    pub fn route(
        &mut self,
        first: DestinationId,
        message: &Message,
        origin: Origin<'_>,
        outcome: &mut PublishOutcome,
    ) -> OpResult {
        // Most messages go from an exchange with no chain straight to one queue, which needs no walk.
        let is_plain = !self.interceptors[first].runs(Hook::Publish)
            && self.topology[first].as_exchange().is_some()
            && origin.barred.is_empty()
            && !rabbitmq::has_copies(message);
        if is_plain && let Some(queue) = self.topology.only_queue(first, message, origin.criteria(None)) {
            outcome.add(self.enqueue(queue, &mut Envelope::of(message), origin)?);
        } else {
            *outcome = self.route_on(first, message, origin, &[])?;
        }
        Ok(())
    }

    /// Routes a message that has `passed` these exchanges already, and so does not go there again.
    #[inline]
    pub(super) fn route_on(
        &mut self,
        at: DestinationId,
        message: &Message,
        origin: Origin<'_>,
        passed: &[DestinationId],
    ) -> OpResult<PublishOutcome> {
        self.walk(RouteHop { at, envelope: 0, lineage: origin.lineage, resumes: None }, message, origin, passed)
    }

    /// Sends on a message that an exchange or a user held.
    pub(super) fn resume(&mut self, at: DestinationId, id: MessageId, queued: &QueuedMessage) -> OpResult {
        let mut here = self.at(at);
        let Some(message) = here.read(id, queued)? else { return here.remove_damaged(id) };
        let details = here.index().details(id);
        // Why it was sent here is not kept.
        let cause =
            if details.is_some_and(|it| it.provenance.is_some()) { Cause::DeadLettered } else { Cause::Published };
        let passage = &here.passage_of(id, queued, details, &message, cause);
        here.remove(id, Removal::Moved, Lineage::default())?;
        // If its holder has left the chain, nothing says which stages it has passed, so it passes them all.
        let next = here.chain.position_of(queued.held_by).map_or(0, |position| position + 1);
        let hop = RouteHop { at, envelope: 0, lineage: Lineage::default(), resumes: Some((next, id)) };
        // Only its history says that it is a dead letter, and none says whether anyone asked to have it discarded.
        let must_land = rabbitmq::has_died(&message);
        let origin = Origin { must_land, passage, ..Origin::default() };
        if self.walk(hop, &message, origin, &[])?.is_unroutable() && must_land {
            let text = "it is a dead letter that was held, and then routed to no queue";
            self.park_from(at, &message, passage, &HookRefusal::by_broker(Hook::Publish, text.into()))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn walk(
        &mut self,
        first: RouteHop,
        message: &Message,
        origin: Origin<'_>,
        passed: &[DestinationId],
    ) -> OpResult<PublishOutcome> {
        let (envelopes, hops) = (SmallVec::from_buf([Envelope::of(message)]), SmallVec::from_slice(&[first]));
        let mut walk = Walk {
            origin,
            envelopes,
            hops,
            queues: SmallVec::new(),
            held_back: Vec::new(),
            claims: Vec::new(),
            rerouted: None,
            outcome: PublishOutcome::default(),
        };
        self.topology.begin_walk(first.at);
        passed.iter().for_each(|at| _ = self.topology.visit(*at));
        let (start, mut next) = (self.op.savepoint(), 0);
        while let Some(&hop) = walk.hops.get(next) {
            next += 1;
            if let Some(refusal) = self.visit(hop, &mut walk)? {
                self.roll_back(start);
                self.op.count(hop.at, Count::Refused);
                return Ok(PublishOutcome::refused(refusal));
            }
        }
        if !walk.held_back.is_empty() {
            self.hold_back(&walk, passed);
        }
        walk.outcome.edited = walk.envelopes[1..].last().map(|envelope| Message::clone(&envelope.message));
        if !walk.queues.iter().any(|(queue, _)| self.topology[*queue].settings().dead_letters_by_own_keys()) {
            walk.envelopes.iter_mut().for_each(Envelope::strip_blind_copies);
        }
        for &(queue, envelope) in &walk.queues {
            walk.outcome.add(self.enqueue(queue, &mut walk.envelopes[envelope], origin)?);
        }
        if walk.outcome.taken && walk.outcome.refusal.is_none() {
            for &(at, id, stored, claim) in &walk.claims {
                let is_stored = walk.queues.iter().any(|(queue, _)| self.topology[*queue].settings().stores(message));
                let stored = stored || ((is_stored || !walk.held_back.is_empty()) && self.topology[at].stored);
                self.at(at).grant(id, &[claim], stored);
                self.at(at).trace_with_keys(Hook::Publish, TraceKind::Claimed, id, Some(message), [claim.digest]);
            }
        } else if let Some(hop) = walk.rerouted.filter(|_| !walk.outcome.routed && !origin.mandatory) {
            let refusal = HookRefusal::by_broker(Hook::Publish, "a plugin rerouted it, and it found no queue".into());
            self.park_from(hop.at, &walk.envelopes[hop.envelope].message, origin.passage, &refusal)?;
            walk.outcome.routed = true;
        } else if !walk.outcome.routed {
            self.at(first.at).trace(Hook::Publish, TraceKind::Unroutable, MessageId::NONE, Some(message));
        }
        Ok(walk.outcome)
    }

    /// Leaves a message in lobbies. From there it goes to no queue or exchange that it has reached by now.
    #[cold]
    fn hold_back(&mut self, walk: &Walk<'_>, passed: &[DestinationId]) {
        let reached = walk.queues.iter().map(|(queue, _)| self.topology[*queue].name.text.to_string());
        let barred: Vec<_> = reached.chain(walk.origin.barred.iter().cloned()).collect();
        let exchanges = walk.hops.iter().map(|hop| hop.at).filter(|at| self.topology[*at].as_exchange().is_some());
        let exchanges: Vec<_> = exchanges.chain(passed.iter().copied()).collect();
        let [must_land, mandatory] =
            [walk.origin.must_land, walk.origin.mandatory].map(|it| it && walk.queues.is_empty());
        for hop in &walk.held_back {
            let origin = Origin { lineage: hop.lineage, barred: &barred, must_land, mandatory, ..walk.origin };
            let passed: Vec<_> = exchanges.iter().copied().filter(|at| *at != hop.at).collect();
            self.enter_lobby(hop.at, &walk.envelopes[hop.envelope], origin, &passed);
        }
    }

    /// Runs a hop's chain, and notes where the message goes next. Returns a refusal that its sender must hear.
    #[inline]
    fn visit(&mut self, hop: RouteHop, walk: &mut Walk<'_>) -> OpResult<Option<Box<HookRefusal>>> {
        let chain = &self.interceptors[hop.at];
        if !chain.runs(Hook::Publish) {
            return self.forward(hop, None, walk).map(|()| None);
        }
        // One that has been held here goes on from where it was, or stays held.
        if !chain.is_plain() && hop.resumes.is_none() {
            match self.way_into(hop.at, &walk.origin)? {
                Way::Chain => {}
                Way::Back(refusal) => return Ok(Some(refusal)),
                Way::Lobby => {
                    walk.held_back.push(hop);
                    (walk.outcome.taken, walk.outcome.routed, walk.outcome.diverted) = (true, true, true);
                    return Ok(None);
                }
            }
        }
        let chain = &self.interceptors[hop.at];
        let (from, id) = hop.resumes.unwrap_or((0, self.queues[hop.at].ids().next));
        let (stages, savepoint, mut effects) =
            (from..chain.stages().len(), self.op.savepoint(), ChainEffects::default());
        let message = &*walk.envelopes[hop.envelope].message;
        let context = HookContext {
            actor: walk.origin.sender,
            lineage: hop.lineage,
            passage: Some(walk.origin.passage),
            ..HookContext::new(Hook::Publish, hop.at)
        };
        let mut verdict = self.run_stages(&context.about_message(id, None, message), stages, &mut effects)?;
        // One that was held here has had its turn at the keys.
        if self.in_doubt.is_active() && hop.resumes.is_none() {
            let (origin, must_store) =
                (Origin { lineage: hop.lineage, ..walk.origin }, walk.envelopes[hop.envelope].must_store);
            let arrival = Arrival { at: hop.at, id, message, origin, must_store, before_chain: savepoint };
            if let Some(admission) = self.meet_branches(&arrival, &mut verdict, &mut effects)? {
                walk.outcome.add(admission);
                walk.outcome.diverted = true;
                return Ok(None);
            }
        }
        let verdict = match verdict {
            ChainVerdict::Reroute if hop.lineage.hops >= MAX_HOPS => {
                let text = format!("it was rerouted more than {MAX_HOPS} times");
                ChainVerdict::Refuse(HookRefusal::by_broker(Hook::Publish, text))
            }
            verdict => verdict,
        };
        let must_store = walk.envelopes[hop.envelope].must_store || effects.superseded().iter().any(|it| it.stored);
        let is_kept =
            must_store || walk.origin.passage.must_store || effects.edited.as_ref().unwrap_or(message).is_persistent();
        let stored = self.topology[hop.at].stored && is_kept;
        match verdict {
            ChainVerdict::Refuse(refusal) if walk.origin.attended => return Ok(Some(refusal)),
            ChainVerdict::Refuse(refusal) | ChainVerdict::Park(refusal) => {
                self.roll_back(savepoint);
                self.op.count(hop.at, Count::Dropped);
                self.park_from(hop.at, message, walk.origin.passage, &refusal)?;
            }
            ChainVerdict::Hold => {
                self.hold(hop.at, effects.edited.as_ref().unwrap_or(message), &effects, walk.origin.passage);
                walk.outcome.taken = true;
            }
            ChainVerdict::Pass => {
                let routes = effects.rare.as_mut().and_then(|rare| rare.routes.take());
                let hop = self.let_through(hop, effects, stored, walk);
                walk.envelopes[hop.envelope].must_store = must_store;
                return self.forward(hop, routes.as_deref(), walk).map(|()| None);
            }
            ChainVerdict::Reroute => {
                let mut hop = self.let_through(hop, effects, stored, walk);
                walk.envelopes[hop.envelope].must_store = must_store;
                (walk.outcome.diverted, hop.lineage.hops) = (true, hop.lineage.hops + 1);
                self.go_to_address(hop, walk)?;
                walk.rerouted = walk.hops.last().copied();
                return Ok(None);
            }
            ChainVerdict::Drop | ChainVerdict::DeadLetter(_) | ChainVerdict::Defer(_) => {
                self.keep_stoppers_changes(savepoint, &mut effects)?;
                self.keep_out(hop.at, id, savepoint, Count::Dropped);
                self.op.hand_on_emits(savepoint, is_kept);
                if stored {
                    self.at(hop.at).store_holders(&effects.claims)?;
                }
            }
        }
        (walk.outcome.routed, walk.outcome.diverted) = (true, true);
        Ok(None)
    }

    /// Keeps a message in an exchange or a user. A transient one is stored too, as it may be bound for a quorum queue.
    fn hold(&mut self, at: DestinationId, message: &Message, effects: &ChainEffects, passage: &Passage) {
        let stored = self.topology[at].stored;
        let id = self.queues.take_id(self.op, self.topology, at, stored);
        let mut here = self.at(at);
        let content = here.contents.refer_to(here.op, &mut None, message, stored);
        let queued = QueuedMessage { stored, ..QueuedMessage::new(id, content, here.op.now(), message.body().len()) };
        here.grant(id, &effects.claims, stored);
        if passage.provenance.is_some() {
            here.edit_details(id, |details| details.provenance.clone_from(&passage.provenance));
        }
        let queued = here.with_holds(id, queued, effects.holds());
        here.add(id, &queued);
        here.op.count(at, Count::Enqueued);
    }

    /// Notes the windows that a chain claimed and its edits. Returns the hop with the message as it goes on.
    fn let_through(
        &mut self,
        mut hop: RouteHop,
        mut effects: ChainEffects,
        stored: bool,
        walk: &mut Walk<'_>,
    ) -> RouteHop {
        effects.claims.retain(|claim| claim.until == Until::Elapsed && (!claim.is_contested() || claim.steals));
        if !effects.claims.is_empty() {
            let id = hop.resumes.map_or_else(|| self.queues.take_id(self.op, self.topology, hop.at, false), |it| it.1);
            walk.claims
                .extend(effects.claims.iter().map(|claim| (hop.at, id, stored, Claim { is_vacant: false, ..*claim })));
        }
        if let Some(edited) = effects.edited {
            hop.envelope = walk.envelopes.len();
            walk.envelopes.push(Envelope::owning(edited));
        }
        hop
    }

    /// Makes the exchange that the message names its next hop.
    fn go_to_address(&mut self, hop: RouteHop, walk: &mut Walk<'_>) -> OpResult {
        let message = &*walk.envelopes[hop.envelope].message;
        match self.topology.exchange_named(message.exchange()) {
            Ok(at) => {
                self.topology.visit(at);
                walk.hops.push(RouteHop { at, resumes: None, ..hop });
            }
            Err(error) => {
                let missing = Destination::Exchange(message.exchange().into());
                self.park(&missing, message, walk.origin.passage, &HookRefusal::by_broker(Hook::Publish, error.text))?;
                (walk.outcome.routed, walk.outcome.diverted) = (true, true);
            }
        }
        Ok(())
    }

    /// Follows a hop's bindings: those that a plugin chose, or else those that match.
    #[inline]
    fn forward(&mut self, hop: RouteHop, chosen: Option<&[Arc<ResolvedBinding>]>, walk: &mut Walk<'_>) -> OpResult {
        if self.topology[hop.at].as_exchange().is_none() {
            return self.go_to_address(hop, walk);
        }
        let (message, criteria) = (&*walk.envelopes[hop.envelope].message, walk.origin.criteria(chosen));
        self.topology.follow_bindings(hop.at, message, criteria, |topology, at| {
            if !topology[at].is_queue() {
                walk.hops.push(RouteHop { at, resumes: None, ..hop });
            } else if !walk.origin.barred.iter().any(|name| **name == *topology[at].name.text) {
                walk.queues.push((at, hop.envelope));
            }
        });
        Ok(())
    }
}
