//! The routes that RabbitMQ does not have, under `/api/sluice/v1`. The comments on their types are the API's manual.

pub mod audit;
pub mod bridges;
pub mod browse;
pub mod bulk;
pub mod charts;
pub mod cluster;
pub mod deployments;
mod destination;
pub mod endpoints;
pub mod interceptors;
pub mod logs;
pub mod node;
pub mod receive;
pub mod session;
pub mod shadow;
pub mod state;
pub mod tables;
pub mod traces;
pub mod transactions;
pub mod transfer;

use crate::problem::Result;
use axum::{Json, response::IntoResponse};

fn answer(body: impl serde::Serialize) -> Result {
    Ok(Json(body).into_response())
}
