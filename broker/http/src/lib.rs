//! Sluice's HTTP API, metrics and console.
//!
//! Every route is a row of the table in `routes.rs`, which says who may call it. The server applies that before a handler runs, so
//! that no handler can forget to. Endpoints, under `/in/`, go by rights instead of tags, and have their own guard.

mod audited;
mod body;
mod call;
mod console;
mod definitions;
mod endpoint;
mod fields;
mod guard;
mod history;
mod limits;
mod listing;
mod management;
mod message_json;
mod metrics;
mod openapi;
mod own;
mod problem;
mod route;
mod routes;
mod server;
mod signature;
mod tally;

pub use definitions::review::review_definitions;
pub use own::transfer::export_line;
pub use server::serve_liveness;

use sluice_bridge::Bridges;
use sluice_net::Connection;
use sluice_runtime::Broker;
use std::{net::SocketAddr, sync::Arc};

/// One of the broker's open ports, for the API to list.
#[derive(Clone, Debug)]
pub struct Port {
    /// As RabbitMQ names them: `amqp`, `amqp/ssl`, `stomp`, `mqtt`, `http/web-mqtt`, `http`, `https`.
    pub protocol: String,
    pub address: SocketAddr,
}

/// The HTTP server. Clones share everything.
#[derive(Clone)]
pub struct Http {
    router: axum::Router,
}

/// What all requests share.
struct Api {
    broker: Broker,
    bridges: Bridges,
    ports: Vec<Port>,
    /// Its name in its cluster, or `sluice@HOST`.
    node: String,
    sessions: guard::Sessions,
    history: history::History,
    receipts: own::receive::Receipts,
    /// Of endpoints.
    calls: tally::Tallies,
}

impl Http {
    /// Starts the task that samples rates, which ends when the broker stops.
    pub fn new(broker: Broker, bridges: Bridges, ports: Vec<Port>) -> Self {
        let node = broker.node_name();
        let api = Arc::new(Api {
            broker,
            bridges,
            ports,
            node,
            sessions: Default::default(),
            history: Default::default(),
            receipts: Default::default(),
            calls: Default::default(),
        });
        let sampled = api.clone();
        tokio::spawn(async move { sampled.history.sample(&sampled.broker).await });
        Self { router: server::router(&api) }
    }

    /// Answers a connection's requests until it ends.
    pub async fn serve(self, connection: Connection) {
        server::serve(self.router, connection).await;
    }
}

fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
