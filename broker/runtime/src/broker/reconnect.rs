//! Takes a client's link from one leader of its vhost to the next.

use super::cluster::{Cluster, ConnectRequest};
use crate::link::{Carrier, LinkTarget, Relay, Role, Rounds};
use crate::vhost::{VhostExecutor, VhostHandle};
use crate::{Broker, CloseReason, Error, Link};
use sluice_engine::{Command, ErrorKind, Round};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// How long a link waits for a leader, and how long while its node is out of touch with most others.
const PATIENCE: Duration = Duration::from_secs(30);
const CUT_OFF: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LAST_PAUSE: Duration = Duration::from_millis(100);
/// Commands that have seen so many leaders fail may be the cause.
const MAX_REPLAYS: u32 = 5;

fn given_up(text: &str) -> Error {
    ErrorKind::NotFound.with(text).into()
}

/// On the client's node.
impl Broker {
    /// Makes `link`, whose target is a relay, go on through `upstream` and those that follow it.
    pub(super) fn carry(&self, handle: Arc<VhostHandle>, link: &Link, request: ConnectRequest, mut upstream: Link) {
        let (broker, record) = (self.clone(), link.record.clone());
        let mut carrier = Carrier::new(Relay(record.buffer.clone()), self.settings().options.max_transaction_bytes);
        tokio::spawn(async move {
            let (mut replays, mut replayed_from) = (0, None);
            while carrier.carry(&upstream).await {
                loop {
                    let commands = Some(carrier.round().commands).filter(|_| carrier.has_pending());
                    replays = if commands.is_some() && commands == replayed_from { replays + 1 } else { 0 };
                    replayed_from = commands;
                    let mut request = ConnectRequest { reconnects: Some(carrier.round()), ..request.clone() };
                    request.peer.access = record.access.lock().clone();
                    let found = match replays {
                        MAX_REPLAYS.. => Err(given_up("one leader after another has failed")),
                        // Boxed, so that an idle connection does not carry this state.
                        _ => Box::pin(broker.find_upstream(&handle, request)).await,
                    };
                    upstream = match found {
                        Ok(upstream) => upstream,
                        Err(error) => return carrier.relay.close(CloseReason::Unavailable(error.to_string())),
                    };
                    if carrier.catch_up(&upstream).await {
                        break;
                    }
                }
            }
            drop(upstream);
            carrier.finish().await;
        });
    }

    async fn find_upstream(&self, handle: &VhostHandle, request: ConnectRequest) -> Result<Link, Error> {
        let (began, mut in_touch) = (Instant::now(), Instant::now());
        loop {
            let mut service = handle.service.subscribe();
            let error = match self.open_upstream(handle, request.clone()).await {
                Ok(upstream) => return Ok(upstream),
                Err(error @ Error::Unavailable(_)) => error,
                Err(error) => return Err(error),
            };
            if self.0.cluster.as_ref().is_some_and(|cluster| cluster.has_majority()) {
                in_touch = Instant::now();
            }
            if handle.retired.is_cancelled() || began.elapsed() >= PATIENCE || in_touch.elapsed() >= CUT_OFF {
                return Err(error);
            }
            timeout((began.elapsed() / 16).clamp(FIRST_PAUSE, LAST_PAUSE), service.changed()).await.ok();
        }
    }

    async fn open_upstream(&self, handle: &VhostHandle, request: ConnectRequest) -> Result<Link, Error> {
        match &self.0.cluster {
            Some(cluster) if handle.executor().is_none() => {
                let forwarding = cluster.forward(handle.id, request.clone()).await?;
                Ok(self.relayed(handle, &request, forwarding))
            }
            _ => self.host(handle, request, Role::Upstream).await,
        }
    }
}

/// On the leader.
impl Broker {
    /// A link whose first events are the answers that the client has missed.
    pub(super) async fn readmit(
        &self,
        handle: &VhostHandle,
        request: ConnectRequest,
        role: Role,
        heard: Round,
    ) -> Result<Link, Error> {
        let (executor, id) = (handle.serving()?, request.id);
        let codec = self.0.cluster.as_ref().ok_or_else(|| given_up("this is no cluster"))?.answer_codec();
        if executor.run(move |engine| engine.has_had(id)).await? {
            // The link has lost its way here, whether or not this node has noticed.
            let earlier = self.0.connections.records().into_iter();
            earlier.filter(|it| it.role == Role::Guest && it.buffer.id == id).for_each(|it| it.buffer.hang_up());
            executor.synced().await?;
        }
        let kept = executor.run(move |engine| engine.kept_answers(id)).await?;
        let kept = kept.ok_or_else(|| given_up("the vhost's leader has not kept this connection"))?;
        let answers = if kept.bytes.is_empty() { Some(Default::default()) } else { (codec.decode)(&kept.bytes) };
        let missed = answers.and_then(|answers| answers.after(heard));
        let (start, missed) = missed.ok_or_else(|| given_up("too many answers were lost with the vhost's leader"))?;
        if !kept.can_reconnect {
            executor.synced().await?;
            let link = self.enter_for_other(handle, LinkTarget::Relay(Notify::new()), &request, role);
            link.record.buffer.push_events(missed);
            link.record.buffer.cut(CloseReason::Operator("the vhost's leader has closed this connection".into()));
            return Ok(link);
        }
        let link = self.enter_for_other(handle, LinkTarget::Executor(executor), &request, role);
        link.record.buffer.set_rounds(Rounds::new(codec, start, false));
        link.send_one(Command::Reconnect(Box::new(request.peer.clone())));
        let link = link.admitted().await?;
        link.record.buffer.push_events(missed);
        // Only now: a client whose place has been taken must not take it back.
        self.0.connections.take_over(&link.record, &request.peer.user).await;
        Ok(link)
    }

    /// Lets a new engine deliver as soon as the only clients that it waits for are those of nodes that are silent.
    pub(super) fn watch_returns(&self, executor: Arc<VhostExecutor>) {
        let Some(cluster) = self.0.cluster.clone() else { return };
        let connections = self.0.connections.clone();
        let may_return = move |cluster: &dyn Cluster, id| connections.has(id) || cluster.may_return(id);
        tokio::spawn(async move {
            while let Ok(mut awaited) = executor.run(|engine| engine.awaited_clients()).await
                && !awaited.is_empty()
            {
                awaited.retain(|id| !may_return(&*cluster, *id));
                executor.run(|engine| awaited.into_iter().for_each(|id| engine.stop_awaiting(id))).await.ok();
                sleep(LAST_PAUSE / 2).await;
            }
        });
    }
}
