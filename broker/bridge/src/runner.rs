//! Keeps one bridge going: opens its ends, and opens them again after each fault.

use crate::fault::{Fault, in_time};
use crate::lineup::Record;
use crate::relay::{Carrier, Relay};
use crate::{ends, home::Home, pauses::Pauses, report::Reporter, target::Inbox};
use futures_util::FutureExt;
use sluice_runtime::Broker;
use std::{panic::AssertUnwindSafe, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A connection that lasted so long was sound, even if it had nothing to carry.
const SOUND_AFTER: Duration = Duration::from_secs(10);

pub async fn run(broker: Broker, reporter: Reporter, stop: CancellationToken) {
    let (mut pauses, record) = (Pauses::for_failures(), Record::default());
    let progress = || {
        let status = reporter.status.lock();
        status.moved + status.refused
    };
    while !stop.is_cancelled() {
        let (before, mut opened_at) = (progress(), None);
        let attempt = async {
            let Some(relay) = stop.run_until_cancelled(open(&broker, &reporter, record.clone())).await else {
                return Ok(());
            };
            let relay = relay?;
            opened_at = Some(Instant::now());
            relay.run(&stop).await
        };
        let outcome =
            AssertUnwindSafe(attempt).catch_unwind().await.unwrap_or_else(|_| Err(Fault::new("internal error")));
        {
            let mut status = reporter.status.lock();
            (status.in_flight, status.backlog) = (0, None);
        }
        let Err(Fault(text)) = outcome else { return };
        reporter.waiting(&text);
        if progress() > before || opened_at.is_some_and(|at| at.elapsed() > SOUND_AFTER) {
            pauses.reset();
        }
        stop.run_until_cancelled(sleep(pauses.next())).await;
    }
}

/// The target comes first: while it is down, nothing is taken from the source, whose chain can still work on it.
async fn open(broker: &Broker, reporter: &Reporter, record: Record) -> Result<Relay, Fault> {
    let bridge = &*reporter.bridge;
    if !broker.leads(&bridge.vhost) {
        return Err(Fault(format!("vhost {:?} does not run on this node", bridge.vhost)));
    }
    let mut home = in_time(Home::open(broker, bridge)).await?;
    in_time(ends::provide_local_queues(broker, bridge)).await?;
    let target =
        in_time(ends::open_target(broker, bridge, &home.identity, record)).await.map_err(|it| it.at(&bridge.to))?;
    let (window, remembered) = (bridge.prefetch.unwrap_or(target.window()), target.remembered());
    let (inbox, dispatches, receipts) = Inbox::new();
    let task = AbortOnDropHandle::new(tokio::spawn(target.carry(inbox)));
    in_time(home.prove_leadership()).await?;
    let source = ends::open_source(broker, bridge, &mut home, window, remembered.as_deref().unwrap_or_default());
    let source = in_time(source).await.map_err(|fault| fault.at(&bridge.from))?;
    reporter.status.lock().is_exactly_once = Some(source.has_ids() && remembered.is_some());
    reporter.running();
    let target = Carrier { dispatches, receipts, task, remembered };
    Ok(Relay::new(broker.clone(), reporter.clone(), home, source, target))
}
