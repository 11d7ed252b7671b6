//! A delivery that stays unacked for as long as its answer is open, so that a client can ack once it is safe to.

use crate::call::{Call, blocking, done};
use crate::fields::wrong;
use crate::message_json::{Payload, Received};
use crate::problem::{Problem, Result};
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use sluice_engine::{DeliveryTag, Outcome, Reply, Request, Settle};
use sluice_runtime::InternalClient;
use std::{collections::HashMap, convert::Infallible, time::Duration};
use tokio::sync::{mpsc, oneshot};
use utoipa::ToSchema;

pub const JSON_LINES: &str = "application/x-ndjson";
/// An empty line this often keeps proxies from closing the answer, and finds out a client that has vanished.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// The answer's first line. The answer stays open, with an empty line now and then, until the message is settled; if
/// the client hangs up first, the message is released. If the queue is empty, the status is 204.
#[derive(Serialize, ToSchema)]
pub struct HeldDelivery {
    /// For `settle`, at the same node
    receipt: String,
    message: Received,
}

#[derive(ToSchema)]
pub struct Settlement {
    receipt: String,
    /// `ack`, or `release` to put the message back untried
    #[schema(value_type = String)]
    outcome: Outcome,
}

/// The deliveries that wait to be settled, by user, vhost, queue and receipt. Each has a connection of its own.
#[derive(Default)]
pub struct Receipts(Mutex<HashMap<[String; 4], oneshot::Sender<Order>>>);

struct Order {
    outcome: Outcome,
    settled: oneshot::Sender<Result<()>>,
}

fn key(call: &Call, receipt: &str) -> [String; 4] {
    [call.rights.user(), call.vhost(), call.path("queue"), receipt].map(String::from)
}

pub async fn receive(call: Call) -> Result {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(Problem::internal)?;
    let (receipt, mut client) = (BASE64_URL_SAFE_NO_PAD.encode(secret), call.internal_client().await?);
    let request = Request::Get { queue: call.path("queue").into(), auto_ack: false };
    let Reply::Got(Some(delivery), left) = client.call(request).await? else { return done() };

    let (tag, key) = (delivery.tag, key(&call, &receipt));
    let held = move || HeldDelivery { receipt, message: Received::new(&delivery, left, Payload::default()) };
    let mut line = blocking(move || serde_json::to_vec(&held())).await?.map_err(Problem::internal)?;
    line.push(b'\n');
    let ((lines, mut unsent), (order, ordered)) = (mpsc::channel(1), oneshot::channel());
    lines.try_send(Bytes::from(line)).map_err(Problem::internal)?;
    call.api.receipts.0.lock().insert(key.clone(), order);
    tokio::spawn(async move {
        let order = tokio::select! {
            biased;
            order = ordered => order.ok(),
            () = keep_open(&lines) => None,
            () = call.broker().stopping() => None,
        };
        call.api.receipts.0.lock().remove(&key);
        conclude(client, tag, order).await;
    });
    let body = futures_util::stream::poll_fn(move |cx| unsent.poll_recv(cx).map(|line| line.map(Ok::<_, Infallible>)));
    // nginx would otherwise wait for the end of the answer.
    Ok(([(header::CONTENT_TYPE.as_str(), JSON_LINES), ("x-accel-buffering", "no")], Body::from_stream(body))
        .into_response())
}

/// Returns when the client has hung up.
async fn keep_open(lines: &mpsc::Sender<Bytes>) {
    while tokio::time::timeout(HEARTBEAT, lines.closed()).await.is_err() {
        lines.try_send(Bytes::from_static(b"\n")).ok();
    }
}

async fn conclude(mut client: InternalClient, tag: DeliveryTag, order: Option<Order>) {
    let outcome = order.as_ref().map_or(Outcome::Release, |order| order.outcome);
    let result = client.settle(Settle { tag, multiple: false, outcome }).await;
    if let Some(order) = order {
        order.settled.send(result.map_err(Into::into)).ok();
    }
}

/// Answers once the settlement is on disk.
pub async fn settle(call: Call) -> Result {
    let fields = call.fields().await?;
    let outcome = match fields.text("outcome")? {
        "ack" => Outcome::Ack,
        "release" => Outcome::Release,
        _ => return Err(wrong("outcome", "ack or release")),
    };
    let settlement = Settlement { receipt: fields.text("receipt")?.into(), outcome };
    let gone = || Problem::not_found("this node holds no delivery with that receipt");
    let holder = call.api.receipts.0.lock().remove(&key(&call, &settlement.receipt)).ok_or_else(gone)?;
    let (settled, result) = oneshot::channel();
    holder.send(Order { outcome: settlement.outcome, settled }).map_err(|_| gone())?;
    result.await.map_err(|_| gone())??;
    done()
}
