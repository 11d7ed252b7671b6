//! What a chain is attached to, as the API shows it.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Destination {
    /// `queue`, `exchange` or `user`
    kind: &'static str,
    name: String,
}

impl From<&sluice_engine::Destination> for Destination {
    fn from(destination: &sluice_engine::Destination) -> Self {
        Self { kind: destination.kind(), name: destination.name().into() }
    }
}
