//! A STOMP connection that is logged in.

use crate::wire::{HEARTBEAT_SECONDS, Wire};
use crate::{address::Address, fault::Fault, limits::MAX_BODY_BYTES, spec::End};
use sluice_stomp::frame::{Decoder, Frame, Version, Writer};

pub struct Connection {
    pub wire: Wire,
    decoder: Decoder,
    pub destination: String,
    pub is_activemq: bool,
}

impl Connection {
    /// A durable subscription needs a `client_id`.
    pub async fn open(end: &End, address: &Address, client_id: Option<&str>) -> Result<Self, Fault> {
        let destination = match (&end.queue, &end.topic) {
            (Some(queue), _) => format!("/queue/{queue}"),
            (None, topic) => format!("/topic/{}", topic.as_deref().unwrap_or_default()),
        };
        // The first frames have no escapes in any version.
        let (wire, decoder) = (Wire::open(end, address).await?, Decoder::new(Version::V10, MAX_BODY_BYTES));
        let mut connection = Self { wire, decoder, destination, is_activemq: false };
        let beats = format!("{0},{0}", u32::from(HEARTBEAT_SECONDS) * 1_000);
        let mut frame = connection.begin("CONNECT");
        frame.header("accept-version", "1.2").header("heart-beat", &beats);
        frame.header("host", &address.path().unwrap_or_else(|| "/".into()));
        let given =
            [("login", address.user()), ("passcode", address.password()), ("client-id", client_id.map(Into::into))];
        given.iter().for_each(|(name, value)| value.iter().for_each(|value| _ = frame.header(name, value)));
        frame.end();

        let answer = connection.next().await?;
        if answer.command != "CONNECTED" {
            return Err(Fault(complaint(&answer)));
        }
        if answer.header("version") != Some("1.2") {
            return Err(Fault::new("the far side does not speak STOMP 1.2"));
        }
        connection.decoder.version = Version::V12;
        connection.is_activemq = answer.header("server").is_some_and(|name| name.starts_with("ActiveMQ/"));
        let sends_every =
            answer.header("heart-beat").and_then(|both| both.split(',').next()?.trim().parse::<u32>().ok());
        connection.wire.expects_heartbeats = matches!(sends_every, Some(1..=20_000));
        (connection.wire.heartbeat, connection.wire.farewell) = (b"\n", b"DISCONNECT\n\n\0".into());
        Ok(connection)
    }

    pub fn begin(&mut self, command: &str) -> Writer<'_> {
        Writer::new(&mut self.wire.output, self.decoder.version, command)
    }

    /// The next frame of those that have arrived.
    pub fn take(&mut self) -> Result<Option<Frame>, Fault> {
        self.decoder.decode(&mut self.wire.input).map_err(|text| Fault(format!("the far side sent no STOMP: {text}")))
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Frame, Fault> {
        loop {
            if let Some(frame) = self.take()? {
                return Ok(frame);
            }
            self.wire.exchange(true).await?;
        }
    }
}

/// What an ERROR says. ActiveMQ's body is a stack trace, whose first line is enough.
pub fn complaint(frame: &Frame) -> String {
    let (summary, body) = (frame.header("message").unwrap_or(&frame.command), String::from_utf8_lossy(&frame.body));
    match body.lines().next().map(str::trim).filter(|line| !line.is_empty()) {
        Some(line) if line.contains(summary) => line.into(),
        Some(line) => format!("{summary}: {line}"),
        None => summary.into(),
    }
}
