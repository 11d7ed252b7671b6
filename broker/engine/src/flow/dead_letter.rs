//! Sends a message to its queue's dead-letter exchange.

use super::origin::{Origin, PublishOutcome};
use super::park::{TOO_MUCH_WORK, strip_labels};
use super::router::Router;
use crate::api::MessageId;
use crate::limits::MAX_HOPS;
use crate::model::{DeathCause, DestinationId, HookRefusal, Lineage};
use crate::op::{Death, OpResult, TraceKind};
use crate::rabbitmq::{self, DeadLetter};
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

/// Why a bridge's target refused the message.
const REFUSAL_HEADER: &str = "x-sluice-refusal";

/// Why a dead letter did not go on.
enum Obstacle {
    Nowhere(String),
    /// One of the broker's own, which nobody asked for.
    Limit(String),
}

impl Router<'_> {
    /// If no queue takes the message, it is parked, unless someone asked to have it discarded.
    pub(super) fn dead_letter(
        &mut self,
        from: DestinationId,
        id: MessageId,
        message: &Message,
        death: Death,
        origin: Origin<'_>,
    ) -> OpResult {
        let at_least_once = self.topology[from].as_queue().is_some_and(|it| it.settings.at_least_once == Some(true));
        let must_land = death.parks_as.is_some() || at_least_once;
        let mut letter = message.clone();
        if let Some(refusal) = death.parks_as.as_ref().filter(|refusal| refusal.is_from_outside()) {
            let outcome = letter.set_header(REFUSAL_HEADER, Some(&refusal.text.as_str().into()));
            debug_assert!(outcome.is_ok(), "text always fits into a header");
        }
        let obstacle = match self.route_dead_letter(from, &letter, death.cause, Origin { must_land, ..origin })? {
            Ok(()) => return Ok(()),
            Err(Obstacle::Nowhere(_)) if !must_land => return Ok(()),
            Err(Obstacle::Nowhere(text) | Obstacle::Limit(text)) => text,
        };
        let by_broker =
            || HookRefusal::by_broker(Hook::Remove, format!("dead-lettered as {}", rabbitmq::cause_name(death.cause)));
        let mut refusal = death.parks_as.unwrap_or_else(by_broker);
        refusal.text = format!("{}; {obstacle}", refusal.text);
        if let Some(step) = self.at(from).trace(refusal.hook, TraceKind::Removed(Removal::Parked), id, Some(message)) {
            step.reason = obstacle;
        }
        self.park_from(from, message, origin.passage, &refusal)
    }

    fn route_dead_letter(
        &mut self,
        from: DestinationId,
        message: &Message,
        cause: DeathCause,
        origin: Origin<'_>,
    ) -> OpResult<Result<(), Obstacle>> {
        let (exchange, DeadLetter { mut message, barred, rekeyed }) =
            match self.address(from, message, cause, origin.lineage) {
                Ok(addressed) => addressed,
                Err(obstacle) => return Ok(Err(obstacle)),
            };
        // A replay goes by the latest history, which is now this death.
        strip_labels(&mut message);
        let (lineage, mut outcome) =
            (Lineage { hops: origin.lineage.hops + 1, ..origin.lineage }, PublishOutcome::default());
        self.route(exchange, &message, Origin { lineage, barred: &barred, rekeyed, ..origin }, &mut outcome)?;
        let nowhere = || Obstacle::Nowhere("the dead-letter exchange routes it to no queue".into());
        Ok(if outcome.is_unroutable() { Err(nowhere()) } else { Ok(()) })
    }

    /// The dead-letter exchange, and the message as it goes there.
    fn address(
        &self,
        from: DestinationId,
        message: &Message,
        cause: DeathCause,
        lineage: Lineage,
    ) -> Result<(DestinationId, DeadLetter), Obstacle> {
        let source = &self.topology[from];
        let address = source.as_queue().and_then(|it| {
            Some((it.settings.dead_letter_exchange.as_deref()?, it.settings.dead_letter_key.as_deref()))
        });
        let address @ (name, _) =
            address.ok_or_else(|| Obstacle::Nowhere("there is no dead-letter exchange".into()))?;
        let missing = |_| Obstacle::Nowhere(format!("the dead-letter exchange '{name}' does not exist"));
        let exchange = self.topology.exchange_named(name).map_err(missing)?;
        if lineage.hops >= MAX_HOPS {
            return Err(Obstacle::Limit(format!("it was dead-lettered more than {MAX_HOPS} times in a row")));
        }
        if self.op.budget.is_spent() {
            return Err(Obstacle::Limit(TOO_MUCH_WORK.into()));
        }
        let letter = DeadLetter::new(message, &source.name.text, cause, address, self.op.clock.wall());
        Ok((exchange, letter.map_err(|error| Obstacle::Limit(error.to_string()))?))
    }
}
