//! AMQP 1.0 for Sluice, with RabbitMQ's addresses and management node, and the conventions of Qpid JMS.
//!
//! After the `handshake`, a `client` on the shared connection loop feeds the connection's `state`, which has no I/O and
//! hands each frame to its `session`. What takes several requests, such as finding a link's node, is a job that the
//! client does while the state reads no further.

mod address;
mod client;
mod error;
mod handshake;
pub mod limits;
mod management;
mod message;
pub mod offline;
mod output;
mod session;
mod shared;
mod state;
mod terminus;
pub mod wire;

pub use message::{Sections, put_table, put_value, timestamp_rests};

use sluice_connection::Socket;
use sluice_runtime::Broker;
use tokio::time::timeout_at;

/// Whether a client that begins with these eight bytes asks for AMQP 1.0.
pub fn is_asked_for(header: &[u8]) -> bool {
    matches!(header, [b'A', b'M', b'Q', b'P', 0 | 2 | 3, 1, 0, 0, ..])
}

/// Serves one client to the end of its connection. Its protocol header is still in the socket's input.
pub async fn serve(broker: Broker, mut socket: Socket) {
    let shutdown = socket.shutdown.clone();
    let handshake = timeout_at(socket.handshake_deadline, handshake::handshake(&broker, &mut socket));
    // Boxed, so that an open connection does not keep the handshake's state.
    match Box::pin(shutdown.run_until_cancelled(handshake)).await {
        Some(Ok(Some(opened))) => return client::Client::new(broker, socket, opened).run().await,
        Some(Err(_)) => tracing::info!(connection = %socket.peer, "handshake timed out"),
        Some(Ok(None)) | None => {}
    }
    socket.close().await;
}
