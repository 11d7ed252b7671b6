//! SUBSCRIBE and UNSUBSCRIBE.

use super::subscription::{self, MAX_SUBSCRIPTIONS, Subscription};
use super::{Client, End, notes};
use crate::topic::Filter;
use bytes::Bytes;
use rmqtt_codec::v5::{self, DisconnectReasonCode as Code, Packet, RetainHandling};
use rmqtt_codec::v5::{SubscribeAckReason, UnsubscribeAckReason};
use sluice_connection::{CallError, note, transaction};
use sluice_engine::{Binding, ErrorKind, Request};

/// A refusal concerns one filter; only a closed link concerns the connection.
fn refusal(outcome: Result<(), CallError>) -> Result<Option<End>, End> {
    match outcome {
        Ok(()) => Ok(None),
        Err(CallError::Refused(error)) => Ok(Some(error.into())),
        Err(CallError::Closed(reason)) => Err(reason.into()),
    }
}

impl Client {
    pub(super) async fn subscribe(&mut self, packet: v5::Subscribe) -> Result<(), End> {
        self.note_flights();
        let (mut status, mut reason_string) = (Vec::new(), None);
        for (text, options) in packet.topic_filters {
            let refused = match Filter::parse(&text) {
                Ok(filter) if filter.group.is_some() && options.no_local => {
                    return Err(End::new(Code::ProtocolError, "a shared subscription cannot be no-local"));
                }
                Ok(filter) => refusal(self.add(&text, filter, Subscription { options, id: packet.id }).await)?,
                Err(text) => Some(End::new(Code::TopicFilterInvalid, text)),
            };
            let unspecified = SubscribeAckReason::UnspecifiedError;
            let granted = options.qos.value().try_into().unwrap_or(unspecified);
            status.push(refused.as_ref().map_or(granted, |refused| refused.reason(unspecified)));
            reason_string = reason_string.or_else(|| self.codec.reason(&refused?.text));
        }
        let packet_id = packet.packet_id;
        self.send(Packet::SubscribeAck(v5::SubscribeAck { packet_id, properties: Vec::new(), reason_string, status }));
        Ok(())
    }

    async fn add(&mut self, text: &str, filter: Filter<'_>, subscription: Subscription) -> Result<(), CallError> {
        let previous = self.subscriptions.get(text).copied();
        if previous.is_none() && self.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            let text = format!("a session may have {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(CallError::Refused(ErrorKind::ResourceError.with(text)));
        }
        let store = self.store_subscription(text, Some(notes::subscription(subscription)));
        if filter.group.is_some() {
            self.join_group(text).await?;
            if let Err(error) = self.connection.call(store).await {
                if previous.is_none() {
                    self.leave_group(text).await?;
                }
                return Err(error);
            }
            self.subscriptions.insert(text.into(), subscription);
            return Ok(());
        }
        let binding = self.own_binding(filter, subscription);
        let unbind = previous.map(|previous| self.unbind(filter, previous, Some(&binding))).unwrap_or_default();
        let requests = [vec![Request::Bind(binding.into())], unbind, store].concat();
        let wants_retained = match subscription.options.retain_handling {
            RetainHandling::AtSubscribe => true,
            RetainHandling::AtSubscribeNew => previous.is_none(),
            RetainHandling::NoAtSubscribe => false,
        };
        let outcome = if wants_retained {
            self.bind_with_retained(filter, requests).await
        } else {
            self.call_with_queue(requests).await.map(drop)
        };
        match outcome {
            Ok(()) => _ = self.subscriptions.insert(text.into(), subscription),
            Err(CallError::Refused(_)) if previous.is_none() => self.undo(filter, subscription).await,
            Err(_) => {}
        }
        outcome
    }

    /// A refused subscription leaves nothing behind, not even a queue whose name its rightful owner may need.
    async fn undo(&mut self, filter: Filter<'_>, subscription: Subscription) {
        let requests = match self.own_consumer {
            None => vec![Request::DeleteQueue { name: self.queue.clone(), if_unused: true, if_empty: true }],
            Some(_) => {
                [self.unbind(filter, subscription, None), self.store_subscription(filter.pattern, None)].concat()
            }
        };
        // What could not be made cannot be removed either.
        let _ = self.connection.call(requests).await;
    }

    pub(super) async fn unsubscribe(&mut self, packet: v5::Unsubscribe) -> Result<(), End> {
        self.note_flights();
        let (mut status, mut reason_string) = (Vec::new(), None);
        for text in packet.topic_filters {
            let (Ok(filter), Some(&subscription)) = (Filter::parse(&text), self.subscriptions.get(&*text)) else {
                status.push(UnsubscribeAckReason::NoSubscriptionExisted);
                continue;
            };
            let refused = refusal(self.remove(&text, filter, subscription).await)?;
            let reason = |refused: &End| refused.reason(UnsubscribeAckReason::UnspecifiedError);
            status.push(refused.as_ref().map_or(UnsubscribeAckReason::Success, reason));
            reason_string = reason_string.or_else(|| self.codec.reason(&refused?.text));
        }
        let ack = v5::UnsubscribeAck { packet_id: packet.packet_id, properties: Vec::new(), reason_string, status };
        self.send(Packet::UnsubscribeAck(ack));
        Ok(())
    }

    async fn remove(&mut self, text: &str, filter: Filter<'_>, subscription: Subscription) -> Result<(), CallError> {
        let unbind = if filter.group.is_none() { self.unbind(filter, subscription, None) } else { Vec::new() };
        let forget = self.store_subscription(text, None);
        self.connection.call(unbind.into_iter().chain(forget)).await?;
        self.subscriptions.remove(text);
        if filter.group.is_some() {
            return self.leave_group(text).await;
        }
        if self.unsubscribed.len() == MAX_SUBSCRIPTIONS {
            self.unsubscribed.pop_front();
        }
        self.unsubscribed.push_back(text.into());
        Ok(())
    }

    /// The requests that note a subscription, if the session is stored.
    fn store_subscription(&self, filter: &str, value: Option<Bytes>) -> Vec<Request> {
        let step = note(&self.queue, notes::key(notes::SUBSCRIPTION, filter), value);
        if self.stored { transaction([step]).collect() } else { Vec::new() }
    }

    fn own_binding(&self, filter: Filter<'_>, subscription: Subscription) -> Binding {
        let binding = if self.stored { Subscription::full_binding } else { Subscription::plain_binding };
        binding(subscription, &self.queue, &self.id, filter)
    }

    /// The requests that remove a subscription's binding, which in a stored session may be the plain one too. They
    /// spare its successor's, and those of the filters that have the same key, as `a/+` and `a/*` do.
    fn unbind(&self, filter: Filter<'_>, subscription: Subscription, successor: Option<&Binding>) -> Vec<Request> {
        let spelling = filter.pattern.replace('*', "+");
        let is_twin = |text: &str| text != filter.pattern && text.replace('*', "+") == spelling;
        let twins: Vec<_> = (self.subscriptions.iter().filter(|(text, _)| is_twin(text)))
            .map(|(pattern, twin)| self.own_binding(Filter { group: None, pattern }, *twin))
            .collect();
        let mut forms =
            vec![self.own_binding(filter, subscription), subscription.plain_binding(&self.queue, &self.id, filter)];
        forms.dedup();
        forms.retain(|form| !twins.iter().chain(successor).any(|kept| subscription::is_same(form, kept)));
        let binds = twins.into_iter().map(|twin| Request::Bind(twin.into()));
        binds.chain(forms.into_iter().map(|form| Request::Unbind(form.into()))).collect()
    }
}
