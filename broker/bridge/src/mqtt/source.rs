//! A subscription of a lasting MQTT session as the source.

use super::connection::Connection;
use crate::source::{News, Source};
use crate::{address::Address, fault::Fault, parcel::Id, spec::End};
use futures_util::future::BoxFuture;
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::{self, Packet, RetainHandling, SubscribeAckReason};
use std::{collections::VecDeque, mem, num::NonZeroU16};

pub struct MqttSource {
    connection: Connection,
    /// Of what is not settled, up to the tag `given`. At QoS 0 there is none.
    packet_ids: VecDeque<Option<NonZeroU16>>,
    given: u64,
    news: Vec<News>,
}

impl MqttSource {
    pub async fn open(end: &End, address: &Address, client_id: &str, window: u16) -> Result<Self, Fault> {
        let mut connection = Connection::open(end, address, client_id, Some(window)).await?;
        let (qos, retain_handling) = (QoS::AtLeastOnce, RetainHandling::AtSubscribeNew);
        let options = v5::SubscriptionOptions { qos, retain_handling, ..Default::default() };
        let topic_filters = vec![(end.topic.clone().unwrap_or_default().into(), options)];
        let subscribe = v5::Subscribe { packet_id: NonZeroU16::MIN, id: None, user_properties: vec![], topic_filters };
        connection.send(Packet::Subscribe(subscribe));
        let mut source = Self { connection, packet_ids: VecDeque::new(), given: 0, news: Vec::new() };
        loop {
            match source.connection.next().await? {
                Packet::SubscribeAck(ack) if ack.status == [SubscribeAckReason::GrantedQos1] => return Ok(source),
                Packet::SubscribeAck(ack) => return Err(Fault(format!("no subscription at QoS 1: {:?}", ack.status))),
                packet => source.hear(packet),
            }
        }
    }

    fn hear(&mut self, packet: Packet) {
        let Packet::Publish(publish) = packet else { return };
        self.packet_ids.push_back(publish.packet_id);
        self.given += 1;
        self.news.push(News::of(self.given, None, sluice_mqtt::message::from_publish(&publish), &publish.payload));
    }
}

impl Source for MqttSource {
    fn next(&mut self, has_room: bool) -> BoxFuture<'_, Result<Vec<News>, Fault>> {
        Box::pin(async move {
            while let Some(packet) = self.connection.take()? {
                self.hear(packet);
            }
            if self.news.is_empty() {
                self.connection.wire.exchange(has_room).await?;
            }
            Ok(mem::take(&mut self.news))
        })
    }

    fn ack_through(&mut self, tag: u64, _: Vec<Id>) {
        for packet_id in self.packet_ids.drain(..self.packet_ids.len() - (self.given - tag) as usize).flatten() {
            self.connection.send(Packet::PublishAck(v5::PublishAck { packet_id, ..Default::default() }));
        }
    }
}
