//! Publishing a message, and getting some.

use crate::call::{Call, blocking, exchange_name, ok};
use crate::fields::wrong;
use crate::limits::{GET_BYTES, GET_MESSAGES};
use crate::message_json::{self, Payload, Received};
use crate::problem::{Problem, Result};
use axum::{Json, response::IntoResponse};
use serde_json::json;
use sluice_engine::{Outcome, Reply, Request, Settle};
use sluice_runtime::Published;

pub async fn publish(call: Call) -> Result {
    let (fields, exchange) = (call.fields().await?, exchange_name(call.path("exchange")).to_owned());
    let message = blocking(move || message_json::from_json(&exchange, &fields)).await??;
    let message = message_json::within_limits(message, call.broker().max_message_bytes())?;
    match call.internal_client().await?.publish(message).await? {
        Published::Nacked(reason) => Err(Problem { code: "rejected", ..Problem::bad(reason) }),
        published => ok(json!({ "routed": published == Published::Routed })),
    }
}

pub async fn get(call: Call) -> Result {
    let fields = call.fields().await?;
    let outcome = match fields.text("ackmode")? {
        // A look is no attempt at the work.
        "ack_requeue_true" | "reject_requeue_true" => Outcome::Release,
        "ack_requeue_false" => Outcome::Ack,
        "reject_requeue_false" => Outcome::Reject,
        _ => return Err(wrong("ackmode", "ack_requeue_true, ack_requeue_false, reject_requeue_true or _false")),
    };
    let count = fields.number("count")?.unwrap_or(1).min(GET_MESSAGES);
    let payload = Payload::new(fields.optional_text("encoding")?, fields.number("truncate")?)?;

    // All are settled at the end, so that a failure on the way gives every one of them back.
    let mut client = call.internal_client().await?;
    let (mut got, mut bytes) = (Vec::new(), 0);
    while got.len() < count && bytes < GET_BYTES {
        let request = Request::Get { queue: call.path("queue").into(), auto_ack: false };
        let Reply::Got(Some(delivery), left) = client.call(request).await? else { break };
        bytes += delivery.weight();
        got.push((delivery, left));
    }
    if let Some((last, _)) = got.last() {
        client.settle(Settle { tag: last.tag, multiple: true, outcome }).await?;
    }
    blocking(move || {
        let shown: Vec<_> = got.iter().map(|(delivery, left)| Received::new(delivery, *left, payload)).collect();
        Json(shown).into_response()
    })
    .await
}
