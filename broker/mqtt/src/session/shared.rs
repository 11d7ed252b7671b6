//! Shared subscriptions: one durable queue for a group and a filter, which lasts as long as its longest session.

use super::{Client, notes, subscription};
use crate::topic::Filter;
use bytes::{Buf, Bytes};
use sluice_connection::mapping::classic_by_default;
use sluice_connection::{CallError, note, transaction};
use sluice_engine::{ConsumerKey, ErrorKind, QueueSpec, Request};
use sluice_message::{MAX_NAME_BYTES, Table};

/// The shortest life of an abandoned queue: `x-expires` cannot be 0.
const MIN_EXPIRY_MS: u64 = 1_000;

pub(super) fn set_expiry(queue: &str, seconds: u32) -> Request {
    let after_ms = (seconds != u32::MAX).then(|| MIN_EXPIRY_MS.max(1000 * u64::from(seconds)));
    Request::SetExpiry { queue: queue.into(), after_ms }
}

fn queue_name(filter: &str) -> String {
    filter.replacen("$share/", "mqtt-shared-", 1)
}

impl Client {
    pub(super) async fn join_group(&mut self, text: &str) -> Result<(), CallError> {
        let invalid = |text| CallError::Refused(ErrorKind::PreconditionFailed.with(text));
        let (filter, queue) = (Filter::parse(text).map_err(invalid)?, queue_name(text));
        if queue.len() > MAX_NAME_BYTES {
            return Err(invalid(format!("the group's queue {queue:?} is longer than {MAX_NAME_BYTES} bytes")));
        }
        if self.shared_consumers.values().any(|joined| joined == text) {
            return Ok(());
        }
        let arguments = classic_by_default(Table::new());
        let spec = QueueSpec { name: queue.clone(), durable: true, arguments, ..QueueSpec::default() };
        match self.connection.call([Request::DeclareQueue(spec.into())]).await {
            // It exists, and has had its expiry set since.
            Err(CallError::Refused(error))
                if error.kind == ErrorKind::PreconditionFailed && !error.is_for_a_limit() => {}
            outcome => _ = outcome?,
        }
        let session = self.consume(&queue).await?;
        self.shared_consumers.insert(session, text.into());
        let bind = Request::Bind(subscription::binding(&queue, filter).into());
        let outcome = match self.connection.call([bind]).await {
            Ok(_) => self.store_membership(text, self.expiry_seconds).await,
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            self.leave_group(text).await?;
        }
        outcome
    }

    /// What the client has been sent is still its to acknowledge. The rest goes to the other members, untried.
    pub(super) async fn leave_group(&mut self, filter: &str) -> Result<(), CallError> {
        let outcome = self.store_membership(filter, 0).await;
        for (session, _) in self.shared_consumers.extract_if(|_, joined| joined == filter) {
            if self.outbound.needs(session) {
                self.connection.request(session, Request::Unsubscribe(ConsumerKey::default()));
                self.outbound.await_reply(session, None);
                self.left_consumers.push(session);
            } else {
                self.connection.request(session, Request::Close);
            }
        }
        for (session, delivery) in std::mem::take(&mut self.outbound.waiting) {
            self.receive(session, delivery);
        }
        outcome
    }

    /// Records how long the group's queue must wait for this client, and makes it wait for the most patient member.
    pub(super) async fn store_membership(&mut self, filter: &str, expiry_seconds: u32) -> Result<(), CallError> {
        let queue = queue_name(filter);
        let value = (expiry_seconds > 0).then(|| Bytes::copy_from_slice(&expiry_seconds.to_be_bytes()));
        self.connection.call(transaction([note(&queue, notes::key(notes::MEMBER, &self.id), value)])).await?;
        // Members race. Whoever writes last reads once more, and so has seen them all.
        let mut written = None;
        loop {
            let members = self.connection.notes(&queue, notes::MEMBER.as_bytes()).await?;
            let longest = members.into_iter().filter_map(|(_, mut value)| value.try_get_u32().ok()).max().unwrap_or(0);
            if written.replace(longest) == Some(longest) {
                return Ok(());
            }
            self.connection.call([set_expiry(&queue, longest)]).await?;
        }
    }
}
