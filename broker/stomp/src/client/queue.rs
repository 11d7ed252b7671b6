//! The queues that frames make, and the headers that shape them.

use super::Client;
use super::subscribe::CONSUMER_ARGUMENTS;
use crate::error::Error;
use crate::frame::Frame;
use sluice_connection::{Knowledge, unique_name};
use sluice_engine::{NamedBy, QueueSpec, Request, SessionId};
use sluice_message::{Table, Value};

/// The engine's session for asking whether a queue exists.
const PROBE_SESSION: SessionId = SessionId(2);
const MAX_TEMPORARY_QUEUES: usize = 1_024;

/// On a SEND, other `x-` headers belong to the message alone.
const SEND_ARGUMENTS: [&str; 10] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-expires",
    "x-max-age",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-overflow",
    "x-queue-type",
];

/// The queue arguments among a frame's headers. On a SUBSCRIBE they may switch on plugins that STOMP knows nothing of.
pub(super) fn arguments(frame: &Frame) -> Table {
    let is_argument = |name: &str| match &*frame.command {
        "SEND" => SEND_ARGUMENTS.contains(&name),
        _ => name.starts_with("x-") && name != "x-queue-name" && !CONSUMER_ARGUMENTS.contains(&name),
    };
    let typed = |name: &str, text: &str| match (text.parse(), text.parse()) {
        _ if name.starts_with("x-dead-letter-") => text.into(),
        (Ok(number), _) => Value::I64(number),
        (_, Ok(flag)) => Value::Bool(flag),
        _ => text.into(),
    };
    frame.headers.iter().filter(|(name, _)| is_argument(name)).map(|(name, text)| (name, typed(name, text))).collect()
}

/// The queue that a frame makes of `/queue/NAME` if it is missing.
pub(super) fn spec(name: &str, frame: &Frame) -> Result<QueueSpec, Error> {
    Ok(QueueSpec {
        name: name.into(),
        durable: frame.flag(&["durable"])?.unwrap_or(true),
        exclusive: frame.flag(&["exclusive"])?.unwrap_or(false),
        auto_delete: frame.flag(&["auto-delete"])?.unwrap_or(false),
        arguments: arguments(frame),
        named_by: NamedBy::Client,
    })
}

impl Client {
    /// Makes the queue of `/queue/NAME`. One that exists is used as it is, unless the frame asks for another shape.
    pub(super) async fn ensure_queue(&mut self, name: &str, frame: &Frame) -> Result<(), Error> {
        let spec = spec(name, frame)?;
        let is_shaped =
            frame.any_header(&["durable", "exclusive", "auto-delete"]).is_some() || !spec.arguments.is_empty();
        let is_lasting = !spec.auto_delete && spec.arguments.get("x-expires").is_none();
        if is_shaped {
            self.prepare(Request::DeclareQueue(spec.into()), frame);
        } else {
            self.declare_if_missing(spec, frame).await?;
        }
        if is_lasting {
            self.known_queues.learn(name);
        }
        Ok(())
    }

    /// [`Self::ensure_queue`] for a SEND, of which only the first to a queue is compared with its shape.
    pub(super) async fn ensure_target(&mut self, name: &str, frame: &Frame) -> Result<(), Error> {
        match self.known_queues.of(name) {
            Knowledge::Exists => {}
            // The COMMIT looks again.
            Knowledge::Existed if frame.header("transaction").is_some() => {}
            Knowledge::Existed => {
                self.declare_if_missing(spec(name, frame)?, frame).await?;
                self.known_queues.learn(name);
            }
            Knowledge::None => self.ensure_queue(name, frame).await?,
        }
        Ok(())
    }

    pub(super) async fn declare_if_missing(&mut self, spec: QueueSpec, frame: &Frame) -> Result<(), Error> {
        if !self.connection.probe_queue(PROBE_SESSION, &spec.name).await.map_err(Error::from_call)? {
            self.prepare(Request::DeclareQueue(spec.into()), frame);
        }
        Ok(())
    }

    /// The queue behind `/temp-queue/NAME`, which lasts as long as the connection.
    pub(super) fn temporary_queue(&mut self, name: &str, frame: &Frame) -> Result<String, Error> {
        if let Some(queue) = self.temporary_queues.get(name) {
            return Ok(queue.clone());
        }
        if self.temporary_queues.len() == MAX_TEMPORARY_QUEUES {
            return Err(format!("a connection may have {MAX_TEMPORARY_QUEUES} temporary queues").into());
        }
        let queue = format!("amq.gen-{}", unique_name());
        let spec =
            QueueSpec { name: queue.clone(), exclusive: true, named_by: NamedBy::Protocol, ..Default::default() };
        self.prepare(Request::DeclareQueue(spec.into()), frame);
        self.temporary_queues.insert(name.into(), queue.clone());
        Ok(queue)
    }
}
