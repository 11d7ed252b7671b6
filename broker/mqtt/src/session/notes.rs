//! The stored format of sessions and retained messages. The 1 in every key is its version.
//!
//! | Kept by | Key | Value |
//! |---|---|---|
//! | a session's queue | `mqtt1/sub/FILTER` | the options' byte, as in SUBSCRIBE; the identifier or 0, as a `u32` |
//! | a session's queue | `mqtt1/in/ID` | nothing: a QoS 2 PUBLISH came, and its PUBREL has not |
//! | a session's queue | `mqtt1/out/ID` | a `u64` for the order, then a QoS 2 PUBLISH until its PUBREC comes, then any [`Deadline`] as two `u64`s |
//! | a session's queue | `mqtt1/unacked/ID` | of a QoS 1 PUBLISH: `u64`s for the order and the message's id, the retain flag's byte, and a `u32` for each identifier |
//! | a session's queue | `mqtt1/will` | a PUBLISH that waits for its delay |
//! | a shared queue | `mqtt1/member/CLIENT` | that session's expiry in seconds, as a `u32` |
//! | the vhost | `mqtt1/retained/TOPIC` | the message's snapshot |
//!
//! Numbers are big-endian, but for a packet id, which is decimal.

use super::subscription::Subscription;
use crate::codec;
use crate::deadline::Deadline;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use rmqtt_codec::types::Publish;
use rmqtt_codec::v5::SubscriptionOptions;
use sluice_engine::MessageId;
use std::num::{NonZeroU16, NonZeroU32};

pub(super) const ALL: &str = "mqtt1/";
pub(super) const WILL: &str = "mqtt1/will";
pub(super) const SUBSCRIPTION: &str = "mqtt1/sub/";
pub(super) const INBOUND: &str = "mqtt1/in/";
pub(super) const OUTBOUND: &str = "mqtt1/out/";
pub(super) const UNACKNOWLEDGED: &str = "mqtt1/unacked/";
pub(super) const MEMBER: &str = "mqtt1/member/";
pub(super) const RETAINED: &str = "mqtt1/retained/";

/// One note of a session.
pub(super) enum SessionNote {
    Subscription(String, Subscription),
    Inbound(NonZeroU16),
    Outbound(NonZeroU16, Progress),
    Will(Publish),
}

/// How far a PUBLISH to the client has come.
pub(super) enum Progress {
    Unacknowledged(Sent),
    Unreceived(Box<Held>),
    Released { order: u64 },
}

impl Progress {
    /// Its place among all that the session has sent.
    pub fn order(&self) -> u64 {
        match self {
            Self::Unacknowledged(sent) => sent.order,
            Self::Unreceived(held) => held.order,
            Self::Released { order } => *order,
        }
    }
}

/// What a QoS 1 PUBLISH has besides its message, which stays in the queue.
#[derive(Clone)]
pub(super) struct Sent {
    pub order: u64,
    pub message: MessageId,
    pub retain: bool,
    pub subscription_ids: Vec<NonZeroU32>,
}

impl Sent {
    pub fn new(order: u64, message: MessageId, publish: &Publish) -> Self {
        let subscription_ids = publish.properties.as_ref().map(|it| it.subscription_ids.clone()).unwrap_or_default();
        Self { order, message, retain: publish.retain, subscription_ids }
    }
}

/// A QoS 2 PUBLISH, whose message has left its queue.
pub(super) struct Held {
    pub order: u64,
    pub publish: Publish,
    pub deadline: Option<Deadline>,
}

pub(super) fn key(prefix: &str, name: impl std::fmt::Display) -> Bytes {
    format!("{prefix}{name}").into()
}

pub(super) fn subscription(subscription: Subscription) -> Bytes {
    let SubscriptionOptions { qos, no_local, retain_as_published, .. } = subscription.options;
    let mut value = BytesMut::new();
    value.put_u8(qos.value() | u8::from(no_local) << 2 | u8::from(retain_as_published) << 3);
    value.put_u32(subscription.id.map_or(0, NonZeroU32::get));
    value.freeze()
}

pub(super) fn sent(sent: &Sent) -> Bytes {
    let mut value = BytesMut::new();
    value.put_u64(sent.order);
    value.put_u64(sent.message.0);
    value.put_u8(sent.retain.into());
    sent.subscription_ids.iter().for_each(|id| value.put_u32(id.get()));
    value.freeze()
}

/// `None` if the PUBLISH is too large for MQTT.
pub(super) fn held(order: u64, publish: Publish) -> Option<Bytes> {
    let deadline = codec::publish_lifetime_ms(&publish).map(Deadline::after);
    let mut value = BytesMut::new();
    value.put_u64(order);
    codec::pack(publish, &mut value).then_some(())?;
    deadline.into_iter().flat_map(|it| [it.wall_ms, it.steady]).for_each(|time| value.put_u64(time));
    Some(value.freeze())
}

pub(super) fn released(order: u64) -> Bytes {
    Bytes::copy_from_slice(&order.to_be_bytes())
}

fn decode_sent(mut value: Bytes) -> Option<Sent> {
    let (order, message) = (value.try_get_u64().ok()?, MessageId(value.try_get_u64().ok()?));
    let retain = value.try_get_u8().ok()? != 0;
    let subscription_ids = std::iter::from_fn(|| NonZeroU32::new(value.try_get_u32().ok()?)).collect();
    Some(Sent { order, message, retain, subscription_ids })
}

fn decode_exactly_once(mut value: Bytes) -> Option<Progress> {
    let order = value.try_get_u64().ok()?;
    let Some((publish, mut rest)) = codec::unpack(value) else { return Some(Progress::Released { order }) };
    let times = rest.try_get_u64().ok().zip(rest.try_get_u64().ok());
    let deadline = times.map(|(wall_ms, steady)| Deadline { wall_ms, steady });
    Some(Progress::Unreceived(Held { order, publish, deadline }.into()))
}

pub(super) fn decode((key, mut value): (Bytes, Bytes)) -> Option<SessionNote> {
    let key = str::from_utf8(&key).ok()?;
    if let Some(filter) = key.strip_prefix(SUBSCRIPTION) {
        let (bits, id) = (value.try_get_u8().ok()?, NonZeroU32::new(value.try_get_u32().ok()?));
        let (qos, no_local, retain_as_published) = ((bits & 3).try_into().ok()?, bits & 4 != 0, bits & 8 != 0);
        let options = SubscriptionOptions { qos, no_local, retain_as_published, ..Default::default() };
        Some(SessionNote::Subscription(filter.into(), Subscription { options, id }))
    } else if let Some(id) = key.strip_prefix(INBOUND) {
        id.parse().ok().map(SessionNote::Inbound)
    } else if let Some(id) = key.strip_prefix(OUTBOUND) {
        Some(SessionNote::Outbound(id.parse().ok()?, decode_exactly_once(value)?))
    } else if let Some(id) = key.strip_prefix(UNACKNOWLEDGED) {
        Some(SessionNote::Outbound(id.parse().ok()?, Progress::Unacknowledged(decode_sent(value)?)))
    } else if key == WILL {
        codec::unpack(value).map(|(will, _)| SessionNote::Will(will))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn progress(key: &'static str, value: impl Into<Bytes>) -> Progress {
        match decode((key.into(), value.into())) {
            Some(SessionNote::Outbound(id, progress)) if id.get() == 7 => progress,
            _ => panic!("{key} is not a flight with the packet id 7"),
        }
    }

    #[test]
    fn a_qos_2_publish_that_was_stored_without_a_deadline_is_read() {
        let value = b"\0\0\0\0\0\0\0\x03\x34\x0d\0\x01t\0\x07\x05\x02\0\0\0\x64hi";
        let Progress::Unreceived(held) = progress("mqtt1/out/7", &value[..]) else { panic!("it has no PUBLISH") };
        assert_eq!((held.order, &*held.publish.topic, &*held.publish.payload), (3, "t", &b"hi"[..]));
        assert_eq!(codec::publish_lifetime_ms(&held.publish), Some(100_000));
        assert!(held.deadline.is_none());

        let again = super::held(3, held.publish).unwrap();
        assert_eq!((&again[..value.len()], again.len()), (&value[..], value.len() + 16));
        assert!(matches!(progress("mqtt1/out/7", again), Progress::Unreceived(held) if held.deadline.is_some()));
        assert!(matches!(progress("mqtt1/out/7", &value[..8]), Progress::Released { order: 3 }));
    }

    #[test]
    fn a_qos_1_flight_keeps_its_format() {
        let value = b"\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x09\x01\0\0\0\x05";
        let Progress::Unacknowledged(read) = progress("mqtt1/unacked/7", &value[..]) else { panic!("not at QoS 1") };
        assert_eq!((read.order, read.message.0, read.retain, read.subscription_ids[0].get()), (3, 9, true, 5));
        assert_eq!(sent(&read), value[..]);
    }
}
