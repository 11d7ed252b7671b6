//! Runs the hooks that are about no one message: those of connections, topology, consumers, browsing and transactions.

use super::router::Router;
use crate::api::ErrorKind;
use crate::interceptor::{ChainEffects, ChainVerdict, HookContext};
use crate::model::{ConsumerNumber, DestinationId, HookRefusal, Identity};
use crate::op::{DeferredTask, HookEvent, OpResult};
use sluice_abi::Hook;
use sluice_message::Table;
use std::sync::Arc;

impl Router<'_> {
    /// Runs a hook on its actor's chain and then on those of these destinations, and returns the first refusal.
    pub(super) fn run_hooks(
        &mut self,
        context: HookContext<'_>,
        destinations: &[DestinationId],
    ) -> OpResult<Option<Box<HookRefusal>>> {
        let user = context.actor.and_then(|actor| self.user_with(context.hook, actor));
        for destination in user.into_iter().chain(destinations.iter().copied()) {
            if self.topology.get(destination).is_some()
                && let ChainVerdict::Refuse(refusal) =
                    self.run_chain(&HookContext { destination, ..context }, &mut ChainEffects::default())?
            {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }

    /// Runs the hooks that may refuse what a client asks for, as one operation.
    pub fn authorize(
        &mut self,
        context: HookContext<'_>,
        actor: &Identity,
        destinations: &[DestinationId],
    ) -> OpResult {
        let context = HookContext { actor: Some(actor), refusable: true, ..context };
        self.atomically(|router| match router.run_hooks(context, destinations)? {
            Some(refusal) => Err(ErrorKind::AccessRefused.with(refusal.text).into()),
            None => Ok(()),
        })
    }

    /// Has hooks told, in an operation of their own, of something that they cannot refuse.
    pub(super) fn notify_hooks(
        &mut self,
        hook: Hook,
        actor: Option<&Arc<Identity>>,
        destinations: &[DestinationId],
        subject: Table,
        consumer: Option<ConsumerNumber>,
    ) {
        let user = actor.and_then(|actor| self.user_with(hook, actor));
        if user.is_some() || destinations.iter().any(|id| self.interceptors[*id].runs(hook)) {
            let event = HookEvent { hook, actor: actor.cloned(), destinations: destinations.into(), subject, consumer };
            self.op.scheduler.defer(DeferredTask::Notify(Box::new(event)));
        }
    }
}
