//! A subscription's options, and the binding that stands for it.
//!
//! Definitions keep a session's queue and bindings, but not its notes. So a lasting session's binding names those of
//! its options that are not the default, and the subscription can be read back from it.

use crate::topic::{self, Filter};
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::SubscriptionOptions;
use sluice_connection::mapping::TOPIC_EXCHANGE;
use sluice_engine::{Binding, Destination};
use sluice_message::{Table, Value};
use std::num::NonZeroU32;

/// Of one session. Each delivery is matched against them all.
pub(super) const MAX_SUBSCRIPTIONS: usize = 1_024;
/// The most that a Variable Byte Integer can say.
const MAX_IDENTIFIER: u32 = (1 << 28) - 1;

const NO_LOCAL: &str = "x-no-local";
const QOS: &str = "x-mqtt-qos";
const IDENTIFIER: &str = "x-mqtt-subscription-id";
const RETAIN_AS_PUBLISHED: &str = "x-mqtt-retain-as-published";
/// A filter with a `*`, which the key cannot tell from a `+`.
const FILTER: &str = "x-mqtt-filter";

#[derive(Clone, Copy, Debug)]
pub(super) struct Subscription {
    pub options: SubscriptionOptions,
    pub id: Option<NonZeroU32>,
}

pub(super) fn binding(queue: &str, filter: Filter<'_>) -> Binding {
    let (source, destination) = (TOPIC_EXCHANGE.into(), Destination::Queue(queue.into()));
    Binding { source, destination, routing_key: filter.binding_key(), arguments: Table::new() }
}

pub(super) fn is_same(left: &Binding, right: &Binding) -> bool {
    let is_shared = |(name, value): (&str, &Value)| right.arguments.get(name).is_some_and(|it| it.is_equivalent(value));
    left.routing_key == right.routing_key
        && left.arguments.len() == right.arguments.len()
        && left.arguments.iter().all(is_shared)
}

impl Subscription {
    /// With only what routing needs.
    pub fn plain_binding(self, queue: &str, client_id: &str, filter: Filter<'_>) -> Binding {
        let arguments = self.options.no_local.then_some((NO_LOCAL, client_id)).into_iter().collect();
        Binding { arguments, ..binding(queue, filter) }
    }

    /// With all that [`Self::from_binding`] needs.
    pub fn full_binding(self, queue: &str, client_id: &str, filter: Filter<'_>) -> Binding {
        let SubscriptionOptions { qos, retain_as_published, .. } = self.options;
        let arguments = [
            (qos != QoS::AtLeastOnce).then(|| (QOS, Value::I64(qos.value().into()))),
            self.id.map(|id| (IDENTIFIER, Value::I64(id.get().into()))),
            retain_as_published.then_some((RETAIN_AS_PUBLISHED, Value::Bool(true))),
            filter.pattern.contains('*').then(|| (FILTER, filter.pattern.into())),
        ];
        let mut binding = self.plain_binding(queue, client_id, filter);
        arguments.into_iter().flatten().for_each(|(name, value)| binding.arguments.insert(name, value));
        binding
    }

    /// The filter and the subscription whose full binding this is, if there is one.
    pub fn from_binding(binding: &Binding, client_id: &str) -> Option<(String, Self)> {
        let arguments = &binding.arguments;
        let number = |name, default| arguments.get(name).map_or(Some(default), Value::as_i64);
        let options = SubscriptionOptions {
            qos: u8::try_from(number(QOS, 1)?).ok()?.try_into().ok()?,
            no_local: arguments.get(NO_LOCAL).is_some(),
            retain_as_published: arguments.get(RETAIN_AS_PUBLISHED).is_some(),
            ..Default::default()
        };
        let id = u32::try_from(number(IDENTIFIER, 0)?).ok().filter(|id| *id <= MAX_IDENTIFIER)?;
        let text = match arguments.get(FILTER) {
            Some(filter) => filter.as_str()?.to_owned(),
            None => topic::swap_separators(&binding.routing_key).replace('*', "+"),
        };
        let (filter, subscription) = (Filter::parse(&text).ok()?, Self { options, id: NonZeroU32::new(id) });
        let own = subscription.full_binding(binding.destination.name(), client_id, filter);
        (filter.group.is_none() && is_same(&own, binding)).then_some((text, subscription))
    }
}
