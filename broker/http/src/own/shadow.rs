//! Where a shadow would have decided otherwise than the version that serves.

use super::{answer, deployments, destination::Destination};
use crate::call::Call;
use crate::message_json::{Encoding, Payload};
use crate::problem::{Problem, Result};
use serde::Serialize;
use utoipa::ToSchema;

/// It counts from when the shadow began, or from the vhost's last start or failover.
#[derive(Serialize, ToSchema)]
pub struct Diff {
    /// The versions' numbers
    current: u32,
    shadow: u32,
    /// False while the shadow's copy of the state is made
    ready: bool,
    /// Why the shadow does not run
    error: Option<String>,
    /// Calls of a hook that both versions had
    compared: u64,
    differing: u64,
    /// Calls that the shadow was not given
    skipped: u64,
    /// Calls in which the shadow failed
    failures: u64,
    kinds: Vec<Difference>,
}

#[derive(Serialize, ToSchema)]
struct Difference {
    hook: String,
    /// What each version did, in a few words
    current: String,
    shadow: String,
    count: u64,
    samples: Vec<DiffSample>,
}

#[derive(Serialize, ToSchema)]
struct DiffSample {
    destination: Destination,
    /// The message's id in its queue
    message: u64,
    /// Milliseconds since 1970
    at: u64,
    routing_key: String,
    /// The start of its body
    payload: String,
    payload_encoding: Encoding,
    /// What each version did, in full
    current: String,
    shadow: String,
}

impl From<sluice_engine::DiffSample> for DiffSample {
    fn from(sample: sluice_engine::DiffSample) -> Self {
        let sluice_engine::DiffSample { destination, message, at, routing_key, body, current, shadow } = sample;
        let ((payload, payload_encoding), destination) = (Payload::default().encode(&body), (&destination).into());
        Self { destination, message: message.0, at, routing_key, payload, payload_encoding, current, shadow }
    }
}

pub async fn diff(call: Call) -> Result {
    let sluice_runtime::Deployment { name, current, shadow, .. } = deployments::find(&call)?;
    let shadow = shadow.ok_or_else(|| Problem::not_found(format!("interceptor {name:?} has no shadow")))?;
    let idle = || Problem::unavailable(format!("the shadow of {name:?} does not run: the broker's log says why"));
    let diff = call.view().diff(name.clone()).await?.ok_or_else(idle)?;
    let sluice_engine::ShadowDiff { ready, error, compared, differing, skipped, failures, kinds, .. } = diff;
    // Samples are messages, which even an administrator sees only with the right to read them.
    let readable = call.rights.readable(call.vhost());
    let show = |sluice_engine::Difference { hook, current, shadow, count, samples }| {
        let samples = samples.into_iter().filter(|sample| readable.contains(&sample.destination));
        Difference { hook, current, shadow, count, samples: samples.map(Into::into).collect() }
    };
    let kinds = kinds.into_iter().map(show).collect();
    answer(Diff { current, shadow, ready, error, compared, differing, skipped, failures, kinds })
}
