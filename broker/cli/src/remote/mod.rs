//! The subcommands that talk to a running broker, over its HTTP API.

mod bridges;
mod client;
mod definitions;
mod messages;
pub mod output;
mod queues;
mod receive;
mod status;
mod trace;
mod transactions;
mod users;

pub use client::{Client, Endpoint, Server, is_passing};

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how a running broker is doing; fails unless it is ready
    Status(Server),
    /// List, create and delete queues
    Queues(queues::Args),
    /// Publish a message, and wait for its confirm
    Send(messages::SendArgs),
    /// Take messages off a queue, and print their bodies
    Receive(receive::Args),
    /// Show a queue's messages without taking them
    Peek(messages::PeekArgs),
    /// Delete all that waits in a queue
    Purge(queues::PurgeArgs),
    /// Show what was decided about messages, and why
    Trace(trace::Args),
    /// List, add, pause and remove bridges to other brokers, tables and services
    Bridges(bridges::Args),
    /// List XA transactions that are in doubt, and decide one
    Transactions(transactions::Args),
    /// Make a running broker read its config again
    Reload(Server),
    /// List and change users and their permissions
    Users(users::Args),
    /// Export or import users, vhosts and topology, in RabbitMQ's format
    Definitions(definitions::Args),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Status(server) => status::run(&server),
        Command::Queues(args) => queues::run(args),
        Command::Send(args) => messages::send(args),
        Command::Receive(args) => receive::run(args),
        Command::Peek(args) => messages::peek(args),
        Command::Purge(args) => queues::purge(args),
        Command::Trace(args) => output::unless_reader_left(trace::run(args)),
        Command::Bridges(args) => bridges::run(args),
        Command::Transactions(args) => transactions::run(args),
        Command::Reload(server) => status::reload(&server),
        Command::Users(args) => users::run(args),
        Command::Definitions(args) => definitions::run(args),
    }
}
