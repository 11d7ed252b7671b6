//! A row of the table of routes.

use crate::call::Call;
use crate::guard::Need;
use crate::limits::{ANONYMOUS_BODY_BYTES, BODY_BYTES, DEFINITIONS_BYTES, DEPLOY_BYTES};
use crate::problem::Result;
use crate::signature::Signature;
use axum::http::Method;
use sluice_runtime::Broker;
use std::pin::Pin;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub need: Need,
    pub handler: fn(Call) -> Pin<Box<dyn Future<Output = Result> + Send>>,
    pub summary: &'static str,
    /// Empty for the routes that RabbitMQ documents.
    pub signature: fn() -> Signature,
}

impl Route {
    /// Every other route that names a vhost needs it to exist.
    pub fn creates_vhost(&self) -> bool {
        self.method == Method::PUT && self.path == "/api/vhosts/{vhost}"
    }

    /// The largest body that it takes.
    pub fn body_bytes(&self, broker: &Broker) -> usize {
        match self.path {
            _ if self.need == Need::Nobody => ANONYMOUS_BODY_BYTES,
            // Base64 makes four bytes of three, and may break its lines.
            path if path.ends_with("/publish") => (broker.max_message_bytes() / 2).saturating_mul(3) + BODY_BYTES,
            path if path.ends_with("/import") => broker.max_message_bytes().saturating_mul(2) + BODY_BYTES,
            path if path.contains("/definitions") => DEFINITIONS_BYTES,
            path if path.ends_with("/deployments/{vhost}/{interceptor}") || path.contains("/tables/") => DEPLOY_BYTES,
            _ => BODY_BYTES,
        }
    }
}
