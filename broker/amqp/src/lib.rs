//! AMQP 0-9-1 for Sluice, as RabbitMQ speaks it.
//!
//! This crate only translates between bytes and the engine's commands and events. After the `handshake`, a `client`
//! on the shared connection loop feeds the connection's `state`, which has no I/O and hands each frame to its
//! `channel`.

mod backlog;
mod channel;
mod client;
mod exception;
mod handshake;
pub mod limits;
pub mod output;
mod sasl;
mod state;
pub mod wire;

pub use handshake::PROTOCOL_HEADER;

use client::Client;
use handshake::Stop;
use sluice_connection::{ClientConnection, Socket};
use sluice_engine::Command;
use sluice_net::Connection;
use sluice_runtime::{Broker, ChannelQuota};
use state::{ConnectionState, Negotiated};
use tokio::time::timeout_at;

/// Serves one client of the AMQP port to the end of its connection, in the version that its header asks for.
pub async fn serve(broker: Broker, connection: Connection) {
    // Boxed, so that an open connection does not keep the handshake's state, nor the other version's.
    if let Some((connection, quota)) = Box::pin(admit(broker.clone(), connection)).await {
        client::run(broker, connection, quota).await;
    }
}

/// Returns a 0-9-1 client once it is logged in, and nothing once any other has been served.
async fn admit(broker: Broker, connection: Connection) -> Option<(Box<ClientConnection<Client>>, ChannelQuota)> {
    let mut socket = Socket::new(connection);
    while socket.input().len() < handshake::PROTOCOL_HEADER.len() && socket.read_handshake().await {}
    if sluice_amqp10::is_asked_for(socket.input()) {
        Box::pin(sluice_amqp10::serve(broker, socket)).await;
        return None;
    }
    let shutdown = socket.shutdown.clone();
    let handshake = timeout_at(socket.handshake_deadline, handshake::handshake(&broker, &mut socket));
    match shutdown.run_until_cancelled(handshake).await? {
        Ok(Ok((link, negotiated))) => {
            let quota = broker.channel_quota(link.user());
            return Some((Box::new(client::open(socket, link, negotiated)), quota));
        }
        Ok(Err(Stop::Refused(reason))) => client::refuse(socket, reason).await,
        Ok(Err(Stop::Silent)) => _ = shutdown.run_until_cancelled(socket.close_within(limits::CLOSE_TIMEOUT)).await,
        Err(_) => tracing::info!(connection = %socket.peer, "handshake timed out"),
    }
    None
}

/// The commands that an open connection makes of these reads, whatever they hold. For fuzzing.
pub fn translate<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Command> {
    let mut state = ConnectionState::new(String::new(), Negotiated::INITIAL);
    reads.into_iter().for_each(|bytes| state.receive(bytes));
    state.shared.commands
}
