//! The way to an engine: from its log.

use super::state::Engine;
use crate::api::{BadRecord, ContentId, Destination, InterceptorSpec, MessageId, Options, SettingError, Time};
use crate::recovery::Replay;

/// Rebuilds an engine from the log. A new vhost has an empty log.
pub struct Recovery {
    pub(super) engine: Engine,
    pub(super) replay: Replay,
}

impl Recovery {
    pub fn new(options: Options) -> Self {
        let engine = Engine::new(options);
        Self { replay: Replay::new(&engine.topology), engine }
    }

    /// Applies the `records` of the next batch, starting at the last whole checkpoint. No plugin runs.
    pub fn apply(&mut self, records: &[u8]) -> Result<(), BadRecord> {
        self.replay.apply(&mut self.engine.router(), records)
    }

    /// Like [`apply`](Self::apply), but leaves in `records` a piece that a later recovery can apply. Messages of an
    /// unknown queue go to one named `salvaged.N`. An error is the first thing that had to be mended or left out.
    pub fn salvage(&mut self, records: &mut Vec<u8>) -> Result<(), BadRecord> {
        self.replay.salvage(&mut self.engine.router(), records)
    }

    /// Calls `visit` with each durable content that a queue refers to, in ascending order. The store may drop all
    /// others.
    pub fn live_contents(&self, visit: impl FnMut(ContentId)) {
        self.replay.references.starting_at(ContentId(0)).for_each(visit);
    }

    /// Calls `visit` with each message whose content is `wanted`. Several queues may share one content.
    pub fn holders(&self, wanted: impl Fn(ContentId) -> bool, mut visit: impl FnMut(Destination, MessageId)) {
        for (id, declared) in self.engine.topology.iter() {
            let messages = self.engine.queues[id].index().starting_at(MessageId::NONE);
            messages
                .filter(|(_, queued)| wanted(queued.content))
                .for_each(|(id, _)| visit(declared.to_destination(), id));
        }
    }

    /// Attaches the interceptors, in chain order, and starts to serve. Commands stall until the recover hooks have
    /// run, so drive the engine as usual. A failover waits for this, so it must not walk the messages or their keys.
    pub fn finish(self, interceptors: Vec<InterceptorSpec>, time: impl Into<Time>) -> Result<Engine, SettingError> {
        let Self { mut engine, replay } = self;
        engine.op.clock.advance(time.into());
        engine.check_settings(&interceptors)?;
        let log_bytes = replay.finish(&mut engine.router());
        engine.with_checkpoints(|checkpoints, router| {
            checkpoints.set_log_bytes(log_bytes);
            if log_bytes == 0 {
                checkpoints.request(router);
                checkpoints.work(router);
            }
        });
        engine.dispatcher().recall_clients();
        let mut router = engine.router();
        // What was read may have been only in the page cache. Every session starts by waiting for this batch.
        router.record_clock();
        for id in router.topology.ids() {
            router.queues[id].mark_used(router.op.now());
            router.queues[id].end_exposure(&mut router.op.records, router.topology[id].in_log(), false);
            router.apply_policy(id);
        }
        engine.dispatcher().start_chains(interceptors, log_bytes > 0);
        Ok(engine)
    }
}
