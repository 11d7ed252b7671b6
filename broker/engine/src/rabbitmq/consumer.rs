//! A consumer's arguments.

use super::arguments::parse_interval;
use crate::api::{Millis, QueueKind, Subscribe};
use sluice_message::{MAX_NAME_BYTES, Table, Value};

const OFFSET: &str = "x-stream-offset";
const GROUP: &str = "x-stream-group";

/// An argument's name, and what is wrong with it.
type Invalid = (&'static str, &'static str);

/// Where a stream's reader begins.
#[derive(Clone, Copy)]
pub enum StreamStart {
    First,
    Last,
    Next,
    Offset(u64),
    /// By the wall clock.
    Since(Millis),
    Ago(Millis),
}

pub struct ConsumerOptions {
    pub priority: i64,
    /// Where it starts and in which group, if it reads a stream.
    pub stream: Option<(StreamStart, Option<String>)>,
}

impl ConsumerOptions {
    pub fn parse(request: &Subscribe, kind: QueueKind) -> Result<Self, Invalid> {
        let arguments = &request.arguments;
        let stream = match kind {
            _ if request.browse => None,
            QueueKind::Stream => Some((stream_start(arguments)?, stream_group(arguments)?)),
            _ if arguments.get(OFFSET).is_some() => return Err((OFFSET, "only a stream takes it")),
            _ => None,
        };
        let priority = arguments.get("x-priority").map_or(Some(0), Value::as_i64);
        Ok(Self { priority: priority.ok_or(("x-priority", "expected an integer"))?, stream })
    }

    /// Quorum queues ignore the flag, and applications that set it still expect to share them.
    pub fn is_exclusive(request: &Subscribe, kind: QueueKind) -> bool {
        request.exclusive && kind != QueueKind::Quorum
    }
}

pub fn too_many_groups() -> Invalid {
    (GROUP, "the stream has as many groups as it may have")
}

fn stream_start(arguments: &Table) -> Result<StreamStart, Invalid> {
    let start = match arguments.get(OFFSET) {
        None => Some(StreamStart::Next),
        Some(Value::Timestamp(seconds)) => Some(StreamStart::Since(seconds.saturating_mul(1_000))),
        Some(value) => match (value.as_str(), value.as_i64()) {
            (Some("first"), _) => Some(StreamStart::First),
            (Some("last"), _) => Some(StreamStart::Last),
            (Some("next"), _) => Some(StreamStart::Next),
            (Some(text), _) => parse_interval(text).map(StreamStart::Ago),
            (_, offset) => offset.and_then(|offset| u64::try_from(offset).ok()).map(StreamStart::Offset),
        },
    };
    start.ok_or((OFFSET, "expected first, last, next, an offset, a timestamp or a span such as 1h"))
}

fn stream_group(arguments: &Table) -> Result<Option<String>, Invalid> {
    let name =
        |group: &Value| group.as_str().filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len())).map(String::from);
    arguments.get(GROUP).map(|group| name(group).ok_or((GROUP, "expected a name"))).transpose()
}
