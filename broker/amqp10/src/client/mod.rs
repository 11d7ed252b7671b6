//! An open connection on the shared loop, and the jobs that it does for its state.

mod manage;
mod nodes;

use crate::error::{Condition, Error};
use crate::handshake::Opened;
use crate::management::{self, Operation};
use crate::shared::Job;
use crate::state::ConnectionState;
use sluice_connection::{ClientConnection, Input, Socket};
use sluice_engine::{Access, Reply, Request};
use sluice_runtime::{Broker, CloseReason};
use std::mem;

pub struct Client {
    broker: Broker,
    connection: ClientConnection<ConnectionState>,
    user: String,
    vhost: String,
    container: String,
    /// Nothing more can be said to the client.
    is_lost: bool,
}

impl Client {
    pub fn new(broker: Broker, socket: Socket, opened: Opened) -> Self {
        let Opened { link, user, vhost, container, frame_bytes, heartbeat } = opened;
        let state = ConnectionState::new(socket.peer.to_string(), frame_bytes, broker.max_message_bytes());
        let connection = ClientConnection::new(socket.with_buffers(state), link, heartbeat);
        Self { broker, connection, user, vhost, container, is_lost: false }
    }

    /// Serves the connection to its end.
    pub async fn run(mut self) {
        while !self.is_over() {
            match self.state().shared.job.take() {
                // Boxed, so that an open connection does not carry this state.
                Some((channel, job)) => Box::pin(self.work(channel, job)).await,
                None => self.turn().await,
            }
        }
        let commands = mem::take(&mut self.state().shared.commands);
        self.connection.send_batch(commands);
        if !self.is_lost {
            Box::pin(self.connection.close()).await;
        }
    }

    fn state(&mut self) -> &mut ConnectionState {
        &mut self.connection.socket.buffers
    }

    fn is_over(&mut self) -> bool {
        self.is_lost || self.state().is_closed()
    }

    /// Sends what is due both ways, and takes the next input.
    async fn turn(&mut self) {
        let state = self.state();
        state.send();
        // Taken, so that an idle connection does not keep the room that its last burst needed.
        let (commands, wants_bytes) = (mem::take(&mut state.shared.commands), state.wants_bytes());
        self.connection.send_batch(commands);
        let (input, state) = (self.connection.next(wants_bytes).await, &mut self.connection.socket.buffers);
        let forced = |reason: CloseReason| Some(Condition::ConnectionForced.with(reason.to_string()));
        match input {
            Input::Events(events) => state.events(events),
            // What the client sent before it left can still be read.
            Input::Bytes | Input::Written | Input::Blocked(_) | Input::Unwritable(_) => {}
            Input::Idle => state.shared.output.heartbeat(),
            Input::Silent => {
                state.close(Some(Condition::ResourceLimitExceeded.with("the client was silent past the idle time-out")))
            }
            Input::Gone(error) => {
                if state.is_open() {
                    tracing::info!(connection = state.shared.name, "connection lost: {error}");
                    self.is_lost = true;
                }
            }
            Input::Stopping => state.leave(forced(CloseReason::Shutdown), true),
            Input::Closed(reason) => {
                state.leave(None, reason == CloseReason::Shutdown);
                state.close(forced(reason));
            }
        }
    }

    async fn work(&mut self, channel: u16, job: Job) {
        match job {
            Job::Attach(mut attachment) => {
                let found = self.find_node(&mut attachment).await;
                self.state().attached(channel, attachment, found);
            }
            Job::Manage { link, request } => {
                let outcome = match Operation::parse(&request) {
                    Ok(operation) => self.manage(operation).await,
                    Err(error) => Err(error),
                };
                self.state().managed(channel, &link, &management::respond(&request, outcome));
            }
        }
    }

    /// Waits for a request's reply. Deliveries and heartbeats go on meanwhile.
    async fn ask(&mut self, request: Request) -> Result<Reply, Error> {
        let ended = || Condition::ConnectionForced.with("the connection has ended");
        if !self.state().is_open() {
            return Err(ended());
        }
        self.state().shared.ask(request);
        // A session that ends meanwhile may ask more, so this goes by the count.
        let number = self.state().shared.asked;
        self.state().awaited = number;
        loop {
            match self.state().answer.take() {
                Some(Reply::Refused(error)) => return Err((*error).into()),
                Some(reply) => return Ok(reply),
                None if self.is_over() => return Err(ended()),
                None => self.turn().await,
            }
        }
    }

    /// The user's rights, for what is refused before the engine would be asked.
    fn access(&self) -> Access {
        self.connection.link().access()
    }

    fn refusal(&self, right: &str, exchange: &str) -> Error {
        let Self { user, vhost, .. } = self;
        Condition::UnauthorizedAccess
            .with(format!("{right} access to exchange '{exchange}' in vhost '{vhost}' refused for user '{user}'"))
    }
}
