//! Reads a request's body, within its limit and the broker's budget.

use crate::limits::BODY_PAUSE;
use crate::problem::{Problem, Result};
use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use sluice_runtime::{Unfinished, Upload};
use std::{future::poll_fn, pin::Pin};

pub async fn read(mut body: Body, limit: usize, upload: &mut Upload) -> Result<Bytes> {
    let too_large = || Problem::too_large(format!("this route takes a body of at most {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    loop {
        upload.make_room(Unfinished { arrived_bytes: bytes.len(), held_bytes: bytes.capacity() }).await?;
        let next = tokio::time::timeout(BODY_PAUSE, poll_fn(|context| Pin::new(&mut body).poll_frame(context)));
        let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the rest of the body did not arrive");
        let Some(frame) = next.await.map_err(stalled)? else { return Ok(bytes.into()) };
        let frame = frame.map_err(|error| Problem::bad(format!("the body is broken: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
}
