//! A connected client: its packets become requests, and the engine's events become packets.
//!
//! An MQTT session is one queue with a binding for each subscription. One that outlives its connection is a durable
//! queue, whose [`notes`] hold the rest of its state.

mod acknowledge;
mod deliver;
mod end;
mod notes;
mod outbound;
mod publish;
mod resend;
mod resume;
mod retained;
mod shared;
mod subscribe;
mod subscription;
mod will;

pub(crate) use {end::End, publish::MAX_TOPIC_ALIASES, will::Will};

use crate::codec::Codec;
use rmqtt_codec::v5::{Connect, Disconnect, DisconnectReasonCode as Code, Packet, ToReasonCode};
use sluice_connection::{ClientConnection, Input, Socket};
use sluice_engine::{Event, Request, SessionId};
use sluice_message::MAX_NAME_BYTES;
use std::collections::{BTreeMap, HashMap, VecDeque};
use subscription::Subscription;
use tokio::time::timeout_at;

const QUEUE_PREFIX: &str = "mqtt-subscription-";
/// The session's queue is named after it.
pub(crate) const MAX_CLIENT_ID_BYTES: usize = MAX_NAME_BYTES - QUEUE_PREFIX.len();

pub(crate) struct Client {
    connection: ClientConnection,
    codec: Codec,
    id: String,
    queue: String,
    /// Whether the queue is durable, and keeps the session's notes.
    stored: bool,
    expiry_seconds: u32,
    will: Option<Will>,
    /// By filter, shared ones included.
    subscriptions: BTreeMap<String, Subscription>,
    /// The latest filters that this connection gave up. What they left in the queue is not sent.
    unsubscribed: VecDeque<String>,
    /// The engine's session that consumes from `queue`, once that exists.
    own_consumer: Option<SessionId>,
    /// Those that consume for shared subscriptions, with their filters.
    shared_consumers: HashMap<SessionId, String>,
    /// Those of groups that the client has left, until it has acknowledged what they delivered.
    left_consumers: Vec<SessionId>,
    inbound: publish::Inbound,
    outbound: outbound::Outbound,
}

impl Client {
    pub fn new(
        connection: ClientConnection,
        codec: Codec,
        connect: &Connect,
        will: Option<Will>,
        max_body_bytes: usize,
    ) -> Self {
        Self {
            connection,
            codec,
            id: connect.client_id.to_string(),
            queue: format!("{QUEUE_PREFIX}{}", connect.client_id),
            stored: false,
            expiry_seconds: connect.session_expiry_interval_secs,
            will,
            subscriptions: BTreeMap::new(),
            unsubscribed: VecDeque::new(),
            own_consumer: None,
            shared_consumers: HashMap::new(),
            left_consumers: Vec::new(),
            inbound: publish::Inbound::new(max_body_bytes),
            outbound: outbound::Outbound::new(connect.receive_max),
        }
    }

    /// Leaves the vhost, for a client that is refused after all.
    pub fn abandon(self) -> (Socket, Codec) {
        (self.connection.split().0, self.codec)
    }

    pub async fn run(mut self) {
        let Err(end) = self.exchange_packets().await;
        if end.is_ours {
            tracing::info!(peer = %self.connection.socket.peer, "closing an MQTT connection: {:?}", end.text);
            let reason_string = self.codec.reason(&end.text);
            self.send(Packet::Disconnect(Disconnect { reason_string, ..Disconnect::new(end.code) }));
        }
        self.hand_back(end.is_orderly());
        if self.stored && self.expiry_seconds == 0 {
            let delete = Request::DeleteQueue { name: self.queue.clone(), if_unused: false, if_empty: false };
            let session = self.connection.new_session();
            self.connection.request(session, delete);
        }
        self.close_with_will(end.code).await;
    }

    async fn exchange_packets(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            while self.inbound.has_room() {
                let decoded = self.codec.decode(self.connection.input());
                match decoded.map_err(|error| End::new(error.to_reason_code(), format!("bad packet: {error}")))? {
                    Some(packet) => self.packet(packet).await?,
                    None => break,
                }
            }
            self.send_answers()?;
            self.send_deliveries();
            let next = self.connection.next(self.inbound.has_room());
            let input = match self.outbound.patient_until {
                None => next.await,
                Some(deadline) => Box::pin(timeout_at(deadline, next)).await.unwrap_or(Input::Idle),
            };
            match input {
                Input::Bytes | Input::Written | Input::Idle => {}
                Input::Blocked(_) | Input::Unwritable(_) | Input::Stopping => {}
                Input::Events(events) => {
                    events.into_iter().try_for_each(|(session, event)| self.event(session, event))?;
                    self.send_answers()?;
                }
                Input::Silent => return Err(End::new(Code::KeepAliveTimeout, "the keep-alive was missed")),
                Input::Gone(_) => return Err(End::by_client(Code::UnspecifiedError)),
                Input::Closed(reason) => return Err(reason.into()),
            }
        }
    }

    async fn packet(&mut self, packet: Packet) -> Result<(), End> {
        match packet {
            Packet::Publish(publish) => self.publish(*publish)?,
            Packet::PublishRelease(release) => self.release(release.packet_id),
            Packet::PublishAck(ack) => self.acknowledged(&ack),
            Packet::PublishReceived(ack) => self.received(&ack),
            Packet::PublishComplete(ack) => self.completed(ack.packet_id),
            // Boxed, so that an idle connection does not carry the state of these rare, long waits.
            Packet::Subscribe(subscribe) => Box::pin(self.subscribe(subscribe)).await?,
            Packet::Unsubscribe(unsubscribe) => Box::pin(self.unsubscribe(unsubscribe)).await?,
            Packet::Disconnect(disconnect) => return Box::pin(self.disconnect(disconnect)).await,
            Packet::PingRequest => _ = self.send(Packet::PingResponse),
            other => {
                let text = format!("a connected client may not send packet type {}", other.packet_type() >> 4);
                return Err(End::new(Code::ProtocolError, text));
            }
        }
        Ok(())
    }

    async fn disconnect(&mut self, disconnect: Disconnect) -> Result<(), End> {
        let seconds = disconnect.session_expiry_interval_secs.unwrap_or(self.expiry_seconds);
        if self.expiry_seconds == 0 && seconds != 0 {
            return Err(End::new(Code::ProtocolError, "a session that began without an expiry cannot get one"));
        }
        if disconnect.reason_code == Code::NormalDisconnection {
            self.will = None;
        }
        if seconds != self.expiry_seconds {
            self.expiry_seconds = seconds;
            self.store_expiry().await?;
        }
        Err(End::by_client(disconnect.reason_code))
    }

    fn event(&mut self, session: SessionId, event: Event) -> Result<(), End> {
        match event {
            Event::Delivered(_, delivery) => self.receive(session, delivery),
            Event::Confirmed(count) => (0..count).for_each(|_| self.inbound.confirm(None)),
            Event::Nacked(reason) => self.inbound.confirm(Some(End::new(Code::ImplementationSpecificError, reason))),
            Event::Reply(_) if self.inbound.awaits(session) => self.inbound.commit(session, None),
            Event::Reply(_) => _ = self.outbound.replied(session).map(|packet| self.send(packet)),
            Event::Failed(failure) if self.inbound.awaits(session) => {
                self.inbound.commit(session, Some(failure.error.into()));
            }
            Event::Failed(failure) => return Err(failure.error.into()),
            Event::ConsumerEnded(_) if self.is_consumer(session) => {
                return Err(End::new(Code::AdministrativeAction, "a subscription's queue was deleted"));
            }
            Event::ConsumerEnded(_) | Event::Drained(..) | Event::Returned(_) | Event::Closed | Event::Disconnected => {
            }
            Event::BranchEnded(_) | Event::Watched(_) | Event::Mark(_) => {}
        }
        Ok(())
    }

    fn is_consumer(&self, session: SessionId) -> bool {
        self.own_consumer == Some(session) || self.shared_consumers.contains_key(&session)
    }

    /// False if the client cannot take the packet.
    fn send(&mut self, packet: Packet) -> bool {
        let output = self.connection.output();
        let is_sent = self.codec.encode(packet, &mut output.bytes);
        if is_sent {
            output.end_frame();
        }
        is_sent
    }
}
