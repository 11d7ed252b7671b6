//! An MQTT connection that is logged in. Its packets are MQTT 5's, whichever version is spoken.

use crate::wire::{HEARTBEAT_SECONDS, Wire};
use crate::{address::Address, fault::Fault, spec::End};
use rmqtt_codec::types::Protocol;
use rmqtt_codec::v3;
use rmqtt_codec::v5::{self, ConnectAckReason, Packet, SubscribeAckReason};
use rmqtt_codec::version::ProtocolVersion;
use std::num::NonZeroU16;
use tokio_util::codec::{Decoder, Encoder};

const PINGREQ: &[u8] = b"\xC0\0";
const DISCONNECT: &[u8] = b"\xE0\0";
/// What is on its way to a broker that names no limit.
const OLD_WINDOW: NonZeroU16 = NonZeroU16::new(20).unwrap();

pub struct Connection {
    pub wire: Wire,
    codec: Codec,
    pub terms: v5::ConnectAck,
}

enum Codec {
    V3(v3::Codec),
    V5(sluice_mqtt::codec::Codec),
}

impl Connection {
    /// With a `window`, the session outlasts the connection.
    pub async fn open(end: &End, address: &Address, client_id: &str, window: Option<u16>) -> Result<Self, Fault> {
        let codec = if address.option("version").as_deref() == Some("3.1.1") {
            Codec::V3(v3::Codec::new(0))
        } else {
            let mut codec = sluice_mqtt::codec::Codec::new(ProtocolVersion::MQTT5);
            codec.set_max_received_bytes(u32::MAX);
            Codec::V5(codec)
        };
        let mut connection = Self { wire: Wire::open(end, address).await?, codec, terms: v5::ConnectAck::default() };
        connection.send(Packet::Connect(Box::new(v5::Connect {
            clean_start: window.is_none(),
            session_expiry_interval_secs: if window.is_some() { u32::MAX } else { 0 },
            receive_max: window.and_then(NonZeroU16::new),
            keep_alive: 3 * HEARTBEAT_SECONDS,
            client_id: address.option("client_id").unwrap_or_else(|| client_id.into()).into(),
            username: address.user().map(Into::into),
            password: address.password().map(Into::into),
            ..v5::Connect::default()
        })));
        let is_new = matches!(connection.codec, Codec::V5(_));
        let hint = if is_new { "; if it has no MQTT 5, add ?version=3.1.1 to the url" } else { "" };
        match connection.next().await.map_err(|Fault(text)| Fault(text + hint))? {
            Packet::ConnectAck(terms) if terms.reason_code == ConnectAckReason::Success => connection.terms = *terms,
            Packet::ConnectAck(terms) => return Err(Fault(format!("it refused the login: {:?}", terms.reason_code))),
            _ => return Err(Fault::new("the far side sent no CONNACK")),
        }
        (connection.wire.heartbeat, connection.wire.farewell) = (PINGREQ, DISCONNECT.into());
        Ok(connection)
    }

    /// False, with nothing sent, if it is larger than the far side or MQTT allows.
    pub fn send(&mut self, packet: Packet) -> bool {
        let (before, output) = (self.wire.output.len(), &mut self.wire.output);
        let is_encoded = match &mut self.codec {
            Codec::V5(codec) => codec.encode(packet, output),
            Codec::V3(codec) => downgrade(packet).is_some_and(|old| codec.encode(old, output).is_ok()),
        };
        let fits = is_encoded && self.terms.max_packet_size.is_none_or(|most| output.len() - before <= most as usize);
        if !fits {
            output.truncate(before);
        }
        fits
    }

    pub fn has_properties(&self) -> bool {
        matches!(self.codec, Codec::V5(_))
    }

    /// The next packet of those that have arrived.
    pub fn take(&mut self) -> Result<Option<Packet>, Fault> {
        let packet = match &mut self.codec {
            Codec::V5(codec) => codec.decode(&mut self.wire.input)?,
            Codec::V3(codec) => codec.decode(&mut self.wire.input)?.map(|(packet, _)| upgrade(packet)).transpose()?,
        };
        match packet {
            Some(Packet::Disconnect(farewell)) => Err(Fault(format!("it disconnected: {:?}", farewell.reason_code))),
            packet => Ok(packet),
        }
    }

    pub async fn next(&mut self) -> Result<Packet, Fault> {
        loop {
            match self.take()? {
                Some(packet) => return Ok(packet),
                None => self.wire.exchange(true).await?,
            }
        }
    }
}

/// Of a client's packets.
fn downgrade(packet: Packet) -> Option<v3::Packet> {
    Some(match packet {
        Packet::Connect(connect) => {
            let v5::Connect { clean_start: clean_session, keep_alive, client_id, username, password, .. } = *connect;
            let (protocol, last_will, cert) = (Protocol::default(), None, None);
            let old =
                v3::Connect { protocol, clean_session, keep_alive, last_will, client_id, username, password, cert };
            v3::Packet::Connect(Box::new(old))
        }
        Packet::Subscribe(v5::Subscribe { packet_id, topic_filters, .. }) => {
            let topic_filters = topic_filters.into_iter().map(|(filter, options)| (filter, options.qos)).collect();
            v3::Packet::Subscribe { packet_id, topic_filters }
        }
        Packet::Publish(publish) if publish.payload.len() + publish.topic.len() + 4 < 1 << 28 => {
            v3::Packet::Publish(publish)
        }
        Packet::PublishAck(ack) => v3::Packet::PublishAck { packet_id: ack.packet_id },
        _ => return None,
    })
}

/// Of a server's packets.
fn upgrade(packet: v3::Packet) -> Result<Packet, Fault> {
    Ok(match packet {
        v3::Packet::ConnectAck(v3::ConnectAck { return_code: v3::ConnectAckReason::ConnectionAccepted, .. }) => {
            Packet::ConnectAck(Box::new(v5::ConnectAck { receive_max: OLD_WINDOW, ..v5::ConnectAck::default() }))
        }
        v3::Packet::ConnectAck(ack) => return Err(Fault(format!("it refused the login: {:?}", ack.return_code))),
        v3::Packet::SubscribeAck { packet_id, status } => {
            let reason = |code| match code {
                v3::SubscribeReturnCode::Success(qos) => SubscribeAckReason::try_from(qos.value()).ok(),
                v3::SubscribeReturnCode::Failure => Some(SubscribeAckReason::UnspecifiedError),
            };
            let status = status.into_iter().filter_map(reason).collect();
            Packet::SubscribeAck(v5::SubscribeAck { packet_id, properties: Vec::new(), reason_string: None, status })
        }
        v3::Packet::Publish(publish) => Packet::Publish(publish),
        v3::Packet::PublishAck { packet_id } => Packet::PublishAck(v5::PublishAck { packet_id, ..Default::default() }),
        v3::Packet::PingResponse => Packet::PingResponse,
        _ => return Err(Fault::new("the far side sent a packet that was not asked for")),
    })
}
