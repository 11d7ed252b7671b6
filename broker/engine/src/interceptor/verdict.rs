//! What a call's result or failure means for its chain, and how it is traced.

use super::call::{Call, HookResult};
use super::context::HookSubject;
use super::effects::{ChainVerdict, Replacement};
use crate::api::{MessageId, Millis, OnFailure};
use crate::model::{Disposition, Hold, HookRefusal, NEVER, ScopeId, ScopedKey, add_hold};
use crate::op::TraceKind;
use crate::queue::Deferral;
use sluice_abi::{Hook, Level, Reach, Verdict};

pub fn is_allowed(verdict: Verdict, hook: Hook) -> bool {
    use Hook::*;
    match verdict {
        Verdict::Pass => true,
        Verdict::Drop => matches!(hook, Publish | Enqueue | Deliver),
        Verdict::Refuse => {
            matches!(hook, Publish | Enqueue | Connect | Declare | Delete | Bind | Unbind | Subscribe | Browse | Commit)
        }
        Verdict::Hold => matches!(hook, Publish | Enqueue | Deliver | Settle),
        Verdict::DeadLetter => matches!(hook, Enqueue | Deliver | Settle),
        Verdict::Replace | Verdict::ReplaceAtTail => hook == Enqueue,
        Verdict::PassOver => hook == Deliver,
        Verdict::Reroute | Verdict::Route => hook == Publish,
    }
}

fn time_of(argument: i64) -> Millis {
    if argument == sluice_abi::FOREVER { NEVER } else { argument as Millis }
}

impl Call<'_, '_> {
    /// Traces what the stage did.
    pub fn report(&mut self, kind: TraceKind, other: MessageId, reason: String) {
        let (context, interceptor) = (self.context, &self.interceptor);
        let keys = self.effects.claims.iter().map(|claim| claim.digest);
        if let Some(step) = self.here.trace_with_keys(context.hook, kind, context.id, context.message, keys) {
            (step.interceptor, step.observed) = (Some(interceptor.name.clone()), interceptor.spec.observe);
            (step.other, step.reason) = (other, reason);
        }
    }

    /// A refusal in the words of the step that was traced last.
    fn refusal(&mut self) -> Box<HookRefusal> {
        let (interceptor, text) =
            self.here.op.last_step().map(|step| (step.interceptor.clone(), step.text())).unwrap_or_default();
        Box::new(HookRefusal { interceptor, hook: self.context.hook, text })
    }

    /// The priority that the message has so far.
    #[inline]
    fn priority_before(&self) -> u8 {
        self.effects.priority.or_else(|| self.effects.edited.as_ref().or(self.context.message)?.priority()).unwrap_or(0)
    }

    /// The call's own changes have been taken back.
    #[cold]
    pub fn apply_failure(&mut self, text: String) -> ChainVerdict {
        let hook = self.context.hook;
        let line = || format!("the {} hook failed: {text}", hook.name());
        self.interceptor.log(self.here.op, &self.here.declared.name, false, Level::Error, line);
        self.report(TraceKind::Fail, MessageId::NONE, text);
        match (hook, if self.observes() { OnFailure::Skip } else { self.interceptor.spec.on_failure }) {
            (Hook::Timer, _) => ChainVerdict::Refuse(self.refusal()),
            (_, OnFailure::Skip) => ChainVerdict::Pass,
            (Hook::Deliver, _) | (Hook::Publish | Hook::Enqueue | Hook::Place, OnFailure::Park) => {
                ChainVerdict::Park(self.refusal())
            }
            _ if self.context.refusable => ChainVerdict::Refuse(self.refusal()),
            _ => ChainVerdict::Pass,
        }
    }

    /// The short way of [`Self::apply_verdict`], for a result that only gives a priority.
    #[inline]
    pub fn try_apply_priority(&mut self) -> bool {
        let Some(to) = self.host.result.lone_priority() else { return false };
        if self.observes() {
            return false;
        }
        let from = self.priority_before();
        let (context, kind) = (self.context, TraceKind::Priority { from, to });
        if from != to
            && let Some(step) = self.here.trace_with_keys(context.hook, kind, context.id, context.message, [])
        {
            step.interceptor = Some(self.interceptor.name.clone());
        }
        (self.effects.priority, self.effects.shows_priority) = (Some(to), true);
        (self.host.result.priority, self.host.result.shows_priority) = (None, None);
        true
    }

    /// Takes the call's result and traces it. Unless its stage only observes, it is added to the chain's effects.
    #[inline(never)]
    pub fn apply_verdict(&mut self) -> ChainVerdict {
        let (mut result, scope) = (std::mem::take(&mut self.host.result), self.scope);
        self.coerce_verdict(&mut result);
        let argument = result.argument as u64;
        if matches!(result.verdict, Verdict::Replace | Verdict::ReplaceAtTail) {
            let contested = self.effects.claims.iter_mut().filter(|it| it.scope == scope && it.holder.0 == argument);
            contested.for_each(|claim| claim.steals = true);
            if self.must_spare(MessageId(argument)) {
                result.verdict = Verdict::Pass;
            }
        }
        self.report_result(&mut result);
        let verdict = result.verdict;
        if self.observes() {
            self.observe(verdict);
            return ChainVerdict::Pass;
        }
        self.add_placing(&mut result);
        let hold = Hold { until: time_of(result.argument), by: self.holder_scope() };
        let deferral =
            result.more.and_then(|more| more.deferral).map(|(reach, digest)| (reach, ScopedKey(scope, digest)));
        let defer = |deferral| ChainVerdict::Defer(Box::new(deferral));
        match (verdict, self.context.hook, deferral) {
            (Verdict::Pass, ..) => {}
            (Verdict::Route, ..) => self.effects.rare_mut().routes = Some(result.routes),
            (Verdict::Replace | Verdict::ReplaceAtTail, ..) => self.effects.replaces.push(Replacement {
                older: MessageId(argument),
                keeps_place: verdict == Verdict::Replace,
                by: scope,
            }),
            (Verdict::DeadLetter, Hook::Settle, _) => self.effects.rare_mut().dead_letters = Some(self.refusal()),
            (Verdict::Hold, _, Some((Reach::Key, key))) => return defer(Deferral::WaitOn(key, hold.until)),
            (Verdict::Hold, _, Some((Reach::Queue, _))) => return defer(Deferral::Pause(scope, hold.until)),
            (Verdict::Hold, hook, None) => {
                add_hold(&mut self.effects.rare_mut().holds, hold);
                if !matches!(hook, Hook::Enqueue | Hook::Settle) {
                    return ChainVerdict::Hold;
                }
            }
            (Verdict::Drop, ..) => return ChainVerdict::Drop,
            (Verdict::DeadLetter, ..) => return ChainVerdict::DeadLetter(self.refusal()),
            (Verdict::PassOver, ..) => return defer(Deferral::PassOver(deferral.map(|(_, key)| key))),
            (Verdict::Reroute, ..) => return ChainVerdict::Reroute,
            (Verdict::Refuse, ..) => return ChainVerdict::Refuse(self.refusal()),
        }
        ChainVerdict::Pass
    }

    /// Whose a hold is. A user's interceptor has no scope in the queue whose message it holds.
    fn holder_scope(&self) -> ScopeId {
        if matches!(self.context.subject, HookSubject::Receiver { queue, .. } if queue != self.here.id) {
            ScopeId::NONE
        } else {
            self.scope
        }
    }

    /// Adds the edits, and all that places the message, to the chain's effects.
    fn add_placing(&mut self, result: &mut HookResult) {
        let (effects, scope) = (&mut *self.effects, self.scope);
        if result.edited.is_some() {
            effects.edited = result.edited.take();
        }
        effects.shows_priority = result.shows_priority.unwrap_or(effects.shows_priority);
        effects.priority = result.priority.or(effects.priority);
        if let Some(rank) = result.rank {
            let ranks = &mut effects.rare_mut().ranks;
            ranks.retain(|given| given.0 != scope);
            ranks.push((scope, rank));
        }
        let Some(more) = result.more.as_ref().filter(|more| more.deferral.is_none()) else { return };
        let rare = effects.rare_mut();
        if let Some(lane) = more.lane {
            rare.lanes.retain(|given| given.0 != scope);
            rare.lanes.push(ScopedKey(scope, lane));
        }
        rare.ageing_ms = more.ageing_ms.or(rare.ageing_ms);
        let until = more.hold.filter(|until| *until > self.here.op.now() as i64);
        until.into_iter().for_each(|until| add_hold(&mut rare.holds, Hold { until: time_of(until), by: scope }));
    }

    /// An observer's keys follow its verdict, and the log tells of it.
    fn observe(&mut self, verdict: Verdict) {
        if matches!(verdict, Verdict::Drop | Verdict::Refuse | Verdict::DeadLetter) {
            self.effects.claims.retain(|claim| claim.scope != self.scope);
        }
        if !matches!(verdict, Verdict::Pass | Verdict::Route) {
            let text = self.refusal().text;
            self.interceptor.log(self.here.op, &self.here.declared.name, false, Level::Info, || text);
        }
    }

    /// Turns a verdict that cannot apply here into the one that does.
    pub fn coerce_verdict(&self, result: &mut HookResult) {
        let (context, now) = (self.context, self.here.op.now() as i64);
        if context.hook == Hook::Place {
            (result.edited, result.shows_priority) = (None, None);
        }
        let has_failed = matches!(context.disposition, Some(Disposition::Requeue | Disposition::Lost));
        match (result.verdict, context.hook) {
            (Verdict::Refuse, _) if !context.refusable => result.verdict = Verdict::Pass,
            (_, Hook::Settle)
                if !has_failed || self.effects.rare.as_ref().is_some_and(|it| it.dead_letters.is_some()) =>
            {
                result.verdict = Verdict::Pass
            }
            // The message would be offered again at once, for ever.
            (Verdict::Hold, Hook::Deliver) if result.argument <= now => result.argument = now + 1,
            (Verdict::Hold, _) if result.argument <= now => result.verdict = Verdict::Pass,
            (Verdict::Hold | Verdict::Replace | Verdict::ReplaceAtTail, _) if self.here.declared.is_stream() => {
                result.reason = format!("a stream is append-only, so it cannot {} a message", result.verdict.name());
                result.verdict = Verdict::Refuse;
            }
            _ => {}
        }
    }

    /// The verdict is traced last.
    fn report_result(&mut self, result: &mut HookResult) {
        let mut reason = std::mem::take(&mut result.reason);
        let mut reason_if_passed =
            || if result.verdict == Verdict::Pass { std::mem::take(&mut reason) } else { String::new() };
        let from = self.priority_before();
        if let Some(to) = result.priority.filter(|to| *to != from && result.shows_priority == Some(true)) {
            self.report(TraceKind::Priority { from, to }, MessageId::NONE, reason_if_passed());
        }
        if let Some(rank) = result.rank {
            self.report(TraceKind::Rank(rank), MessageId::NONE, reason_if_passed());
        }
        if result.edited.is_some() {
            self.report(TraceKind::Edit, MessageId::NONE, reason_if_passed());
        }
        if !self.here.op.is_traced(TraceKind::Verdict(result.verdict)) {
            return;
        }
        let contested = || self.effects.claims.iter().find(|claim| claim.scope == self.scope && claim.is_contested());
        let other = match result.verdict {
            Verdict::Replace | Verdict::ReplaceAtTail => MessageId(result.argument as u64),
            _ => contested().map_or(MessageId::NONE, |claim| claim.holder),
        };
        if reason.is_empty() && other != MessageId::NONE && matches!(result.verdict, Verdict::Drop | Verdict::Refuse) {
            reason = match result.more.as_ref().and_then(|more| more.taken_key.as_ref()) {
                Some(key) => format!("duplicate of message {other}, whose key is {key}"),
                None => format!("duplicate of message {other}"),
            };
        }
        self.report(TraceKind::Verdict(result.verdict), other, reason);
    }
}
