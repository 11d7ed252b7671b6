//! Packets of every version, as those of MQTT 5: the rest of the crate speaks only that.

mod frame;

use bytes::{Bytes, BytesMut};
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v3;
use rmqtt_codec::v5::{self, ConnectAckReason, Packet, SubscribeAckReason};
use rmqtt_codec::version::{ProtocolVersion, VersionCodec};
use std::num::NonZeroU32;
use tokio_util::codec::{Decoder, Encoder};

/// The most that a packet's length field can say.
pub(crate) const MAX_PACKET_BYTES: u32 = (1 << 28) - 1;
/// A CONNECT, whose sender is still a stranger: room for a will and a password of the greatest length.
pub const MAX_CONNECT_BYTES: u32 = 256 << 10;

/// One connection's packets.
#[derive(Debug)]
pub struct Codec {
    version: Version,
    max_received_bytes: u32,
    /// The client's Maximum Packet Size.
    max_sent_bytes: usize,
}

#[derive(Debug)]
enum Version {
    V3 { codec: v3::Codec, level: u8 },
    V5(v5::Codec),
}

impl Codec {
    /// The codec for the CONNECT at the start of the input, once enough of it is there.
    pub fn detect(input: &mut BytesMut) -> Result<Option<Self>, DecodeError> {
        Ok(VersionCodec.decode(input)?.map(Self::new))
    }

    pub fn new(version: ProtocolVersion) -> Self {
        let version = match version {
            ProtocolVersion::MQTT3 => Version::V3 { codec: v3::Codec::new(0), level: 4 },
            ProtocolVersion::MQTT5 => Version::V5(v5::Codec::new(0, 0)),
        };
        Self { version, max_received_bytes: MAX_CONNECT_BYTES, max_sent_bytes: usize::MAX }
    }

    pub(crate) fn is_v5(&self) -> bool {
        matches!(self.version, Version::V5(_))
    }

    /// As RabbitMQ shows it.
    pub(crate) fn protocol(&self) -> &'static str {
        match self.version {
            Version::V3 { level: 3, .. } => "MQTT 3-1-0",
            Version::V3 { .. } => "MQTT 3-1-1",
            Version::V5(_) => "MQTT 5-0",
        }
    }

    pub fn set_max_received_bytes(&mut self, bytes: u32) {
        self.max_received_bytes = bytes;
    }

    /// Takes the next whole packet from the input. An error ends the stream.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Packet>, DecodeError> {
        let Some(body) = frame::body(input)? else { return Ok(None) };
        if body.len() > self.max_received_bytes as usize {
            return Err(DecodeError::MaxSizeExceeded { size: body.len() as u32, max: self.max_received_bytes });
        }
        if body.end > input.len() {
            return Ok(None);
        }
        let level = if let Version::V3 { level, .. } = self.version { level } else { 5 };
        frame::prepare(level, input[0], &mut input[body])?;
        let packet = match &mut self.version {
            Version::V5(codec) => codec.decode(input)?.map(|(packet, _)| packet),
            Version::V3 { codec, level } => {
                codec.decode(input)?.map(|(packet, _)| upgrade(packet, level)).transpose()?
            }
        };
        if let Some(Packet::Connect(connect)) = &packet {
            self.max_sent_bytes = connect.max_packet_size.map_or(usize::MAX, |bytes| bytes.get() as usize);
        }
        Ok(packet)
    }

    /// False, with nothing written, if the client's version has no such packet or it is too large for the client.
    /// A reason string is left out if the packet fits only so.
    pub fn encode(&mut self, packet: Packet, out: &mut BytesMut) -> bool {
        let terse = if self.max_sent_bytes < usize::MAX { without_reason(&packet) } else { None };
        self.encode_whole(packet, out) || terse.is_some_and(|packet| self.encode_whole(packet, out))
    }

    fn encode_whole(&mut self, packet: Packet, out: &mut BytesMut) -> bool {
        let start = out.len();
        let is_encoded = match &mut self.version {
            Version::V5(codec) => {
                let has_no_lifetime =
                    matches!(&packet, Packet::Publish(publish) if publish_lifetime_ms(publish) == Some(0));
                let is_encoded = codec.encode(packet, out).is_ok();
                if is_encoded && has_no_lifetime {
                    frame::clear_expiry(&mut out[start..]);
                }
                is_encoded
            }
            Version::V3 { codec, level } => downgrade(packet, *level).is_some_and(|old| codec.encode(old, out).is_ok()),
        };
        let fits = is_encoded && out.len() - start <= self.max_sent_bytes;
        if !fits {
            out.truncate(start);
        }
        fits
    }

    /// A reason string, short enough not to make a packet too large for the client.
    pub(crate) fn reason<Text: From<String>>(&self, text: &str) -> Option<Text> {
        const MAX_REASON_BYTES: usize = 1024;
        let room = self.max_sent_bytes.checked_sub(64)?.min(MAX_REASON_BYTES);
        let text = text.replace(char::is_control, " ");
        Some(text[..text.floor_char_boundary(room)].to_owned().into())
    }
}

fn without_reason(packet: &Packet) -> Option<Packet> {
    let reason_string = None;
    Some(match packet {
        Packet::ConnectAck(ack) => Packet::ConnectAck(v5::ConnectAck { reason_string, ..*ack.clone() }.into()),
        Packet::SubscribeAck(ack) => Packet::SubscribeAck(v5::SubscribeAck { reason_string, ..ack.clone() }),
        Packet::UnsubscribeAck(ack) => Packet::UnsubscribeAck(v5::UnsubscribeAck { reason_string, ..ack.clone() }),
        // The others are small enough for the room that `Codec::reason` leaves.
        _ => return None,
    })
}

/// The span that a decoded Message Expiry Interval stands for.
pub(crate) fn lifetime_ms(interval: NonZeroU32) -> u64 {
    if interval == frame::NO_LIFETIME { 0 } else { 1000 * u64::from(interval.get()) }
}

pub(crate) fn publish_lifetime_ms(publish: &Publish) -> Option<u64> {
    publish.properties.as_ref()?.message_expiry_interval.map(lifetime_ms)
}

/// The Message Expiry Interval for a span, which it rounds up.
pub(crate) fn expiry_interval(lifetime_ms: u64) -> NonZeroU32 {
    let seconds = lifetime_ms.div_ceil(1000).min(u64::from(frame::NO_LIFETIME.get() - 1));
    NonZeroU32::new(seconds as u32).unwrap_or(frame::NO_LIFETIME)
}

/// A PUBLISH as a note keeps it: in MQTT 5's own encoding.
pub(crate) fn pack(publish: Publish, out: &mut BytesMut) -> bool {
    v5::Codec::default().encode(Packet::Publish(publish.into()), out).is_ok()
}

/// Returns the bytes that follow it too.
pub(crate) fn unpack(bytes: Bytes) -> Option<(Publish, Bytes)> {
    let mut bytes = BytesMut::from(bytes);
    match v5::Codec::default().decode(&mut bytes) {
        Ok(Some((Packet::Publish(publish), _))) => Some((*publish, bytes.freeze())),
        _ => None,
    }
}

fn upgrade(packet: v3::Packet, level: &mut u8) -> Result<Packet, DecodeError> {
    let ack = |packet_id| v5::PublishAck { packet_id, ..Default::default() };
    let second_ack = |packet_id| v5::PublishAck2 { packet_id, ..Default::default() };
    Ok(match packet {
        v3::Packet::Connect(connect) => {
            *level = connect.protocol.level();
            Packet::Connect(upgrade_connect(*connect).into())
        }
        v3::Packet::Publish(publish) => Packet::Publish(publish),
        v3::Packet::PublishAck { packet_id } => Packet::PublishAck(ack(packet_id)),
        v3::Packet::PublishReceived { packet_id } => Packet::PublishReceived(ack(packet_id)),
        v3::Packet::PublishRelease { packet_id } => Packet::PublishRelease(second_ack(packet_id)),
        v3::Packet::PublishComplete { packet_id } => Packet::PublishComplete(second_ack(packet_id)),
        v3::Packet::Subscribe { packet_id, topic_filters } => {
            let with_options = |(filter, qos)| (filter, v5::SubscriptionOptions { qos, ..Default::default() });
            let topic_filters = topic_filters.into_iter().map(with_options).collect();
            Packet::Subscribe(v5::Subscribe { packet_id, id: None, user_properties: Vec::new(), topic_filters })
        }
        v3::Packet::Unsubscribe { packet_id, topic_filters } => {
            Packet::Unsubscribe(v5::Unsubscribe { packet_id, user_properties: Vec::new(), topic_filters })
        }
        v3::Packet::PingRequest => Packet::PingRequest,
        v3::Packet::Disconnect => Packet::Disconnect(v5::Disconnect::default()),
        _ => return Err(DecodeError::UnsupportedPacketType),
    })
}

fn upgrade_connect(connect: v3::Connect) -> v5::Connect {
    let last_will = connect.last_will.map(|v3::LastWill { qos, retain, topic, message }| v5::LastWill {
        qos,
        retain,
        topic,
        message,
        will_delay_interval_sec: None,
        correlation_data: None,
        message_expiry_interval: None,
        content_type: None,
        user_properties: Vec::new(),
        is_utf8_payload: None,
        response_topic: None,
    });
    v5::Connect {
        clean_start: connect.clean_session,
        session_expiry_interval_secs: if connect.clean_session { 0 } else { u32::MAX },
        keep_alive: connect.keep_alive,
        client_id: connect.client_id,
        username: connect.username,
        password: connect.password,
        last_will,
        ..Default::default()
    }
}

fn downgrade(packet: Packet, level: u8) -> Option<v3::Packet> {
    Some(match packet {
        Packet::Publish(publish) if publish.payload.len() + publish.topic.len() + 4 <= MAX_PACKET_BYTES as usize => {
            v3::Packet::Publish(publish)
        }
        Packet::PublishAck(ack) => v3::Packet::PublishAck { packet_id: ack.packet_id },
        Packet::PublishReceived(ack) => v3::Packet::PublishReceived { packet_id: ack.packet_id },
        Packet::PublishRelease(ack) => v3::Packet::PublishRelease { packet_id: ack.packet_id },
        Packet::PublishComplete(ack) => v3::Packet::PublishComplete { packet_id: ack.packet_id },
        Packet::SubscribeAck(ack) => {
            let code = |reason: SubscribeAckReason| {
                QoS::try_from(u8::from(reason))
                    .map_or(v3::SubscribeReturnCode::Failure, v3::SubscribeReturnCode::Success)
            };
            v3::Packet::SubscribeAck { packet_id: ack.packet_id, status: ack.status.into_iter().map(code).collect() }
        }
        Packet::UnsubscribeAck(ack) => v3::Packet::UnsubscribeAck { packet_id: ack.packet_id },
        Packet::PingResponse => v3::Packet::PingResponse,
        Packet::ConnectAck(ack) => {
            let return_code = match ack.reason_code {
                ConnectAckReason::Success => v3::ConnectAckReason::ConnectionAccepted,
                ConnectAckReason::UnsupportedProtocolVersion => v3::ConnectAckReason::UnacceptableProtocolVersion,
                ConnectAckReason::ClientIdentifierNotValid => v3::ConnectAckReason::IdentifierRejected,
                ConnectAckReason::ServerUnavailable => v3::ConnectAckReason::ServiceUnavailable,
                ConnectAckReason::BadUserNameOrPassword => v3::ConnectAckReason::BadUserNameOrPassword,
                ConnectAckReason::NotAuthorized => v3::ConnectAckReason::NotAuthorized,
                _ => return None,
            };
            // In MQTT 3.1 the flag's byte is reserved.
            v3::Packet::ConnectAck(v3::ConnectAck { return_code, session_present: ack.session_present && level > 3 })
        }
        _ => return None,
    })
}
