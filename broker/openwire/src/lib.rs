//! OpenWire for Sluice: what ActiveMQ's JMS client says, translated onto the engine's commands.

mod client;
mod exception;
mod handshake;
mod limits;
pub mod message;
pub mod wire;

use client::Client;
use sluice_connection::{ClientConnection, Socket};
use sluice_net::Connection;
use sluice_runtime::Broker;

/// Serves one connection to its end.
pub async fn serve(broker: Broker, connection: Connection) {
    let mut socket = Socket::new(connection);
    if let Some(terms) = handshake::negotiate(&mut socket).await {
        // A resource adapter logs out, and in again as another user, on one socket.
        while let Some((link, login)) = handshake::await_login(&broker, &mut socket, &terms).await {
            let connection = ClientConnection::new(socket, link, terms.heartbeat());
            let is_reusable;
            (socket, is_reusable) = Client::new(connection, login, broker.max_message_bytes()).run().await;
            if !is_reusable {
                break;
            }
        }
    }
    socket.close().await;
}
