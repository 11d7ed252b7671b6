//! Runs a destination's chain for one hook, and makes one ruling of its verdicts.

use super::call::{Answer, Call};
use super::invoke::Invoked;
use super::{Claim, Stage};
use crate::client::{ConsumerId, Identity};
use crate::exchange::Bound;
use crate::node::{Entry, NodeId};
use crate::staging::Staged;
use crate::traces::What;
use crate::{Engine, Millis, OnFailure};
use sluice_abi::{Hook, Level, Settlement, Verdict};
use sluice_message::{Message, Table};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// How far a message is from the one that a client sent.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    pub emits: u32,
    /// Reroutes and dead-letterings.
    pub hops: u32,
    /// Tells the messages of one operation apart; copies and dead letters keep it.
    pub cascade: u32,
    /// The id that a dead letter had in the queue that it leaves; 0 if it never got in.
    pub left_as: u64,
}

/// What a hook is called for.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub hook: Hook,
    /// Whose chain runs.
    pub node: NodeId,
    pub actor: Option<&'a Identity>,
    pub message: Option<&'a Message>,
    /// The message's id, or the one that it will have; 0 with no message.
    pub id: u64,
    pub entry: Option<Entry>,
    pub about: About<'a>,
    pub consumer: Option<u64>,
    /// The code of the settlement or of the removal.
    pub code: u8,
    /// At settle: the message comes back with no failure of its own.
    pub untried: bool,
    /// There is a client to hear a refusal.
    pub refusable: bool,
    pub lineage: Lineage,
}

#[derive(Clone, Copy)]
pub enum About<'a> {
    Nothing,
    Table(&'a Table),
    Binding(&'a Bound),
    Receiver(NodeId, Option<ConsumerId>),
    Timer(&'a [u8]),
}

impl<'a> Occasion<'a> {
    #[inline]
    pub fn new(hook: Hook, node: NodeId) -> Self {
        Self {
            hook,
            node,
            actor: None,
            message: None,
            id: 0,
            entry: None,
            about: About::Nothing,
            consumer: None,
            code: 0,
            untried: false,
            refusable: matches!(hook, Hook::Publish | Hook::Enqueue),
            lineage: Lineage::default(),
        }
    }

    #[inline]
    pub fn about_message(self, id: u64, entry: Option<Entry>, message: &'a Message) -> Self {
        Self { id, entry, message: Some(message), ..self }
    }

    fn is_failed_delivery(&self) -> bool {
        !self.untried && (self.code == Settlement::Requeue as u8 || self.code == Settlement::Lost as u8)
    }
}

/// What a chain has asked for so far. The caller applies it, if the ruling lets the message through.
#[derive(Default)]
pub struct Draft {
    pub edited: Option<Message>,
    pub claims: SmallVec<[Claim; 2]>,
    pub priority: Option<u8>,
    /// No plugin has set the priority property since.
    pub shows_priority: bool,
    pub rank: Option<i64>,
    /// Until when, and by which scope.
    pub hold: Option<(Millis, u16)>,
    /// The messages that it replaces, and whether it takes their place.
    pub replaces: SmallVec<[(u64, bool); 1]>,
    /// The bindings that a plugin chose.
    pub routes: Option<Vec<Arc<Bound>>>,
    /// At settle: the requeue is to be a dead-lettering.
    pub dead_letters: Option<Box<Blame>>,
}

/// Who kept a message out, and why.
#[derive(Clone, Debug)]
pub struct Blame {
    pub interceptor: Option<Arc<str>>,
    pub hook: Hook,
    pub text: String,
}

impl Blame {
    pub fn on_broker(hook: Hook, text: String) -> Box<Self> {
        Box::new(Self { interceptor: None, hook, text })
    }
}

pub enum Ruling {
    Pass,
    Drop,
    DeadLetter(Box<Blame>),
    PassOver,
    Reroute,
    /// See [`Draft::hold`].
    Hold,
    /// The caller takes back all that the chain did, and likewise for `Park`.
    Refuse(Box<Blame>),
    Park(Box<Blame>),
}

impl Draft {
    /// The priority that the message has so far.
    #[inline]
    fn priority_of(&self, occasion: &Occasion<'_>) -> u8 {
        self.priority.or_else(|| self.edited.as_ref().or(occasion.message)?.priority()).unwrap_or(0)
    }
}

impl Call<'_> {
    /// The short way of [`Engine::heed`], for an answer that only gives a priority. It leaves the answer blank.
    #[inline]
    fn try_placing(&mut self) -> bool {
        let Self { engine, occasion, draft, answer, interceptor, .. } = self;
        let Some(to) = answer.lone_priority() else { return false };
        if !engine.op.steps.is_empty() || engine.interceptors[*interceptor].spec.observe {
            return false;
        }
        let from = draft.priority_of(occasion);
        if from != to {
            engine.trace_placing(occasion, *interceptor, from, to);
        }
        (draft.priority, draft.shows_priority) = (Some(to), true);
        (answer.priority, answer.shows_priority) = (None, None);
        true
    }
}

impl Engine {
    #[inline]
    pub(crate) fn run_chain(&mut self, occasion: &Occasion<'_>, draft: &mut Draft) -> Staged<Ruling> {
        let node = &self.nodes[occasion.node];
        if node.runs(occasion.hook) { self.run_stages(occasion, 0..node.chain.len(), draft) } else { Ok(Ruling::Pass) }
    }

    pub(crate) fn run_stages(
        &mut self,
        occasion: &Occasion<'_>,
        stages: Range<usize>,
        draft: &mut Draft,
    ) -> Staged<Ruling> {
        self.enter(occasion.node)?;
        if self.op.budget.is_out_of_fuel() && matches!(occasion.hook, Hook::Publish | Hook::Enqueue) {
            let text = format!("its operation used more than {} fuel", crate::limits::MAX_OPERATION_FUEL);
            return Ok(Ruling::Refuse(Blame::on_broker(occasion.hook, text)));
        }
        let (hook, traces_passes) = (1 << occasion.hook as u32, self.is_traced(What::Verdict(Verdict::Pass)));
        let call = &mut Call::new(self, occasion, draft, true);
        for position in stages {
            let Stage { hooks, slot, scope, .. } = *call.turn_to(position);
            if hooks & hook == 0 || (occasion.hook == Hook::Restore && call.node().scope(scope).fingerprint != 0) {
                continue;
            }
            let (mark, claims) = (call.engine.mark(), call.draft.claims.len());
            let ruling = match call.invoke(slot)? {
                Invoked::Quietly if !traces_passes => {
                    call.engine.op.hooks_wrote |= call.engine.journal.records.len() > mark.records;
                    continue;
                }
                Invoked::Answered if call.answer.is_plain() && !traces_passes => Ruling::Pass,
                Invoked::Answered if !traces_passes && call.try_placing() => {
                    call.engine.op.hooks_wrote |= call.engine.journal.records.len() > mark.records;
                    continue;
                }
                Invoked::Quietly | Invoked::Answered => {
                    call.engine.heed(occasion, position, &mut call.answer, call.draft)
                }
                Invoked::Failed(fault) => {
                    call.engine.roll_back(mark);
                    call.draft.claims.truncate(claims);
                    call.engine.on_failure(occasion, position, fault.to_string())
                }
            };
            call.answer = Answer::default();
            call.engine.op.hooks_wrote |= call.engine.journal.records.len() > mark.records;
            if !matches!(ruling, Ruling::Pass) {
                call.engine.op.relies_on_log = true;
                return Ok(ruling);
            }
        }
        Ok(Ruling::Pass)
    }

    /// Traces what a stage did.
    pub(super) fn report(&mut self, occasion: &Occasion<'_>, position: usize, what: What, other: u64, reason: String) {
        let interceptor = &self.interceptors[self.nodes[occasion.node].chain[position].interceptor];
        if !self.is_traced(what) {
            return;
        }
        let (name, observed) = (interceptor.name.clone(), interceptor.spec.observe);
        if let Some(step) = self.trace(occasion.node, occasion.hook, what, occasion.id, occasion.message) {
            (step.interceptor, step.observed, step.other, step.reason) = (Some(name), observed, other, reason);
        }
    }

    /// Blames the stage for the step that was traced last.
    fn blame_last(&self, hook: Hook) -> Box<Blame> {
        let step = self.op.steps.last();
        let interceptor = step.and_then(|step| step.interceptor.clone());
        Box::new(Blame { interceptor, hook, text: step.map(|step| step.text()).unwrap_or_default() })
    }

    #[cold]
    fn on_failure(&mut self, occasion: &Occasion<'_>, position: usize, text: String) -> Ruling {
        let stage = &mut self.nodes[occasion.node].chain[position];
        let (index, hook) = (stage.interceptor, occasion.hook);
        stage.stats.failures += 1;
        self.interceptors[index].history.stats.failures += 1;
        self.log(index, occasion.node, false, Level::Error, || format!("the {} hook failed: {text}", hook.name()));
        self.report(occasion, position, What::Fail, 0, text);
        let spec = &self.interceptors[index].spec;
        match (hook, if spec.observe { OnFailure::Skip } else { spec.on_failure }) {
            (Hook::Timer, _) => Ruling::Refuse(self.blame_last(hook)),
            (_, OnFailure::Skip) => Ruling::Pass,
            (Hook::Deliver, _) | (Hook::Publish | Hook::Enqueue, OnFailure::Park) => {
                Ruling::Park(self.blame_last(hook))
            }
            _ if occasion.refusable => Ruling::Refuse(self.blame_last(hook)),
            _ => Ruling::Pass,
        }
    }

    /// Traces an answer, and unless its stage only observes, adds it to the draft.
    #[inline(never)]
    fn heed(&mut self, occasion: &Occasion<'_>, position: usize, answer: &mut Answer, draft: &mut Draft) -> Ruling {
        let stage = &self.nodes[occasion.node].chain[position];
        let (scope, index) = (stage.scope, stage.interceptor);
        self.qualify(occasion, answer, draft);
        self.report_answer(occasion, position, answer, draft);
        let (verdict, argument) = (answer.verdict, answer.argument as u64);
        if matches!(verdict, Verdict::Replace | Verdict::ReplaceAtTail) {
            let contested = draft.claims.iter_mut().filter(|claim| claim.scope == scope && claim.holder == argument);
            contested.for_each(|claim| claim.steals = true);
        }
        if self.interceptors[index].spec.observe {
            if matches!(verdict, Verdict::Drop | Verdict::Refuse | Verdict::DeadLetter) {
                draft.claims.retain(|claim| claim.scope != scope);
            }
            if !matches!(verdict, Verdict::Pass | Verdict::Route) {
                let text = self.blame_last(occasion.hook).text;
                self.log(index, occasion.node, false, Level::Info, || text);
            }
            return Ruling::Pass;
        }
        if answer.edited.is_some() {
            draft.edited = answer.edited.take();
        }
        draft.shows_priority = answer.shows_priority.unwrap_or(draft.shows_priority);
        (draft.priority, draft.rank) = (answer.priority.or(draft.priority), answer.rank.or(draft.rank));
        let hold = (if answer.argument == sluice_abi::FOREVER { crate::node::NEVER } else { argument }, scope);
        match (verdict, occasion.hook) {
            (Verdict::Pass, _) => {}
            (Verdict::Route, _) => draft.routes = Some(std::mem::take(&mut answer.routes)),
            (Verdict::Replace | Verdict::ReplaceAtTail, _) => {
                draft.replaces.push((argument, verdict == Verdict::Replace))
            }
            (Verdict::DeadLetter, Hook::Settle) => draft.dead_letters = Some(self.blame_last(occasion.hook)),
            (Verdict::Hold, Hook::Enqueue | Hook::Settle) => draft.hold = draft.hold.max(Some(hold)),
            (Verdict::Hold, _) => {
                draft.hold = Some(hold);
                return Ruling::Hold;
            }
            (Verdict::Drop, _) => return Ruling::Drop,
            (Verdict::DeadLetter, _) => return Ruling::DeadLetter(self.blame_last(occasion.hook)),
            (Verdict::PassOver, _) => return Ruling::PassOver,
            (Verdict::Reroute, _) => return Ruling::Reroute,
            (Verdict::Refuse, _) => return Ruling::Refuse(self.blame_last(occasion.hook)),
        }
        Ruling::Pass
    }

    /// Turns a verdict that cannot apply here into the one that does.
    fn qualify(&self, occasion: &Occasion<'_>, answer: &mut Answer, draft: &Draft) {
        let is_due = answer.argument <= self.now as i64;
        match (answer.verdict, occasion.hook) {
            (Verdict::Refuse, _) if !occasion.refusable => answer.verdict = Verdict::Pass,
            (_, Hook::Settle) if !occasion.is_failed_delivery() || draft.dead_letters.is_some() => {
                answer.verdict = Verdict::Pass
            }
            // The message would be offered again at once, for ever.
            (Verdict::Hold, Hook::Deliver) if is_due => answer.argument = self.now as i64 + 1,
            (Verdict::Hold, _) if is_due => answer.verdict = Verdict::Pass,
            (Verdict::Hold | Verdict::Replace | Verdict::ReplaceAtTail, _) if self.nodes[occasion.node].is_stream() => {
                answer.reason = format!("a stream is append-only, so it cannot {} a message", answer.verdict.name());
                answer.verdict = Verdict::Refuse;
            }
            _ => {}
        }
    }

    /// The verdict is traced last.
    fn report_answer(&mut self, occasion: &Occasion<'_>, position: usize, answer: &mut Answer, draft: &Draft) {
        let mut reason = std::mem::take(&mut answer.reason);
        let mut reason_if_passed =
            || if answer.verdict == Verdict::Pass { std::mem::take(&mut reason) } else { String::new() };
        let from = draft.priority_of(occasion);
        if let Some(to) = answer.priority.filter(|to| *to != from && answer.shows_priority == Some(true)) {
            self.report(occasion, position, What::Priority { from, to }, 0, reason_if_passed());
        }
        if let Some(rank) = answer.rank {
            self.report(occasion, position, What::Rank(rank), 0, reason_if_passed());
        }
        if answer.edited.is_some() {
            self.report(occasion, position, What::Edit, 0, reason_if_passed());
        }
        if !self.is_traced(What::Verdict(answer.verdict)) {
            return;
        }
        let scope = self.nodes[occasion.node].chain[position].scope;
        let other = match answer.verdict {
            Verdict::Replace | Verdict::ReplaceAtTail => answer.argument as u64,
            _ => draft.claims.iter().find(|it| it.scope == scope && it.holder != 0).map_or(0, |claim| claim.holder),
        };
        if reason.is_empty() && other != 0 && matches!(answer.verdict, Verdict::Drop | Verdict::Refuse) {
            reason = format!("duplicate of message {other}");
        }
        self.report(occasion, position, What::Verdict(answer.verdict), other, reason);
    }
}
