//! An open connection on the shared loop: what it reads goes straight to the state machine, whose frames it writes.

use crate::backlog::Backlog;
use crate::exception::{Code, Exception};
use crate::limits::{CLOSE_TIMEOUT, UNREAD_BYTES};
use crate::state::{ConnectionState, Negotiated};
use crate::wire::MethodId;
use sluice_connection::{Buffers, ClientConnection, Closing, Heartbeat, Input, Socket, renew};
use sluice_runtime::{Broker, ChannelQuota, CloseReason, Link, Unfinished};
use std::io::{self, IoSlice};
use std::{mem, time::Duration};

pub struct Client {
    state: ConnectionState,
    backlog: Backlog,
}

/// Joins a client that got through its handshake to its vhost.
pub fn open(socket: Socket, link: Link, negotiated: Negotiated) -> ClientConnection<Client> {
    let interval = (negotiated.heartbeat_seconds > 0).then(|| Duration::from_secs(negotiated.heartbeat_seconds.into()));
    let heartbeat = Heartbeat {
        idle_after: interval.map(|interval| interval / 2),
        silent_after: interval.map(|interval| interval * 2),
        is_coarse: true,
    };
    let client = Client::new(&socket, negotiated);
    ClientConnection::new(socket.with_buffers(client), link, heartbeat)
}

/// Ends a connection that did not get through its handshake.
pub async fn refuse(socket: Socket, reason: Exception) {
    let mut client = Client::new(&socket, Negotiated::INITIAL);
    client.state.close(reason);
    socket.with_buffers(client).close_within(CLOSE_TIMEOUT).await;
}

/// Serves the connection to its end.
pub async fn run(broker: Broker, mut connection: Box<ClientConnection<Client>>, mut quota: ChannelQuota) {
    loop {
        let client = &mut connection.socket.buffers;
        client.backlog.encode(&mut client.state);
        // Before anything is written, so that a client hears neither of a channel too many nor of a place too early.
        let (channels, opening) = client.state.take_channel_count();
        if channels != quota.count()
            && let Err(refusal) = Box::pin(quota.set(channels)).await
        {
            client.state.refuse_channels(opening, refusal.into());
        }
        if !client.state.secrets.is_empty() {
            Box::pin(update_secrets(&broker, &mut connection)).await;
        }
        let client = &mut connection.socket.buffers;
        // Taken, so that an idle connection does not keep the room that its last burst needed.
        let (commands, needs_engine) = (mem::take(&mut client.state.shared.commands), client.state.needs_engine());
        connection.send_batch(commands);
        if !needs_engine {
            break;
        }
        let input = connection.next(true).await;
        let client = &mut connection.socket.buffers;
        if let Err(error) = client.input(input) {
            return tracing::info!(connection = client.state.shared.name, "connection lost: {error}");
        }
    }
    drop(quota);
    // Boxed, so that an open connection does not carry this state.
    let closing = Box::pin(connection.split().0.close_within(CLOSE_TIMEOUT));
    closing.await;
}

async fn update_secrets(broker: &Broker, connection: &mut ClientConnection<Client>) {
    for secret in mem::take(&mut connection.socket.buffers.state.secrets) {
        let peer = connection.socket.peer.clone();
        let outcome = renew(broker, &peer, connection.link(), &secret).await;
        let state = &mut connection.socket.buffers.state;
        if outcome.is_err() {
            return state
                .close(Code::NotAllowed.with("New secret was refused").during(MethodId::CONNECTION_UPDATE_SECRET));
        } else if state.needs_engine() {
            state.shared.output.bare(0, MethodId::CONNECTION_UPDATE_SECRET_OK);
        }
    }
}

impl Client {
    fn new(socket: &Socket, negotiated: Negotiated) -> Self {
        Self { state: ConnectionState::new(socket.peer.to_string(), negotiated), backlog: Backlog::default() }
    }

    /// An error means that nothing more can be said to the client.
    fn input(&mut self, input: Input) -> io::Result<()> {
        match input {
            Input::Bytes | Input::Written => {}
            Input::Events(events) => self.backlog.add(events),
            Input::Blocked(alarm) => self.state.blocked(alarm),
            Input::Idle => self.state.shared.output.heartbeat(),
            Input::Silent => return Err(io::Error::new(io::ErrorKind::TimedOut, "missed heartbeats from the client")),
            Input::Unwritable(error) | Input::Gone(error) => return Err(error),
            Input::Stopping => {
                self.state.leave_channels();
                self.state.leave(Some(forced(&CloseReason::Shutdown)));
            }
            Input::Closed(reason) => {
                self.backlog.encode_all(&mut self.state);
                if reason == CloseReason::Shutdown {
                    self.state.leave_channels();
                }
                self.state.close(forced(&reason));
            }
        }
        Ok(())
    }
}

fn forced(reason: &CloseReason) -> Exception {
    Code::ConnectionForced.with(reason.to_string())
}

impl Buffers for Client {
    fn receive(&mut self, bytes: &[u8]) {
        self.state.receive(bytes);
    }

    fn unfinished(&mut self) -> Unfinished {
        self.state.unfinished()
    }

    fn has_output(&self) -> bool {
        !self.state.shared.output.is_empty()
    }

    fn slices<'a>(&'a mut self, slices: &mut [IoSlice<'a>]) -> usize {
        self.state.shared.output.slices(slices)
    }

    fn advance(&mut self, count: usize) {
        self.state.shared.output.advance(count);
    }

    fn take_written_weight(&mut self) -> usize {
        if self.has_output() { 0 } else { self.backlog.take_weight() }
    }

    fn is_behind(&self) -> bool {
        self.backlog.bytes() + self.state.shared.output.buffered_bytes() > UNREAD_BYTES
    }

    fn closing(&mut self) -> Closing {
        self.state.closing()
    }
}
