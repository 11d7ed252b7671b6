//! What a message meets at the end of a chain, while a branch is tried or committed or has keys reserved.

use crate::api::MessageId;
use crate::flow::origin::{Admission, Origin};
use crate::flow::router::Router;
use crate::interceptor::{ChainEffects, ChainVerdict, HookContext};
use crate::limits::MAX_WAITING_MESSAGES;
use crate::model::{Ballot, DestinationId, Digest, HookRefusal, KeyRef, ScopedKey, Vote, digest};
use crate::op::{Count, OpResult, Savepoint, TraceKind};
use crate::xa::{Role, Turn};
use sluice_abi::{Hook, Verdict};
use sluice_message::Message;

/// A message at one destination, as it was before the chain.
pub struct Arrival<'a> {
    pub at: DestinationId,
    /// The id that it would have there.
    pub id: MessageId,
    pub message: &'a Message,
    pub origin: Origin<'a>,
    /// On its way it has superseded a stored message.
    pub must_store: bool,
    pub before_chain: Savepoint,
}

impl Router<'_> {
    /// Returns what became of the message, unless the chain's verdict, which it may change, is to be carried out.
    #[inline(never)]
    pub fn meet_branches(
        &mut self,
        arrival: &Arrival<'_>,
        verdict: &mut ChainVerdict,
        effects: &mut ChainEffects,
    ) -> OpResult<Option<Admission>> {
        let Arrival { at, origin, .. } = *arrival;
        let promises = self.in_doubt.turn.as_ref().and_then(|turn| Some((turn.promises()?, turn.promise_at(at))));
        let (is_accepted, promise) = (promises.is_some(), promises.and_then(|it| Some(it.1?.ballot)));
        match promise {
            Some(Ballot::Dropped) if matches!(verdict, ChainVerdict::Drop) => return Ok(None),
            Some(Ballot::Dropped) => {
                self.take_back(arrival, Verdict::Drop, "the chain dropped it when its transaction was prepared".into());
                self.op.count(at, Count::Dropped);
                return Ok(Some(Admission::Dropped));
            }
            Some(Ballot::Accepted(form)) => self.overrule(arrival, form, verdict, effects)?,
            Some(Ballot::Caused) | None => {}
        }
        let passes = matches!(verdict, ChainVerdict::Pass);
        let message = effects.edited.as_ref().unwrap_or(arrival.message);
        let is_limited = self.topology[at].as_queue().is_some_and(|queue| queue.settings.rejects_when_full());
        if matches!(verdict, ChainVerdict::Refuse(_) | ChainVerdict::Park(_))
            || (passes && is_limited && self.is_full(at, message, effects, false))
        {
            return Ok(None);
        }
        let claims = effects.claims.iter().filter(|claim| !self.interceptors[at].scope(claim.scope).observe);
        let keys: Vec<_> = claims.map(|claim| ScopedKey(claim.scope, claim.digest)).collect();
        let rival = self.in_doubt.rival(at, &keys);
        let is_trial = self.in_doubt.turn.as_ref().is_some_and(|turn| matches!(turn.role, Role::Trial { .. }));
        if rival.is_none() && !is_trial {
            return Ok(None);
        }
        let takes_room = passes && is_limited && effects.replaces.is_empty();
        let room = takes_room.then(|| message.body().len().try_into().unwrap_or(u32::MAX));
        let mut vote = Vote { step: 0, at, ballot: Ballot::Accepted(self.form_of(effects)), keys, room };
        let Some(rival) = rival else {
            if matches!(verdict, ChainVerdict::Drop) && self.is_final_drop(at, effects) {
                (vote.ballot, vote.keys) = (Ballot::Dropped, Vec::new());
            }
            self.cast(vote);
            return Ok(None);
        };
        let reason = match self.in_doubt.branch_with(rival.0) {
            Some(branch) => format!("its key is reserved for the XA transaction {}", branch.xid),
            None => "its key is reserved for an earlier message that waits for an XA transaction".into(),
        };
        let is_crowded = !is_accepted && self.in_doubt.count_waiters() >= MAX_WAITING_MESSAGES;
        if origin.is_moved || is_crowded {
            let limit =
                if is_crowded { format!(", and {MAX_WAITING_MESSAGES} messages wait already") } else { "".into() };
            self.take_back(arrival, Verdict::Refuse, format!("{reason}{limit}"));
            *verdict = ChainVerdict::Refuse(HookRefusal::by_broker(self.hook_at(at), reason + &limit));
            return Ok(None);
        }
        self.take_back(arrival, Verdict::Hold, reason);
        self.cast(vote.clone());
        self.add_waiter(arrival, vote);
        Ok(Some(Admission::Taken))
    }

    fn hook_at(&self, at: DestinationId) -> Hook {
        if self.topology[at].is_queue() { Hook::Enqueue } else { Hook::Publish }
    }

    /// Undoes all that the chain did, and traces what happens instead.
    fn take_back(&mut self, arrival: &Arrival<'_>, instead: Verdict, reason: String) {
        self.op.take_steps(arrival.before_chain);
        self.roll_back(arrival.before_chain);
        let (hook, mut here) = (self.hook_at(arrival.at), self.at(arrival.at));
        if let Some(step) = here.trace(hook, TraceKind::Verdict(instead), MessageId::NONE, Some(arrival.message)) {
            step.reason = reason;
        }
    }

    /// Keeps a vote, in a trial.
    fn cast(&mut self, vote: Vote) {
        let Some(Turn { role: Role::Trial { step, votes }, is_own, .. }) = self.in_doubt.turn.as_deref_mut() else {
            return;
        };
        if *is_own {
            votes.push(Vote { step: *step, ..vote });
        } else if !vote.keys.is_empty() || vote.room.is_some() {
            votes.push(Vote { step: *step, ballot: Ballot::Caused, ..vote });
        }
    }

    /// Tells one edited message from another.
    fn form_of(&self, effects: &ChainEffects) -> Option<Digest> {
        let (edited, secret) = (effects.edited.as_ref()?, self.interceptors.secret());
        Some(digest(&digest(secret, edited.head()).to_bytes(), edited.body()))
    }

    /// Whether a drop leaves nothing to do at the commit: no change stands, and what it duplicates is stored.
    fn is_final_drop(&self, at: DestinationId, effects: &ChainEffects) -> bool {
        let is_stored = |key| match key {
            KeyRef::Window(_, window) => window.is_stored(),
            KeyRef::Bound(_) => self.queues[at].index().get(key.holder()).is_some_and(|queued| queued.stored),
        };
        // A shadow has no say.
        let is_real = |at, scope| self.interceptors[at].is_logged(scope);
        let mut contested = effects.claims.iter().filter(|claim| claim.is_contested() && is_real(at, claim.scope));
        let mut changes = effects.changes().iter().filter(|it| is_real(it.destination, it.scope));
        changes.all(|it| !it.regardless && Some((it.destination, it.scope)) != effects.stopper)
            && contested.all(|it| self.interceptors[at].scope(it.scope).keys.find(it.digest).is_some_and(is_stored))
    }

    /// Holds a chain to the yes that it has given: the message goes on past each stage that now refuses it. The
    /// refusal stands if the stage has failed or has found a duplicate, or if the message does not come out as it did,
    /// for that would get round a plugin.
    fn overrule(
        &mut self,
        arrival: &Arrival<'_>,
        form: Option<Digest>,
        verdict: &mut ChainVerdict,
        effects: &mut ChainEffects,
    ) -> OpResult {
        let Arrival { at, id, message, origin: Origin { sender: actor, lineage, passage, .. }, .. } = *arrival;
        let context = HookContext { actor, lineage, passage: Some(passage), ..HookContext::new(self.hook_at(at), at) };
        let (context, mut first) = (context.about_message(id, None, message), None);
        while let ChainVerdict::Refuse(refusal) = verdict
            && let Some((_, scope)) = effects.stopper.take()
            && let Some(position) = self.interceptors[at].position_of(scope)
            && !effects.claims.iter().any(|claim| claim.scope == scope && claim.is_contested())
            && let Some(step) = self.op.pop_step()
        {
            if step.kind != TraceKind::Verdict(Verdict::Refuse) {
                self.op.push_steps([step]);
                break;
            }
            first.get_or_insert((refusal.clone(), step));
            *verdict = self.run_stages(&context, position + 1..self.interceptors[at].stages().len(), effects)?;
        }
        let Some((refusal, mut step)) = first else { return Ok(()) };
        if self.form_of(effects) == form {
            step.reason += if step.reason.is_empty() { "" } else { "; " };
            step.reason += "overruled, as the chain had accepted it before";
        } else {
            *verdict = ChainVerdict::Refuse(refusal);
        }
        self.op.push_steps([step]);
        Ok(())
    }
}
