//! MQTT 3.1, 3.1.1 and 5 for Sluice, translated onto the engine's commands. Topics map onto `amq.topic`.

pub mod codec;
mod deadline;
mod handshake;
pub mod message;
mod session;
pub mod topic;
mod user_properties;

use sluice_connection::Socket;
use sluice_net::{Connection, Frames, WebSocket};
use sluice_runtime::Broker;

/// Serves one connection to its end.
pub async fn serve(broker: Broker, connection: Connection) {
    // Boxed, so that an open connection does not keep the handshake's state.
    if let Some(client) = Box::pin(handshake::run(&broker, Socket::new(connection))).await {
        client.run().await;
    }
}

/// How MQTT travels over WebSocket.
pub fn websocket() -> WebSocket {
    WebSocket::new(&["mqtt", "mqttv3.1"], Frames::Binary)
}
