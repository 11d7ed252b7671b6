//! The subcommands that talk to a running broker, over its HTTP API.

mod audit;
mod bindings;
mod bridges;
mod bulk;
mod client;
mod connections;
mod definitions;
mod endpoints;
mod exchanges;
mod interceptors;
mod keys;
mod limits;
mod messages;
pub mod output;
mod policies;
mod queues;
mod receive;
mod status;
mod topic_permissions;
mod trace;
mod transactions;
mod users;
mod vhosts;

pub use client::{Client, Endpoint, Server, is_passing};

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how a running broker is doing; fails unless it is ready
    Status(Server),
    /// List, create and delete queues
    Queues(queues::Args),
    /// List, create and delete exchanges
    Exchanges(exchanges::Args),
    /// List, add and remove bindings
    Bindings(bindings::Args),
    /// List, set and delete policies and operator policies
    Policies(policies::Args),
    /// Publish a message, and wait for its confirm
    Send(messages::SendArgs),
    /// Take messages off a queue, and print their bodies
    Receive(receive::Args),
    /// Show a queue's messages without taking them
    Peek(messages::PeekArgs),
    /// Delete all that waits in a queue
    Purge(queues::PurgeArgs),
    #[command(flatten)]
    Bulk(bulk::Command),
    /// List the interceptors that run, with their calls and failures
    Interceptors(interceptors::Args),
    /// Find the message that holds a plugin's key, or free the key
    Keys(keys::Args),
    /// List, show and close connections
    Connections(connections::Args),
    /// Show what was decided about messages, and why
    Trace(trace::Args),
    /// List, add, pause and remove bridges to other brokers, tables and services
    Bridges(bridges::Args),
    /// List, add, pause and remove HTTP endpoints
    Endpoints(endpoints::Args),
    /// List XA transactions that are in doubt, and decide one
    Transactions(transactions::Args),
    /// Search the audit trail: who changed what, and who failed to log in
    Audit(audit::Args),
    /// Make a running broker read its config again
    Reload(Server),
    /// List and change users and their permissions
    Users(users::Args),
    /// List and change the routing keys that users may use
    TopicPermissions(topic_permissions::Args),
    /// List, create and delete vhosts
    Vhosts(vhosts::Args),
    /// List, set and lift the limits of vhosts and users
    Limits(limits::Args),
    /// Export or import users, vhosts and topology, in RabbitMQ's format
    Definitions(definitions::Args),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Status(server) => status::run(&server),
        Command::Queues(args) => queues::run(args),
        Command::Exchanges(args) => exchanges::run(args),
        Command::Bindings(args) => bindings::run(args),
        Command::Policies(args) => policies::run(args),
        Command::Send(args) => messages::send(args),
        Command::Receive(args) => receive::run(args),
        Command::Peek(args) => messages::peek(args),
        Command::Purge(args) => queues::purge(args),
        Command::Trace(args) => output::unless_reader_left(trace::run(args)),
        Command::Bulk(args) => bulk::run(args),
        Command::Interceptors(args) => interceptors::run(args),
        Command::Keys(args) => keys::run(args),
        Command::Connections(args) => connections::run(args),
        Command::Endpoints(args) => endpoints::run(args),
        Command::Bridges(args) => bridges::run(args),
        Command::Transactions(args) => transactions::run(args),
        Command::Audit(args) => output::unless_reader_left(audit::run(args)),
        Command::Reload(server) => status::reload(&server),
        Command::TopicPermissions(args) => topic_permissions::run(args),
        Command::Vhosts(args) => vhosts::run(args),
        Command::Limits(args) => limits::run(args),
        Command::Users(args) => users::run(args),
        Command::Definitions(args) => definitions::run(args),
    }
}
