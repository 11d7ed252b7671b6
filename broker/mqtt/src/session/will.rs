//! The will: what is published for a client that leaves without saying goodbye.

use super::{Client, notes, publish};
use crate::codec;
use bytes::BytesMut;
use rmqtt_codec::types::Publish;
use rmqtt_codec::v5::{ConnectAckReason, DisconnectReasonCode as Code, LastWill, PublishProperties};
use sluice_connection::{note, transaction};
use sluice_engine::{Command, DeliveryTag, Outcome, Request, Settle};
use sluice_runtime::{CloseReason, Link, Signal};
use std::time::Duration;

pub(crate) struct Will {
    publish: Publish,
    delay_seconds: u32,
}

impl Will {
    /// Refuses now what could not be published later.
    pub fn new(will: LastWill, max_body_bytes: usize) -> Result<Self, (ConnectAckReason, String)> {
        let properties = PublishProperties {
            correlation_data: will.correlation_data,
            message_expiry_interval: will.message_expiry_interval,
            content_type: will.content_type,
            user_properties: will.user_properties,
            is_utf8_payload: will.is_utf8_payload.unwrap_or(false),
            response_topic: will.response_topic,
            ..PublishProperties::default()
        };
        let publish = Publish {
            dup: false,
            retain: will.retain,
            qos: will.qos,
            topic: will.topic,
            // It is never sent, but its stored form needs one.
            packet_id: (will.qos.value() > 0).then_some(std::num::NonZeroU16::MIN),
            payload: will.message,
            properties: Some(properties),
        };
        match publish::translate(&publish, max_body_bytes) {
            Ok(_) => Ok(Self { publish, delay_seconds: will.will_delay_interval_sec.unwrap_or(0) }),
            Err(end) => Err((end.reason(ConnectAckReason::UnspecifiedError), format!("bad will: {}", end.text))),
        }
    }
}

/// The requests that publish a will now. Its expiry counts from here.
pub(super) fn requests(will: &Publish) -> Vec<Request> {
    let Ok(message) = publish::translate(will, usize::MAX) else { return Vec::new() };
    if will.retain {
        return transaction(publish::steps(will, message)).collect();
    }
    vec![Request::Publish(sluice_engine::Publish { message, mandatory: false, confirm: false })]
}

impl Client {
    /// While a will waits for its delay the client keeps its link, and so hears if it comes back, on any node. The
    /// note is for the connection that then takes over, which publishes the will if it discards the session.
    pub(super) async fn close_with_will(mut self, code: Code) {
        let Some(Will { publish, delay_seconds }) = self.will.take() else { return self.connection.close().await };
        let delay = Duration::from_secs(delay_seconds.min(self.expiry_seconds).into());
        let (keeping, publishing) = (self.connection.new_session(), self.connection.new_session());
        let commands = |session| move |request| Command::Session(session, request);
        let due = || requests(&publish).into_iter().map(commands(publishing));
        let mut packed = BytesMut::new();
        if delay.is_zero() || !codec::pack(publish.clone(), &mut packed) {
            let (socket, link) = self.connection.split();
            link.send(&mut due().collect());
            drop(link);
            return socket.close().await;
        }
        for session in self.consumers() {
            // Closing alone would hand them back as untried.
            let all = Settle { tag: DeliveryTag(0), multiple: true, outcome: Outcome::Requeue };
            self.connection.request(session, Request::Settle(all));
            self.connection.request(session, Request::Close);
        }
        let store = |value| transaction([note(&self.queue, notes::WILL, value)]).map(commands(keeping));
        let (socket, link) = self.connection.split();
        link.send(&mut store(Some(packed.freeze())).collect());
        let wait = async move {
            if code != Code::SessionTakenOver && !is_back_within(&link, delay).await {
                link.send(&mut store(None).chain(due()).collect());
            }
        };
        tokio::join!(socket.close(), wait);
    }
}

async fn is_back_within(link: &Link, delay: Duration) -> bool {
    let closed = async {
        loop {
            if let Signal::Closed(reason) = link.recv().await {
                return reason;
            }
        }
    };
    tokio::time::timeout(delay, closed).await == Ok(CloseReason::TakenOver)
}
