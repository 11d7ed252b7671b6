//! Consumers and their tags, gets, prefetch and acknowledgements.

use super::{Channel, DIRECT_REPLY_TO, Detail, Mode, Shared, TRANSACTION, random_name, unimplemented_method};
use crate::exception::{Code, Exception};
use crate::wire::{Method, MethodId};
use sluice_engine::{Command, ConsumerKey, DeliveryTag, NamedBy, Outcome, QueueSpec, Request, Settle, Step, Subscribe};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Consumers {
    /// Those that the client has not cancelled.
    keys: BTreeMap<Box<str>, ConsumerKey>,
    /// Those for which a delivery may still come.
    tags: BTreeMap<ConsumerKey, Box<str>>,
    last_key: u32,
    /// For each consumer that starts from now on.
    prefetch: u16,
    /// The consumer of direct replies, and its queue.
    reply: Option<(ConsumerKey, String)>,
}

impl Consumers {
    #[inline]
    pub fn tag(&self, key: ConsumerKey) -> Option<&str> {
        self.tags.get(&key).map(|tag| &**tag)
    }

    pub fn reply_queue(&self) -> Option<&str> {
        self.reply.as_ref().map(|(_, queue)| queue.as_str())
    }

    fn add(&mut self, tag: &str) -> Result<ConsumerKey, Exception> {
        if self.keys.contains_key(tag) {
            return Err(Code::NotAllowed.with(format!("attempt to reuse consumer tag '{tag}'")));
        }
        loop {
            self.last_key = self.last_key.wrapping_add(1);
            let key = ConsumerKey(self.last_key);
            if !self.tags.contains_key(&key) {
                self.keys.insert(tag.into(), key);
                self.tags.insert(key, tag.into());
                return Ok(key);
            }
        }
    }

    /// Frees the tag. Deliveries that are on their way still carry it.
    fn cancel(&mut self, tag: &str) -> Option<ConsumerKey> {
        let key = self.keys.remove(tag)?;
        self.reply.take_if(|(reply, _)| *reply == key);
        Some(key)
    }

    /// The engine is done with this consumer. Gives its tag, unless the client has cancelled it.
    pub fn end(&mut self, key: ConsumerKey) -> Option<Box<str>> {
        let tag = self.tags.remove(&key).filter(|tag| self.keys.get(tag) == Some(&key))?;
        self.cancel(&tag);
        Some(tag)
    }
}

impl Channel {
    pub(super) fn consuming(&mut self, id: MethodId, method: Method, shared: &mut Shared) -> Result<(), Exception> {
        match method {
            Method::Qos { prefetch_bytes: size @ 1.., .. } => {
                return Err(Code::NotImplemented.with(format!("prefetch_size!=0 ({size})")));
            }
            Method::Qos { prefetch, global: true, .. } => {
                self.ask_plainly(shared, Request::SharedPrefetch(prefetch.into()), id);
            }
            Method::Qos { prefetch, .. } => {
                // As in RabbitMQ, a limit for each consumer lifts the limit for the channel.
                self.consumers.prefetch = prefetch;
                self.ask_plainly(shared, Request::SharedPrefetch(0), id);
            }
            Method::Consume { queue, tag, no_ack, exclusive, no_wait, arguments } => {
                let queue = self.queue_or_last(queue)?;
                let tag = if tag.is_empty() { random_name("amq.ctag-")? } else { tag.into() };
                let (key, prefetch) = (self.consumers.add(&tag)?, self.consumers.prefetch.into());
                let mut subscribe = Subscribe { key, tag: tag.clone(), auto_ack: no_ack, ..Subscribe::default() };
                if queue == DIRECT_REPLY_TO {
                    subscribe.queue = self.declare_reply_queue(&subscribe, shared)?;
                } else {
                    subscribe = Subscribe { queue, exclusive, prefetch, arguments, ..subscribe };
                }
                self.ask(shared, Request::Subscribe(Box::new(subscribe)), id, no_wait, Detail::Consuming(tag));
            }
            Method::Cancel { tag, no_wait } => {
                let key = self.consumers.cancel(tag);
                let request = key.map_or(Request::Sync, Request::Unsubscribe);
                self.ask(shared, request, id, no_wait, Detail::Cancelled(tag.into(), key));
            }
            // Some clients answer the broker's `basic.cancel`, although it asks for no answer.
            Method::CancelOk => {}
            Method::Get { queue, no_ack } => {
                self.ask_plainly(shared, Request::Get { queue: self.queue_or_last(queue)?, auto_ack: no_ack }, id);
            }
            Method::Recover { requeue: false, .. } => return Err(Code::NotImplemented.with("requeue=false")),
            Method::Recover { no_wait, .. } => self.ask(shared, Request::Recover, id, no_wait, Detail::None),
            _ => return Err(unimplemented_method()),
        }
        Ok(())
    }

    /// Direct replies go through a queue that lives as long as its one consumer.
    fn declare_reply_queue(&mut self, consumer: &Subscribe, shared: &mut Shared) -> Result<String, Exception> {
        if !consumer.auto_ack {
            return Err(Code::PreconditionFailed.with("reply consumer cannot acknowledge"));
        }
        if self.consumers.reply.is_some() {
            return Err(Code::PreconditionFailed.with("reply consumer already set"));
        }
        let name = random_name(&format!("{DIRECT_REPLY_TO}."))?;
        self.consumers.reply = Some((consumer.key, name.clone()));
        let spec = QueueSpec {
            name: name.clone(),
            exclusive: true,
            auto_delete: true,
            named_by: NamedBy::Protocol,
            ..QueueSpec::default()
        };
        self.ask(shared, Request::DeclareQueue(Box::new(spec)), MethodId::BASIC_CONSUME, true, Detail::None);
        Ok(name)
    }

    #[inline]
    pub(super) fn settle(&mut self, tag: u64, multiple: bool, outcome: Outcome, shared: &mut Shared) {
        let settle = Settle { tag: DeliveryTag(tag), multiple, outcome };
        match self.mode {
            Mode::Transaction => self.send(shared, Request::AddStep(TRANSACTION, Box::new(Step::Settle(settle)))),
            Mode::Plain | Mode::Confirm => Command::join(&mut shared.commands, self.session(), settle),
        }
    }
}
