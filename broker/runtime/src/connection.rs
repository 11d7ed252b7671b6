//! What is known about a client's connection.

use serde::{Deserialize, Serialize};
use sluice_engine::{ClientId, Millis};
use sluice_message::Table;
use std::net::SocketAddr;

/// What a protocol says about a connection that it opens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConnectionSpec {
    /// With its version, as RabbitMQ shows it: `AMQP 0-9-1`, `STOMP 1.2`, `MQTT 5-0`. Plugins see the first word, in
    /// lower case.
    pub protocol: String,
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    pub tls: Option<TlsInfo>,
    /// `PLAIN`, `AMQPLAIN` or `EXTERNAL`.
    pub mechanism: String,
    /// The client's own name for itself; may be empty.
    pub client_id: String,
    /// First close any connection with this vhost, `client_id` and protocol (of any version), with
    /// [`CloseReason::TakenOver`](crate::CloseReason::TakenOver), and wait until the engine has let go of it.
    /// Another user's is closed only once plugins have admitted this one, and only if its user has every right to the
    /// session's queue, `PROTOCOL-subscription-CLIENTID`.
    pub take_over: bool,
    pub client_properties: Table,
    /// What was negotiated; 0 where the protocol has no such thing.
    pub heartbeat_seconds: u32,
    pub frame_max: u32,
    pub channel_max: u32,
}

impl ConnectionSpec {
    /// As plugins see it.
    pub fn protocol_name(&self) -> String {
        self.protocol.split(' ').next().unwrap_or_default().to_lowercase()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsInfo {
    pub version: String,
    pub cipher: String,
    /// The name in the client's verified certificate.
    pub peer_name: Option<String>,
}

/// An open connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionInfo {
    /// As in the engine's views.
    pub id: ClientId,
    /// `PEER -> LOCAL`, as in RabbitMQ.
    pub name: String,
    /// The member of the cluster that has it, if that is not this node.
    pub node: Option<String>,
    pub user: String,
    pub vhost: String,
    pub connected_at: Millis,
    pub spec: ConnectionSpec,
    /// It published during an alarm.
    pub blocked: bool,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}
