//! The parts of one vhost, and the loop that drives them.

use crate::api::{
    Activity, Batch, BatchNumber, ClientId, ContentId, Event, HookSpan, LogLine, MessageId, Millis, Options, SessionId,
    Time,
};
use crate::flow::{Dispatcher, Router};
use crate::interceptor::Interceptors;
use crate::model::DestinationId;
use crate::op::Op;
use crate::queue::Queues;
use crate::recovery::{Checkpoints, live_bytes};
use crate::session::Sessions;
use crate::topology::Topology;
use crate::xa::InDoubt;
use sluice_message::Message;

/// One vhost. Its driver loops: `set_time`; `execute` commands; `work`; hand `take_batch` to the store when that is
/// idle, and report `synced`; serve `take_loads`; pass on `take_events`.
///
/// Hash maps are only looked into, never walked where the order shows, so the same input gives the same output.
pub struct Engine {
    pub(super) op: Op,
    pub(super) topology: Topology,
    pub(super) queues: Queues,
    pub(super) interceptors: Interceptors,
    pub(super) sessions: Sessions,
    pub(super) in_doubt: InDoubt,
    checkpoints: Checkpoints,
    stopped: bool,
    /// Where transient messages have yet to be stored for the next engine, and from which id on.
    pub(super) unstored: Option<Vec<(DestinationId, MessageId)>>,
    pub(super) waits_for_resume: bool,
    pub(super) max_disk_bytes: Option<u64>,
    content_bytes: u64,
}

impl Engine {
    pub(super) fn new(options: Options) -> Self {
        let mut engine = Self {
            op: Op::new(&options),
            queues: Queues::new(options.cache_bytes),
            interceptors: Interceptors::new(&options),
            sessions: Sessions::new(&options),
            in_doubt: InDoubt::default(),
            checkpoints: Checkpoints::new(options.checkpoint_slack_bytes),
            topology: Topology::new(options.vhost, options.default_queue_type),
            stopped: false,
            unstored: None,
            waits_for_resume: false,
            max_disk_bytes: None,
            content_bytes: 0,
        };
        engine.topology.ids().into_iter().for_each(|id| engine.router().add_tables(id));
        engine
    }

    #[inline(always)]
    pub(super) fn dispatcher(&mut self) -> Dispatcher<'_> {
        let Self { op, topology, queues, interceptors, in_doubt, sessions, .. } = self;
        Dispatcher { router: Router { op, topology, queues, interceptors, in_doubt }, sessions }
    }

    pub(super) fn router(&mut self) -> Router<'_> {
        self.dispatcher().router
    }

    pub(super) fn with_checkpoints<T>(&mut self, step: impl FnOnce(&mut Checkpoints, &mut Router<'_>) -> T) -> T {
        let Self { op, topology, queues, interceptors, in_doubt, checkpoints, .. } = self;
        step(checkpoints, &mut Router { op, topology, queues, interceptors, in_doubt })
    }

    pub fn set_time(&mut self, time: impl Into<Time>) {
        if self.op.clock.advance(time.into()) {
            self.router().record_clock();
        }
        self.op.scheduler.wake_if_due(self.op.clock.now());
    }

    /// When, by the monotonic clock, to call `set_time` and `work` again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Millis> {
        let history = self.op.traces.due().filter(|due| *due > self.op.now());
        let next = self.op.scheduler.next_deadline().into_iter().chain(self.sessions.next_ack_check()).chain(history);
        next.chain(self.sessions.absences.next_deadline()).min().map(|time| self.op.clock.to_monotonic(time))
    }

    /// The time that plugins have reported, and that it reckons for its own work in slices.
    #[inline]
    pub fn spent_ns(&self) -> u64 {
        self.op.budget.spent_ns()
    }

    /// Changes whenever a command that came back might now run.
    pub fn wakeups(&self) -> u64 {
        self.op.scheduler.wakeups()
    }

    /// Whether the command that last came back waits for the operator to resume an interceptor.
    pub fn waits_for_resume(&self) -> bool {
        self.waits_for_resume
    }

    /// Does a short slice of background work: deliveries, timers, expiry, restores, checkpoints. Call it after each
    /// round of input. True if there is more to do right now.
    pub fn work(&mut self) -> bool {
        if self.stopped {
            return false;
        }
        if self.interceptors.is_rolling_out() {
            self.advance_rollout();
        }
        self.dispatcher().work();
        let has_more = self.interceptors.clear_litter() || self.interceptors.is_rolling_out();
        self.with_checkpoints(Checkpoints::work) || has_more || self.op.scheduler.has_work()
    }

    pub(super) fn advance_rollout(&mut self) {
        for id in self.dispatcher().advance_rollout() {
            self.checkpoints.write_state_again(id, &self.interceptors[id]);
        }
    }

    /// The size of the open batch. The driver stops feeding commands while it is large.
    pub fn pending_bytes(&self) -> usize {
        self.op.records.len() + self.queues.contents().pending_bytes()
    }

    /// Closes the open batch, unless it is empty. Several may be on their way at once.
    pub fn take_batch(&mut self) -> Option<Batch> {
        self.with_checkpoints(Checkpoints::take_batch)
    }

    /// This batch and all before it are on disk. If a commit fails, drop the engine and recover from the store.
    pub fn synced(&mut self, batch: BatchNumber) {
        self.op.records.set_synced(batch);
        self.queues.contents_mut().synced(batch);
        self.sessions.release_events(batch);
    }

    /// Says how much the store holds of messages' bytes.
    pub fn set_content_bytes(&mut self, bytes: u64) {
        self.content_bytes = bytes;
    }

    /// About what a checkpoint would take. It looks at every destination.
    pub fn state_bytes(&self) -> u64 {
        live_bytes(&self.op.records, &self.topology, &self.queues, &self.interceptors, &self.in_doubt)
    }

    /// The stored messages and state, without what the store has yet to clear away.
    pub fn stored_bytes(&self) -> u64 {
        self.content_bytes + self.state_bytes()
    }

    /// Whether the client has deliveries to settle.
    pub fn holds_deliveries(&self, client: ClientId) -> bool {
        let mut sessions = self.sessions.client(client).into_iter().flat_map(|client| client.sessions.values());
        sessions.any(|key| !self.sessions[*key].unacked.is_empty())
    }

    /// Starts a checkpoint soon, whatever the log's length.
    pub fn request_checkpoint(&mut self) {
        self.with_checkpoints(Checkpoints::request);
    }

    /// Contents to read from the store. Each is in a synced batch, and must be answered with `loaded`.
    pub fn take_loads(&mut self) -> Vec<ContentId> {
        self.queues.contents_mut().take_requests()
    }

    /// `None` if it is damaged or gone. (It may have been freed meanwhile, which is harmless.)
    pub fn loaded(&mut self, content: ContentId, message: Option<Message>) {
        self.queues.contents_mut().answer(content, message, self.op.now());
        self.op.scheduler.wake();
    }

    /// The events that may now be sent, grouped by client.
    pub fn take_events(&mut self) -> Vec<(ClientId, Vec<(SessionId, Event)>)> {
        self.sessions.take_events()
    }

    /// Likewise, with those that wait for this batch. The caller must keep them until it is synced.
    pub fn take_events_of(&mut self, batch: BatchNumber) -> Vec<(ClientId, Vec<(SessionId, Event)>)> {
        self.sessions.take_events_of(batch)
    }

    pub fn take_log_lines(&mut self) -> Vec<LogLine> {
        self.op.take_log_lines()
    }

    /// In the order of the calls. There are none unless [`Options::spans`] asks for them.
    pub fn take_spans(&mut self) -> Vec<HookSpan> {
        self.op.spans.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// How many publishes since the last call have a confirm that waits for a sync, and the batch that ends their wait.
    pub fn take_waiting_confirms(&mut self) -> (u64, BatchNumber) {
        (std::mem::take(&mut self.op.waiting_confirms), self.op.records.barrier())
    }

    /// What was changed since the last call, and how many changes there was no room to describe.
    #[inline]
    pub fn take_activities(&mut self) -> (Vec<Activity>, u64) {
        self.op.activities.take()
    }

    /// Says that the clients are about to be disconnected for a stop, so that what they hold goes back untried.
    pub fn begin_stop(&mut self) {
        self.sessions.begin_stop();
    }

    /// Records a clean stop, so that the next start flags as redelivered only what was. Disconnect the clients
    /// first; afterwards only take and commit the last batch.
    pub fn stop(&mut self) {
        self.stopped = true;
        self.checkpoints.stop();
        for (id, declared) in self.topology.iter() {
            if self.queues[id].index().depth().unacked == 0 {
                self.queues[id].end_exposure(&mut self.op.records, declared.in_log(), true);
            }
        }
    }
}
