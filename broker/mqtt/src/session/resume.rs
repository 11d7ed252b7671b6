//! The start of a session: a new one, or the one that its queue has kept.

use super::notes::{self, SessionNote};
use super::shared::set_expiry;
use super::subscription::{self, MAX_SUBSCRIPTIONS, Subscription};
use super::{Client, End};
use crate::topic::Filter;
use rmqtt_codec::v5::{ConnectAck, DisconnectReasonCode as Code, Packet};
use sluice_connection::mapping::{TOPIC_EXCHANGE, classic_by_default};
use sluice_connection::{CallError, note, transaction};
use sluice_engine::{Destination, ErrorKind, NamedBy, QueueSpec, Reply, Request, SessionId, Subscribe};
use sluice_message::Table;
use sluice_runtime::View;

impl Client {
    /// Finds or makes the session, and sends the CONNACK.
    pub async fn start(&mut self, vhost: &View, clean: bool, mut ack: ConnectAck) -> Result<(), End> {
        let exists = match self.connection.has_queue(&self.queue).await {
            // Who may not see the queue cannot have a session in it, but may well publish.
            Err(CallError::Refused(error)) if error.kind == ErrorKind::AccessRefused => false,
            outcome => outcome?,
        };
        let stored = if exists { self.connection.notes(&self.queue, notes::ALL.as_bytes()).await? } else { Vec::new() };
        let mut entries: Vec<_> = stored.into_iter().filter_map(notes::decode).collect();
        if exists && clean {
            self.discard(std::mem::take(&mut entries)).await?;
        }
        ack.session_present = exists && !clean;
        self.stored = ack.session_present || self.expiry_seconds > 0;
        if ack.session_present {
            self.own_consumer = Some(self.consume(&self.queue.clone()).await?);
        }
        let mut unfinished = Vec::new();
        for entry in entries {
            match entry {
                SessionNote::Subscription(filter, subscription) => _ = self.subscriptions.insert(filter, subscription),
                SessionNote::Inbound(id) => self.inbound.restore(id),
                SessionNote::Outbound(id, progress) => unfinished.push((id, progress)),
                SessionNote::Will(_) => {
                    _ = self.connection.call(transaction([note(&self.queue, notes::WILL, None)])).await?
                }
            }
        }
        if ack.session_present {
            self.adopt_bindings(vhost).await?;
        }
        if self.stored {
            self.call_with_queue(Vec::new()).await?;
            self.rejoin_groups().await?;
            self.store_expiry().await?;
        }
        self.send(Packet::ConnectAck(ack.into()));
        self.take_up(unfinished);
        Ok(())
    }

    /// Takes on the subscriptions that have a binding and no note, as all have in a session restored from definitions.
    async fn adopt_bindings(&mut self, vhost: &View) -> Result<(), End> {
        let bindings = vhost.bindings(Some(TOPIC_EXCHANGE.into()), Some(Destination::Queue(self.queue.clone()))).await;
        let bindings = bindings.map_err(|error| End::new(Code::ServerBusy, error.to_string()))?;
        // A stored filter with a `*` may have only a plain binding, which reads as a `+`.
        let ambiguous: Vec<_> = (self.subscriptions.iter().filter(|(text, _)| text.contains('*')))
            .filter_map(|(text, it)| Some(it.plain_binding(&self.queue, &self.id, Filter::parse(text).ok()?)))
            .collect();
        for binding in bindings.iter().filter(|it| !ambiguous.iter().any(|other| subscription::is_same(it, other))) {
            if let Some((filter, subscription)) = Subscription::from_binding(binding, &self.id)
                && self.subscriptions.len() < MAX_SUBSCRIPTIONS
            {
                self.subscriptions.entry(filter).or_insert(subscription);
            }
        }
        Ok(())
    }

    /// Ends the client's earlier session, which makes its will due.
    async fn discard(&mut self, entries: Vec<SessionNote>) -> Result<(), End> {
        self.connection
            .call([Request::DeleteQueue { name: self.queue.clone(), if_unused: false, if_empty: false }])
            .await?;
        for entry in entries {
            let outcome = match entry {
                SessionNote::Subscription(filter, _) if is_shared(&filter) => self.store_membership(&filter, 0).await,
                SessionNote::Will(will) => self.connection.call(super::will::requests(&will)).await.map(drop),
                _ => Ok(()),
            };
            if let Err(CallError::Closed(reason)) = outcome {
                return Err(reason.into());
            }
        }
        Ok(())
    }

    /// Runs requests that need the session's queue, in one round trip with its declaration: a session that ends with
    /// its connection gets a queue only when it first subscribes, and that binding should not lag.
    pub(super) async fn call_with_queue(&mut self, requests: Vec<Request>) -> Result<Reply, CallError> {
        let declare = self.own_consumer.is_none().then(|| QueueSpec {
            name: self.queue.clone(),
            durable: self.stored,
            exclusive: !self.stored,
            auto_delete: false,
            arguments: if self.stored { classic_by_default(Table::new()) } else { Table::new() },
            named_by: if self.stored { NamedBy::Client } else { NamedBy::Protocol },
        });
        let declare = declare.map(|spec| Request::DeclareQueue(spec.into()));
        let reply = self.connection.call(declare.into_iter().chain(requests)).await?;
        if self.own_consumer.is_none() {
            self.own_consumer = Some(self.consume(&self.queue.clone()).await?);
        }
        Ok(reply)
    }

    pub(super) async fn consume(&mut self, queue: &str) -> Result<SessionId, CallError> {
        let prefetch = self.outbound.window.into();
        let subscribe = Subscribe { tag: self.id.clone(), queue: queue.into(), prefetch, ..Subscribe::default() };
        self.connection.open(Request::Subscribe(subscribe.into())).await
    }

    pub(super) async fn store_expiry(&mut self) -> Result<(), CallError> {
        self.connection.call([set_expiry(&self.queue, self.expiry_seconds)]).await?;
        for filter in self.shared_consumers.values().cloned().collect::<Vec<_>>() {
            self.store_membership(&filter, self.expiry_seconds).await?;
        }
        Ok(())
    }

    /// A group that refuses the client now must not lock it out of the rest of its session.
    async fn rejoin_groups(&mut self) -> Result<(), CallError> {
        for filter in self.subscriptions.keys().filter(|filter| is_shared(filter)).cloned().collect::<Vec<_>>() {
            match self.join_group(&filter).await {
                Err(CallError::Refused(error)) => {
                    tracing::warn!(client = ?self.id, ?filter, "cannot resume a shared subscription: {:?}", error.text);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

fn is_shared(filter: &str) -> bool {
    Filter::parse(filter).is_ok_and(|filter| filter.group.is_some())
}
