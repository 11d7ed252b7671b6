//! Finds a message's queues: through its sender's chain, then each exchange and that exchange's chain.

use super::{Admission, Origin, Parcel};
use crate::Engine;
use crate::exchange::Bound;
use crate::limits::MAX_HOPS;
use crate::node::{Entry, NodeId};
use crate::plugin::{Blame, Claim, Draft, Lineage, Occasion, Ruling};
use crate::staging::{Count, Staged};
use crate::traces::What;
use sluice_abi::{Hook, Removal, Until};
use sluice_message::{Message, Value};
use smallvec::SmallVec;
use std::sync::Arc;

/// What became of a publish.
#[derive(Default)]
pub struct Fate {
    /// It found a queue, or a plugin took care of it.
    routed: bool,
    /// A queue has it, or an exchange holds it.
    taken: bool,
    /// Some queue kept it out.
    dropped: bool,
    pub refusal: Option<Box<Blame>>,
    /// A publish hook dropped, held, parked or rerouted it.
    pub diverted: bool,
    /// As the last publish hook left it.
    pub edited: Option<Message>,
}

impl Fate {
    /// Wherever it was routed, it is.
    pub fn is_taken_by_all(&self) -> bool {
        self.taken && !self.dropped && self.refusal.is_none()
    }

    pub fn is_unroutable(&self) -> bool {
        !self.routed && self.refusal.is_none()
    }
}

/// An exchange or a user that a message has reached.
#[derive(Clone, Copy)]
struct Stop {
    node: NodeId,
    /// Which of the walk's parcels.
    parcel: usize,
    lineage: Lineage,
    /// For a message that was held here: the stage to go on with, and its id.
    resumes: Option<(usize, u64)>,
}

struct Walk<'a> {
    origin: Origin<'a>,
    /// The message, and each edited form of it.
    parcels: SmallVec<[Parcel<'a>; 1]>,
    stops: SmallVec<[Stop; 2]>,
    queues: SmallVec<[(NodeId, usize); 4]>,
    /// The keys that are due once the message is taken, with their node, the message's id there, and if it is stored.
    claims: Vec<(NodeId, u64, bool, Claim)>,
    fate: Fate,
}

/// The routing keys in a header such as `CC`.
pub fn keys_in(message: &Message, header: &str) -> Vec<Value> {
    match message.header(header).map(|keys| keys.decode()) {
        Some(Value::Array(keys)) => keys.into_iter().filter(|key| key.as_str().is_some()).collect(),
        _ => Vec::new(),
    }
}

#[inline]
pub fn has_copies(message: &Message) -> bool {
    message.header("CC").is_some() || message.header("BCC").is_some()
}

impl Engine {
    /// Publishes a message at an exchange, or at a user who passes it on to its exchange. Fills in a blank `fate`.
    #[inline]
    pub(crate) fn route(&mut self, node: NodeId, message: &Message, origin: Origin<'_>, fate: &mut Fate) -> Staged {
        let Some(queue) = self.only_queue(node, message, origin) else {
            *fate = self.walk(Stop { node, parcel: 0, lineage: origin.lineage, resumes: None }, message, origin)?;
            return Ok(());
        };
        match self.enqueue(queue, &mut Parcel::of(message), origin)? {
            Admission::Taken => fate.taken = true,
            Admission::Dropped => fate.dropped = true,
            Admission::Refused(blame) => fate.refusal = Some(blame),
        }
        fate.routed = true;
        Ok(())
    }

    /// Most messages go from an exchange with no chain straight to one queue, which needs no walk. Otherwise the
    /// targets that this finds are left for the walk's first stop.
    #[inline(always)]
    fn only_queue(&mut self, node: NodeId, message: &Message, origin: Origin<'_>) -> Option<NodeId> {
        let first = &self.nodes[node];
        if first.runs(Hook::Publish)
            || first.as_exchange().is_none()
            || !origin.barred.is_empty()
            || has_copies(message)
        {
            return None;
        }
        let queue = if node == self.default_exchange {
            self.queues.get(message.routing_key()).copied().filter(|queue| *queue != self.failed)?
        } else {
            let mut targets = std::mem::take(&mut self.targets);
            self.find_targets(node, message, None, origin, &mut targets);
            let is_alone = matches!(targets[..], [target] if self.nodes[target].as_queue().is_some());
            let queue = targets.pop_if(|_| is_alone);
            self.targets = targets;
            queue?
        };
        let exchange = self.nodes[node].exchange_mut();
        exchange.published_in += 1;
        exchange.published_out += 1;
        Some(queue)
    }

    /// Sends on a message that an exchange or a user held.
    pub(super) fn resume(&mut self, node: NodeId, id: u64, entry: &Entry) -> Staged {
        let Some(message) = self.read(node, id, entry)? else { return self.remove_damaged(node, id) };
        self.remove(node, id, Removal::Moved, Lineage::default())?;
        // If its holder has left the chain, nothing says which stages it has passed, so it passes them all.
        let next = self.nodes[node].chain.iter().position(|stage| stage.scope == entry.held_by).map_or(0, |at| at + 1);
        let stop = Stop { node, parcel: 0, lineage: Lineage::default(), resumes: Some((next, id)) };
        // Only its history says that it is a dead letter, and none says whether anyone asked to have it discarded.
        let must_land = message.header("x-death").is_some();
        if self.walk(stop, &message, Origin { must_land, ..Origin::default() })?.is_unroutable() && must_land {
            let blame = Blame::on_broker(
                Hook::Publish,
                "it is a dead letter that was held, and then routed to no queue".into(),
            );
            self.park(&self.nodes[node].destination(), &message, &blame)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn walk(&mut self, first: Stop, message: &Message, origin: Origin<'_>) -> Staged<Fate> {
        let (parcels, stops) = (SmallVec::from_buf([Parcel::of(message)]), SmallVec::from_slice(&[first]));
        let mut walk =
            Walk { origin, parcels, stops, queues: SmallVec::new(), claims: Vec::new(), fate: Fate::default() };
        self.last_walk += 1;
        self.nodes[first.node].visited = self.last_walk;
        let (start, mut next) = (self.mark(), 0);
        while let Some(&stop) = walk.stops.get(next) {
            next += 1;
            if let Some(blame) = self.visit(stop, &mut walk)? {
                self.roll_back(start);
                self.count(stop.node, Count::Refused);
                return Ok(Fate { refusal: Some(blame), ..Fate::default() });
            }
        }
        walk.fate.edited = walk.parcels[1..].last().map(|parcel| parcel.message().clone());
        if !walk.queues.iter().any(|(queue, _)| self.nodes[*queue].queue().settings.dead_letters_by_own_keys()) {
            walk.parcels.iter_mut().for_each(Parcel::hide_blind_copies);
        }
        for &(queue, parcel) in &walk.queues {
            match self.enqueue(queue, &mut walk.parcels[parcel], origin)? {
                Admission::Taken => walk.fate.taken = true,
                Admission::Dropped => walk.fate.dropped = true,
                Admission::Refused(blame) => walk.fate.refusal = Some(blame),
            }
        }
        if walk.fate.taken && walk.fate.refusal.is_none() {
            let is_stored = walk.queues.iter().any(|(queue, _)| self.nodes[*queue].queue().settings.stores(message));
            for &(node, id, stored, claim) in &walk.claims {
                self.grant(node, id, &[claim], stored || (is_stored && self.nodes[node].stored));
            }
        } else if !walk.fate.routed {
            self.trace(first.node, Hook::Publish, What::Unroutable, 0, Some(message));
        }
        Ok(walk.fate)
    }

    /// Runs a stop's chain, and notes where the message goes next. Returns a refusal that its sender must hear.
    #[inline]
    fn visit(&mut self, mut stop: Stop, walk: &mut Walk<'_>) -> Staged<Option<Box<Blame>>> {
        let node = &self.nodes[stop.node];
        if !node.runs(Hook::Publish) {
            return self.forward(stop, None, walk).map(|()| None);
        }
        let (from, id) = stop.resumes.unwrap_or((0, node.marks.next_id));
        let (stages, mark, mut draft) = (from..node.chain.len(), self.mark(), Draft::default());
        let message = walk.parcels[stop.parcel].message();
        let occasion =
            Occasion { actor: walk.origin.sender, lineage: stop.lineage, ..Occasion::new(Hook::Publish, stop.node) };
        let ruling = match self.run_stages(&occasion.about_message(id, None, message), stages, &mut draft)? {
            Ruling::Reroute if stop.lineage.hops >= MAX_HOPS => {
                Ruling::Refuse(Blame::on_broker(Hook::Publish, format!("it was rerouted more than {MAX_HOPS} times")))
            }
            ruling => ruling,
        };
        let stored = self.nodes[stop.node].stored && draft.edited.as_ref().unwrap_or(message).is_persistent();
        match ruling {
            Ruling::Refuse(blame) if walk.origin.attended => return Ok(Some(blame)),
            Ruling::Refuse(blame) | Ruling::Park(blame) => {
                self.roll_back(mark);
                self.count(stop.node, Count::Dropped);
                self.park(&self.nodes[stop.node].destination(), message, &blame)?;
            }
            Ruling::Hold => {
                let id = self.take_id(stop.node, stored);
                let message = draft.edited.as_ref().unwrap_or(message);
                let entry = Entry::new(id, self.refer_to(&mut None, message, stored), self.now, message.body().len());
                let (until, scope) = draft.hold.unwrap_or_default();
                self.grant(stop.node, id, &draft.claims, stored);
                self.save_entry(stop.node, id, Entry { stored, ..entry.held(until, scope) });
                self.count(stop.node, Count::Enqueued);
                walk.fate.taken = true;
            }
            Ruling::Pass | Ruling::Reroute => {
                draft.claims.retain(|claim| claim.until == Until::Elapsed && claim.holder == 0);
                if !draft.claims.is_empty() {
                    let id = if stop.resumes.is_some() { id } else { self.take_id(stop.node, false) };
                    walk.claims.extend(
                        draft.claims.iter().map(|claim| (stop.node, id, stored, Claim { is_vacant: false, ..*claim })),
                    );
                }
                if let Some(edited) = draft.edited {
                    stop.parcel = walk.parcels.len();
                    walk.parcels.push(Parcel::owning(edited));
                }
                if matches!(ruling, Ruling::Pass) {
                    return self.forward(stop, draft.routes, walk).map(|()| None);
                }
                walk.fate.diverted = true;
                stop.lineage.hops += 1;
                return self.go_to_address(stop, walk).map(|()| None);
            }
            Ruling::Drop | Ruling::DeadLetter(_) | Ruling::PassOver => {
                self.keep_out(stop.node, id, mark, Count::Dropped);
                if stored {
                    self.store_holders(stop.node, &draft.claims)?;
                }
            }
        }
        (walk.fate.routed, walk.fate.diverted) = (true, true);
        Ok(None)
    }

    /// Makes the exchange that the message names its next stop.
    fn go_to_address(&mut self, stop: Stop, walk: &mut Walk<'_>) -> Staged {
        let message = walk.parcels[stop.parcel].message();
        match self.exchange_named(message.exchange()) {
            Ok(node) => {
                self.nodes[node].visited = self.last_walk;
                walk.stops.push(Stop { node, resumes: None, ..stop });
            }
            Err(error) => {
                let missing = crate::Destination::Exchange(message.exchange().into());
                self.park(&missing, message, &Blame::on_broker(Hook::Publish, error.text))?;
                (walk.fate.routed, walk.fate.diverted) = (true, true);
            }
        }
        Ok(())
    }

    /// Follows a stop's bindings: those that a plugin chose, or else those that match.
    #[inline]
    fn forward(&mut self, stop: Stop, chosen: Option<Vec<Arc<Bound>>>, walk: &mut Walk<'_>) -> Staged {
        if self.nodes[stop.node].as_exchange().is_none() {
            return self.go_to_address(stop, walk);
        }
        let mut targets = std::mem::take(&mut self.targets);
        if targets.is_empty() {
            self.find_targets(stop.node, walk.parcels[stop.parcel].message(), chosen, walk.origin, &mut targets);
        }
        let exchange = self.nodes[stop.node].exchange_mut();
        exchange.published_in += 1;
        exchange.published_out += targets.len() as u64;
        for id in targets.drain(..) {
            let target = &mut self.nodes[id];
            if std::mem::replace(&mut target.visited, self.last_walk) == self.last_walk {
                continue;
            }
            if target.as_queue().is_none() {
                walk.stops.push(Stop { node: id, resumes: None, ..stop });
            } else if !walk.origin.barred.iter().any(|name| **name == *target.name) {
                walk.queues.push((id, stop.parcel));
                walk.fate.routed = true;
            }
        }
        self.targets = targets;
        Ok(())
    }

    #[inline]
    fn find_targets(
        &self,
        node: NodeId,
        message: &Message,
        chosen: Option<Vec<Arc<Bound>>>,
        origin: Origin<'_>,
        targets: &mut Vec<NodeId>,
    ) {
        let exchange = self.nodes[node].exchange();
        let client_id = origin.sender.map(|sender| sender.client_id.as_str());
        let mut follow = |key: &str| {
            let take = |bound: &Bound| targets.extend(bound.takes(message, client_id).then_some(bound.target));
            match &chosen {
                Some(chosen) => chosen.iter().map(Arc::as_ref).for_each(take),
                None if node != self.default_exchange => exchange.matches(key.as_bytes(), message, take),
                None => targets.extend(self.queues.get(key).filter(|queue| **queue != self.failed)),
            }
        };
        follow(message.routing_key());
        if chosen.is_none() && exchange.is_keyed() && !origin.rekeyed && has_copies(message) {
            let keys = [keys_in(message, "CC"), keys_in(message, "BCC")];
            keys.iter().flatten().filter_map(Value::as_str).for_each(follow);
        }
        if targets.is_empty() {
            let alternate = exchange.alternate.as_deref().filter(|name| !name.is_empty());
            targets.extend(alternate.and_then(|name| self.exchanges.get(name)));
        }
    }
}
