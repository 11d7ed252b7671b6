//! Publishes the trail's new entries on the event exchanges of the vhosts in which somebody listens.

use crate::audit::{AuditEntry, acting};
use crate::directory::NOBODY;
use crate::{Broker, Error, clock};
use parking_lot::Mutex;
use sluice_engine::{Actor, EVENT_EXCHANGE, EVENT_PUBLISHER, EVENT_VHOST, Millis};
use sluice_message::{Message, Property, Table, Value};
use std::collections::HashMap;
use std::{sync::Arc, time::Duration};

/// Between two rounds for one vhost, so that a flood costs few of them.
const PAUSE: Duration = Duration::from_millis(20);
/// After a round that the vhost could not take.
const RETRY: Duration = Duration::from_millis(250);
/// How long an event waits for a vhost that is down or blocked.
const PATIENCE_MS: Millis = 60_000;
const ROUND_EVENTS: usize = 1_000;

/// What waits for each vhost. One that is listed has a task, so no vhost waits for another.
type Backlogs = Arc<Mutex<HashMap<String, Vec<Arc<AuditEntry>>>>>;

impl Broker {
    /// Runs until the broker stops.
    pub(super) async fn announce_entries(&self) {
        let backlogs = Backlogs::default();
        loop {
            self.0.trail.to_announce.notified().await;
            for entry in self.0.trail.take_unannounced() {
                let own = entry.vhost.as_deref().filter(|vhost| entry.is_for_vhost && *vhost != EVENT_VHOST);
                own.into_iter().chain([EVENT_VHOST]).for_each(|vhost| self.queue_event(&backlogs, vhost, &entry));
            }
        }
    }

    fn queue_event(&self, backlogs: &Backlogs, vhost: &str, entry: &Arc<AuditEntry>) {
        let mut all = backlogs.lock();
        let backlog = all.entry(vhost.into()).or_insert_with_key(|vhost| {
            let actor = Actor { protocol: EVENT_PUBLISHER.into(), ..Actor::default() };
            let work = acting(actor, self.clone().work_off(backlogs.clone(), vhost.clone()));
            tokio::spawn(self.0.stopping.clone().run_until_cancelled_owned(work));
            Vec::new()
        });
        if entry.may_wait_behind(backlog.len()) {
            backlog.push(entry.clone());
        }
    }

    async fn work_off(self, backlogs: Backlogs, vhost: String) {
        loop {
            let round: Vec<_> = {
                let (mut all, now) = (backlogs.lock(), clock::now());
                let Some(backlog) = all.get_mut(&vhost) else { return };
                backlog.retain(|entry| entry.at + PATIENCE_MS > now);
                if backlog.is_empty() {
                    all.remove(&vhost);
                    return;
                }
                backlog.iter().take(ROUND_EVENTS).cloned().collect()
            };
            let publishing = self.publish_events(&vhost, &round);
            match tokio::time::timeout(Duration::from_millis(PATIENCE_MS), publishing).await {
                Ok(Err(Error::Unavailable(_))) => tokio::time::sleep(RETRY).await,
                _ => {
                    backlogs.lock().entry(vhost.clone()).and_modify(|backlog| drop(backlog.drain(..round.len())));
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    async fn publish_events(&self, vhost: &str, entries: &[Arc<AuditEntry>]) -> Result<(), Error> {
        if self.view(vhost).exchange(EVENT_EXCHANGE.into()).await?.is_none() {
            return Ok(());
        }
        let messages = entries.iter().filter_map(|entry| to_message(entry).ok()).collect();
        self.internal_client(None, vhost).await?.publish_all(messages).await.map(drop)
    }
}

/// As in RabbitMQ, all is in the headers.
fn to_message(entry: &AuditEntry) -> Result<Message, sluice_message::Error> {
    let user = if entry.user.is_empty() { NOBODY } else { &entry.user };
    let mut headers = Table::from_json(&entry.details)?.with("name", &*entry.name).with("node", &*entry.node);
    entry.vhost.iter().for_each(|vhost| headers.insert("vhost", &**vhost));
    let headers = headers.with("user_who_performed_action", user).with("timestamp_in_ms", entry.at as i64);
    let mut message = Message::new(EVENT_EXCHANGE, &entry.event, "")?;
    message.set_property(Property::Headers, Some(&Value::Table(headers)))?;
    message.set_property(Property::Timestamp, Some(&Value::Timestamp(entry.at / 1000)))?;
    message.set_persistent(true);
    Ok(message)
}
