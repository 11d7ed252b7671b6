//! STOMP 1.0 to 1.2 for Sluice: RabbitMQ's destinations and ActiveMQ's headers, translated onto the engine's commands.

mod client;
mod destination;
mod error;
pub mod frame;
mod handshake;
pub mod message;

use sluice_connection::{ClientConnection, Socket};
use sluice_net::{Connection, Frames, WebSocket};
use sluice_runtime::Broker;

/// Serves one connection to its end.
pub async fn serve(broker: Broker, connection: Connection) {
    let mut socket = Socket::new(connection);
    match handshake::run(&broker, &mut socket).await {
        Ok(Some((link, heartbeat, negotiated))) => {
            client::Client::new(ClientConnection::new(socket, link, heartbeat), negotiated, broker.max_message_bytes())
                .run()
                .await;
        }
        Ok(None) => {}
        Err(error) => {
            error.write(&mut socket, frame::Version::V10, None);
            socket.close().await;
        }
    }
}

/// How STOMP travels over WebSocket.
pub fn websocket() -> WebSocket {
    WebSocket::new(&["v12.stomp", "v11.stomp", "v10.stomp"], Frames::Text)
}
