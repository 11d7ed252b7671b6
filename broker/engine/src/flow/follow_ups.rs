//! Runs what an operation has caused, before it ends.

use super::origin::{Envelope, Origin, PublishOutcome};
use super::park::TOO_MUCH_WORK;
use super::router::Router;
use crate::api::Destination;
use crate::interceptor::{ChainEffects, HookContext};
use crate::model::{HookRefusal, Passage};
use crate::op::{Departure, FollowUp, OpResult};
use sluice_abi::Hook;
use sluice_message::Message;

impl Router<'_> {
    #[inline]
    pub fn run_follow_ups(&mut self) -> OpResult {
        while let Some(next) = self.op.next_follow_up() {
            self.run_follow_up(next)?;
        }
        Ok(())
    }

    fn run_follow_up(&mut self, follow_up: FollowUp) -> OpResult {
        match follow_up {
            FollowUp::Emit { queue, message, lineage, stands_for } => {
                let passage = &Passage { must_store: stands_for == Some(true), ..Passage::EMITTED.clone() };
                self.emit(
                    queue,
                    &message,
                    Origin { lineage, passage, must_land: stands_for.is_some(), ..Origin::default() },
                )?
            }
            FollowUp::DeadLetter { from, id, message, death, passage, lineage } => {
                self.dead_letter(from, id, &message, death, Origin { lineage, passage: &passage, ..Origin::default() })?
            }
            FollowUp::Removed(departure) if self.op.budget.is_out_of_fuel() => self.op.defer_remove_hooks(departure),
            FollowUp::Removed(departure) => self.run_remove_hooks(&departure)?,
            FollowUp::Reoffer(queue, which) => self.at(queue).reoffer(which),
        }
        Ok(())
    }

    pub(super) fn run_remove_hooks(&mut self, departure: &Departure) -> OpResult {
        let Departure { destination, id, ref queued, ref details, ref message, reason, lineage } = *departure;
        let context = HookContext {
            removal: Some(reason),
            details: details.as_deref(),
            lineage,
            ..HookContext::new(Hook::Remove, destination)
        };
        self.run_chain(&context.about_message(id, Some(queued), message), &mut ChainEffects::default()).map(drop)
    }

    fn emit(&mut self, queue: Option<String>, message: &Message, origin: Origin<'_>) -> OpResult {
        let target = queue.map_or_else(|| Destination::Exchange(message.exchange().into()), Destination::Queue);
        let text = match (self.topology.find(&target), &target) {
            (None, _) => self.topology.not_found(target.kind(), target.name()).text,
            _ if self.op.budget.is_spent() => TOO_MUCH_WORK.into(),
            (Some(queue), Destination::Queue(_)) => {
                return self.enqueue(queue, &mut Envelope::of(message), origin).map(drop);
            }
            (Some(exchange), _) => {
                let mut outcome = PublishOutcome::default();
                self.route(exchange, message, origin, &mut outcome)?;
                if !(origin.must_land && outcome.is_unroutable()) {
                    return Ok(());
                }
                "a plugin sent it here in place of a message that it dropped, and it was routed to no queue".into()
            }
        };
        self.park(&target, message, origin.passage, &HookRefusal::by_broker(Hook::Publish, text))
    }
}
